"""A project's tree of gettext catalogues, in which only the target language's are read."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from tilmach.base.batched import grouped
from tilmach.base.errors import CorpusError, InputError
from tilmach.base.progress import log
from tilmach.base.wording import count_of
from tilmach.corpus.folders import files_under
from tilmach.formats.catalogues import catalogue_language, closest_catalogues, is_template
from tilmach.formats.document import Document, Unit, suffix_of
from tilmach.formats.drafts import Approved
from tilmach.formats.gettext import PoFile
from tilmach.text.languages import Language


class PoFolder(Document):
    """The catalogues for the target language under a folder, written to the same places under another.

    It has no units until it is aimed at a language.
    """

    is_text = False
    records_review = allows_in_place = True

    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path, encoding)
        self._files = [file for file in files_under(path) if suffix_of(file) in (".po", ".pot")]
        self._chosen: dict[Path, PoFile] = {}
        if not self._files:
            raise CorpusError(f"{path} is a folder with no PO files; name a file to translate.")

    def aim_at(self, target: Language) -> None:
        tags = {file: catalogue_language(file, self.encoding, target) for file in self._files if not is_template(file)}
        own = set(closest_catalogues(target, tags).values())
        wanted = own | {file for file, tag in tags.items() if not tag}
        catalogues = [PoFile(file, self.encoding) for file in tags if file in wanted]
        if self.in_place:
            catalogues = self._fillable(catalogues, own, target)
        else:
            catalogues += self._unused_templates(catalogues)
            # A project may keep an empty catalogue of its source language in place of a template.
            catalogues = catalogues or [po for file in tags if not (po := PoFile(file, self.encoding)).has_translations]
        if not catalogues:
            raise CorpusError(f"{self.path} has no template and no catalogue for {target.label}; check `target`.")
        if others := tags.keys() - wanted - {po.path for po in catalogues}:
            log.info("Leaving out %s for other languages.", count_of(len(others), "catalogue"))
        self._chosen = {_as_catalogue(po.path.relative_to(self.path)): po for po in catalogues}
        for catalogue in catalogues:
            catalogue.in_place, catalogue.redo = self.in_place, self.redo
            catalogue.aim_at(target)

    def _fillable(self, catalogues: list[PoFile], own: set[Path], target: Language) -> list[PoFile]:
        """Those that are known to be the target's. Any other might be another language's, or serve as a template."""
        if not own:
            raise CorpusError(
                f"{self.path} has no catalogue for {target.label} to fill; "
                "check `target`, or start one from a template with `output` in place of `in_place=True`."
            )
        for catalogue in catalogues:
            if catalogue.path not in own:
                log.warning("Left out %s: neither its header nor its path names a language.", catalogue.path)
        # A file that a link also leads to is filled once.
        return list({po.path.resolve(): po for po in catalogues if po.path in own}.values())

    def _unused_templates(self, catalogues: list[PoFile]) -> list[PoFile]:
        """A template gives way to the catalogue that was made from it, whatever that is called."""
        unused, paths = [], {po.path for po in catalogues}
        templates = [file for file in self._files if is_template(file) and _as_catalogue(file) not in paths]
        folders = {file.parent for file in templates}
        # For each folder and message, the catalogues under that folder that have the message.
        holders = grouped((key, po) for po in catalogues for key in product(folders & {*po.path.parents}, po.messages))
        for file in templates:
            template = PoFile(file, self.encoding)
            shared = Counter(po for message in template.messages for po in holders.get((file.parent, message), ()))
            lacking = len(template.messages) - max(shared.values(), default=0)
            if 2 * lacking >= len(template.messages):
                unused.append(template)
            elif lacking:
                log.warning("%s has %s that its catalogue lacks; run msgmerge.", file, count_of(lacking, "message"))
        return unused

    def check_replaceable(self, output: Path) -> None:
        if not output.is_dir():
            raise InputError(f"{output} is a file, but a folder of catalogues needs a folder to go to.")
        for name, catalogue in self._chosen.items():
            if (output / name).exists():
                catalogue.check_replaceable(output / name)

    def approved(self) -> Iterator[Approved]:
        for catalogue in self._chosen.values():
            yield from catalogue.approved()

    def units(self) -> Iterator[Unit]:
        for name, catalogue in self._chosen.items():
            yield from (unit._replace(part=str(name)) for unit in catalogue.units())

    def write(self, translations: Iterator[str], output: Path) -> None:
        for catalogue in self._chosen.values():
            catalogue.check_unchanged()
        for name, catalogue in self._chosen.items():
            catalogue.write(translations, output / name)


def _as_catalogue(name: Path) -> Path:
    return name.with_suffix(".po") if name.suffix.lower() == ".pot" else name
