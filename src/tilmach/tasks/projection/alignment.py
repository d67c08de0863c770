"""Which words of two texts translate each other, from their vectors, their spelling and their order."""

from dataclasses import dataclass

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Indel

from tilmach.tasks.projection.words import Floats, Words

# These and the jump weights were chosen on XL-WA's dev sets.
_SHARPNESS = 11.0
_UNLINKED_SIMILARITY = 0.2
_SPELLING_WEIGHT = 0.15
_AGREEMENT = 0.3


@dataclass(frozen=True)
class Alignment:
    """Each matrix is [source word, target word]."""

    source: Words
    target: Words
    similarity: Floats
    forward: Floats
    """Each source word's chances of being each target word. What a row lacks of 1 is the chance of being none."""
    backward: Floats
    """The same for each target word, in columns."""


def align(source: Words, target: Words) -> Alignment:
    similar = similarity(source, target)
    odds = np.exp(_SHARPNESS * (similar - _UNLINKED_SIMILARITY))
    forward, backward = link_chances(odds), link_chances(odds.T).T
    # A second round, in which each direction prefers the links that the other found.
    forward, backward = (
        link_chances(odds * (backward + 1e-3) ** _AGREEMENT),
        link_chances((odds * (forward + 1e-3) ** _AGREEMENT).T).T,
    )
    return Alignment(source, target, similar, forward, backward)


def similarity(source: Words, target: Words) -> Floats:
    """Cosines, raised for words that are spelt alike: names and numbers that the encoder has not met."""
    alike = process.cdist(source.spellings, target.spellings, scorer=Indel.normalized_similarity)
    # Short words look alike by chance.
    letters = np.minimum.outer(*(np.array([len(word) for word in side.spellings]) for side in (source, target)))
    spelt = np.maximum(2 * alike - 1, 0) * np.minimum(letters / 5, 1)
    similar: Floats = (source.vectors @ target.vectors.T + _SPELLING_WEIGHT * spelt).astype(np.float32)
    return similar


def jump_weights(words: int) -> Floats:
    """[from, to] for the links of neighbouring words. The long tails let a translation reorder its clauses."""
    jump = np.arange(words) - np.arange(words)[:, None]
    near = np.exp(np.where(jump > 0, 0.75 * (1 - jump), 0.5 * jump))
    weights: Floats = (near + 0.55 * np.exp(-abs(jump) / 20) + 0.01).astype(np.float32)
    np.fill_diagonal(weights, 3)
    return weights


def link_chances(odds: Floats) -> Floats:
    """Forward-backward over a chain in which each row links to one column, or to none and stays where it was."""
    rows, columns = odds.shape
    jumps = jump_weights(columns + 1)
    place = jumps[0, 1:] / jumps[0, 1:].sum()
    jumps = np.ascontiguousarray(jumps[1:, 1:])
    linked, unlinked, ahead = (np.ones((rows, columns), np.float32) for _ in range(3))
    for row in range(rows):
        unlinked[row], linked[row] = place, place @ jumps * odds[row]
        place = place + linked[row]
        place /= place.sum()
    for row in range(rows - 1, 0, -1):
        weights = jumps @ (odds[row] * ahead[row]) + ahead[row]
        ahead[row - 1] = weights / weights.max()
    chances: Floats = linked * ahead / ((linked + unlinked) * ahead).sum(1, keepdims=True)
    return chances
