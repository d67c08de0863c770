"""Sentences laid end to end, with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def to_device(values: NDArray[np.generic], device: torch.device) -> Tensor:
    """Copy without making the host wait for a GPU's queued work."""
    tensor = torch.from_numpy(values).contiguous()
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


@dataclass(frozen=True)
class Packed:
    tokens: Tensor
    """(tokens,)"""
    lengths: NDArray[np.int64]
    """(sentences,), kept on the host so that no shape ever waits for the device."""

    @classmethod
    def of(cls, sentences: Sequence[Sequence[int]], device: torch.device | str = "cpu") -> Self:
        tokens = np.fromiter(chain.from_iterable(sentences), np.int64)
        return cls(to_device(tokens, torch.device(device)), np.fromiter(map(len, sentences), np.int64))

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """(sentences + 1,): where each sentence starts."""
        return np.concatenate([[0], self.lengths.cumsum()])

    @cached_property
    def device_offsets(self) -> Tensor:
        return to_device(self.offsets.astype(np.int32), self.tokens.device)

    @cached_property
    def owners(self) -> Tensor:
        """(tokens,): each token's sentence."""
        return to_device(np.repeat(np.arange(len(self.lengths)), self.lengths), self.tokens.device)

    @cached_property
    def positions(self) -> Tensor:
        """(tokens,): each token's place in its sentence."""
        starts = np.repeat(self.offsets[:-1], self.lengths)
        return to_device(np.arange(len(starts)) - starts, self.tokens.device)

    def with_prefixes(self, length: int) -> "Packed":
        """Each sentence behind `length` more places. Its `tokens` number all prefixes' places, then these tokens."""
        count, device = len(self.lengths), self.tokens.device
        offsets = self.device_offsets + length * torch.arange(count + 1, dtype=torch.int32, device=device)
        theirs = offsets[:-1, None] + torch.arange(length, device=device)
        own = torch.arange(len(self.tokens), device=device) + length * (self.owners + 1).clamp(max=count)
        places = torch.cat([theirs.flatten(), own])
        order = torch.empty_like(places).scatter_(0, places, torch.arange(len(places), device=device))
        return Framed(order, self.lengths + length, offsets)

    def means(self, rows: Tensor) -> Tensor:
        """(tokens, n) to (sentences, n)."""
        sums = rows.new_zeros(len(self.lengths) + 1, rows.shape[1]).index_add(0, self.owners, rows)
        return sums[:-1] / self.device_offsets.diff().clamp(min=1)[:, None]

    @cached_property
    def present(self) -> Tensor:
        """(sentences, longest): the cells of the padded grid that hold a token."""
        return to_device(np.arange(self.longest) < self.lengths[:, None], self.tokens.device)

    @cached_property
    def _grid_cells(self) -> Tensor:
        return to_device(np.flatnonzero(np.arange(self.longest) < self.lengths[:, None]), self.tokens.device)

    def pad(self, rows: Tensor) -> Tensor:
        """(tokens, n) to (sentences, longest, n)."""
        grid = rows.new_zeros(len(self.lengths) * self.longest, rows.shape[1])
        return grid.index_copy_(0, self._grid_cells, rows).view(len(self.lengths), self.longest, -1)

    def unpad(self, grid: Tensor) -> Tensor:
        """(sentences, longest, n) to (tokens, n)."""
        return grid.flatten(0, 1).index_select(0, self._grid_cells)


@dataclass(frozen=True)
class Framed(Packed):
    """Sentences whose starts the device works from, as a CUDA graph needs.

    In a graph, `lengths` are only upper bounds, sentences may be empty, and tokens after the last are spare.
    """

    starts: Tensor

    @cached_property
    def device_offsets(self) -> Tensor:
        return self.starts

    @cached_property
    def owners(self) -> Tensor:
        return torch.searchsorted(self.starts[1:], self._numbers, right=True)

    @cached_property
    def positions(self) -> Tensor:
        return (self._numbers - self.starts[self.owners]).where(self.owners < len(self.lengths), 0).long()

    @cached_property
    def _numbers(self) -> Tensor:
        return torch.arange(len(self.tokens), dtype=torch.int32, device=self.tokens.device)


@dataclass(frozen=True)
class Batch:
    source: Packed
    target: Packed
    """The decoder's input."""
    labels: Tensor
    """(target tokens,): the token that follows each of the decoder's."""

    @classmethod
    def of(
        cls,
        sources: Sequence[Sequence[int]],
        targets: Sequence[Sequence[int]],
        device: torch.device | str = "cpu",
    ) -> Self:
        """Pack whole decoder sequences, each from its start token to its last label."""
        inputs = Packed.of([target[:-1] for target in targets], device)
        labels = Packed.of([target[1:] for target in targets], device)
        return cls(Packed.of(sources, device), inputs, labels.tokens)
