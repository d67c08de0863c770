"""Decoding on the CPU kernels, with weights that no longer change."""

import weakref
from collections import defaultdict

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tilmach.kernels.cpu import cache, processor, rowwise
from tilmach.kernels.cpu.matmul import PackedMatrix
from tilmach.kernels.cpu.memory import aligned_bytes
from tilmach.kernels.cpu.program import Argument, Kernel, Program
from tilmach.kernels.cpu.simd import LANES
from tilmach.model.kernel_ops import KernelOps, optional_matrix
from tilmach.model.weights import Linear

Matrices = dict[Linear, tuple[PackedMatrix | Tensor, Tensor | None]]
_SPARSE = 0.07 if processor.HAS_VNNI else 0.15
"""The share of nonzero inputs up to which skipping the others is quicker. After t5-small's ReLUs it is 5%."""


class MergedKernelOps(KernelOps):
    """Every matrix is merged with its LoRA and packed at its first use. Narrow ones are padded with zeros."""

    def __init__(self, matrices: Matrices, *, frees_weights: bool = False) -> None:
        super().__init__(torch.float32, int8=True)
        self.matrices, self._frees_weights = matrices, frees_weights

    def _pack(self, layer: Linear, sparse: bool) -> None:
        weight = layer.merged_weight()
        columns, rows = (-size % LANES for size in weight.shape[::-1])
        weight = F.pad(weight, (0, columns, 0, rows)) if columns or rows else weight
        bias = None if layer.bias is None else F.pad(layer.bias.detach(), (0, rows))
        self.matrices[layer] = weight.half().T.contiguous() if sparse else PackedMatrix.of(weight), bias
        if self._frees_weights:
            layer.weight.data = torch.empty(0)

    def project_with_lora(self, x: Tensor, layer: Linear) -> Tensor:
        if layer not in self.matrices:
            self._pack(layer, sparse=int(x.count_nonzero()) < _SPARSE * x.numel())
        matrix, bias = self.matrices[layer]
        if isinstance(matrix, PackedMatrix):
            return self._multiply(x, matrix, bias)
        out = self._empty(len(x), matrix.shape[1], self.dtype)
        self._call(cache.multiply_sparse, len(x), x, len(matrix), matrix, bias, out)
        return out

    def add_scaled(self, y: Tensor, start: int, update: Tensor, scale: float, gate: Tensor | None) -> Tensor:
        (rows, width), out = y.shape, self._empty(y.shape[0], y.shape[1], self.dtype)
        added = start, update, update.shape[1], float(scale), *optional_matrix(gate)
        self._call(rowwise.add_scaled, rows, y, width, *added, out)
        return out


class Recorder(MergedKernelOps):
    """Computes nothing: it writes the calls down in `program`, to be run many times on the same tensors."""

    def __init__(self, matrices: Matrices) -> None:
        super().__init__(matrices)
        self.program = Program()
        self._blocks: list[Tensor] = []
        self._unused: defaultdict[int, list[Tensor]] = defaultdict(list)

    def _empty(self, rows: int, width: int, dtype: torch.dtype) -> Tensor:
        """Memory goes to the next call as soon as the network lets go of it, so a step stays in the cache."""
        size = rows * width * dtype.itemsize
        if not self._unused[size]:
            self._blocks.append(aligned_bytes(size))
            self._unused[size].append(self._blocks[-1])
        block = self._unused[size].pop()
        lease = np.asarray(block)
        weakref.finalize(lease, self._unused[size].append, block)
        return torch.from_numpy(lease).view(dtype).view(rows, width)

    def _call(self, kernel: Kernel, rows: int, *arguments: Argument, parts: int = 0) -> None:
        self.program.add(kernel, rows, *arguments, parts=parts)
        self.program.tensors.clear()

    def _multiply(self, x: Tensor, matrix: PackedMatrix, bias: Tensor | None) -> Tensor:
        out = self._empty(x.shape[0], matrix.outputs, self.dtype)
        matrix.record(self.program, x, bias, out, self._empty)
        self.program.tensors.clear()
        return out
