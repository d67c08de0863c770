"""Pairs from translators' XML: TMX, and XLIFF 1.2 and 2.0."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from tilmach.corpus.corpus import Row
from tilmach.corpus.formats.rows import OTHER_LANGUAGES, NotThisCorpus, Request, make_row
from tilmach.corpus.formats.safe_xml import XML_LANG, Element, local_name, stream_elements
from tilmach.text.languages import find_tag

_UNFINISHED = ("new", "needs-", "initial")
# Stands for an inline code with no text of its own. XML cannot hold this character.
_GAP = "\0"


def read_tmx(path: Path, request: Request) -> Iterator[Row]:
    chosen: dict[tuple[str, ...], tuple[str | None, str | None]] = {}
    for unit in stream_elements(path, ["tu"], request.encoding):
        segments: dict[str, Element] = {}
        further = []
        for variant in unit.iterchildren("{*}tuv"):
            tag, segment = (
                variant.get(XML_LANG) or variant.get("lang") or "",
                next(variant.iterchildren("{*}seg"), None),
            )
            if tag in segments:
                further.append((tag, segment))
            segments.setdefault(tag, segment)
        tags = tuple(segments)
        if tags not in chosen:
            source_tag, target_tag = find_tag(request.source, tags), find_tag(request.target, tags)
            chosen[tags] = source_tag, target_tag if target_tag != source_tag else None
        source, target = (_text(segments[tag]) if tag else "" for tag in chosen[tags])
        yield make_row(source, target, str(path), unit.sourceline)
        # A unit may hold several translations into one language.
        for tag, segment in further:
            if tag in chosen[tags]:
                sides = (_text(segment), target) if tag == chosen[tags][0] else (source, _text(segment))
                yield make_row(*sides, str(path), unit.sourceline)
    if not any(map(all, chosen.values())):
        raise _lacks_languages(path, {tag for tags in chosen for tag in tags}, request)


def read_xliff(path: Path, request: Request) -> Iterator[Row]:
    directions: dict[tuple[str | None, str | None], bool | None] = {}
    for unit in stream_elements(path, ["trans-unit", "unit"], request.encoding):
        codes = {data.get("id"): _text(data) for data in unit.iterfind("{*}originalData/{*}data")}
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
                first, second = (_text(side, codes) for side in (sides[::-1] if directions[tags] else sides))
                yield make_row(first, second, str(path), segment.sourceline, skip)
    if all(direction is None for direction in directions.values()):
        raise _lacks_languages(path, {tag for tags in directions for tag in tags if tag}, request)


def _lacks_languages(path: Path, tags: set[str], request: Request) -> NotThisCorpus:
    found = ", ".join(sorted(tags)[:20]) or "none"
    return NotThisCorpus(f"{path} has no units in both {request} (its languages: {found}); check --from and --to.")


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


def _sentences(segment: Element, source: Element, target: Element) -> list[tuple[Element, Element]]:
    """XLIFF 1.2 may mark matching sentences inside a unit."""
    marks = ".//{*}mrk[@mtype='seg']"
    sources = segment.findall("{*}seg-source/" + marks)
    targets = {mark.get("mid"): mark for mark in target.iterfind(marks)} if sources and target is not None else {}
    if targets and list(targets) == [mark.get("mid") for mark in sources]:
        return [(mark, targets[mark.get("mid")]) for mark in sources]
    return [(source, target)]


def _text(element: Element, codes: Mapping[str, str] | None = None) -> str:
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
