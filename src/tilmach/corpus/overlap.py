"""Finding pairs that share a sentence, or nearly, with a small set of others.

Two sentences are the *same* if they differ only in case, spacing and punctuation. They are *close* if they
also differ in their numbers or, from six words up, in one word. Each sentence gets signatures, and two
sentences match exactly when they share one.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilmach.base.compiling import compiled
from tilmach.corpus.characters import (
    DIGIT,
    IDEOGRAPH,
    KIND,
    LAST_CHARACTER,
    SPACE,
    SYMBOL,
    character_table,
    code_points,
)
from tilmach.corpus.chunks import map_in_order
from tilmach.corpus.corpus import Pair
from tilmach.corpus.hashes import Hashes, HashSet, mix
from tilmach.corpus.ledger import Verdict
from tilmach.text.languages import Language, Languages, fold_case

OVERLAP = "overlap with"
_MIN_WORDS_TO_VARY = 6
_NEVER = 1 << 62
_BASE = np.uint64(0x2545F4914F6CDD1D)


class Signatures(NamedTuple):
    hashes: Hashes
    owners: NDArray[np.int32]
    """The index of the pair that each belongs to."""


def text_signatures(texts: Iterable[str], language: Language, side: int = 0, *, close: bool) -> Signatures:
    """Unless `close`, each text has exactly one."""
    folded = [fold_case(text, language) for text in texts]
    return Signatures(*_sign(*code_points(folded), character_table(), side, close))


def signatures(pairs: Sequence[Pair], languages: Languages, *, close: bool) -> Signatures:
    """The signatures of both sides. A source never matches a target."""
    columns = [pair.source for pair in pairs], [pair.target for pair in pairs]
    sides = [text_signatures(texts, languages[side], side, close=close) for side, texts in enumerate(columns)]
    return Signatures(*map(np.concatenate, zip(*sides, strict=True)))


class Overlap:
    """A dev or test set, ready to say which other pairs share a sentence with it."""

    def __init__(self, name: str, pairs: Sequence[Pair], languages: Languages, *, close: bool = False) -> None:
        self.reason = f"{OVERLAP} {name}"
        self._languages, self._close = languages, close
        self._own = signatures(pairs, languages, close=close)
        self._size = len(pairs)
        self._known = HashSet()
        self._known.add(self._own.hashes)

    def matches(self, pairs: Sequence[Pair]) -> list[int]:
        """The indices of the `pairs` that overlap."""
        hashes, owners = signatures(pairs, self._languages, close=self._close)
        return list(np.unique(owners[self._known.slots(hashes) >= 0]).tolist())

    def found_in(self, chunks: Iterable[list[Pair]]) -> tuple[list[int], list[int]]:
        """For each pair of this set, how often its commonest signature comes up, and where any of them first does."""

        def shared(pairs: list[Pair]) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
            hashes, owners = signatures(pairs, self._languages, close=self._close)
            slots = self._known.slots(hashes)
            return slots[slots >= 0], owners[slots >= 0].astype(np.int64), len(pairs)

        counts, places, start = np.zeros(self._known.capacity, np.int64), np.full(self._known.capacity, _NEVER), 0
        for slots, owners, size in map_in_order(shared, chunks):
            np.add.at(counts, slots, 1)
            np.minimum.at(places, slots, start + owners)
            start += size
        most, first, own = (
            np.zeros(self._size, np.int64),
            np.full(self._size, _NEVER),
            self._known.slots(self._own.hashes),
        )
        np.maximum.at(most, self._own.owners, counts[own])
        np.minimum.at(first, self._own.owners, places[own])
        return most.tolist(), first.tolist()


def overlap_verdicts(sets: Sequence[Overlap], pairs: Sequence[Pair]) -> dict[int, Verdict]:
    return {i: Verdict(held_out.reason) for held_out in sets for i in held_out.matches(pairs)}


@compiled(nogil=True)
def _sign(
    codes: NDArray[np.uint32], starts: NDArray[np.int64], table: NDArray[np.int32], side: int, close: bool
) -> tuple[Hashes, NDArray[np.int32]]:
    size = len(codes) + len(starts) if close else len(starts)
    hashes, owners = np.empty(size, np.int64), np.empty(size, np.int32)
    words = np.empty(len(codes), np.int64)
    count = 0
    for text in range(len(starts) - 1):
        first = count
        content = verbatim = word = word_count = 0
        has_letters, previous = False, SPACE
        for position in range(starts[text], starts[text + 1]):
            code = codes[position]
            kind = SPACE if position == starts[text + 1] - 1 else table[min(code, LAST_CHARACTER), KIND]
            verbatim = mix(verbatim, code)
            if kind >= SYMBOL:
                content = mix(content, code)
                has_letters |= kind > DIGIT
                if kind != DIGIT or previous != DIGIT:  # every number counts as "0"
                    word = mix(word, ord("0") if kind == DIGIT else code)
                previous = kind
            if word and kind in (SPACE, IDEOGRAPH):
                words[word_count] = word
                word_count, word, previous = word_count + 1, 0, SPACE
        # "..." is not the same as "?!", though nothing is left of either.
        hashes[count] = mix(content if content else verbatim, side)
        count += 1
        if close and has_letters:
            count = _add_variants(words[:word_count].view(np.uint64), side, hashes, count)
        owners[first:count] = text
    return hashes[:count], owners[:count]


@compiled(nogil=True)
def _add_variants(words: NDArray[np.uint64], side: int, hashes: Hashes, count: int) -> int:
    """Append the polynomial hash of `words`, then of `words` less each one in turn."""
    whole, power = np.uint64(0), np.uint64(1)
    for word in words:
        whole, power = whole + word * power, power * _BASE
    hashes[count] = mix(whole, side + 2)
    count += 1
    if len(words) < _MIN_WORDS_TO_VARY:
        return count
    variant, power = np.uint64(0), np.uint64(1)
    for word in words[1:]:
        variant, power = variant + word * power, power * _BASE
    power = np.uint64(1)
    for gap in range(len(words)):
        if gap:  # moving the gap one word on changes one term
            variant, power = variant + (words[gap - 1] - words[gap]) * power, power * _BASE
        if gap == 0 or words[gap] != words[gap - 1]:
            hashes[count] = mix(variant, side + 2)
            count += 1
    return count
