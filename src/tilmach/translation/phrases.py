"""Finding the words of a translation that stand for a phrase of its source, by likeness to the phrase's own."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import regex
from anyascii import anyascii

from tilmach.text.sentences import UNSPACED_LETTERS

WORD = regex.compile(
    rf"(?V1)[{UNSPACED_LETTERS}]\p{{M}}*+|\d{{1,3}}(?:\s\d{{3}}(?!\d))++(?:[.,]\d++)?"
    rf"|(?:[\w--[{UNSPACED_LETTERS}]]|(?<=\d)[.,:](?=\d))++"
)
_NOT_A_LETTER = regex.compile(r"[\W_]+")
_PLACE_WEIGHT = 0.2
"""Likeness counts from 0 to 1. Being at the wrong end of the sentence costs this much of it."""

Range = tuple[int, int]


class Match(NamedTuple):
    merit: float
    likeness: float
    start: int
    end: int


class Phrase:
    def __init__(self, forms: Iterable[str], place: float) -> None:
        """`forms` are its translation and its source, and `place` is its middle, as a share of the sentence."""
        self._forms = [grams for form in forms if (grams := _grams_of(form))]
        self._place = place

    def likeness(self, text: str) -> float:
        return self._likeness(_grams_of(text))

    def matches(self, text: str, words: Sequence[Range]) -> Iterator[Match]:
        """Yield each run of `words` that is not far longer than the phrase."""
        grams = [_grams_of(text[start:end]) for start, end in words]
        most = 2 * max(map(len, self._forms), default=0) + 8
        for first, (start, _) in enumerate(words):
            run: set[str] = set()
            for last in range(first, min(first + most, len(words))):
                run |= grams[last]
                if len(run) > most and last > first:
                    break
                likeness, end = self._likeness(run), words[last][1]
                away = abs((start + end) / 2 / len(text) - self._place)
                yield Match(likeness - _PLACE_WEIGHT * away, likeness, start, end)

    def _likeness(self, grams: set[str]) -> float:
        return max((2 * len(grams & form) / (len(grams) + len(form)) for form in self._forms), default=0.0)


def words_of(text: str, whole: Iterable[str] = ()) -> list[Range]:
    """Locate the words. Each of `whole` is one, whatever it is made of."""
    if not (choices := sorted(filter(None, whole), key=len, reverse=True)):
        return [word.span() for word in WORD.finditer(text)]
    pattern = "|".join([*map(regex.escape, choices), WORD.pattern.removeprefix("(?V1)")])
    return [word.span() for word in regex.finditer(pattern, text, regex.V1)]


def _grams_of(text: str) -> set[str]:
    """Runs of three letters, in Latin ones, so that a name is like itself in any script."""
    words = (f" {_NOT_A_LETTER.sub('', anyascii(word).lower())} " for word in WORD.findall(text))
    return {word[at : at + 3] for word in words for at in range(len(word) - 2)}
