"""Aligning two lists of sentences: each pass searches near the last one's path, with what its links have taught."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tilmach.alignment.form import Form, Sentence
from tilmach.alignment.lattice import MATCHED, SHAPES, SMALL_SHAPES, Floats, Ints, best_path, lattice_around
from tilmach.alignment.words import Lexicon, WordEvidence

_PASSES = 4
_NARROW, _WIDE, _WIDEST = 4, 24, 100
_SURE = 0.5
_PRIOR_LINKS = 30
_JOIN, _BOTH = 0.12, 1.5
_BONUS = 0.0
_GAP = 0.04
_RUN = 0.4


class Link(NamedTuple):
    source: range
    target: range
    confidence: float
    """The probability of exactly this link."""


def align_sentences(
    sources: Sequence[Sentence], targets: Sequence[Sentence], evidence: Sequence[WordEvidence] = ()
) -> list[Link]:
    """Links in order, which hold every sentence once. Neither side may be empty."""
    words = [Lexicon([each.text for each in sources], [each.text for each in targets]), *evidence]
    models: list[Form | WordEvidence] = [Form(sources, targets), *words]
    path, radius = _first_path(sources, targets, np.concatenate([each.anchors() for each in words]))
    transitions = _transitions(np.zeros((0, 2), np.int64))
    for done in range(_PASSES):
        lattice = lattice_around(path, radius, len(SHAPES) if done else SMALL_SHAPES)
        for model in models:
            model.add_to(lattice)
        path, confidences = best_path(lattice, transitions)
        if done + 1 < _PASSES:
            shapes = np.diff(path, axis=0)
            sure = shapes.all(1) & (confidences > _SURE)
            for model in models:
                model.learn(np.stack([path[:-1], path[1:]], 1)[sure])
            transitions = _transitions(shapes)
            nearby = np.convolve(sure * confidences, np.ones(9) / 9)[4 : len(path) + 4]
            radius = np.where(nearby > 0.4, _NARROW, _WIDE)
    steps = zip(pairwise(path.tolist()), confidences.tolist(), strict=True)
    return [Link(range(i, k), range(j, n), confidence) for ((i, j), (k, n)), confidence in steps]


def _transitions(shapes: Ints) -> Floats:
    """[state, shape] log probabilities, from a path's [link, 2] shapes. Omissions tend to come in runs."""
    rows = (shapes[:, None] == SHAPES).all(2) @ np.arange(len(SHAPES))
    states = np.minimum(rows, MATCHED)
    moves = 10 * np.array([[_RUN, _GAP, 1 - _RUN], [_GAP, _RUN, 1 - _RUN], [3 * _GAP, 3 * _GAP, 3]])
    np.add.at(moves, (states[:-1], states[1:]), 1)
    sizes = _JOIN ** (SHAPES.sum(1) - 2.0) * _BOTH ** (SHAPES.min(1) - 1.0)
    sizes = (_PRIOR_LINKS * sizes + np.bincount(rows, minlength=len(SHAPES)))[MATCHED:]
    moves /= moves.sum(1, keepdims=True)
    return np.log(np.hstack([moves[:, :MATCHED], moves[:, MATCHED:] * sizes / sizes.sum()])) + _BONUS * (SHAPES.min(1) > 0) * (SHAPES.sum(1) - 2)


def _first_path(sources: Sequence[Sentence], targets: Sequence[Sentence], anchors: Ints) -> tuple[Ints, Ints]:
    """Straight lines through the anchors and the sections' ends, and how far from each point to search."""
    sections = [np.array([each.section for each in side]) for side in (sources, targets)]
    anchors = _longest_chain(anchors[sections[0][anchors[:, 0]] == sections[1][anchors[:, 1]]])
    # Chance makes anchors too, but seldom three that keep in step.
    steps = np.diff(anchors, axis=0)
    in_step = np.abs(steps[:, 0] - steps[:, 1]) <= 2 + 0.2 * steps.min(1)
    ends = np.stack([np.searchsorted(each, np.union1d(*sections), "right") for each in sections], 1)
    points = np.unique(np.concatenate([[(0, 0)], anchors[1:-1][in_step[:-1] & in_step[1:]], ends]), axis=0)
    fixed, along = points.sum(1), np.arange(points[-1].sum() + 1)
    rows = np.interp(along, fixed, points[:, 0]).round().astype(np.int64)
    after = np.searchsorted(fixed, along).clip(1)
    distance = np.minimum(along - fixed[after - 1], fixed[after] - along)
    return np.stack([rows, along - rows], 1), distance.clip(_WIDE, _WIDEST)


def _longest_chain(anchors: Ints) -> Ints:
    """The most anchors that rise on both sides."""
    anchors = anchors[np.lexsort((-anchors[:, 1], anchors[:, 0]))]
    tails: list[int] = []
    lengths = []
    for j in anchors[:, 1].tolist():
        lengths.append(length := bisect_left(tails, j))
        tails[length : length + 1] = [j]
    chain: list[int] = []
    for number in reversed(range(len(anchors))):
        if lengths[number] == len(tails) - len(chain) - 1:
            chain.append(number)
    return anchors[chain[::-1]]
