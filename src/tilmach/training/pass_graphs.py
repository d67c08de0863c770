"""A forward and backward pass as one CUDA graph. Each batch is set in a frame of fixed size, a little larger."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tilmach.kernels.cpu.matmul import round_up
from tilmach.kernels.gpu.graphs import Graphs
from tilmach.model.packed import Batch, Framed

_MOST_WASTE = 1.15
"""Or `_FREE_TOKENS`, so few that a GPU does not notice them."""
_FREE_TOKENS = 1024


class GraphFrame(NamedTuple):
    sentences: int
    sources: int
    targets: int

    @classmethod
    def of(cls, batch: Batch) -> "GraphFrame":
        return cls(len(batch.source.lengths), len(batch.source.tokens), len(batch.target.tokens))

    def with_room(self) -> "GraphFrame":
        """For the batches to come. Spare sentences are empty and cost little."""
        sources, targets = (round_up(size + size // 32 + 128, 128) for size in (self.sources, self.targets))
        return GraphFrame(round_up(self.sentences * 5 // 4 + 16, 16), sources, targets)

    def suits(self, needed: "GraphFrame") -> bool:
        used, fits = needed.sources + needed.targets, all(a >= b for a, b in zip(self, needed, strict=True))
        return fits and self.sources + self.targets <= max(_MOST_WASTE * used, used + _FREE_TOKENS)

    def pack(self, batch: Batch) -> NDArray[np.int64]:
        """A batch on the host as one vector, for one copy."""
        tokens = batch.source.tokens, batch.target.tokens, batch.labels
        parts = [*(part.numpy() for part in tokens), batch.source.offsets, batch.target.offsets]
        fillers = 0, 0, -1, parts[3][-1], parts[4][-1]
        packed = np.repeat(np.array(fillers, np.int64), self._sizes)
        for part, start in zip(parts, np.cumsum(self._sizes) - self._sizes, strict=True):
            packed[start : start + len(part)] = part
        return packed

    def unpack(self, packed: Tensor, longest: int) -> Batch:
        sources, targets, labels, *starts = packed.split(self._sizes)
        bounds = np.full(self.sentences, longest)
        return Batch(Framed(sources, bounds, starts[0].int()), Framed(targets, bounds, starts[1].int()), labels)

    @property
    def _sizes(self) -> list[int]:
        return [self.sources, self.targets, self.targets, self.sentences + 1, self.sentences + 1]


class PassGraphs:
    """`backward` takes a batch and its weight, adds to gradients that stay in place, and returns the loss."""

    def __init__(self, device: torch.device, backward: Callable[[Batch, Tensor], Tensor], longest: int) -> None:
        self._device, self._backward, self._longest = device, backward, longest
        self._share = torch.zeros((), device=device)
        self.forget()

    def forget(self) -> None:
        """Give back the graphs' memory."""
        self._graphs = Graphs[GraphFrame](self._device, fills_memory=True)

    def run(self, batch: Batch, share: Tensor) -> Tensor:
        self._share.copy_(share)
        needed = GraphFrame.of(batch)
        frame = next((frame for frame in self._graphs.captured if frame.suits(needed)), needed.with_room())
        return self._graphs.run(
            frame, frame.pack(batch), lambda packed: self._backward(frame.unpack(packed, self._longest), self._share)
        ).clone()
