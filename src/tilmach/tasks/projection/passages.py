"""Cuts a long text and its translation into matching passages, so that alignment stays linear in their length."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tilmach.tasks.projection.words import Floats

MARGIN = 80
"""Words that are aligned on either side of a passage, since its edges are only roughly known."""

_SOURCE_WORDS, _TARGET_WORDS = 300, 600
_PROBE_WORDS = 48
_PROBES = 0.5, 0.3, 0.7, 0.1, 0.9
_WORSE_PROBE, _TIE = 0.3, 0.03


class PassagePair(NamedTuple):
    """Half-open ranges of words."""

    source_start: int
    source_end: int
    target_start: int
    target_end: int

    def widened(self) -> tuple[slice, slice]:
        source_start, source_end, target_start, target_end = self
        return (
            slice(max(source_start - MARGIN, 0), source_end + MARGIN),
            slice(max(target_start - MARGIN, 0), target_end + MARGIN),
        )


def match_passages(source: Floats, target: Floats, within: PassagePair | None = None) -> Iterator[PassagePair]:
    """From [word, width] vectors. The passages are in order on both sides, and cover the source."""
    start, end, low, high = within = within or PassagePair(0, len(source), 0, len(target))
    if end - start <= _SOURCE_WORDS and high - low <= _TARGET_WORDS:
        yield within
        return
    # A probe that the translation leaves out matches nowhere, and would cut the target at random.
    cuts = []
    for share in _PROBES:
        middle = start + int(share * (end - start))
        probe = source[max(middle - _PROBE_WORDS // 2, start) : min(middle + _PROBE_WORDS // 2, end)]
        score, place = _locate(probe, target[low:high], share, len(target) / len(source))
        cuts.append((score, middle, low + place))
    best = max(cuts)[0]
    _, middle, place = next(cut for cut in cuts if cut[0] >= best - _WORSE_PROBE * abs(best))
    if end - start <= _PROBE_WORDS:  # Most of this stretch of the target translates nothing.
        yield PassagePair(start, end, max(place - _TARGET_WORDS // 2, low), min(place + _TARGET_WORDS // 2, high))
    else:
        yield from match_passages(source, target, PassagePair(start, middle, low, place))
        yield from match_passages(source, target, PassagePair(middle, end, place, high))


def _locate(probe: Floats, target: Floats, expected: float, length_ratio: float) -> tuple[float, int]:
    """How well the best stretch of `target` holds the probe's words, and its middle."""
    from scipy.ndimage import maximum_filter1d

    if not len(target):
        return 0, 0
    width = round(1.25 * _PROBE_WORDS * min(max(length_ratio, 1), 3))
    scores = maximum_filter1d(probe @ target.T, width, mode="nearest").mean(0)
    # In a text that repeats itself, the copy nearest the `expected` share of the way is the one.
    ties = np.flatnonzero(scores >= scores.max() - _TIE)
    nearest = ties[abs(ties - int(expected * len(target))).argmin()]
    return scores.max(), int(np.median(ties[abs(ties - nearest) <= width // 2]))
