"""Stand-ins: the model sees `X1` where the text has something that it would damage."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import regex

from tilmach.text.placeholders import Kind, Span, find_placeholders, find_spans, masked
from tilmach.text.sentences import UNSPACED_LETTERS
from tilmach.translation.alphabet import EQUIVALENTS

# The form is chosen by benchmarks/stand_ins.py. A model writing Cyrillic or Greek may use its own X.
STAND_IN = re.compile(r"(?<![A-Za-z])[XХΧ](\d{1,3})(?!\d)")

# A word is held whole, since neither half of a torn word means anything. Otherwise, one visible character.
_WORD_OR_SIGN = regex.compile(rf"(?V1)(?:(?=[[\p{{L}}\p{{Nd}}\p{{No}}]--[{UNSPACED_LETTERS}]])\X)+|\X")
_JOINER = re.compile(r"[^\w\s]*")
_LOOSE_STOP = re.compile(r"^ (?=[.,](?: |$))")  # models like to write "X1 ."
_PAIRED_TAG = re.compile(r"<(/?)([\w:.-]+).*(?<!/)>", re.DOTALL)
_CLOSERS = ("</", "](", "[/")
_CLINGING = ("&", "**", "\x1b", "{\\")  # these look the same at either end of a word


class Held(NamedTuple):
    """What one stand-in stands for: a protected span, or several that touch, such as `<b>%s</b>`."""

    start: int
    end: int
    text: str
    spans: list[Span]


def protected_spans(text: str, unknown: set[str]) -> list[Span]:
    """Locate the placeholders, and the words and signs that hold an `unknown` character."""
    spans = find_spans(text)
    if at_risk := {c for c in unknown if c not in EQUIVALENTS and not c.isspace()}:
        edges = [0, *(edge for span in spans for edge in span[:2]), len(text)]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            words = _WORD_OR_SIGN.finditer(text, start, end)
            spans += [Span(w.start(), w.end(), Kind.VALUE) for w in words if not at_risk.isdisjoint(w[0])]
        spans.sort(key=lambda span: span.start)
    return spans


def hold(text: str, spans: Sequence[Span]) -> list[Held]:
    """Group `spans` into as few stand-ins as possible, since each is a chance for the model to slip."""
    if not spans:
        return []
    lookalikes = [Span(*found.span(), Kind.VALUE) for found in STAND_IN.finditer(masked(text, spans, " "))]
    groups: list[list[Span]] = []
    for span in sorted([*spans, *lookalikes], key=lambda span: span.start):
        if groups and _JOINER.fullmatch(text, groups[-1][-1].end, span.start):
            groups[-1].append(span)
        else:
            groups.append([span])
    return [Held(g[0].start, g[-1].end, text[g[0].start : g[-1].end], g) for g in groups]


def with_stand_ins(text: str, held: Sequence[Held], numbers: Sequence[int] | None = None) -> str:
    """Replace each of `held` with a stand-in, set apart from any word that it touches."""
    parts, position = [], 0
    for number, (start, end, _, _) in zip(numbers or range(1, len(held) + 1), held, strict=True):
        before, after = _gap(text[start - 1 : start]), _gap(text[end : end + 1])
        parts += [text[position:start], f"{before}X{number}{after}"]
        position = end
    return "".join([*parts, text[position:]])


def restore(output: str, source: str, held: Sequence[Held]) -> str | None:
    """Put `held` back into a translation of `source`. None if any is lost, doubled or out of order."""
    parts = STAND_IN.split(output)
    order = [int(number) - 1 for number in parts[1::2]]
    if sorted(order) != list(range(len(held))) or not _order_is_safe(source, held, order):
        return None
    for place, index in zip(range(1, len(parts), 2), order, strict=True):
        start, end, text, spans = held[index]
        parts[place] = text
        if not source[end : end + 1].isspace():
            parts[place + 1] = _LOOSE_STOP.sub("", parts[place + 1])
        # Markup that touched its word in the source does so again.
        if source[start - 1 : start].strip() and text.startswith(_CLOSERS + _CLINGING):
            parts[place - 1] = parts[place - 1].rstrip(" ")
        last = source[spans[-1].start : end]
        if source[end : end + 1].strip() and (last.startswith(_CLINGING) or opens(last, spans[-1].kind)):
            parts[place + 1] = parts[place + 1].lstrip(" ")
    restored = "".join(parts)
    # Its new neighbours can still spoil a placeholder, as a suffix does a URL.
    return None if Counter(find_placeholders(source)) - Counter(find_placeholders(restored)) else restored


def opens(text: str, kind: Kind) -> bool:
    """Whether a span is a tag that belongs to the words after it."""
    return kind is Kind.TAG and not text.startswith(_CLOSERS) and not text.endswith("/>")


def _gap(neighbour: str) -> str:
    return "" if _JOINER.fullmatch(neighbour) or neighbour.isspace() else " "


def _order_is_safe(source: str, held: Sequence[Held], order: Sequence[int]) -> bool:
    moved = [span for index in order for span in held[index].spans]
    positional = [span.start for span in moved if span.kind is Kind.POSITIONAL]
    tags = [span[:2] for span in moved if span.kind is Kind.TAG]
    if positional != sorted(positional):
        return False
    return tags == sorted(tags) or _nested([source[start:end] for start, end in tags])


def _nested(tags: Sequence[str]) -> bool:
    """Whether all of `tags` come in pairs that open and close properly, as pairs that swapped places do."""
    open_names: list[str] = []
    for tag in tags:
        parsed = _PAIRED_TAG.fullmatch(tag)
        if parsed and not parsed[1]:
            open_names.append(parsed[2])
        elif not parsed or not open_names or open_names.pop() != parsed[2]:
            return False
    return not open_names
