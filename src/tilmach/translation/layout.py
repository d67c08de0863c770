"""A text as a row of sentences for the model, and of the literal text around them."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from tilmach.text.placeholders import Kind, Span, masked
from tilmach.text.sentences import UNSPACED_LETTERS, clause_starts, has_letters, rewrap, sentence_starts
from tilmach.translation.alphabet import plain_punctuation
from tilmach.translation.protection import (
    STAND_IN,
    Held,
    hold,
    opens,
    protected_spans,
    restore,
    with_stand_ins,
)

_BREAK = re.compile(r"[\n\r\t]\s*")
_WRAP = re.compile(r"(?<! ) *[\n\r]\s*")
_WRAPPED_LINE = regex.compile(r"(?<=[^\n]{30}[\p{L}\p{N},] ?)\r?\n[ \t]*(?=\p{Ll})")
_UNSPACED = regex.compile(f"[{UNSPACED_LETTERS}。，！？：；、]")
_SCRIPTS_WITHOUT_SENTENCE_GAPS = {"Hans", "Hant", "Hani", "Jpan"}
_LEADING_PUNCTUATION = re.compile(r"[\s,.;:!?)\]]*")


class Sentence(NamedTuple):
    source: str
    held: list[Held]
    unknown: set[str]
    """Characters in or near it that the vocabulary lacks."""

    @property
    def spans(self) -> list[Span]:
        return [span for held in self.held for span in held.spans]

    def for_model(self) -> str:
        return " ".join(plain_punctuation(with_stand_ins(self.source, self.held), self.unknown).split())

    def restored(self, output: str) -> str | None:
        """Turn the model's output into a translation. None if its stand-ins are not the source's."""
        output = " ".join(output.split())
        if "\n" in self.source:
            output = rewrap(output, _WRAP.findall(masked(self.source, self.spans, "X")))
        if self.held:
            return restore(output, self.source, self.held)
        invented = STAND_IN.search(output)
        return None if invented and invented[1] not in self.source else output


Layout = list[str | Sentence]


def lay_out(text: str, language: str, unknown: set[str]) -> Layout:
    """Cut `text` at sentence ends, line breaks, tabs and block markup."""
    spans = protected_spans(text, unknown)
    # To the sentence splitter, a placeholder or an opening tag is a word, and a closing tag is space.
    silent = [s for s in spans if s.kind is not Kind.POSITIONAL and not _reads_as_word(text, s)]
    outline = masked(masked(text, spans, "X"), silent, " ") if spans else text
    if "\n" in text:
        outline = _WRAPPED_LINE.sub(lambda wrap: " " * len(wrap[0]), outline)
    walls = [span[:2] for span in spans if span.kind in (Kind.BLOCK, Kind.BRANCH)]
    walls += [found.span() for found in _BREAK.finditer(outline)]
    edges = sorted({0, len(text), *(edge for wall in walls for edge in wall)})
    cuts = edges[1:-1]
    for start, end in pairwise(edges):
        cuts += [start + offset for offset in sentence_starts(outline[start:end], language)]
    return _cut(text, spans, cuts, unknown)


def in_clauses(sentence: Sentence, share: float) -> Layout:
    """Cut a sentence into parts of at most this share of its length."""
    outline = masked(sentence.source, sentence.spans, "X")
    cuts = clause_starts(outline, int(len(outline) * share))
    for start, end, _ in sentence.spans:
        if bisect_left(cuts, start + 1) < bisect_left(cuts, end):
            cuts[bisect_left(cuts, start + 1) : bisect_left(cuts, end)] = [start, end]
    return _cut(sentence.source, sentence.spans, cuts, sentence.unknown)


def between_stand_ins(sentence: Sentence) -> Layout:
    """Cut a sentence so that the model sees no stand-in at all."""
    cuts = []
    for start, end, _, _ in sentence.held:
        punctuation = _LEADING_PUNCTUATION.match(sentence.source, end)
        cuts += [start, end, punctuation.end() if punctuation else end]
    return _cut(sentence.source, sentence.spans, _outside(cuts, sentence.held), sentence.unknown)


def join(layout: Layout, translations: Iterable[str], script: str | None) -> str:
    """Put translations in the sentences' places, spaced as the target's `script` wants."""
    translated = iter(translations)
    parts = [part if isinstance(part, str) else next(translated) for part in layout]
    for place, (left, right) in enumerate(pairwise(layout)):
        if script in _SCRIPTS_WITHOUT_SENTENCE_GAPS:
            if right == " " and not parts[place][-1:].isascii() and place + 2 < len(layout):
                parts[place + 1] = ""
        elif _needs_space(left, right):
            parts[place] += " "
    return "".join(parts)


def is_foreign(text: str, unknown: set[str], layout: Layout) -> bool:
    """Whether most of a text is in words that the model cannot read, and so was only copied."""
    if not any(map(str.isalpha, unknown)):
        return False
    readable = sum(sum(map(str.isalpha, masked(s.source, s.spans, " "))) for s in layout if isinstance(s, Sentence))
    return 2 * readable < sum(map(str.isalpha, masked(text, protected_spans(text, set()), " ")))


def _needs_space(left: str | Sentence, right: str | Sentence) -> bool:
    """Whether two parts touch only because the source's script has no spaces."""
    before = (left if isinstance(left, str) else left.source)[-1]
    after = (right if isinstance(right, str) else right.source)[0]
    if before.isspace() or before == ">" or after.isspace() or after == "<":
        return False
    if isinstance(left, Sentence) and _UNSPACED.match(before):
        return True
    return isinstance(right, Sentence) and after.isalpha() and _UNSPACED.match(after) is not None


def _reads_as_word(text: str, span: Span) -> bool:
    if span.kind is Kind.VALUE:
        return not _is_ornament(text, span)
    return opens(text[span.start : span.end], span.kind)


def _is_ornament(text: str, span: Span) -> bool:
    return span.kind is Kind.VALUE and unicodedata.category(text[span.start]) == "So"


def _outside(cuts: Sequence[int], held: Sequence[Held]) -> list[int]:
    return [cut for cut in cuts if not any(start < cut < end for start, end, _, _ in held)]


def _cut(text: str, spans: Sequence[Span], cuts: Iterable[int], unknown: set[str]) -> Layout:
    layout: Layout = []
    starts = [span.start for span in spans]
    done = 0
    for start, end in pairwise(sorted({0, len(text), *cuts})):
        inside = spans[bisect_left(starts, start) : bisect_left(starts, end)]
        piece = text[start:end]
        inside = [Span(s.start - start, s.end - start, s.kind) for s in inside]
        if not has_letters(masked(piece, inside, " ") if inside else piece):
            continue
        first, last = _core(piece, inside)
        inside = [Span(s.start - first, s.end - first, s.kind) for s in inside if first <= s.start < last]
        source = piece[first:last]
        layout += [text[done : start + first], Sentence(source, hold(source, inside), unknown)]
        done = start + last
    return [part for part in [*layout, text[done:]] if part]


def _core(text: str, spans: Sequence[Span]) -> tuple[int, int]:
    """Locate what is left without the spaces, emoji and tags at both ends, which need no model."""
    ornaments = [span for span in spans if _is_ornament(text, span)]
    tags = [span for span in spans if span.kind is Kind.TAG]

    def without(loose: list[Span]) -> tuple[int, int]:
        blanked = masked(text, sorted(loose, key=lambda span: span.start), " ") if loose else text
        return len(blanked) - len(blanked.lstrip()), len(blanked.rstrip())

    first, last = without(ornaments + tags)
    # A tag whose partner is among the words may have to move with them.
    return without(ornaments) if any(first <= tag.start < last for tag in tags) else (first, last)
