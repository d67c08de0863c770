"""Aligning two lists of sentences: each pass searches near the last one's path, with what its links have taught."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tilmach.alignment.form import Form, PlacedSentence
from tilmach.alignment.lattice import MATCHED, SHAPES, SMALL_SHAPES, Floats, Ints, best_path, lattice_around
from tilmach.alignment.words import Lexicon, WordEvidence

_FEWEST_PASSES, _MOST_PASSES, _SETTLED = 3, 8, 0.99
_NARROW, _WIDE, _WIDEST = 4, 24, 100
# Set on dev data. Words are far from independent, so their evidence counts for a part only. Lengths and the lexicon
# count for less beside a trusted encoder, which says much of the same.
# The third figure is a temperature, which makes a link's probability about the share of such links that are right.
_WEIGHTS, _WEIGHTS_BESIDE_TRUSTED, _OTHER_WEIGHT = (1.3, 0.35, 1.5), (0.8, 0.1, 2.25), 0.2
# Counts to start from: of the state after each state, and of each shape.
_MOVES = np.array([[4, 0.4, 6], [0.4, 4, 6], [1.2, 1.2, 30]])
_SIZES = 30 * 0.2 ** (SHAPES.sum(1) - 2.0) * 1.5 ** (SHAPES.min(1) - 1.0)


class Link(NamedTuple):
    source: Sequence[PlacedSentence]
    target: Sequence[PlacedSentence]
    confidence: float
    """The probability of exactly this link."""


def align_sentences(
    sources: Sequence[PlacedSentence], targets: Sequence[PlacedSentence], evidence: Sequence[WordEvidence] = ()
) -> list[Link]:
    """Links in order, which hold every sentence once. Neither side may be empty."""
    form, lexicon = Form(sources, targets), Lexicon([each.text for each in sources], [each.text for each in targets])
    words = [lexicon, *evidence]
    path, radius = _first_path(sources, targets, np.concatenate([each.anchors() for each in words]))
    transitions = _transitions(np.zeros((0, 2), np.int64))
    for done in range(_MOST_PASSES):
        lattice = lattice_around(path, radius, len(SHAPES) if done else SMALL_SHAPES)
        is_trusted = any(each.trust > 0.99 for each in evidence)
        length_weight, lexicon_weight, temperature = _WEIGHTS_BESIDE_TRUSTED if is_trusted else _WEIGHTS
        form.add_to(lattice, length_weight)
        lexicon.add_to(lattice, lexicon_weight)
        for each in evidence:
            each.add_to(lattice, _OTHER_WEIGHT)
        lattice.scores[:] /= temperature
        earlier, (path, confidences) = path, best_path(lattice, transitions / temperature)
        kept = np.isin(path @ (len(targets) + 1, 1), earlier @ (len(targets) + 1, 1)).mean()
        if done + 1 >= _FEWEST_PASSES and kept > _SETTLED:
            break
        shapes = np.diff(path, axis=0)
        sure = shapes.all(1) & (confidences > 0.5)
        links = np.stack([path[:-1], path[1:]], 1)[sure]
        form.learn(links)
        for each in words:
            each.learn(links)
        transitions = _transitions(shapes)
        # Where few links are sure, the right path may be far off.
        radius = np.where(np.convolve(sure * confidences, np.ones(9) / 9)[4 : len(path) + 4] > 0.4, _NARROW, _WIDE)
    steps = zip(pairwise(path.tolist()), confidences.tolist(), strict=True)
    return [Link(sources[i:k], targets[j:n], confidence) for ((i, j), (k, n)), confidence in steps]


def _transitions(shapes: Ints) -> Floats:
    """[state, shape] log probabilities, from a path's [link, 2] shapes. Omissions tend to come in runs."""
    rows = (shapes[:, None] == SHAPES).all(2) @ np.arange(len(SHAPES))
    states = np.minimum(rows, MATCHED)
    moves = _MOVES.copy()
    np.add.at(moves, (states[:-1], states[1:]), 1)
    sizes = (_SIZES + np.bincount(rows, minlength=len(SHAPES)))[MATCHED:]
    moves /= moves.sum(1, keepdims=True)
    # The sides omit independently. Were this learned, each free translation taken for two omissions would invite more.
    moves[0, 1], moves[1, 0] = moves[MATCHED, 1], moves[MATCHED, 0]
    moves /= moves.sum(1, keepdims=True)
    return np.asarray(np.log(np.hstack([moves[:, :MATCHED], moves[:, MATCHED:] * sizes / sizes.sum()])))


def _first_path(
    sources: Sequence[PlacedSentence], targets: Sequence[PlacedSentence], anchors: Ints
) -> tuple[Ints, Ints]:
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
