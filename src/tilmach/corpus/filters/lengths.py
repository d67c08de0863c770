"""Whether the lengths of two sides go together. Those of a dictionary's headword and its gloss need not."""

from collections import defaultdict

import numpy as np
import regex
from numpy.typing import NDArray

from tilmach.corpus.characters import LETTER_WIDTH
from tilmach.corpus.filters.measures import Flags, indices
from tilmach.corpus.filters.sides import Column

Ratios = NDArray[np.float64]

# Letters added to both lengths, since the lengths of short labels say little: "OK" may be "Подтвердить".
_ALLOWANCE = 12
_LETTERS_TO_SPELL_A_DIGIT = 10
HEADWORD_WORDS, _HEADWORD_LETTERS, _GLOSS_LETTERS = 4, 30, 300
_PAIRS_FOR_STATISTICS = 100
_SENTENCES_FOR_A_FILLER = 5
_SENTENCE_END = regex.compile(r"(?r)[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\p{Pi}\s'\"]*")


class Lengths:
    """What is usual in a corpus, from a sample of it."""

    def __init__(self, source: Column, target: Column, limit: float) -> None:
        self._limit, self._usual_ratio = limit, 1.0
        self.correlation: float | None = None
        """Of the lengths of sentences, if there are enough of them and they vary enough to tell."""
        is_entry = _is_short(source) | _is_short(target)
        is_entry[is_entry] = [_is_headword(_short_and_long(source, target, i)[0], i) for i in indices(is_entry)]
        self._is_dictionary = 2 * is_entry.sum() > len(is_entry)
        widths = np.array([source.measures.width, target.measures.width])[:, ~is_entry]
        if len(is_entry) >= _PAIRS_FOR_STATISTICS and 2 * widths.shape[1] >= _PAIRS_FOR_STATISTICS:
            # Languages differ in length beyond what their scripts explain.
            self._usual_ratio = float(np.median(_ratio(widths[0], widths[1], _ALLOWANCE)).clip(0.5, 2))
            if np.log1p(widths).std(1).min() > 0.2:
                self.correlation = float(np.corrcoef(np.log1p(widths))[0, 1])
        self.fillers = self._fillers(source, target)
        """For each side, the texts that stand in for many different sentences, such as `N/A` or `TODO`."""

    def excessive(self, source: Column, target: Column) -> tuple[Flags, Ratios]:
        """The pairs with one side too long for the other, and every pair's ratio."""
        ratios = self._ratios(source, target)
        excessive = ratios > self._limit
        excessive[excessive] = [not self._is_explained(source, target, i) for i in indices(excessive)]
        return excessive, ratios

    def _ratios(self, source: Column, target: Column) -> Ratios:
        ratios = _ratio(source.measures.width, target.measures.width, _ALLOWANCE) / self._usual_ratio
        return np.maximum(ratios, 1 / ratios)

    def _is_explained(self, source: Column, target: Column, i: int) -> bool:
        short, long = _short_and_long(source, target, i)
        short_ends, long_ends = _ends_sentence(short.prose[i]), _ends_sentence(long.prose[i])
        # The start of a sentence that was cut off looks like a headword, but for its capital and its several words.
        is_one_word = short.prose[i].isalpha() and short.prose[i][1:].islower()
        may_be_cut = long_ends and not (self._is_dictionary or is_one_word or short.prose[i][:1].islower())
        if _is_headword(short, i) and not may_be_cut and long.measures.width[i] <= _GLOSS_LETTERS * LETTER_WIDTH:
            return True
        spelt = max(short.measures.digits[i] - long.measures.digits[i], 0) * _LETTERS_TO_SPELL_A_DIGIT * LETTER_WIDTH
        # Sides that end alike were not cut, and short sayings are translated freely.
        allowance = _ALLOWANCE * (2 if short_ends == long_ends else 1)
        ratio = _ratio(short.measures.width[i] + spelt, long.measures.width[i], allowance)
        usual = self._usual_ratio if short is source else 1 / self._usual_ratio
        return bool(1 / self._limit <= ratio / usual <= self._limit)

    def _fillers(self, source: Column, target: Column) -> list[set[str]]:
        sentences: dict[tuple[bool, str], set[str]] = defaultdict(set)
        for i in indices(self._ratios(source, target) > self._limit):
            short, long = _short_and_long(source, target, i)
            if _is_headword(short, i) and _ends_sentence(long.prose[i]):
                sentences[short is target, short.texts[i]].add(long.texts[i])
        fillers = [key for key, found in sentences.items() if len(found) >= _SENTENCES_FOR_A_FILLER]
        return [{text for in_target, text in fillers if in_target == side} for side in (False, True)]


def _ratio(first: NDArray[np.int64], second: NDArray[np.int64], allowance: int) -> Ratios:
    return (second + allowance * LETTER_WIDTH) / (first + allowance * LETTER_WIDTH)


def _short_and_long(source: Column, target: Column, i: int) -> tuple[Column, Column]:
    return (source, target) if source.measures.width[i] <= target.measures.width[i] else (target, source)


def _is_short(column: Column, rows: int | slice = slice(None)) -> Flags:
    words, width = column.measures.words[rows], column.measures.width[rows]
    return (words >= 1) & (words <= HEADWORD_WORDS) & (width <= _HEADWORD_LETTERS * LETTER_WIDTH)


def _is_headword(column: Column, i: int) -> bool:
    return bool(_is_short(column, i)) and not _ends_sentence(column.prose[i])


def _ends_sentence(text: str) -> bool:
    return _SENTENCE_END.match(text) is not None
