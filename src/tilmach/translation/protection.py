"""Stand-ins: the model sees `X1` where the text has something that it would damage."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import regex

from tilmach.text.placeholders import KeptSpan, Kind, find_placeholders, find_spans, gaps, masked, spliced
from tilmach.text.sentences import GRAPHEME, UNSPACED_LETTERS
from tilmach.text.tags import role, tag_pairs
from tilmach.translation.alphabet import EQUIVALENTS

# The form is chosen by benchmarks/stand_ins.py. A model writing Cyrillic or Greek may use its own X.
STAND_IN = re.compile(r"(?<![A-Za-z])[XХΧ](\d{1,3})(?!\d)")

# A word is held whole, since neither half of a torn word means anything. Otherwise, one visible character.
_WORD_OR_SIGN = regex.compile(rf"(?V1)(?:(?=[[\p{{L}}\p{{Nd}}\p{{No}}]--[{UNSPACED_LETTERS}]])\X)+|{GRAPHEME}")
_JOINER = re.compile(r"[^\w\s]*")
_LOOSE_STOP = re.compile(r"^ (?=[.,](?: |$))")  # models like to write "X1 ."
# These scripts set no space between a placeholder and its neighbour, so that says nothing about a translation.
IN_SPACED_WORD = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED_LETTERS}\p{{Hangul}}]]", regex.V1)
_ENDING = re.compile(r"[^\W\d]{1,3}\b")
_SPACED_IN_FRENCH = re.compile(r"[:;!?»%](?!\S)")


class Held(NamedTuple):
    """What one stand-in stands for: a protected span, or several that touch, such as `<b>%s</b>`."""

    start: int
    end: int
    text: str
    spans: list[KeptSpan]


def protected_spans(text: str, unknown: set[str]) -> list[KeptSpan]:
    """Locate the placeholders, and the words and signs that hold an `unknown` character."""
    spans = find_spans(text)
    if at_risk := {c for c in unknown if c not in EQUIVALENTS and not c.isspace()}:
        for start, end in gaps(text, spans):
            words = _WORD_OR_SIGN.finditer(text, start, end)
            spans += [KeptSpan(w.start(), w.end(), Kind.VALUE) for w in words if not at_risk.isdisjoint(w[0])]
        spans.sort(key=lambda span: span.start)
    return spans


def hold(text: str, spans: Sequence[KeptSpan]) -> list[Held]:
    """Group `spans` into as few stand-ins as possible, since each is a chance for the model to slip."""
    if not spans:
        return []
    lookalikes = [KeptSpan(*found.span(), Kind.VALUE) for found in STAND_IN.finditer(masked(text, spans, " "))]
    groups: list[list[KeptSpan]] = []
    for span in sorted([*spans, *lookalikes], key=lambda span: span.start):
        if groups and _JOINER.fullmatch(text, groups[-1][-1].end, span.start):
            groups[-1].append(span)
        else:
            groups.append([span])
    return [Held(g[0].start, g[-1].end, text[g[0].start : g[-1].end], g) for g in groups]


def with_stand_ins(text: str, held: Sequence[Held], numbers: Sequence[int] | None = None) -> str:
    """Replace each of `held` with a stand-in, set apart from any word that it touches."""
    edits = [
        (start, end, f"{_gap(text[start - 1 : start])}X{number}{_gap(text[end : end + 1])}")
        for number, (start, end, _, _) in zip(numbers or range(1, len(held) + 1), held, strict=True)
    ]
    return spliced(text, edits)


def restore(output: str, source: str, held: Sequence[Held], language: str) -> str | None:
    """Put `held` back into a translation of `source`. None if any is lost, doubled or out of order."""
    parts = STAND_IN.split(output)
    order = [int(number) - 1 for number in parts[1::2]]
    if sorted(order) != list(range(len(held))) or not _order_is_safe(source, held, order):
        return None
    for place, index in zip(range(1, len(parts), 2), order, strict=True):
        start, end, text, spans = held[index]
        parts[place] = text
        before, after = parts[place - 1].rstrip(" "), parts[place + 1].lstrip(" ")
        if _touches(source[start - 1 : start], before[-1:], closes(source, spans[0]) is True):
            parts[place - 1] = before
        if not source[end : end + 1].isspace():
            parts[place + 1] = _LOOSE_STOP.sub("", parts[place + 1])
        is_opener = closes(source, spans[-1]) is False
        # An ending such as the `th` of `{n}th` may have no translation, and the next word is none.
        ending = None if is_opener else _ENDING.match(source, end)
        lost_ending = ending and not after.lower().startswith(ending[0].lower())
        is_french_spacing = language == "fr" and _SPACED_IN_FRENCH.match(after)
        if _touches(source[end : end + 1], after[:1], is_opener) and not (lost_ending or is_french_spacing):
            parts[place + 1] = after
    restored = "".join(parts)
    return restored if keeps_placeholders(source, restored) else None


def keeps_placeholders(source: str, translation: str) -> bool:
    """Its new neighbours can spoil a placeholder that is all there, as a suffix does a URL."""
    return Counter(find_placeholders(source)) <= Counter(find_placeholders(translation))


def _touches(old: str, new: str, belongs_to_it: bool) -> bool:
    """Whether a stand-in whose neighbour in the source was the character `old` should touch its `new` one."""
    if not old.strip() or belongs_to_it:
        return bool(old.strip())
    return new.isalnum() if IN_SPACED_WORD.match(old) else new in (old, EQUIVALENTS.get(old))


def closes(text: str, span: KeptSpan) -> bool | None:
    """Whether a tag belongs to the words before it, and not to those after. None for a span that does neither."""
    if span.kind is not Kind.TAG or text.endswith("/>", 0, span.end):
        return None
    is_closer = role(text[span.start : span.end])[1]
    return not text[span.end : span.end + 1].isalnum() if is_closer is None else is_closer


def _gap(neighbour: str) -> str:
    return "" if _JOINER.fullmatch(neighbour) or neighbour.isspace() else " "


def _order_is_safe(source: str, held: Sequence[Held], order: Sequence[int]) -> bool:
    moved = [span for index in order for span in held[index].spans]
    positional = [span.start for span in moved if span.kind is Kind.POSITIONAL]
    tags = [span for span in moved if span.kind is Kind.TAG]
    if positional != sorted(positional):
        return False
    if tags == (unmoved := sorted(tags, key=lambda span: span.start)):
        return True
    # Pairs may swap places, as long as each tag keeps its partner.
    pairs = tag_pairs(source, tags)
    return 2 * len(pairs) == len(tags) and pairs == tag_pairs(source, unmoved)
