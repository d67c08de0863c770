"""Decoding on the CPU kernels, with weights that no longer change."""

import weakref
from collections import defaultdict

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tilmach.kernels.cpu import rowwise
from tilmach.kernels.cpu.matmul import PackedMatrix
from tilmach.kernels.cpu.memory import aligned_bytes
from tilmach.kernels.cpu.program import Argument, Kernel, Program
from tilmach.kernels.cpu.simd import LANES
from tilmach.model.kernel_ops import KernelOps, optional_matrix
from tilmach.model.weights import Linear

Matrices = dict[Linear, tuple[PackedMatrix, Tensor | None]]


class MergedKernelOps(KernelOps):
    """Every matrix is merged with its LoRA and multiplied in 8 bits. Narrow ones are padded with zeros."""

    def __init__(self, matrices: Matrices) -> None:
        super().__init__(torch.float32, int8=True)
        self.matrices = matrices

    def pack(self, layer: Linear) -> None:
        weight = layer.merged_weight()
        matrix = PackedMatrix.of(F.pad(weight, (0, spare)) if (spare := -weight.shape[1] % LANES) else weight)
        bias = None if layer.bias is None else F.pad(layer.bias.detach(), (0, matrix.outputs - len(weight)))
        self.matrices[layer] = matrix, bias

    def project_with_lora(self, x: Tensor, layer: Linear) -> Tensor:
        return self._multiply(x, *self.matrices[layer])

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
