"""One labelled example of any task, and the ways between words, tags and character offsets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, Literal, get_args

import regex
from rapidfuzz.distance import Levenshtein

from tilmach.text.languages import Language, parse_language
from tilmach.text.orthography import word_punctuation
from tilmach.text.sentences import GRAPHEME, UNSPACED_LETTERS

Kind = Literal["sentiment", "hate", "nli", "qa", "ner", "pos"]
KINDS: tuple[Kind, ...] = get_args(Kind)
WORD_KINDS: tuple[Kind, ...] = ("ner", "pos")
SPAN_KINDS: tuple[Kind, ...] = ("qa", "ner")
PROJECTED_KINDS: tuple[Kind, ...] = ("qa", "ner", "pos")
"""Those whose labels lie on the text, and so have to be placed anew in a translation."""

_UNSPACED_SCRIPTS = {"Hans", "Hant", "Hani", "Jpan", "Hira", "Kana", "Thai", "Laoo", "Khmr", "Mymr", "Tibt"}
_LETTER = rf"[[\w\u200c\u200d]--[{UNSPACED_LETTERS}]]"
# What a language's treebanks cut off at an apostrophe. Elsewhere it stays inside the word: Ankara'da, ім'я.
_ELIDED = {
    "fr": "[cdjlmnst]|(?:jus|lors|puis|quoi)?qu",
    "it": "[cdlmstv]|(?:a|co|da|de|ne|su|que)ll|un|quest|anch|com|cos|dov|senz|tutt|nessun",
    "ca": "[dlmnst]",
}
_ENGLISH_CLITIC = r"(?:n['’]t|['’](?:s|re|ve|ll|d|m))\b"
_UNSPACED_EDGE = regex.compile(rf"[{UNSPACED_LETTERS}\u3000-\u303f\u30fc\uff00-\uff65]")
_CLOSING = regex.compile(rf"(?i)[\p{{Pe}}.,;:!?%…،؟।]+|{_ENGLISH_CLITIC}")
_OPENING = regex.compile(rf"(?i)[[\p{{Ps}}¿¡]--[„‚]]|(?:{'|'.join(_ELIDED.values())})['’]", regex.V1)


@dataclass(frozen=True, slots=True)
class Span:
    """Half-open character offsets."""

    start: int
    end: int
    label: str = ""
    confidence: float = 1.0

    @classmethod
    def of_run(cls, run: tuple[int, int, str], words: Sequence[tuple[int, int]], sure: Sequence[float] = ()) -> "Span":
        """From a run of words, as `entities` gives it. Its confidence is that of its least sure word."""
        start, end, label = run
        return cls(words[start][0], words[end - 1][1], label, min(sure[start:end], default=1.0))

    def run_in(self, words: Sequence[tuple[int, int]]) -> tuple[int, int, str]:
        """The run of words that it touches, as `iob2` takes it."""
        inside = [n for n, (start, end) in enumerate(words) if start < self.end and self.start < end]
        return inside[0], inside[-1] + 1, self.label


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    texts: tuple[str, ...]
    """(text,), (premise, hypothesis) for nli, or (question, context) for qa. For ner and pos, the running text."""
    label: str | None = None
    spans: tuple[Span, ...] = ()
    """For qa, the gold answers in the context. None of them means that the question has no answer."""
    words: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    """One for each word; IOB2 for ner."""
    extra: Any = field(default=None, compare=False, repr=False)
    """What the input's format needs to write the example back."""
    file: str = field(default="", compare=False)
    line: int = field(default=0, compare=False)
    group: str = field(default="", compare=False)
    """Examples that share one stay on the same side of a split."""


def is_labelled(kind: Kind, example: Example) -> bool:
    """A question without answers counts as labelled: it is unanswerable."""
    return kind == "qa" or example.label is not None or bool(example.tags)


def entities(tags: Sequence[str]) -> list[tuple[int, int, str]]:
    """Return (first word, word after the last, type) for tags in IOB1, IOB2, BIOES or BILOU."""
    found: list[tuple[int, int, str]] = []
    is_open = False
    for index, tag in enumerate(tags):
        prefix, _, kind = tag.partition("-")
        if is_open and prefix in ("I", "M", "E", "L") and kind.lower() == found[-1][2].lower():
            found[-1] = found[-1][0], index + 1, kind
        elif tag != "O":
            found.append((index, index + 1, kind))
        is_open = prefix in ("B", "I", "M")
    return found


def iob2(entities: Iterable[tuple[int, int, str]], length: int) -> tuple[str, ...]:
    """Return the tags of a sentence of `length` words that holds these entities."""
    tags = ["O"] * length
    for start, end, kind in entities:
        ending = kind and f"-{kind}"
        tags[start:end] = [f"B{ending}", *[f"I{ending}"] * (end - start - 1)]
    return tuple(tags)


def word_offsets(text: str, words: Sequence[str]) -> list[tuple[int, int]]:
    """Find each word in the running text. Words that it contracts (de le, du) share the contraction's letters."""
    offsets, at = [], 0
    for word in words:
        start = text.find(word, at)
        if start < 0 or text[at:start].strip():
            return _nearest_offsets(text, words)
        offsets.append((start, at := start + len(word)))
    return offsets


def is_unspaced(language: Language) -> bool:
    """Whether its script hides where words end, so that `split_words` gives letters."""
    return language.script in _UNSPACED_SCRIPTS


def split_words(text: str, language: str | Language) -> list[tuple[int, int]]:
    """Cut raw text into words and punctuation. In a script without spaces, each letter counts as a word."""
    language = parse_language(language) if isinstance(language, str) else language
    return [found.span() for found in _word_pattern(language.code, language.word_punctuation).finditer(text)]


def punctuation_in_words(examples: Sequence[Example], language: Language) -> str:
    """Return the marks that must count as letters for raw text to be cut as these examples' words are."""
    cut = [(each.texts[0], set(word_offsets(each.texts[0], each.words))) for each in examples if each.words]

    def words_found(marks: str) -> int:
        written = replace(language, word_punctuation=marks)
        return sum(len(offsets.intersection(split_words(text, written))) for text, offsets in cut)

    candidates = word_punctuation([(text, "") for text, _ in cut])
    return "".join(mark for mark in candidates if words_found(mark) > words_found(""))


def running_text(words: Sequence[str]) -> str:
    """Join words as they would be written, since translators and encoders learn from untokenised text."""
    parts, quoted = list(words[:1]), list(words[:1]) == ['"']
    for before, word in pairwise(words):
        joined = (
            (_UNSPACED_EDGE.match(before[-1:]) and _UNSPACED_EDGE.match(word))
            or _CLOSING.fullmatch(word)
            or _OPENING.fullmatch(before)
            or (quoted and '"' in (before, word))
        )
        quoted ^= word == '"'
        parts.append(word if joined else f" {word}")
    return "".join(parts)


def _nearest_offsets(text: str, words: Sequence[str]) -> list[tuple[int, int]]:
    places = [index for index, character in enumerate(text) if not character.isspace()]
    solid = ["".join(word.split()) for word in words]
    partners: list[int | None] = []  # for each letter of the words, its place in the text
    for step in Levenshtein.opcodes("".join(solid), "".join(text.split())):
        size = step.src_end - step.src_start
        partners += [None] * size if step.tag == "delete" else places[step.dest_start : step.dest_start + size]
    offsets: list[tuple[int, int]] = []
    for start, end in pairwise([0, *accumulate(map(len, solid))]):
        found = [place for place in partners[start:end] if place is not None]
        offsets.append((found[0], found[-1] + 1) if found else offsets[-1] if offsets else (0, min(len(text), 1)))
    return offsets


@cache
def _word_pattern(code: str, marks: str) -> "regex.Pattern[str]":
    clitic = _ENGLISH_CLITIC if code == "en" else "(?!)"
    # Marks that are letters make no word by themselves, as in 2 + 2.
    mark = "|".join(map(regex.escape, marks)) or "(?!)"
    choices = [
        r"(?:https?://|www\.)[!-~]*[a-z0-9/]",
        rf"\b(?:{_ELIDED.get(code, '(?!)')})['’](?=\w)",
        rf"(?<=\w){clitic}",
        r"(?:[\p{Latin}\p{Cyrillic}]\.){2,}(?!\w)",  # U.S., z.B.
        r"(?-i:\p{Lu}|Mrs?|Ms|Dr|Prof|St)\.(?=\s+\w)",
        rf"(?:(?:{mark}){{1,3}}(?=\p{{L}})|[@#])?{_LETTER}"
        rf"(?:(?!{clitic})(?:(?:[-'’·&]|(?<=\d)[.,:/](?=\d))?{_LETTER}|(?<!\d)(?:{mark})))*",
        r"\p{Katakana}[\p{Katakana}ー]*",
        r"\.{2,}|-{2,}",
        rf"(?=\S){GRAPHEME}",
    ]
    return regex.compile("|".join(choices), regex.V1 | regex.IGNORECASE)
