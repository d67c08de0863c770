"""A text as a row of sentences for the model, and of the literal text around them."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import regex
import xxhash

from tilmach.text.languages import Language
from tilmach.text.placeholders import KeptSpan, Kind, masked
from tilmach.text.sentences import UNSPACED_LETTERS, clause_starts, has_letters, rewrap, sentence_starts
from tilmach.translation.alphabet import plain_punctuation
from tilmach.translation.protection import STAND_IN, Held, closes, hold, restore, with_stand_ins
from tilmach.translation.spans import Patterns, spans_to_keep

_BREAK = re.compile(r"[\n\r\t]\s*")
_WRAP = re.compile(r"(?<! ) *[\n\r]\s*")
# A line that is short, though no stop ends it and more words follow, is a list's item.
_ITEM = r"[^\n]{0,24}[\p{L}\p{M}\p{N})][,;]?[ \t]*+\r?\n[ \t]*+[\p{L}\p{N}]"
_WRAPPED_LINE = regex.compile(rf"(?<=[^\n]{{30}}[\p{{L}}\p{{N}},] ?)\r?\n[ \t]*+(?=\p{{Ll}})(?!{_ITEM})")
# A row of a program's help: an indented option or keyword, a gap, and what it means.
_HELP_ROW = regex.compile(r"(?m)^ ++(?:-[^\n]{1,40}?|\S[^\n]{0,30}? )\K {2,}+(?=\S)")
_STRAY_START = regex.compile(r"^(?:, |-(?=\p{Lu}))")  # Models take a fragment for the end of a sentence.
_UNSPACED = regex.compile(f"[{UNSPACED_LETTERS}。，！？：；、]")
_SCRIPTS_WITHOUT_SENTENCE_GAPS = {"Hans", "Hant", "Hani", "Jpan"}
_LEADING_PUNCTUATION = re.compile(r"[\s,.;:!?)\]]*")
_EMOJI = regex.compile(r"\p{Emoji_Presentation}|.\ufe0f")
_LONGEST_SENTENCE, _MOST_SPANS = 2000, 24
"""No model takes more characters or keeps more stand-ins, and the guards' work grows with the product of the two."""


@dataclass(frozen=True)
class Sentence:
    source: str
    spans: tuple[KeptSpan, ...]
    """What must come through as it is. The model sees the identifiers, and stand-ins for the rest."""
    unknown: set[str] = field(compare=False)
    """Characters in or near it that the vocabulary lacks."""
    seed: int = 0
    """0 unless translations are sampled."""
    is_clause: bool = False
    """Whether it was cut out of a longer sentence."""

    @cached_property
    def held(self) -> list[Held]:
        return hold(self.source, [span for span in self.spans if span.kind is not Kind.IDENTIFIER])

    @property
    def identifiers(self) -> list[str]:
        return [self.source[start:end] for start, end, kind in self.spans if kind is Kind.IDENTIFIER]

    @cached_property
    def protected(self) -> set[str]:
        return {self.source[start:end] for start, end, _ in self.spans} | {held.text for held in self.held}

    def holding_identifiers(self) -> "Sentence":
        spans = (span._replace(kind=Kind.VALUE) if span.kind is Kind.IDENTIFIER else span for span in self.spans)
        return replace(self, spans=tuple(spans))

    def for_model(self) -> str:
        return " ".join(plain_punctuation(with_stand_ins(self.source, self.held), self.unknown).split())

    def restored(self, output: str, language: str) -> str | None:
        """Turn the model's output into a translation. None if its stand-ins are not the source's."""
        output = " ".join(output.split())
        output = _STRAY_START.sub("", output) if self.source[:1].isalpha() and not self.is_clause else output
        if "\n" in self.source:
            output = rewrap(output, _WRAP.findall(masked(self.source, self.spans, "X")))
        if self.held:
            return restore(output, self.source, self.held, language)
        return None if STAND_IN.search(output) else output

    def edited(self, start: int, end: int, text: str, kind: Kind | None = None) -> "Sentence":
        """Return it with `text` in place of a stretch, as a span if that has a `kind`."""
        shift = start + len(text) - end
        spans = [span for span in self.spans if span.end <= start]
        spans += [KeptSpan(start, start + len(text), kind)] if kind else []
        spans += [KeptSpan(span.start + shift, span.end + shift, span.kind) for span in self.spans if span.start >= end]
        return replace(self, source=self.source[:start] + text + self.source[end:], spans=tuple(spans))

    def quoting(self, start: int, end: int) -> "Layout":
        """Return a stretch of it, to be translated alone. Without the marks, models make a sentence of a word."""
        return self.edited(end, len(self.source), '"').edited(0, start, '"').laid_out()

    def laid_out(self) -> "Layout":
        return _cut(self, [])


Layout = list[str | Sentence]


def lay_out(
    text: str,
    language: Language,
    unknown: set[str],
    patterns: Patterns = (),
    seed: int = 0,
    names: Sequence[KeptSpan] = (),
) -> Layout:
    """Cut `text` at sentence ends, line breaks, tabs and block markup."""
    spans = spans_to_keep(text, unknown, patterns, language.word_punctuation, names)
    # To the sentence splitter, a placeholder or an opening tag is a word, and a closing tag is space.
    silent = [span for span in spans if not _reads_as_word(text, span)]
    outline = masked(masked(text, spans, "X"), silent, " ")
    walls = [g.span() for g in _HELP_ROW.finditer(masked(text, [s for s in spans if text[s.start] != "-"], "X"))]
    if "\n" in text:
        rows = {text.rfind("\n", 0, start) for start, _ in walls}  # A row never goes on from the line above.
        outline = _WRAPPED_LINE.sub(lambda w: w[0] if text.find("\n", w.start()) in rows else " " * len(w[0]), outline)
    walls += [span[:2] for span in spans if span.kind in (Kind.BLOCK, Kind.BRANCH)]
    walls += [found.span() for found in _BREAK.finditer(outline)]
    edges = sorted({0, len(text), *(edge for wall in walls for edge in wall)})
    cuts = edges[1:-1]
    for start, end in pairwise(edges):
        cuts += [start + offset for offset in sentence_starts(outline[start:end], language.code)]
    return list(_shortened(_cut(Sentence(text, tuple(spans), unknown, seed), cuts)))


def _shortened(layout: Layout) -> Iterator[str | Sentence]:
    for part in layout:
        if isinstance(part, str) or (len(part.source) <= _LONGEST_SENTENCE and len(part.spans) <= _MOST_SPANS):
            yield part
        else:
            yield from _shortened(in_clauses(part, min(_LONGEST_SENTENCE / len(part.source), 0.75)))


def in_clauses(sentence: Sentence, share: float) -> Layout:
    """Cut a sentence into parts of at most this share of its length."""
    outline = masked(sentence.source, sentence.spans, "X")
    cuts: list[int] = []
    starts = [span.start for span in sentence.spans]
    for cut in clause_starts(outline, int(len(outline) * share)):
        before = bisect_left(starts, cut) - 1
        cuts += sentence.spans[before][:2] if before >= 0 and cut < sentence.spans[before].end else [cut]
    return _cut(replace(sentence, is_clause=True), cuts)


def between_stand_ins(sentence: Sentence) -> Layout:
    """Cut a sentence so that the model sees no stand-in at all."""
    cuts, outline = [], masked(sentence.source, sentence.spans, "X")
    for start, end, _, _ in sentence.held:
        punctuation = _LEADING_PUNCTUATION.match(outline, end)
        cuts += [start, end, punctuation.end() if punctuation else end]
    spans = {*sentence.spans, *(span for held in sentence.held for span in held.spans)}
    return _cut(replace(sentence, spans=tuple(sorted(spans, key=lambda span: span.start)), is_clause=True), cuts)


def derive_seed(seed: int, place: int) -> int:
    return xxhash.xxh3_64_intdigest(f"{seed} {place}".encode()) >> 1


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


def is_foreign(text: str, unknown: set[str], layout: Layout, patterns: Patterns) -> bool:
    """Whether most of a text is in words that the model cannot read, and so was only copied."""
    if not any(map(str.isalpha, unknown)):
        return False
    readable = sum(sum(map(str.isalpha, masked(s.source, s.spans, " "))) for s in layout if isinstance(s, Sentence))
    return 2 * readable < sum(map(str.isalpha, masked(text, spans_to_keep(text, set(), patterns), " ")))


def _needs_space(left: str | Sentence, right: str | Sentence) -> bool:
    """Whether two parts touch only because the source's script has no spaces."""
    before = (left if isinstance(left, str) else left.source)[-1]
    after = (right if isinstance(right, str) else right.source)[0]
    if before.isspace() or before in ">{|" or after.isspace() or after in "<}|\\":
        return False
    if isinstance(left, str) and left.endswith(("\\n", "\\t")):
        return False
    if isinstance(left, Sentence) and _UNSPACED.match(before):
        return True
    return isinstance(right, Sentence) and after.isalpha() and _UNSPACED.match(after) is not None


def _reads_as_word(text: str, span: KeptSpan) -> bool:
    if span.kind in (Kind.VALUE, Kind.POSITIONAL, Kind.IDENTIFIER):
        return not _is_ornament(text, span)
    return closes(text, span) is False


def _is_ornament(text: str, span: KeptSpan) -> bool:
    """Whether a span is an emoji or a bullet. The ® of `Acme®` is none: it has to follow its word."""
    if span.kind is not Kind.VALUE or unicodedata.category(text[span.start]) != "So":
        return False
    return not text[span.start - 1 : span.start].isalnum() or _EMOJI.match(text, span.start) is not None


def _cut(whole: Sentence, cuts: Iterable[int]) -> Layout:
    text, spans = whole.source, whole.spans
    layout: Layout = []
    starts = [span.start for span in spans]
    done = 0
    for start, end in pairwise(sorted({0, len(text), *cuts})):
        piece = text[start:end]
        inside = spans[bisect_left(starts, start) : bisect_left(starts, end)]
        inside = tuple(KeptSpan(s.start - start, s.end - start, s.kind) for s in inside)
        if not has_letters(masked(piece, inside, " ")):
            continue
        first, last = _core(piece, inside)
        inside = tuple(KeptSpan(s.start - first, s.end - first, s.kind) for s in inside if first <= s.start < last)
        seed = whole.seed and derive_seed(whole.seed, start)
        layout += [
            text[done : start + first],
            Sentence(piece[first:last], inside, whole.unknown, seed, whole.is_clause),
        ]
        done = start + last
    return [part for part in [*layout, text[done:]] if part]


def _core(text: str, spans: Sequence[KeptSpan]) -> tuple[int, int]:
    """Locate what is left without the spaces, emoji and tags at both ends, which need no model."""
    ornaments = [span for span in spans if _is_ornament(text, span)]
    tags = [span for span in spans if span.kind is Kind.TAG]

    def without(loose: list[KeptSpan]) -> tuple[int, int]:
        blanked = masked(text, sorted(loose), " ")
        return len(blanked) - len(blanked.lstrip()), len(blanked.rstrip())

    first, last = without(ornaments + tags)
    # A tag whose partner is among the words may have to move with them.
    return without(ornaments) if any(first <= tag.start < last for tag in tags) else (first, last)
