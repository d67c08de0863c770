"""Qt Linguist's `.ts` files. New translations are marked unfinished."""

from collections.abc import Iterator
from pathlib import Path

from lxml import etree

from tilmach.formats.document import Unit, is_other_language, wrong_language
from tilmach.formats.gettext import plural_rule_of
from tilmach.formats.pairs import PairRequest, Row, lacks_languages, make_row, pair_by_key
from tilmach.formats.safe_xml import Element, XmlDocument
from tilmach.text.languages import Language, find_tag
from tilmach.text.plurals import Count, plural_forms


class QtFile(XmlDocument):
    records_review = allows_in_place = True

    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path, encoding)
        # A source with child elements has control characters in it.
        self._messages = [
            message
            for message in self.root.xpath("//message[source[not(*)] != '']")
            if not message.xpath("translation[@type='obsolete' or @type='vanished']")
        ]
        self._open = [message for message in self._messages if not all(_forms(message))]
        self._samples: list[str] = []

    def aim_at(self, target: Language) -> None:
        stated = self.root.get("language")
        if is_other_language(stated, target) and any(any(_forms(message)) for message in self._messages):
            raise wrong_language(self.path, stated, target)
        if not (stated and find_tag(target, [stated])):
            self.set_attributes(self.root, {"language": target.tag.replace("-", "_")})
        # Qt has no forms for fractions or millions. A file made for this language shows how many it has.
        made = max((len(message.findall("*/numerusform")) for message in self._messages), default=0)
        count = made if stated and find_tag(target, [stated]) and made else plural_rule_of(target).forms
        samples = [form.samples[0] for form in plural_forms(target) if form.samples[0] != "1000000"]
        self._samples = ["3"] if count == 1 else [*samples, *["3"] * count][:count]

    def finished(self) -> set[str]:
        return {form for message in self._messages if not _is_draft(message) for form in _forms(message) if form}

    def units(self) -> Iterator[Unit]:
        for message in self._open:
            text = message.findtext("source")
            for sample, done in self._wanted(message):
                count = next((Count(mark, sample) for mark in ("%n", "%Ln") if sample and mark in text), None)
                if not done:
                    yield Unit(text, message.sourceline, key=_key(message), message_flags=(), count=count)

    def write(self, translations: Iterator[str], output: Path) -> None:
        for message in self._open:
            texts = [done or next(translations) for _, done in self._wanted(message)]
            if (translation := message.find("translation")) is None:
                message.findall("*")[-1].addnext(translation := etree.Element("translation"))
            translation.set("type", "unfinished")
            if message.get("numerus") == "yes":
                forms = translation.findall("numerusform")
                forms += [etree.SubElement(translation, "numerusform") for _ in texts[len(forms) :]]
                for surplus in forms[len(texts) :]:
                    translation.remove(surplus)
            else:
                forms = translation.findall("lengthvariant") or [translation]
            for form, text in zip(forms, texts, strict=False):
                if not "".join(form.itertext()).strip():
                    form.text = text
            self.write_anew(translation)
        self.save(output)

    def _wanted(self, message: Element) -> list[tuple[str, str]]:
        """Each form's sample number, and its translation so far."""
        samples = self._samples if message.get("numerus") == "yes" else [""]
        return list(zip(samples, [*_forms(message), *[""] * len(samples)], strict=False))


def read_qt(path: Path, request: PairRequest) -> Iterator[Row]:
    file = QtFile(path, request.encoding)
    tags = file.root.get("sourcelanguage") or "en", file.root.get("language")
    if (backwards := request.is_reversed(*tags)) is None:
        raise lacks_languages(path, set(filter(None, tags)), request)
    for message in file._messages:
        for form in _forms(message):
            first, second = (form, message.findtext("source"))[:: 1 if backwards else -1]
            yield make_row(first, second, str(path), message.sourceline, "fuzzy" if form and _is_draft(message) else "")


def read_qt_pair(source: Path, target: Path, request: PairRequest) -> Iterator[Row]:
    """Pair two translations of the same messages. Of plural forms, only the first mean the same."""

    def units(path: Path, language: Language) -> Iterator[Unit]:
        for message in QtFile(path, request.encoding)._messages:
            text = _forms(message)[0]
            fault = "fuzzy" if text and _is_draft(message) else ""
            text = text or (message.findtext("source") if language.code == "en" else "")
            yield Unit(text, message.sourceline, fault=fault, key=_key(message))

    return pair_by_key(source, units(source, request.source), target, units(target, request.target))


def _forms(message: Element) -> list[str]:
    forms = message.findall("translation/numerusform") or message.findall("translation")
    texts = [form.findtext("lengthvariant") or "".join(form.itertext()) for form in forms]
    return [text if text.strip() else "" for text in texts] or [""]


def _is_draft(message: Element) -> bool:
    return message.find("translation[@type='unfinished']") is not None


def _key(message: Element) -> tuple[str, ...]:
    return message.getparent().findtext("name"), message.findtext("source"), message.findtext("comment")
