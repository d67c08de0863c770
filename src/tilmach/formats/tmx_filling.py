"""A TMX memory as a document: each unit that lacks the target language gets it."""

from collections.abc import Iterator
from pathlib import Path

from tilmach.base.errors import CorpusError
from tilmach.formats.document import Unit
from tilmach.formats.safe_xml import XML_LANG, Element, XmlDocument
from tilmach.formats.xliff import InlineText
from tilmach.text.languages import find_tag, recognise_language

_MACHINE = "MT!"  # the author that translators' tools know as a machine


class TmxFile(XmlDocument):
    def work(self) -> set[tuple[str, bool]]:
        return {(_text(each), each.get("creationid") == _MACHINE) for each in self.root.iter("{*}tuv")}

    def units(self) -> Iterator[Unit]:
        return (Unit(inline.text, source.sourceline) for source, _, inline in self._gaps())

    def write(self, translations: Iterator[str], output: Path) -> None:
        for (source, variant, inline), text in zip(list(self._gaps()), translations, strict=True):
            if variant is None:
                attribute = "lang" if source.get("lang") else XML_LANG
                variant = source.makeelement(source.tag, {attribute: self.target and self.target.tag})
                source.getparent().findall("{*}tuv")[-1].addnext(variant)
            if variant.find("{*}seg") is None:
                variant.append(source.makeelement(source.find("{*}seg").tag))
            variant.set("creationid", _MACHINE)
            inline.fill(variant.find("{*}seg"), text)
            self.write_anew(variant)
        self.save(output)

    def _gaps(self) -> Iterator[tuple[Element, Element, InlineText]]:
        """Each source that needs translating, the empty variant for it if there is one, and its text."""
        header = self.root.find("{*}header")
        language = self.source_language or recognise_language("" if header is None else header.get("srclang", ""))
        if not (language and self.target):
            return
        has_source = False
        for unit in self.root.iter("{*}tu"):
            variants = {each.get(XML_LANG) or each.get("lang") or "": each for each in unit.iterchildren("{*}tuv")}
            source = variants.pop(find_tag(language, variants) or "", None)
            target = variants.get(find_tag(self.target, variants) or "")
            has_source |= source is not None
            if source is not None and _text(source).strip() and (target is None or not _text(target).strip()):
                yield source, target, InlineText(source.find("{*}seg"), {"": True})
        if self.source_language and not has_source:
            raise CorpusError(f"{self.path} has no units in {language.label}; check `source`.")


def _text(variant: Element) -> str:
    return "".join(text for segment in variant.iterchildren("{*}seg") for text in segment.itertext())
