"""Learning subwords for added letters, by joining the pieces that a vocabulary already cuts words into."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

_LONGEST_PIECE = 16  # as in SentencePiece


def learn_merges(
    words: Sequence[tuple[Sequence[str], int]], letters: Collection[str], least_count: int, most: int
) -> dict[str, int]:
    """Return new pieces with their counts, in order of merging, given each word's pieces and count.

    Every one holds some of `letters`, so text without them is cut as before.
    """
    new = frozenset(letters)
    cuts = [list(pieces) for pieces, _ in words]
    counts: Counter[tuple[str, str]] = Counter()
    places: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    changed: set[tuple[str, str]] = set()

    def tally(index: int, sign: int) -> None:
        for pair in pairwise(cuts[index]):
            if len(joined := pair[0] + pair[1]) <= _LONGEST_PIECE and not new.isdisjoint(joined):
                counts[pair] += sign * words[index][1]
                places[pair].add(index)
                changed.add(pair)

    for index in range(len(cuts)):
        tally(index, 1)
    queue: list[tuple[int, tuple[str, str]]] = []
    learned: dict[str, int] = {}
    while len(learned) < most:
        while changed:
            if counts[pair := changed.pop()] >= least_count:
                heapq.heappush(queue, (-counts[pair], pair))
        if not queue:
            break
        rank, best = heapq.heappop(queue)
        if counts[best] != -rank:  # The pair's count has changed since it was queued.
            continue
        learned.setdefault("".join(best), -rank)
        for index in places.pop(best):
            tally(index, -1)
            cuts[index] = _joined(cuts[index], best)
            tally(index, 1)
    return learned


def _joined(pieces: list[str], pair: tuple[str, str]) -> list[str]:
    result = pieces[:1]
    for piece in pieces[1:]:
        if (result[-1], piece) == pair:
            result[-1] += piece
        else:
            result.append(piece)
    return result
