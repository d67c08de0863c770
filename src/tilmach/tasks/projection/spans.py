"""Placing spans: features from the passage around each, then the best places, alone or all at once."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tilmach.tasks.examples import Span
from tilmach.tasks.projection.alignment import align
from tilmach.tasks.projection.candidates import CandidateFinder, SpanCandidates
from tilmach.tasks.projection.passages import PassagePair, match_passages
from tilmach.tasks.projection.weights import PLACE, PRESENCE
from tilmach.tasks.projection.words import Ints, Offsets, Words, as_ranges, overlapping

LONGEST_PASSAGE = 3000
"""Words. Aligning takes memory by the square of this, so a span that needs more is not placed."""

_LEAST_PRESENCE = 0.4
_LEAST_CHANCE = 0.005
_SURE_OF_LETTERS = 0.8


@dataclass(frozen=True)
class Options:
    ranges: Ints
    """[option, 2] characters. There may be none."""
    chances: NDArray[np.float64]
    """That each is exactly the span. What they lack of 1 is the chance that the translation leaves it out."""


def find_candidates(
    source: Words, target: Words, spans: Sequence[Span], hints: Sequence[str | None], words: Offsets | None
) -> list[SpanCandidates | None]:
    """None where a span has no words, or there is nowhere for it. Places start and end with the target's `words`."""
    target, starts, ends = _edges(target, words)
    passages = list(match_passages(source.vectors, target.vectors)) if len(source) else []
    passage_ends = [passage.source_end for passage in passages]
    ranges = overlapping(source.offsets, as_ranges([(span.start, span.end) for span in spans])).tolist()
    members: defaultdict[PassagePair, list[int]] = defaultdict(list)
    for index, (first, last) in enumerate(ranges):
        if first < last and spans[index].start < spans[index].end:
            opening, closing = passages[bisect_right(passage_ends, first)], passages[bisect_left(passage_ends, last)]
            members[opening._replace(source_end=closing.source_end, target_end=closing.target_end)].append(index)

    candidates: list[SpanCandidates | None] = [None] * len(spans)
    for passage, indices in members.items():
        here, there = passage.widened()
        opens = starts[starts.searchsorted(there.start) : starts.searchsorted(there.stop)] - there.start
        closes = ends[ends.searchsorted(there.start, "right") : ends.searchsorted(there.stop, "right")] - there.start
        fits = max(here.stop - here.start, there.stop - there.start) <= LONGEST_PASSAGE
        if fits and len(opens) and len(closes) and opens[0] < closes[-1]:
            # Questions often have the same answer several times over.
            gather = cache(CandidateFinder(align(source[here], target[there]), opens, closes).gather)
            for index in indices:
                first, last = ranges[index]
                candidates[index] = gather(first - here.start, last - here.start, hints[index])
    return candidates


def weigh(candidates: SpanCandidates | None, exclusive: bool) -> Options:
    """Two questions are kept apart: where the span would be, and whether what stands there translates it at all."""
    if candidates is None:
        return Options(as_ranges([]), np.zeros(0))
    features = candidates.features
    scores = np.array([weights[not exclusive] for weights in PLACE.values()]) @ [features[name] for name in PLACE]
    odds = np.exp(scores - scores.max())
    place = odds / odds.sum()
    presence = 1 / (1 + np.exp(-np.array([*PRESENCE.values()]) @ [features[name] for name in PRESENCE]))
    # The same letters are proof enough, however little the encoder knows of the language.
    presence = np.maximum(presence, _SURE_OF_LETTERS * features["recognised"])
    kept = (presence >= _LEAST_PRESENCE) & (place * presence > _LEAST_CHANCE) & (place @ presence >= _LEAST_PRESENCE)
    return Options(candidates.ranges[kept], (place * presence)[kept])


def choose_alone(options: Options) -> tuple[int, float] | None:
    """The option that is expected to share most with the truth, and that share, as answers are scored."""
    if not len(options.ranges):
        return None
    starts, ends = options.ranges.T
    shared = np.maximum(np.minimum.outer(ends, ends) - np.maximum.outer(starts, starts), 0)
    expected = 2 * shared / np.add.outer(ends - starts, ends - starts) @ options.chances
    # Between near equals, prefer the one that may be exactly right.
    best = int((expected + 0.2 * options.chances).argmax())
    return best, float(expected[best])


def choose_jointly(spans: Sequence[Options]) -> list[tuple[int, float] | None]:
    """The likeliest options that do not overlap, at most one for each span, with their chances."""
    choices = [int(options.chances.argmax()) if len(options.chances) else None for options in spans]
    taken = sorted(options.ranges[at].tolist() for options, at in zip(spans, choices, strict=True) if at is not None)
    if any(later[0] < earlier[1] for earlier, later in pairwise(taken)):
        choices = _settle(spans)
    return [
        None if at is None else (at, float(options.chances[at])) for options, at in zip(spans, choices, strict=True)
    ]


def _settle(spans: Sequence[Options]) -> list[int | None]:
    """An integer programme: each span, and each character at which an option starts, is used at most once."""
    from scipy.optimize import Bounds, LinearConstraint, milp
    from scipy.sparse import coo_array

    owners = [(span, option) for span, options in enumerate(spans) for option in range(len(options.chances))]
    ranges = np.concatenate([options.ranges for options in spans])
    points = np.unique(ranges[:, 0])
    uses = [
        (row, column)
        for column, (low, high) in enumerate(points.searchsorted(ranges).tolist())
        for row in (*range(low, high), len(points) + owners[column][0])
    ]
    gains = np.log(np.concatenate([options.chances for options in spans]) / _LEAST_CHANCE)
    once = LinearConstraint(coo_array((np.ones(len(uses)), np.array(uses).T)), ub=1)
    used = milp(-gains, constraints=once, integrality=1, bounds=Bounds(0, 1), options={"mip_rel_gap": 0}).x
    chosen = dict(owners[column] for column in np.flatnonzero(used > 0.5))
    return [chosen.get(span) for span in range(len(spans))]


def _edges(target: Words, words: Offsets | None) -> tuple[Words, Ints, Ints]:
    """The pieces at which a span may start, and before which it may end, stretched to the words' own edges."""
    if words is None:
        return target, np.arange(len(target)), np.arange(len(target)) + 1
    given, offsets = as_ranges(words), target.offsets.copy()
    pieces = overlapping(offsets, given)
    solid = pieces[:, 0] < pieces[:, 1]
    starts, ends = pieces[solid].T
    offsets[starts, 0], offsets[ends - 1, 1] = given[solid].T
    return replace(target, offsets=offsets), np.unique(starts), np.unique(ends)
