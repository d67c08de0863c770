"""TMX translation memories."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import count
from pathlib import Path
from xml.sax.saxutils import escape

from tilmach.base.errors import CorpusError
from tilmach.formats.document import text_files
from tilmach.formats.pairs import PairRequest, Row, WritePair, lacks_languages
from tilmach.formats.safe_xml import XML_LANG, Element, stream_elements, xml_row
from tilmach.formats.xliff import original_text
from tilmach.text.languages import Language, find_tag

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def read_tmx(path: Path, request: PairRequest) -> Iterator[Row]:
    chosen: dict[tuple[str, ...], tuple[str | None, str | None]] = {}
    for unit in stream_elements(path, ["tu"], request.encoding):
        segments: dict[str, Element] = {}
        further = []
        for variant in unit.iterchildren("{*}tuv"):
            tag = variant.get(XML_LANG) or variant.get("lang") or ""
            segment = next(variant.iterchildren("{*}seg"), None)
            if tag in segments:
                further.append((tag, segment))
            segments.setdefault(tag, segment)
        tags = tuple(segments)
        if tags not in chosen:
            source_tag, target_tag = find_tag(request.source, tags), find_tag(request.target, tags)
            chosen[tags] = source_tag, target_tag if target_tag != source_tag else None
        source, target = (original_text(segments[tag]) if tag else "" for tag in chosen[tags])
        yield xml_row(source, target, path, unit.sourceline)
        # A unit may hold several translations into one language.
        for tag, segment in further:
            if tag in chosen[tags]:
                sides = (original_text(segment), target) if tag == chosen[tags][0] else (source, original_text(segment))
                yield xml_row(*sides, path, unit.sourceline)
    if not any(map(all, chosen.values())):
        raise lacks_languages(path, {tag for tags in chosen for tag in tags}, request)


@contextmanager
def create_tmx(path: Path, source: Language, target: Language) -> Iterator[WritePair]:
    numbers, tags = count(1), (source.tag, target.tag)
    with text_files(path) as (file,):

        def write(*texts: str) -> None:
            number = next(numbers)
            if any(map(_NOT_XML.search, texts)):
                raise CorpusError(f"Pair {number:,} has a control character that TMX cannot hold; write JSONL.")
            sides = zip(tags, map(escape, texts), strict=True)
            variants = "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in sides)
            file.write(f"<tu>{variants}</tu>\n")

        file.write(
            '<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4">\n'
            f'<header creationtool="Tilmach" creationtoolversion="{version("tilmach")}" segtype="sentence" '
            f'o-tmf="Tilmach" adminlang="en" srclang="{source.tag}" datatype="plaintext"/>\n<body>\n'
        )
        yield write
        file.write("</body>\n</tmx>\n")
