"""The n-gram counts behind BLEU and chrF++, for thousands of sentences in one pass of array operations."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


class Matches(NamedTuple):
    """Counts for one n-gram order. Streams are the hypotheses, then each set of references."""

    totals: Counts  # (streams, sentences): n-grams in each sentence
    with_each: Counts  # (reference sets, sentences): n-grams shared with that reference
    with_any: Counts  # (sentences,): clipped by the most that any one reference has


def character_matches(streams: Sequence[Sequence[str]], orders: int) -> Iterator[Matches]:
    text = "".join(chain.from_iterable(streams)).encode("utf-32-le", "surrogatepass")
    return _matches(np.frombuffer(text, np.uint32).astype(np.int64), streams, orders)


def word_matches(streams: Sequence[Sequence[Sequence[str]]], orders: int) -> Iterator[Matches]:
    words = list(chain.from_iterable(chain.from_iterable(streams)))
    ids = {word: number for number, word in enumerate(dict.fromkeys(words))}
    return _matches(np.fromiter(map(ids.__getitem__, words), np.int64, len(words)), streams, orders)


def _matches(symbols: Counts, streams: Sequence[Sequence[Sequence[str]]], orders: int) -> Iterator[Matches]:
    lengths = np.array([list(map(len, stream)) for stream in streams], np.int64)
    stream_count, sentence_count = lengths.shape
    stream, sentence = np.divmod(np.repeat(np.arange(lengths.size), lengths.ravel()), sentence_count)
    ends = np.repeat(lengths.cumsum(), lengths.ravel())
    alphabet = int(symbols.max(initial=0)) + 1

    # An n-gram's id is made from the id of its first n-1 symbols and its last. The empty n-gram's id is the
    # sentence's number, so equal n-grams of different sentences never meet.
    starts, ids = np.arange(len(symbols)), sentence
    for order in range(orders):
        fits = starts + order < ends[starts]
        starts = starts[fits]
        distinct, ids = np.unique(ids[fits] * alphabet + symbols[starts + order], return_inverse=True)
        size = len(distinct)
        counts = np.bincount(stream[starts] * size + ids, minlength=stream_count * size).reshape(stream_count, size)
        owner = np.empty(size, np.int64)
        owner[ids] = sentence[starts]
        shared = np.minimum(counts[0], counts[1:])
        best = shared.max(axis=0)
        sums = np.array([np.bincount(owner, row, sentence_count) for row in (*shared, best)], np.int64)
        yield Matches(np.maximum(lengths - order, 0), sums[:-1], sums[-1])
        # Only a shared n-gram can begin a longer shared one.
        alive = best[ids] > 0
        starts, ids = starts[alive], ids[alive]
