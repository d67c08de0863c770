"""Evidence from a multilingual encoder. Its token vectors serve every link, so each sentence is encoded once."""

from collections.abc import Iterable

import numpy as np

from tilmach.alignment.lattice import Floats, Ints
from tilmach.alignment.words import WordEvidence

_SHARPNESS = 20.0
_BACKGROUND_TOKENS = 2000
_ANCHORS = 500


class Meaning(WordEvidence):
    weight, trust = 0.3, 0.9

    def __init__(self, sources: Iterable[Floats], targets: Iterable[Floats]) -> None:
        """Each sentence is [token, width]."""
        self.starts, self._vectors, self._sentences = [], [], []
        for side in (sources, targets):
            sentences = list(side)
            self.starts.append(np.cumsum([0, *map(len, sentences)]))
            # A language's vectors all lean one way, which makes any two of its words look alike.
            lean = sum(each.sum(0, np.float32) for each in sentences) / (self.starts[-1][-1] + 50)
            for each in sentences:
                each[:] = _unit(each - lean)
            self._sentences.append(_unit(np.stack([each.sum(0, np.float32) for each in sentences])))
            self._vectors.append(np.concatenate(sentences))

    def support(self, side: int, words: slice, others: slice) -> Floats:
        starts = self.starts[1 - side][others.start : others.stop + 1]
        own, other = self._vectors[side][words], self._vectors[1 - side][starts[0] : starts[-1]]
        likeness = np.exp(_SHARPNESS * own.astype(np.float32) @ other.astype(np.float32).T)
        support: Floats = np.add.reduceat(likeness, starts[:-1] - starts[0], 1)
        return support / likeness.mean(1, keepdims=True)

    def anchors(self) -> Ints:
        sources, targets = self._sentences
        sample = np.arange(0, len(sources), len(sources) // _ANCHORS + 1)
        nearest = (sources[sample] @ targets.T).argmax(1)
        return np.stack([sample, nearest], 1)[(targets[nearest] @ sources.T).argmax(1) == sample]


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9))
