"""XLIFF 1.2 and 2.0. Untranslated segments get a target, marked for review, with their inline tags."""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path

from lxml import etree

from tilmach.base.errors import CorpusError
from tilmach.base.progress import log
from tilmach.formats.document import Unit, is_other_language, wrong_language
from tilmach.formats.pairs import OTHER_LANGUAGES, PairRequest, Row, lacks_languages
from tilmach.formats.safe_xml import XML_LANG, Element, XmlDocument, local_name, stream_elements, xml_row
from tilmach.text.languages import Language, find_tag

_UNFINISHED = ("new", "needs-", "initial")
# Stands for an inline code with no text of its own. XML cannot hold this character.
_GAP = "\0"
_MACHINE_STATE = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_MACHINE_STATE_2 = {"state": "translated", "subState": "tilmach:machine"}
_WRAPPERS = {"g", "pc", "mrk"}
_SENTENCE_MARKS = ".//{*}mrk[@mtype='seg']"
_TOKEN = re.compile(r"[<{](/?)tilmach:(\d+)/?[>}]")


class Xliff(XmlDocument):
    records_review = True

    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path, encoding)
        if local_name(self.root) != "xliff":
            raise CorpusError(f"{path} is XML but not XLIFF; export it as XLIFF 1.2 or 2.0.")
        self._is_2 = self.root.get("version", "").startswith("2")
        segments: list[tuple[Element, _Inline]] = []
        for unit in self.root.iter("{*}unit" if self._is_2 else "{*}trans-unit"):
            markers = {"": _inherited(unit, "translate") != "no"}
            for segment in unit.iterchildren("{*}segment", "{*}ignorable") if self._is_2 else [unit]:
                if (source := _source(segment)) is not None:
                    inline = _Inline(source, markers)
                    if inline.has_text and local_name(segment) != "ignorable":
                        segments.append((segment, inline))
        self._copies = sum(_is_bare_copy(segment) for segment, _ in segments)
        # Some exporters copy every source and set no state. Among translations, a copy may be meant.
        self._only_copies = 0 < self._copies == len(segments)
        self._open = [gap for segment, inline in segments for gap in self._gaps(segment, inline)]
        self._finished, self._drafts = set[str](), set[str]()
        for target in filter(self._is_translated, self.root.iter("{*}target")):
            is_draft = target.get("state") == _MACHINE_STATE["state"]
            is_draft = is_draft or _MACHINE_STATE_2.items() <= set(target.getparent().items())
            (self._drafts if is_draft else self._finished).add("".join(target.itertext()))
        self._drafts |= {"".join(note.itertext()) for note in self.root.iter("{*}note")}

    def _is_translated(self, target: Element) -> bool:
        return _is_filled(target) and not (self._only_copies and _is_bare_copy(target.getparent()))

    def _gaps(self, segment: Element, inline: "_Inline") -> Iterator[tuple[Element, "_Inline"]]:
        """What is left to translate: the whole segment, or those of its marked sentences that are empty."""
        target = segment.find("{*}target")
        if not self._is_translated(target):
            yield segment, inline
        elif targets := _marks(target):
            for mid, mark in _marks(segment.find("{*}seg-source")).items():
                if mid in targets and not "".join(targets[mid].itertext()).strip():
                    sentence = _Inline(mark, {"": True}, into=targets[mid])
                    yield from [(segment, sentence)] if sentence.has_text else []

    def aim_at(self, target: Language) -> None:
        attribute = "trgLang" if self._is_2 else "target-language"
        for holder in [self.root] if self._is_2 else self.root.iter("{*}file"):
            stated = holder.get(attribute)
            if is_other_language(stated, target) and any(map(self._is_translated, holder.iter("{*}target"))):
                raise wrong_language(self.path, stated, target)
            if not (stated and find_tag(target, [stated])):
                self.set_attributes(holder, {attribute: target.tag})
        if self._copies and self._only_copies:
            log.warning("Every target in %s only copies its source, so all are translated.", self.path)
        elif self._copies:
            log.warning(
                '%s has targets that only copy their source (%s); to have one translated, empty it or set state="%s".',
                *(self.path, f"{self._copies:,}", "initial" if self._is_2 else "new"),
            )
        self._copies = 0  # A job may aim twice, and one note is enough.

    def finished(self) -> set[str]:
        return self._finished

    def drafts(self) -> set[str]:
        return self._drafts

    def units(self) -> Iterator[Unit]:
        for segment, inline in self._open:
            key = tuple(node.get("id") or node.get("original") for node in (segment, *segment.iterancestors()))
            key = key if inline.into is None else (inline.into.get("mid"), *key)
            yield Unit(inline.text, _source(segment).sourceline, key=key)

    def write(self, translations: Iterator[str], output: Path) -> None:
        for (segment, inline), text in zip(self._open, translations, strict=True):
            source, target = _source(segment), segment.find("{*}target")
            if target is None:
                target = segment.makeelement(source.tag.removesuffix(local_name(source)) + "target")
                segment.insert(segment.index(source) + 1, target)
                target.attrib.update({key: value for key, value in source.items() if key.endswith("}space")})
            inline.fill(target if inline.into is None else inline.into, text)
            if self._is_2:
                self.set_attributes(segment, _MACHINE_STATE_2)
            else:
                target.attrib.update(_MACHINE_STATE)
            self.write_anew(target)
        self.save(output)
        self.leave_receipt(output)


class _Inline:
    """A source's content as text, with a placeholder for each inline element."""

    def __init__(self, source: Element, markers: dict[str, bool], into: Element = None) -> None:
        """`markers` says whether to translate, for the unit and each `sm` open in it. They span segments."""
        self._markers = markers
        self.into = into  # for one sentence of a segment, its mark in the target
        self._codes: list[Element | str] = []  # elements, and text that is not to be translated
        self.has_text = False
        self.text = self._flatten(source, None)

    def fill(self, target: Element, translation: str) -> None:
        target[:], target.text = [], None
        parents = [target]
        parts = _TOKEN.split(translation)
        _append_text(target, parts[0])
        for closes, number, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            code = self._codes[int(number)]
            if isinstance(code, str):
                text = code + text
            elif local_name(code) not in _WRAPPERS:
                parents[-1].append(copy := deepcopy(code))
                copy.tail = None
            elif closes:
                parents.pop()
            else:
                parents.append(etree.SubElement(parents[-1], code.tag, code.attrib))
            _append_text(parents[-1], text)

    def _flatten(self, element: Element, translate: bool | None) -> str:
        parts = [self._words(element.text, translate)]
        for child in element:
            name, token = local_name(child), f"tilmach:{len(self._codes)}"
            self._codes.append(child)
            if name in _WRAPPERS:
                stated = "no" if child.get("mtype") == "protected" else child.get("translate")
                inner = self._flatten(child, translate if stated is None else stated != "no")
                parts.append(f"<{token}>{inner}</{token}>")
            elif name in ("bx", "bpt", "sc", "sm"):
                parts.append(f"<{token}>")
            elif name in ("ex", "ept", "ec", "em"):
                parts.append(f"</{token}>")
            elif name in ("x", "ph") and child.get("canReorder", "yes") == "yes":
                parts.append(f"{{{token}}}")
            else:
                parts.append(f"<{token}/>")
            if name == "sm" and child.get("translate"):
                self._markers[f"#{child.get('id')}"] = child.get("translate") != "no"
            elif name == "em":
                self._markers.pop(f"#{child.get('startRef')}", None)
            parts.append(self._words(child.tail, translate))
        return "".join(parts)

    def _words(self, text: str | None, translate: bool | None) -> str:
        if not text or text.isspace():
            return text or ""
        if next(reversed(self._markers.values())) if translate is None else translate:
            self.has_text = True
            return _TOKEN.sub(lambda lookalike: self._verbatim(lookalike[0]), text)
        return self._verbatim(text)

    def _verbatim(self, text: str) -> str:
        self._codes.append(text)
        return f"{{tilmach:{len(self._codes) - 1}}}"


def _source(segment: Element) -> Element:
    """A target must repeat the segment marks of `seg-source`, where there is one."""
    segmented = segment.find("{*}seg-source")
    return segment.find("{*}source") if segmented is None else segmented


def _is_filled(target: Element) -> bool:
    """Exporters fill a target with its source, and say by its state that this is no translation."""
    if target is None:
        return False
    text, source = "".join(target.itertext()), target.getparent().find("{*}source")
    waiting = target.get("state", target.getparent().get("state")) in ("new", "needs-translation", "initial")
    return bool(text.strip()) and not (waiting and source is not None and text == "".join(source.itertext()))


def _is_bare_copy(segment: Element) -> bool:
    """Whether the target repeats the source, and no state says whether that is meant."""
    source, target = segment.find("{*}source"), segment.find("{*}target")
    if source is None or target is None or target.get("state") or segment.get("state"):
        return False
    return segment.get("approved") != "yes" and "".join(target.itertext()) == "".join(source.itertext())


def _append_text(parent: Element, text: str) -> None:
    if len(parent):
        parent[-1].tail = (parent[-1].tail or "") + text
    else:
        parent.text = (parent.text or "") + text


def read_xliff(path: Path, request: PairRequest) -> Iterator[Row]:
    directions: dict[tuple[str | None, str | None], bool | None] = {}
    for unit in stream_elements(path, ["trans-unit", "unit"], request.encoding):
        codes = {data.get("id"): original_text(data) for data in unit.iterfind("{*}originalData/{*}data")}
        for segment in unit.findall("{*}segment") if local_name(unit) == "unit" else [unit]:
            source, target = segment.find("{*}source"), segment.find("{*}target")
            tags = (
                _tag(source, unit, "source-language", "srcLang"),
                _tag(target, unit, "target-language", "trgLang"),
            )
            if tags not in directions:
                directions[tags] = request.is_reversed(*tags)
            skip = OTHER_LANGUAGES if directions[tags] is None else _reason_to_skip(segment, target)
            for sides in _sentences(segment, source, target):
                first, second = (original_text(side, codes) for side in (sides[::-1] if directions[tags] else sides))
                yield xml_row(first, second, path, segment.sourceline, skip)
    if all(direction is None for direction in directions.values()):
        raise lacks_languages(path, {tag for tags in directions for tag in tags if tag}, request)


def _inherited(element: Element, *names: str) -> str | None:
    values = (node.get(name) for node in (element, *element.iterancestors()) for name in names)
    return next(filter(None, values), None)


def _tag(side: Element, unit: Element, *attributes: str) -> str | None:
    return (None if side is None else side.get(XML_LANG)) or _inherited(unit, *attributes)


def _reason_to_skip(segment: Element, target: Element) -> str:
    if _inherited(segment, "translate") == "no":
        return "not to be translated"
    state = "" if target is None else target.get("state") or segment.get("state") or ""
    return "fuzzy" if state.startswith(_UNFINISHED) and segment.get("approved") != "yes" else ""


def _marks(side: Element) -> dict[str, Element]:
    return {} if side is None else {mark.get("mid"): mark for mark in side.iterfind(_SENTENCE_MARKS)}


def _sentences(segment: Element, source: Element, target: Element) -> list[tuple[Element, Element]]:
    """XLIFF 1.2 may mark matching sentences inside a unit."""
    sources = segment.findall("{*}seg-source/" + _SENTENCE_MARKS)
    targets = _marks(target) if sources else {}
    if targets and list(targets) == [mark.get("mid") for mark in sources]:
        return [(mark, targets[mark.get("mid")]) for mark in sources]
    return [(source, target)]


def original_text(element: Element, codes: Mapping[str, str] | None = None) -> str:
    """The text as it was in the original document: inline codes give back the markup they stand for."""
    if element is None or not len(element):
        return "" if element is None else element.text or ""
    text = "".join(_pieces(element, codes or {}))
    # A code between two words is a break of some kind, so they must not run together.
    return re.sub(rf"(?<=[\w.,;:!?]){_GAP}+(?=\w)", " ", text).replace(_GAP, "")


def _pieces(element: Element, codes: Mapping[str, str]) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        name = local_name(child)
        if name == "cp":
            code = re.fullmatch(r"0*([0-9a-fA-F]{1,4})", child.get("hex", ""))
            yield chr(int(code[1], 16)).encode(errors="replace").decode() if code else "\ufffd"
        elif child.text or len(child):
            yield codes.get(child.get("dataRefStart"), "")
            yield from _pieces(child, codes)
            yield codes.get(child.get("dataRefEnd"), "")
        else:
            stated = codes.get(child.get("dataRef")) or child.get("equiv-text") or child.get("equiv")
            yield stated or (_GAP if name in ("x", "ph") else "")
        yield child.tail or ""
