"""Random subsets that nest: the pairs whose texts hash lowest, whatever the seed, the order or the tokenizer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import xxhash

from tilmach.corpus.corpus import Pair
from tilmach.corpus.overlap import Overlap, overlap_verdicts

Reread = Callable[[], Iterable[list[Pair]]]
_SEED = 1  # The splitter draws with 0.


class Subset(NamedTuple):
    chunks: Reread
    unused: int


def draw_subset(reread: Reread, size: int | None, guards: Sequence[Overlap] = (), *, by_target: bool = False) -> Subset:
    """Pairs that match `guards` take no place in the subset, but stay in it for the caller to drop and account for.

    `by_target` draws the same sentences from any back-translation of one text.
    """
    if size is None:
        return Subset(reread, 0)
    drawn = []
    for pairs in reread():
        texts = (pair.target if by_target else f"{pair.source}\n{pair.target}" for pair in pairs)
        drawn.append(np.fromiter((xxhash.xxh3_64_intdigest(text.encode(), _SEED) >> 1 for text in texts), np.int64))
        drawn[-1][list(overlap_verdicts(guards, pairs))] = -1
    hashes = np.concatenate(drawn)
    unused = hashes.argsort(kind="stable")[np.count_nonzero(hashes < 0) + size :]
    wanted = np.ones(len(hashes), np.bool_)
    wanted[unused] = False
    marks = np.split(wanted, np.cumsum(list(map(len, drawn)))[:-1])

    def chunks() -> Iterator[list[Pair]]:
        return filter(None, (list(compress(*both)) for both in zip(reread(), marks, strict=True)))

    return Subset(chunks, len(unused))
