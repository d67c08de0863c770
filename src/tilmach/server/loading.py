"""From the names on the command line to a catalogue of models that share their weights."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from tilmach.base.errors import InputError, LanguageError
from tilmach.checkpoints.checkpoint import Checkpoint
from tilmach.corpus.terms import read_terms
from tilmach.formats.pairs import NotThisCorpus, PairRequest
from tilmach.model.hardware import choose_hardware
from tilmach.server.catalogue import Between, Catalogue, Model
from tilmach.server.settings import ServerSettings
from tilmach.server.sharing import WeightPool
from tilmach.text.languages import Language, Languages, find_tag, parse_language, recognise_language
from tilmach.tokenizer.language_codes import MISNAMED
from tilmach.translation.exported import ExportedModel, is_export
from tilmach.translation.glossary import Terms
from tilmach.translation.loading import SavedRun, Translators, open_translating

_MOST_GLOSSARY_DIRECTIONS = 100
"""The file is read once for each."""


def load_catalogue(models: Sequence[str | Path], settings: ServerSettings) -> Catalogue:
    """Load each model for all its directions, or for those between the settings' `sources` and `targets`."""
    if not models:
        raise InputError("Name a model to serve: a run folder, a Hugging Face name or a checkpoint folder.")
    asked = [[parse_language(name) for name in names] for names in (settings.sources, settings.targets)]
    loader = _Loader(asked[0], asked[1], settings)
    catalogue = Catalogue([loader.open(model, name) for model, name in _names(models).items()])
    for side, way in enumerate(("from", "into")):
        for language in asked[side]:
            if not find_tag(language, {pair[side] for pair in catalogue.pairs}):
                raise LanguageError(f"No model translates {way} {language.name}; leave it out, or add one that does.")
    if settings.memory:
        catalogue.remember(settings.memory)
    if settings.glossary:
        catalogue.terms = _terms_by_direction(Path(settings.glossary), catalogue.pairs)
    loader.load_weights()  # Last, so that bad input is refused at once.
    return catalogue


def _terms_by_direction(path: Path, pairs: list[tuple[str, str]]) -> dict[tuple[str, str], Terms]:
    """Where there are several directions, the file has to say which it is for."""
    found: dict[tuple[str, str], Terms] = {}
    for source, target in pairs if len(pairs) <= _MOST_GLOSSARY_DIRECTIONS else []:
        request = PairRequest(parse_language(source), parse_language(target))
        with suppress(NotThisCorpus) if len(pairs) > 1 else nullcontext():
            found[source, target] = dict(read_terms(path, request, names_languages=len(pairs) > 1))
    if not found:
        raise InputError(
            f"It is not clear which of the {len(pairs):,} directions {path} is for; choose one with `sources` and "
            f"`targets`, or up to {_MOST_GLOSSARY_DIRECTIONS} if its header names the languages."
        )
    return found


@dataclass
class _Loader:
    sources: list[Language]
    targets: list[Language]
    settings: ServerSettings
    waiting: dict[object, Callable[[], Translators]] = field(default_factory=dict)
    loaded: dict[object, Translators] = field(default_factory=dict)

    def load_weights(self) -> None:
        with closing(WeightPool()) as pool:
            for key in list(self.waiting):
                self.loaded[key] = self.waiting.pop(key)()
                pool.add(self.loaded[key].runtime)

    def open(self, model: str | Path, name: str) -> Model:
        if is_export(model):
            export = ExportedModel(model, **self.settings.hardware)
            pairs = [each.languages for each in export.description.directions if self._is_wanted(*each.languages)]
            return Model(name, _by_source(pairs, name), export.between)
        if not (run := SavedRun(model)).exists():
            base = open_translating(model)
            return Model(name, _by_source(self._base_pairs(base), name), self._base(base))
        pairs = [pair for pair in run.directions if self._is_wanted(*pair)]
        directions, base = _by_source(pairs, name), run.open_base()
        run.warn_of_state()
        untuned = None
        known = [(source, target) for source, target in pairs if base.knows_untuned(source.code, target.code)]
        if self.settings.untuned and known and run.is_tuned and base.translates_untuned:
            # As in training's own comparison: the base, with only the codes that it needs to be asked at all.
            plain = self._base(base.extended(run.read_manifest().extension.codes_only()))
            untuned = Model(Path(base.name).name, _by_source(known, name), plain)
        self.waiting[name] = lambda: Translators.of_run(run, base, choose_hardware(base.spec, **self.settings.hardware))
        return Model(name, directions, lambda *pair: run.with_terms(self.loaded[name].between(*pair)), untuned)

    def _base(self, base: Checkpoint) -> Between:
        key = base.name, base.revision, base.extension
        self.waiting[key] = lambda: Translators.of_base(base, choose_hardware(base.spec, **self.settings.hardware))
        return lambda *pair: self.loaded[key].between(*pair)

    def _is_wanted(self, source: Language, target: Language) -> bool:
        sides = (source, self.sources), (target, self.targets)
        return all(not asked or any(find_tag(one, [own.tag]) for one in asked) for own, asked in sides)

    def _base_pairs(self, base: Checkpoint) -> list[Languages]:
        tokenizer = base.tokenizer()
        if tokenizer.tuned_for:  # An export's other codes, or an OPUS-MT model's old target, are no longer true.
            return [pair for pair in tokenizer.tuned_for if self._is_wanted(*pair)]
        coded = _plain_languages(MISNAMED.get(code, code) for code in tokenizer.codes)
        if not base.knows_untuned("", ""):  # the first T5, which has prompts and no codes
            coded = _plain_languages(["en", "de", "fr", "ro"])
        sides = []
        for slot, asked, fixed in (
            ("S", self.sources, tokenizer.fixed_source),
            ("T", self.targets, tokenizer.fixed_target),
        ):
            own = ([fixed] if fixed else []) + (coded if not fixed or tokenizer.layout.has_slot(slot) else [])
            if not asked and not own:
                raise LanguageError(f"{base.name} does not list its languages; name them with `sources` and `targets`.")
            sides.append([language for language in asked or own if language and tokenizer.accepts(slot, language)])
        return [(start, end) for start, end in product(*sides) if base.knows_untuned(start.code, end.code)]


def _plain_languages(codes: Iterable[str]) -> list[Language]:
    """Clients ask for `de`, not mBART's `de_DE`, so a country stays only where it tells two codes apart."""
    languages = [language for code in codes if (language := recognise_language(code))]
    counts = Counter(replace(language, territory="").tag for language in languages)
    return [plain if counts[(plain := replace(one, territory="")).tag] == 1 else one for one in languages]


def _by_source(pairs: Sequence[Languages], name: str) -> dict[str, list[str]]:
    tags = {language: language.tag for language in {language for pair in pairs for language in pair}}
    directions: dict[str, dict[str, None]] = {}
    for source, target in pairs:
        if tags[source] != tags[target]:
            directions.setdefault(tags[source], {})[tags[target]] = None
    if not directions:
        raise LanguageError(f"{name} has none of these languages; change or leave out `sources` and `targets`.")
    return {source: list(targets) for source, targets in directions.items()}


def _names(models: Sequence[str | Path]) -> dict[str | Path, str]:
    """Each model's last name, numbered if need be. Clients see these, so whole paths stay private."""
    names: dict[str | Path, str] = {}
    for model in dict.fromkeys(models):
        name = stem = Path(model).resolve().name
        number = 1
        while name in names.values():
            name = f"{stem}-{(number := number + 1)}"
        names[model] = name
    return names
