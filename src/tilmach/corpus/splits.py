"""Holding dev and test sets out of a corpus, with no near-duplicate on the other side of a split."""

import heapq
from collections.abc import Callable, Iterable
from typing import NamedTuple

import xxhash

from tilmach.base.errors import CorpusError
from tilmach.base.wording import count_of
from tilmach.corpus.corpus import Pair
from tilmach.corpus.overlap import Overlap, signatures
from tilmach.text.languages import Languages

MIN_PAIRS = 10
MAX_DEFAULT_SIZE = 1000
# Enough to fill a set when only one pair in six is free of near-duplicates.
_CANDIDATES_PER_PLACE = 6
# The highest fifth of the draws is held out, and a draw's last bit says in which set.
_LOWEST_DRAW, _SETS = 2**64 * 4 // 5, ("dev", "test")
_MOST_NEAR_DUPLICATES = 10
_TEMPLATES = (
    "Most sentences differ from others only in a number or one word, so such variants are on both sides of "
    "the split and scores will flatter the model; give `dev` and `test` for a fair measure."
)

_Chosen = dict[str, list[int]]
"""By set, the ranks of its pairs among the candidates."""


class Split(NamedTuple):
    sets: dict[str, list[Pair]]
    positions: set[int]
    """Where the held-out pairs stand among those offered."""
    guards: list[Overlap]
    """These find the near-duplicates of held-out pairs, which must leave the training set. Often none."""
    notes: list[str]
    close: bool = False
    """Whether near-duplicates of the held-out pairs are kept out of training, and not just the same sentences."""


class Splitter:
    """Draws pairs by a hash of their text, so that no seed matters."""

    def __init__(self, sizes: dict[str, int | None], languages: Languages, stable: bool) -> None:
        """`sizes` names the sets to make. A size of None means a tenth of the corpus, up to 1,000."""
        self._sizes, self._languages, self._stable = sizes, languages, stable
        self._room = _CANDIDATES_PER_PLACE * sum(size or MAX_DEFAULT_SIZE for size in sizes.values())
        self._candidates: list[tuple[int, int, Pair]] = []  # a heap of the highest draws
        self._digests: set[int] = set()  # all that were ever in it, so that a repeated pair enters once
        self.offered = 0

    def offer(self, pairs: list[Pair]) -> None:
        heap, draw = self._candidates, xxhash.xxh3_64_intdigest
        for position, pair in enumerate(pairs if self._room else [], self.offered):
            # By the source alone, a corrected translation stays in its place, as does one into another language.
            digest = draw((pair.source if self._stable else f"{pair.source}\n{pair.target}").encode())
            has_room = len(heap) < self._room
            if (has_room or digest > heap[0][0]) and digest not in self._digests:
                self._digests.add(digest)
                (heapq.heappush if has_room else heapq.heapreplace)(heap, (digest, position, pair))
        self.offered += len(pairs)

    def split(self, reread: Callable[[], Iterable[list[Pair]]], corpus_name: str) -> Split:
        """Choose the sets. `reread` must give all the offered pairs again."""
        if not self._sizes:
            return Split({}, set(), [], [])
        usual = min(self.offered // 10, MAX_DEFAULT_SIZE)
        sizes = {name: size or usual for name, size in self._sizes.items()}
        wanted, options = " and ".join(sizes), " and ".join(f"`{name}`" for name in sizes)
        if self.offered < max(MIN_PAIRS, 2 * sum(sizes.values())):
            raise CorpusError(
                f"{corpus_name} has {count_of(self.offered, 'usable pair')}, too few to hold out {wanted} data "
                f"and train on the rest; add pairs (a few hundred at least), or give {options}."
            )
        # Where the whole corpus follows a few templates, everything is close to everything else.
        for close in True, False:
            if split := self._choose(sizes, reread, close=close):
                return split
        raise CorpusError(
            f"Nearly all pairs of {corpus_name} share a sentence with one another, so no {wanted} data "
            f"can be held out; add different sentences, or give {options}."
        )

    def _choose(
        self, sizes: dict[str, int], reread: Callable[[], Iterable[list[Pair]]], *, close: bool
    ) -> Split | None:
        ranked = sorted(self._candidates, reverse=True)
        pairs = [pair for _, _, pair in ranked]
        costs, firsts = Overlap("candidates", pairs, self._languages, close=close).found_in(reread())
        chosen = self._by_own_draw(ranked, costs, firsts) if self._stable else {}
        if not chosen or any(len(chosen[name]) < (self._sizes[name] or size / 5) for name, size in sizes.items()):
            chosen = self._by_rank(pairs, costs, sizes, close=close)
        if any(len(chosen[name]) < (size / 5 if close else 1) for name, size in sizes.items()):
            return None

        sets = {name: [pairs[i] for i in sorted(own, key=lambda i: ranked[i][1])] for name, own in chosen.items()}
        guards = [
            Overlap(name, sets[name], self._languages, close=close)
            for name, own in chosen.items()
            if any(costs[i] > 1 for i in own)
        ]
        return Split(
            sets,
            {ranked[i][1] for own in chosen.values() for i in own},
            guards,
            [] if close else [_TEMPLATES],
            close,
        )

    def _by_own_draw(self, ranked: list[tuple[int, int, Pair]], costs: list[int], firsts: list[int]) -> _Chosen:
        """Among near-duplicates only the first row is drawn, so later rows have no say in an earlier one's place.

        A set that is full gives up its lowest draws to training, and so never takes a pair that was trained on.
        """
        chosen: _Chosen = {name: [] for name in self._sizes}
        for i, (draw, position, _) in enumerate(ranked):
            if (name := _SETS[draw & 1]) in chosen and firsts[i] == position and costs[i] <= _MOST_NEAR_DUPLICATES:
                room = self._sizes[name] or (MAX_DEFAULT_SIZE if draw >= _LOWEST_DRAW else 1)
                chosen[name] += [i] * (len(chosen[name]) < room)
        return chosen if 2 * sum(costs[i] for own in chosen.values() for i in own) <= self.offered else {}

    def _by_rank(self, pairs: list[Pair], costs: list[int], sizes: dict[str, int], *, close: bool) -> _Chosen:
        """Take the pairs with the fewest near-duplicates. With those, a set may use a tenth of the corpus."""
        marks: list[list[int]] = [[] for _ in pairs]
        for mark, owner in zip(
            *(part.tolist() for part in signatures(pairs, self._languages, close=close)), strict=True
        ):
            marks[owner].append(mark)

        chosen: _Chosen = {name: [] for name in sizes}
        room = {name: max(size, self.offered // 10) for name, size in sizes.items()}
        taken: set[int] = set()
        for i in sorted(range(len(pairs)), key=costs.__getitem__):
            name = min(sizes, key=lambda name: len(chosen[name]) / sizes[name])
            if len(chosen[name]) < sizes[name] and costs[i] <= room[name] and taken.isdisjoint(marks[i]):
                chosen[name].append(i)
                room[name] -= costs[i]
                taken.update(marks[i])
        return chosen
