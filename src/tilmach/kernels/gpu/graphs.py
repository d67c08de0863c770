"""Recording work as CUDA graphs, which the GPU then repeats without waiting for Python."""

from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Shape = TypeVar("Shape", bound=Hashable)


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    given: Tensor
    result: Tensor


class Graphs(Generic[Shape]):
    """A graph for each shape of work. They share their memory, so a result must be used before the next run."""

    def __init__(self, device: torch.device, *, fills_memory: bool = False) -> None:
        self._device, self._fills_memory = device, fills_memory
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self.captured: dict[Shape, _Captured] = {}

    def run(self, shape: Shape, values: NDArray[np.int64], work: Callable[[Tensor], Tensor]) -> Tensor:
        """Return `work` of `values` on the device. It must do the same whenever `shape` is the same."""
        pinned = torch.from_numpy(values).pin_memory()
        if known := self.captured.get(shape):
            known.given.copy_(pinned, non_blocking=True)
            known.graph.replay()
            return known.result
        given, own, graph = pinned.to(self._device, non_blocking=True), self._stream, torch.cuda.CUDAGraph()
        own.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(own):
            result = work(given)  # Whatever is made on first use must be made outside the graph.
            if self._fills_memory:
                own.synchronize()
                torch.cuda.empty_cache()  # The graph cannot reuse that memory, nor free it while it records.
            # Other threads, such as a server's other models, may go on using the GPU.
            graph.capture_begin(self._pool, capture_error_mode="relaxed")
            try:
                later = work(given)
            finally:
                graph.capture_end()
        own.synchronize()
        self.captured[shape] = _Captured(graph, given, later)
        return result
