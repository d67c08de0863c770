"""Cutting a corpus into updates by token budget, and updates into passes that fit in memory."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from tilmach.model.packed import Batch, Packed, to_device
from tilmach.training.token_cache import TokenStore

Indices = NDArray[np.int64]


class Batches:
    """Update number n is a function of the seed alone, so a step count is all that resuming needs.

    Nothing is padded, so updates are drawn at random and need not hold sentences of one length.
    """

    def __init__(self, sources: TokenStore, targets: TokenStore, budget: int, seed: int) -> None:
        self._sources, self._targets, self._seed = sources, targets, seed
        self.epoch_tokens = len(targets.tokens) - len(targets)
        self.per_epoch = min(len(targets), -(-self.epoch_tokens // budget))
        self._epoch: tuple[int, Indices, Indices] | None = None

    def update(self, step: int) -> Indices:
        """The pairs of one update."""
        epoch, number = divmod(step, self.per_epoch)
        if self._epoch is None or self._epoch[0] != epoch:
            order = np.random.default_rng([self._seed, epoch]).permutation(len(self._targets))
            self._epoch = epoch, order, _even_cuts(self._targets.lengths[order] - 1, self.per_epoch)
        _, order, cuts = self._epoch
        return order[cuts[number] : cuts[number + 1]]

    def target_tokens(self, pairs: Indices) -> int:
        return int(self._targets.lengths[pairs].sum()) - len(pairs)

    def sizes(self, pairs: Indices) -> Indices:
        return self._sources.lengths[pairs] + self._targets.lengths[pairs]

    def passes(self, pairs: Indices, budget: int, device: torch.device) -> Iterator[Batch]:
        """Sorted by length, which keeps the grid small wherever attention pads."""
        pairs = pairs[self.sizes(pairs).argsort(kind="stable")]
        sizes = self.sizes(pairs)
        for part in np.split(pairs, _even_cuts(sizes, min(len(pairs), -(-int(sizes.sum()) // budget)))[1:-1]):
            source = _gather(self._sources, part, 0, 0, device)
            inputs, labels = (_gather(self._targets, part, skip, 1, device) for skip in (0, 1))
            yield Batch(source, inputs, labels.tokens)


def _even_cuts(sizes: Indices, parts: int) -> Indices:
    """(parts + 1,) boundaries of non-empty runs whose sums are about equal."""
    running, numbers = sizes.cumsum(), np.arange(parts + 1)
    cuts = running.searchsorted(running[-1] * numbers // parts, side="right")
    spare = np.minimum(np.maximum.accumulate(cuts - numbers), len(sizes) - parts)
    return np.asarray(spare + numbers)


def _gather(store: TokenStore, pairs: Indices, skip: int, shorter: int, device: torch.device) -> Packed:
    lengths = store.lengths[pairs] - shorter
    shifts = store.offsets[pairs] + skip - (lengths.cumsum() - lengths)
    tokens = store.tokens[np.arange(lengths.sum()) + shifts.repeat(lengths)]
    return Packed(to_device(np.asarray(tokens, np.int64), device), lengths)
