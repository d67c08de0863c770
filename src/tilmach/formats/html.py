"""HTML, whole or a fragment. Tags are found in the source itself, since a parser would spell them anew."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from tilmach.formats.document import Span, spliced_parts
from tilmach.formats.markup import (
    Part,
    Piece,
    Role,
    Translations,
    decode_entities,
    escaping,
    parts_of,
    passages_in,
    text_pieces,
    wall,
    written,
)
from tilmach.formats.prose import Prose

TEMPLATE = r"\{%[^{}]{0,500}?%\}|\{\{[^{}]{0,500}\}\}"
_ATTRIBUTES = r"""(?:=\s*+(?:"[^"]*+"|'[^']*+')|[^<>=]++|=){0,300}+"""  # bounded, to stay linear
MARKUP = re.compile(
    r"(?s)<!--.*?(?:-->|\Z)|<\?(?:php|=).*?(?:\?>|\Z)|<%[=@\s].{0,500}?%>|<[!?][^<>]*+>"
    rf"|<(/?)([A-Za-z][^\s/<>]*+)({_ATTRIBUTES})>|{TEMPLATE}"
)
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|\S++))?""")
_CHARSET = re.compile(r"""(?i)((?:charset|encoding)\s*=\s*["']?)(?!utf-8)[\w-]+""")
_SHOWN_ATTRIBUTES = {"alt", "title", "placeholder", "aria-label"}
_SHOWN_METADATA = {"description", "og:title", "og:description"}
_END_IS_OPTIONAL = {"dd", "dt", "li", "option", "p", "td", "th", "tr"}
_RAW = {"script", "style", "textarea"}
_KEPT = {*_RAW, "code", "kbd", "math", "pre", "samp", "svg", "var"}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_BLOCKS = set(
    """address article aside blockquote body br button caption dd details dialog div dl dt fieldset figcaption figure
    footer form h1 h2 h3 h4 h5 h6 head header hr html legend li link main menu meta nav ol optgroup option p pre script
    section select style summary table tbody td textarea tfoot th thead title tr ul
    audio center hgroup iframe noscript template video""".split()  # noqa: SIM905
)
write_html = escaping(partial(html.escape, quote=False))


class Html(Prose):
    def parse(self) -> list[Part]:
        return parts_of(html_pieces(self.source()), write_html)

    def save(self, translations: Translations, output: Path) -> None:
        self.write_text((self._declaring(part, written([part], translations)) for part in self.parts), output)

    def _declaring(self, part: Part, text: str) -> str:
        """State the new language and encoding in the tags that state the old ones."""
        if not (self.target and isinstance(part, Piece) and (tag := MARKUP.fullmatch(text))):
            return text
        if text.startswith("<?xml") or (part.name == "meta" and {"charset", "http-equiv"} & _attributes(tag).keys()):
            return _CHARSET.sub(r"\1utf-8", text)
        if part.name != "html":
            return text
        own, direction = _attributes(tag), "rtl" if self.target.is_right_to_left else "ltr"
        wanted = dict.fromkeys(["lang", *own.keys() & {"xml:lang"}], self.target.tag)
        wanted |= {"dir": direction} if "dir" in own or direction == "rtl" else {}

        def changed(found: re.Match[str]) -> str:
            return f'{found[1]}="{wanted[name]}"' if (name := found[1].lower()) in wanted else found[0]

        added = "".join(f' {name}="{value}"' for name, value in wanted.items() if name not in own)
        return f"<{tag[2]}{added}{_ATTRIBUTE.sub(changed, tag[3])}>"


class Fragment:
    """HTML that is no file."""

    def __init__(self, source: str) -> None:
        self._parts = parts_of(html_pieces(source), write_html)
        self._passages = passages_in(self._parts)
        self.texts = [passage.text for passage in self._passages]
        self.words = " ".join(passage.plain for passage in self._passages)

    def filled(self, translations: Iterable[str]) -> str:
        return written(self._parts, dict(zip(self._passages, translations, strict=True)))


def html_pieces(source: str, position: int = 0, end: int | None = None) -> Iterator[Piece]:
    """The pieces up to `end`, or beyond it to the end of an element that is not to be translated."""
    end = len(source) if end is None else end
    while tag := MARKUP.search(source, position, end):
        yield from text_pieces(source[position : tag.start()], decode_entities)
        piece, position = tag_piece(source, tag)
        yield piece
    yield from text_pieces(source[position:end], decode_entities)


def tag_piece(source: str, tag: re.Match[str]) -> tuple[Piece, int]:
    """A tag, or its whole element if that stays as it is, and where it ends."""
    name, attributes, end = (tag[2] or "").lower(), _attributes(tag), tag.end()
    role = Role.CLOSE if tag[1] else Role.OPEN if _opens(tag) else Role.WHOLE
    refuses = attributes.get("translate", "").lower() == "no" or "notranslate" in attributes.get("class", "").split()
    raw: str | list[Part] = tag[0]
    text = tag[0] if tag[0].startswith("{{") else " " if name in ("img", "input") else ""
    if role is Role.OPEN and (refuses or name in _KEPT):
        role, end = Role.WHOLE, _end_of_element(source, name, end)
        raw = source[tag.start() : end]
        text = " " if name in (*_BLOCKS, "svg") else decode_entities(MARKUP.sub("", raw))
    elif not refuses:
        is_shown = name == "meta" and (attributes.get("name") or attributes.get("property")) in _SHOWN_METADATA
        if names := attributes.keys() & ({"content"} if is_shown else _SHOWN_ATTRIBUTES):
            raw = list(spliced_parts(tag[0], _values(tag, names), wall))
    # The language of a page is declared outside its passages.
    is_wall = name in _BLOCKS or tag[0].startswith("<?xml")
    return Piece(Role.WALL if is_wall else role, raw, text, "" if is_wall and tag[1] else name), end


def _opens(tag: re.Match[str]) -> bool:
    return bool(tag[2]) and not (tag[1] or tag[2].lower() in _VOID or tag[3].endswith("/"))


def _attributes(tag: re.Match[str]) -> dict[str, str]:
    return {name.lower(): value.strip("\"'") for name, value in _ATTRIBUTE.findall(tag[3] or "")}


def _values(tag: re.Match[str], names: set[str]) -> Iterator[tuple[Span, list[Part]]]:
    for found in _ATTRIBUTE.finditer(tag[0], tag.start(3) - tag.start(), len(tag[0]) - 1):
        if found[1].lower() in names and found[2] and not re.search(r"\{[{%]|<\?", found[2]):
            is_quoted = found[2][0] in "\"'" and found[2][0] == found[2][-1] and len(found[2]) > 1
            start, end = found.start(2) + is_quoted, found.end(2) - is_quoted
            write = escaping(html.escape if is_quoted else lambda text: f'"{html.escape(text)}"')
            yield (start, end), parts_of(text_pieces(tag[0][start:end], decode_entities), write, found[1].lower())


def _end_of_element(source: str, name: str, start: int) -> int:
    if name in _RAW:
        closer = re.compile(rf"(?i)</{name}(?=[\s>])[^<>]*+>").search(source, start)
        return closer.end() if closer else len(source)
    opened: Counter[str] = Counter()
    for tag in MARKUP.finditer(source, start):
        other = (tag[2] or "").lower()
        if tag[1] and opened[other]:
            opened[other] -= 1
        elif tag[1] and other == name:
            return tag.end()
        elif name in _END_IS_OPTIONAL and other in _BLOCKS and other != "br":
            # It ends with its parent, or where the next of its kind begins.
            is_nested = any(opened[parent] for parent in ("dl", "ol", "table", "ul"))
            if tag[1] or name == "p" or (other == name and not is_nested):
                return tag.start()
        opened[other] += _opens(tag)
    return len(source)
