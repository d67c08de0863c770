"""What a comparison stores, and the paper's verdict on a difference."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array

from tilmach.base.summary import Summary
from tilmach.tasks.data.splits import group_of
from tilmach.tasks.examples import Example, Kind
from tilmach.tasks.learning.card import Baseline
from tilmach.tasks.learning.scores import Floats, Tally, headline

FORMAT_VERSION = 1
MARGIN = 3.0
RESAMPLES = 1000

Interval = tuple[float, float]
Verdict = Literal["better", "comparable", "worse", "undecided"]


class TaskArm(BaseModel):
    name: str
    encoder: str
    translator: str | None
    scores: dict[str, float]
    interval: Interval
    """Of the headline score."""
    examples: dict[str, int]
    seconds: dict[str, float]
    device: str
    notes: list[str]


class Difference(BaseModel):
    arm: str
    against: str
    points: float
    interval: Interval
    verdict: Verdict
    sure: bool
    """Whether the whole interval gives the same verdict."""
    reason: str = ""
    """Why it is undecided."""


class Comparison(BaseModel, Summary):
    format_version: int = FORMAT_VERSION
    name: str
    kind: Kind
    language: str
    metric: str
    examples: dict[str, int]
    arms: list[TaskArm]
    baseline: Baseline
    differences: list[Difference]
    """The first is the paper's question: the translated arm against the native one, if both ran."""
    verdict: Verdict
    left_out: dict[str, str]
    """The arms that did not run, and why."""
    notes: list[str]


def verdict_of(points: float) -> Verdict:
    return "better" if points > MARGIN else "worse" if points < -MARGIN else "comparable"


def resample(tallies: Sequence[Tally], test: Sequence[Example]) -> list[Floats]:
    """Each tally's headline score on the same bootstrap samples.

    Examples that share a context or a group stand or fall together, so they are drawn together.
    """
    kind, numbers = tallies[0].kind, dict[object, int]()
    groups = [numbers.setdefault(group_of(kind, example), len(numbers)) for example in test]
    members = csr_array((np.ones(len(test)), (groups, range(len(test)))))
    grouped = [(members @ tally.counts).T.tocsr() for tally in tallies]
    draws = np.random.default_rng(0)
    totals: list[list[Floats]] = [[] for _ in tallies]
    for _ in range(RESAMPLES):
        times = np.bincount(draws.integers(len(numbers), size=len(numbers)), minlength=len(numbers))
        for counts, sums in zip(grouped, totals, strict=True):
            sums.append(counts @ times)
    return [tally.from_totals(np.array(sums))[headline(kind)[0]] for tally, sums in zip(tallies, totals, strict=True)]


def interval_of(samples: Floats) -> Interval:
    low, high = np.quantile(samples, [0.025, 0.975])
    return float(low), float(high)


def difference(arm: str, against: str, points: float, samples: Floats, reason: str = "") -> Difference:
    interval, verdict = interval_of(samples), "undecided" if reason else verdict_of(points)
    sure = all(verdict_of(end) == verdict for end in interval)
    return Difference(
        arm=arm, against=against, points=points, interval=interval, verdict=verdict, sure=sure, reason=reason
    )
