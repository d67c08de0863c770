"""Markdown: CommonMark with tables and front matter. markdown-it parses, and its tokens are found in the source."""

import json
import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import accumulate
from typing import Any
from urllib.parse import unquote

import regex
import yaml
from markdown_it import MarkdownIt, rules_inline
from markdown_it.common.utils import unescapeAll
from markdown_it.rules_block import StateBlock, reference
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from tilmach.formats.document import Span, spliced_parts
from tilmach.formats.html import MARKUP, TEMPLATE, html_pieces, tag_piece, write_html
from tilmach.formats.markup import Part, Passage, Piece, Role, escaping, parts_of, shown_text, text_pieces, walk, wall
from tilmach.formats.nested import YamlLoader
from tilmach.formats.prose import Prose
from tilmach.formats.table import plain
from tilmach.text.sentences import has_letters

_FRONT_MATTER = re.compile(
    r"(?s)\s*+(---|\+\+\+)[ \t]*+(?:\r\n?|\n)(?=\s*+(?:#|\1|[^\r\n:=]++[:=]))"
    r"(.*?)(?<=[\r\n])(?:\1|\.\.\.)[ \t]*+(?=[\r\n]|\Z)"
)
_SHOWN_KEYS = {"title", "subtitle", "description", "summary", "excerpt", "linkTitle", "sidebar_label"}
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")
# What sites add to CommonMark. First what holds its place in a line: the heads of footnotes, tasks and notices, and
# attributes. Then what stands in a sentence: footnote marks, templates, formulas, wiki links and emoji.
_EXTENSION = regex.compile(
    r"(?m)(?P<wall>(?=[\[:!?=])(?<=^ *)(?:\[\^[^\s\[\]]++\]:|\[[ xX]\] |\[![\w-]++\]|\[TOC\]|(?::::|!!!)[^\n]*+|: "
    r"|(?:\?\?\?\+?|===) [^\n]*+)"
    r"|\{:? ?[#.:][^{}\n]*+\}|(?:\{%[^{}]{0,500}?%\}|\{\{[<%][^{}]{0,500}\}\})(?= *$)|\$\$[^$]++\$\$)"
    rf"|(?P<silent>\[\^[^\s\[\]]++\])|{TEMPLATE}|\$(?![\s\d])[^$\n`]++(?<!\s)\$(?!\w)|\[\[[^\[\]\n]++\]\](?![(\[])"
    r"|(?<!\w):[a-z][\w+-]*+:(?!\w)"
)
_HAS_BODY = re.compile(r"(?:!!!|\?\?\?\+?|===) |\[\^[^\s\[\]]++\]:")
_ADDRESS = re.compile(r"((?<!\w)(?:https?://|www\.)[^\s<>]*[^\s<>.,;:!?)'\"])")
_TITLE = re.compile(r"""\s"([^"\\\n]++)"\s*+\)\Z""")
_SPECIAL = re.compile(r"[\\`*\[\]<~|$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|\{(?=[{%#.:])|\A[-+#>=:!]|[#!]\Z")
_LIST_NUMBER = re.compile(r"\A\d+(?=[.)](?:\s|\Z))")
_write_yaml = escaping(partial(json.dumps, ensure_ascii=False))


class Markdown(Prose):
    def parse(self) -> list[Part]:
        source = self.source()
        env = {"anchors": {plain(unquote(n)): n for n in re.findall(r'(?:\]\(|\]: |href=")#([\w%-]++)', source)}}
        if not (front := _FRONT_MATTER.match(source)):
            return list(_blocks(source, env))
        return [*spliced_parts(front[0], _front_matter(front), wall), *_blocks(source[front.end() :], env)]


def _front_matter(front: re.Match[str]) -> Iterator[tuple[Span, list[Part]]]:
    try:
        root = yaml.compose(front[2], YamlLoader) if front[1] == "---" else None
    except (yaml.YAMLError, RecursionError):  # such as a template's
        root = None
    for key, value in root.value if isinstance(root, yaml.MappingNode) and not root.flow_style else ():
        start = front.start(2) + value.start_mark.index
        raw = front[0][start : front.start(2) + value.end_mark.index].rstrip()
        if str(key.value) in _SHOWN_KEYS and value.tag.endswith(":str") and not raw.startswith(("&", "!")):
            piece = Piece(Role.TEXT, raw, " ".join(value.value.split()))
            yield (start, start + len(raw)), parts_of([piece], _write_yaml, key.value)


def _blocks(source: str, env: dict[str, Any]) -> Iterator[Part]:
    lines, parser = _LINE.findall(source), _parser()
    starts = [0, *accumulate(map(len, lines))]
    tokens: list[Token] = []
    parser.block.parse(re.sub(r"\r\n?", "\n", source), parser, env, tokens)
    done, places = 0, []
    for token in tokens:
        places += [token.tag] if token.nesting > 0 or token.tag == "code" else []
        if not (token.map and token.type in ("inline", "html_block") and token.content.strip()):
            continue
        content, kind = token.content.rstrip("\n").split("\n"), places[-1] if places and token.type == "inline" else ""
        first = next((n for n in range(*token.map) if content[0].lstrip(" \t") in lines[n]), token.map[0])
        is_cell = kind in ("td", "th")
        # The parser has cut off margins, such as `> `. Spaces take their place, so that offsets stay true.
        start, end, seen = 0, 0, []
        for number, line in enumerate(content, first):
            if is_cell:
                line = line.replace("|", r"\|")
                at = source.find(line, max(done, starts[number]), starts[number + 1])
            else:
                at = source.rfind(line := line.lstrip(" \t"), starts[number], starts[number + 1])
            start = at if number == first else start
            seen += [line] if number == first else ["\n".ljust(at - end), line]
            end = at + len(line)
        if start < done:  # inside an HTML element that stays as it is
            continue
        yield Piece(Role.WALL, source[done:start])
        if token.type == "inline":
            pieces = list(_inline(source[start:end], "".join(seen), env))
            if kind.startswith("h") and (anchor := env.get("anchors", {}).pop(plain(shown_text(pieces)), None)):
                pieces.insert(0, Piece(Role.WHOLE, "", around=(f'<a id="{anchor}"></a>', "")))  # Sites make a new one.
            yield from parts_of(pieces, partial(_write, env, kind), " ".join(places))
        elif source[start:end].split() == token.content.split():
            parts = parts_of(html_pieces(source, start, end), write_html, " ".join(places))
            end = start + sum(len(raw) for raw in walk(parts) if isinstance(raw, str))
            yield from parts
        else:  # HTML in a quotation, whose margins would be taken for text
            end = start
        done, places = end, []
    yield Piece(Role.WALL, source[done:])


def _inline(raw: str, seen: str, env: dict[str, Any]) -> Iterator[Piece]:
    done = 0

    def text(end: int) -> Iterator[Piece]:
        at = done
        for number, bit in enumerate(_ADDRESS.split(seen[done:end])):
            own = raw[at : (at := at + len(bit))]
            yield from [Piece(Role.WHOLE, own, bit)] if number % 2 else text_pieces(own, seen=bit)

    tokens = _parser().inline.parse(seen, _parser(), env, [])
    labels = []
    for token in sorted((token for token in tokens if token.meta and token.type != "text"), key=lambda t: t.meta["at"]):
        start, end = token.meta["at"]
        start, end = start - (token.type == "strong_open"), end + (token.type == "strong_close")
        if token.type == "hardbreak" and seen[start] == "\n":
            start = done + len(seen[done:start].rstrip(" "))
        if start < done:
            continue
        yield from text(start)
        piece = Piece((Role.WHOLE, Role.OPEN, Role.CLOSE)[token.nesting], own := raw[start:end], name=token.tag)
        if token.type == "text_special":
            piece = Piece(Role.TEXT, own, token.content)
        elif token.type in ("hardbreak", "wall"):
            piece = Piece(Role.WALL, own)
        elif token.type == "html_inline" and (tag := MARKUP.match(raw, start)):
            piece, end = tag_piece(raw, tag)
        elif token.type == "link_open":
            labels.append(end)
        elif token.type == "link_close":
            label = " ".join(seen[labels.pop() : start].split())
            # Where the words are also the link's label, the label must now be spelt out.
            short = [Piece(Role.WALL, "]", around=("", f"[{label}]")), Piece(Role.SPARE, own[1:])]
            piece = piece._replace(raw=short if own in ("]", "][]") else list(_titled(own)))
        elif token.type == "image" and own[2 + len(token.content) :] not in ("]", "][]"):
            inner = slice(start + 2, start + 2 + len(token.content))
            alt = parts_of(_inline(raw[inner], seen[inner], env), escaping(_escape), "alt")
            piece = Piece(Role.WHOLE, [Piece(Role.WALL, "!["), *alt, *_titled(raw[inner.stop : end])], " ")
        elif token.type in ("code_inline", "value"):
            piece = piece._replace(text=token.content)
        yield piece
        done = end
    yield from text(len(seen))


def _titled(link_end: str) -> Iterator[Part]:
    if title := _TITLE.search(link_end):
        yield Piece(Role.WALL, link_end[: title.start(1)])
        write = escaping(lambda text: re.sub(r'["\\|]|&(?=#?\w+;)', r"\\\g<0>", text))
        yield from parts_of(text_pieces(title[1], unescapeAll), write, "title")
    yield Piece(Role.WALL, link_end[title.end(1) if title else 0 :])


def _escape(text: str) -> str:
    return _LIST_NUMBER.sub(r"\g<0>\\", _SPECIAL.sub(r"\\\g<0>", text))


def _write(env: dict[str, Any], kind: str, pieces: list[Piece]) -> str:
    """The plainest spelling that reads back as the words meant. Emphasis needs tags where it touches a word."""

    def as_tag(piece: Piece) -> Piece:
        is_emphasis = piece.name in ("em", "strong", "s") and piece.role is not Role.WHOLE and piece.raw[0] != "<"
        return piece._replace(raw=f"<{'/' * (piece.role is Role.CLOSE)}{piece.name}>") if is_emphasis else piece

    is_cell, meant = kind in ("td", "th"), shown_text(pieces)
    bare = escaping(lambda text: text.replace("|", r"\|" if is_cell else "|"))(pieces)
    escaped = escaping(_escape)(pieces)
    for spelling in [bare] * has_letters(meant) + [escaped, escaping(_escape)(list(map(as_tag, pieces)))]:
        source = spelling if kind == "p" else f"# {spelling}"
        parts = _blocks(source, {"references": ChainMap({}, env.get("references", {}))})
        if meant == shown_text(p for part in parts for p in (part.pieces if isinstance(part, Passage) else [part])):
            return spelling
    return escaped


_Rule = Callable[[StateInline, bool], bool]


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    parser.block.ruler.at("reference", _reference)
    parser.block.ruler.before("code", "body", _body)
    parser.inline.ruler.before("text", "extension", _located(_extension))
    for name in "newline", "escape", "link", "image", "html_inline", "entity":
        parser.inline.ruler.at(name, _located(getattr(rules_inline, name)))
    parser.inline.ruler.at("backticks", _located(rules_inline.backtick))
    parser.inline.ruler.at("emphasis", _located(rules_inline.emphasis.tokenize))
    parser.inline.ruler.at("strikethrough", _located(rules_inline.strikethrough.tokenize))
    parser.inline.ruler.at("autolink", _located(_autolink))
    return parser


def _located(rule: _Rule) -> _Rule:
    """Make a rule note where its tokens are, which markdown-it does only for blocks."""

    def noting(state: StateInline, silent: bool) -> bool:
        start, known, pending = state.pos, len(state.tokens), state.pending
        found, new = rule(state, silent), state.tokens[known:]
        new = new[1:] if pending and new and new[0].type == "text" else new  # the text before it
        if new and new[0].type != "softbreak":
            if new[0].type == "link_open":
                label_end = state.md.helpers.parseLinkLabel(state, start, True)
                new[0].meta, new[-1].meta = {"at": (start, start + 1)}, {"at": (label_end, state.pos)}
            else:
                for token in new:  # Several are the characters of a run such as `***`.
                    end = state.pos if token is new[-1] else start + len(token.content)
                    token.meta, start = {"at": (start, end)}, end
        return found

    return noting


def _extension(state: StateInline, silent: bool) -> bool:
    if not (found := _EXTENSION.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push(found.lastgroup or "value", "", 0).content = found[0]
    state.pos = found.end()
    return True


def _autolink(state: StateInline, silent: bool) -> bool:
    start = state.pos
    if (found := rules_inline.autolink(state, True)) and not silent:
        state.push("value", "", 0).content = state.src[start + 1 : state.pos - 1]
    return found


def _body(state: StateBlock, first: int, last: int, silent: bool) -> bool:
    """What is indented under a footnote, or under a notice or tab of MkDocs, is no code."""
    head = state.tokens[-2] if state.is_code_block(first) and len(state.tokens) > 1 else None
    if not head or head.meta or not _HAS_BODY.match(head.content) or state.blkIndent > 100:
        return False
    head.meta, state.blkIndent = {"has body": True}, state.blkIndent + 4
    state.md.block.tokenize(state, first, last)
    state.blkIndent -= 4
    return True


def _reference(state: StateBlock, first: int, last: int, silent: bool) -> bool:
    """`[^1]: Ibid.` is a footnote, and no link's address."""
    is_footnote = state.src.startswith("[^", state.bMarks[first] + state.tShift[first])
    return not is_footnote and reference(state, first, last, silent)
