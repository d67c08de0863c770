"""Finding the words of a translation that stand for a phrase of its source, by likeness to the phrase's own."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import regex
from anyascii import anyascii

from tilmach.text.numerals import any_of
from tilmach.text.sentences import UNSPACED_LETTERS

WORD = regex.compile(
    rf"[{UNSPACED_LETTERS}]\p{{M}}*+|\d{{1,3}}(?:\s\d{{3}}(?!\d))++(?:[.,]\d++)?"
    rf"|(?:[\w--[{UNSPACED_LETTERS}]]|(?<=\d)[.,:](?=\d))++",
    regex.V1,
)
_NOT_A_LETTER = regex.compile(r"[\W_]+")
# Likeness to a phrase's own translation counts from 0 to 1. Beside it, these are the weights of likeness to the words
# that go missing without the phrase, of being in the same part of the sentence, and of being as long.
_MISSING_WEIGHT, _PLACE_WEIGHT, _SIZE_WEIGHT = 0.25, 0.5, 0.35

Range = tuple[int, int]


class Match(NamedTuple):
    merit: float
    likeness: float
    start: int
    end: int


class Phrase:
    def __init__(self, sentence: str, stretch: Range, translation: str) -> None:
        """The phrase is a `stretch` of `sentence`, and `translation` is what the model makes of it alone."""
        start, end = stretch
        self._forms = [_grams_of(translation), _grams_of(sentence[start:end])]
        self._place, self._share = (start + end) / 2 / len(sentence), (end - start) / len(sentence)
        self._missing: set[str] = set()

    def add_missing(self, translation: str, without_it: str) -> None:
        """Take as further evidence the words that a translation lacks when the phrase is hidden from the model."""
        others = _grams_of(without_it)
        words = map(_grams_of, WORD.findall(translation))
        self._missing = {gram for word in words if 3 * len(word & others) < 2 * len(word) for gram in word}

    def likeness(self, text: str) -> float:
        return self._likeness(_grams_of(text))

    def matches(self, text: str, words: Sequence[Range]) -> Iterator[Match]:
        """Yield each run of `words` that is not far longer than the phrase."""
        grams = [_grams_of(text[start:end]) for start, end in words]
        most = 2 * max(map(len, [*self._forms, self._missing])) + 8
        for first, (start, _) in enumerate(words):
            run: set[str] = set()
            for last in range(first, min(first + most, len(words))):
                run |= grams[last]
                if len(run) > most and last > first:
                    break
                likeness, end = self._likeness(run), words[last][1]
                away = abs((start + end) / 2 / len(text) - self._place)
                sizes = sorted((end - start, self._share * len(text)))
                yield Match(likeness - _PLACE_WEIGHT * away + _SIZE_WEIGHT * sizes[0] / sizes[1], likeness, start, end)

    def _likeness(self, grams: set[str]) -> float:
        direct = max(_dice(grams, form) for form in self._forms)
        return direct + _MISSING_WEIGHT * _dice(grams, self._missing)


def _dice(first: set[str], second: set[str]) -> float:
    return 2 * len(first & second) / max(len(first) + len(second), 1)


def words_of(text: str, whole: Iterable[str] = ()) -> list[Range]:
    """Locate the words. Each of `whole` is one, whatever it is made of."""
    pattern = regex.compile(f"{any_of(kept)}|{WORD.pattern}", regex.V1) if (kept := set(whole) - {""}) else WORD
    return [word.span() for word in pattern.finditer(text)]


def _grams_of(text: str) -> set[str]:
    """Runs of three letters, in Latin ones, so that a name is like itself in any script."""
    words = (f" {_NOT_A_LETTER.sub('', anyascii(word).lower())} " for word in WORD.findall(text))
    return {word[at : at + 3] for word in words for at in range(len(word) - 2)}
