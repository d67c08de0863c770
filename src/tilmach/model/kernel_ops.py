"""The network's operations on the CPU kernels."""

import torch
from torch import Tensor

from tilmach.kernels.cpu import attention, cache, rowwise
from tilmach.kernels.cpu.matmul import PackedMatrix, weight_gradient
from tilmach.kernels.cpu.memory import empty
from tilmach.kernels.cpu.program import Argument, Kernel, run, threads
from tilmach.kernels.cpu.simd import LANES
from tilmach.model.ops import Ops
from tilmach.model.scope import Cached, Heads, Sentences
from tilmach.model.spec import Activation
from tilmach.model.tracking import Gradients, track
from tilmach.model.weights import Linear, Norm


def _seed(rate: float) -> int:
    return int(torch.randint(1 << 62, ())) if rate else 0


class KernelOps(Ops):
    """For training. With `int8`, every product but LoRA's is in 8 bits; the weights that learn stay float32."""

    def __init__(self, dtype: torch.dtype, int8: bool) -> None:
        super().__init__(dtype)
        self._int8 = int8
        self._forwards: dict[Linear, PackedMatrix] = {}
        self._backwards: dict[Linear, PackedMatrix] = {}

    def _empty(self, rows: int, width: int, dtype: torch.dtype) -> Tensor:
        return empty(rows, width, dtype)

    def _call(self, kernel: Kernel, rows: int, *arguments: Argument, parts: int = 0) -> None:
        run(kernel, rows, *arguments, parts=parts)

    def _multiply(self, x: Tensor, matrix: PackedMatrix, bias: Tensor | None) -> Tensor:
        out = self._empty(x.shape[0], matrix.outputs, self.dtype)
        matrix.apply(x, bias, out)
        return out

    def project(self, x: Tensor, layer: Linear) -> Tensor:
        if not self._int8 or any(size % LANES for size in layer.weight.shape):
            return super().project(x, layer)
        if layer not in self._forwards:
            self._forwards[layer] = PackedMatrix.of(layer.weight)

        def backward(dy: Tensor, x: Tensor | None = None) -> Gradients:
            if layer not in self._backwards:
                self._backwards[layer] = PackedMatrix.of(layer.weight.T)
            dx = self._multiply(dy, self._backwards[layer], None)
            if x is None:
                return dx, None, None
            d_bias = None if layer.bias is None else dy.sum(0).float()
            return dx, weight_gradient(dy, x, torch.empty_like(layer.weight)), d_bias

        y = self._multiply(x, self._forwards[layer], layer.bias)
        return track(y, backward, x, layer.weight, layer.bias, kept=layer.weight.requires_grad)

    def refresh(self, frozen_too: bool = False) -> None:
        for packed in (self._forwards, self._backwards):
            for layer in [layer for layer in packed if frozen_too or layer.weight.requires_grad]:
                del packed[layer]

    def norm(self, x: Tensor, norm: Norm, *, residual: bool = False) -> Tensor:
        (rows, width), settings = x.shape, (norm.weight, norm.bias, float(norm.epsilon))
        out = self._empty(rows, width, torch.float32 if residual else self.dtype)
        self._call(rowwise.norm, rows, x, width, *settings, out)

        def backward(dy: Tensor, x: Tensor) -> Gradients:
            dx = torch.empty_like(x)
            sums = torch.zeros(threads(), 2, width) if norm.weight.requires_grad else None
            run(rowwise.norm_backward, rows, x, width, *settings, dy, dx, sums, parts=threads())
            d_weight, d_bias = (None, None) if sums is None else sums.sum(0)
            return dx, d_weight, None if norm.bias is None else d_bias

        return track(out, backward, x, norm.weight, norm.bias, kept=1)

    def activate(self, x: Tensor, activation: Activation, gated: bool, dropout: float) -> Tensor:
        rows, width = x.shape[0], x.shape[1] // (1 + gated)
        if width % LANES:
            return super().activate(x, activation, gated, dropout)
        settings = width, rowwise.ACTIVATIONS.index(activation), gated, float(dropout), _seed(dropout)
        out = self._empty(rows, width, x.dtype)
        self._call(rowwise.activate, rows, x, *settings, out)

        def backward(dy: Tensor, x: Tensor) -> Gradients:
            dx = torch.empty_like(x)
            run(rowwise.activate_backward, rows, x, *settings, dy, dx)
            return [dx]

        return track(out, backward, x, kept=1)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return self._add(None, x, rate) if rate else x

    def add(self, x: Tensor, update: Tensor, dropout: float) -> Tensor:
        return self._add(x, update, dropout)

    def _add(self, x: Tensor | None, update: Tensor, rate: float) -> Tensor:
        (rows, width), dtype, has_x = update.shape, update.dtype, x is not None
        settings = width, float(rate), _seed(rate)
        out = self._empty(rows, width, dtype if x is None else x.dtype)
        self._call(rowwise.add_dropped, rows, *optional_matrix(x), update, *settings, out)

        def backward(dy: Tensor) -> Gradients:
            d_update = empty(rows, width, dtype)
            run(rowwise.add_dropped, rows, *optional_matrix(None), dy, *settings, d_update)
            return dy if has_x else None, d_update

        return track(out, backward, x, update)

    def attend(self, queries: Tensor, keys_values: Tensor, scope: Sentences, heads: Heads) -> Tensor:
        sentences, inner, parts = len(scope.queries.lengths), queries.shape[1], 4 * threads()
        settings = (
            *(torch.from_numpy(side.offsets) for side in (scope.queries, scope.keys)),
            *(heads.number, inner // heads.number),
            *(float(heads.scale), scope.causal, scope.prefix, *optional_matrix(scope.bias)),
            *(float(heads.dropout), _seed(heads.dropout)),
        )
        out = self._empty(queries.shape[0], inner, self.dtype)
        self._call(attention.attend, sentences, queries, keys_values, *settings, out, 0, 0, 0, parts=parts)

        def backward(dy: Tensor, q: Tensor, kv: Tensor) -> Gradients:
            dq, dkv, d_bias = q.new_empty(q.shape), kv.new_empty(kv.shape), None
            if scope.bias is not None and scope.bias.requires_grad:
                d_bias = torch.zeros(parts, *scope.bias.shape)
            run(attention.attend, sentences, q, kv, *settings, dy, dq.view(-1), dkv.view(-1), d_bias, parts=parts)
            return dq, dkv, None if d_bias is None else d_bias.sum(0)

        return track(out, backward, queries, keys_values, scope.bias, kept=2)

    def store(self, keys_values: Tensor, cells: Tensor, where: Tensor) -> None:
        self._call(cache.store_cells, keys_values.shape[0], keys_values, cells, where)

    def attend_cached(self, queries: Tensor, cells: Tensor, scope: Cached, heads: Heads) -> Tensor:
        out = self._empty(queries.shape[0], queries.shape[1], self.dtype)
        assert queries.dtype == self.dtype == torch.float32
        where = cells, scope.table, scope.line, scope.length
        settings = heads.number, float(heads.scale), *optional_matrix(scope.bias)
        self._call(cache.attend_cached, queries.shape[0], queries, *where, *settings, out)
        return out


def optional_matrix(matrix: Tensor | None) -> tuple[Argument, ...]:
    """An optional matrix as arguments: an absent one is a null address and a stride."""
    return (0, 0) if matrix is None else (matrix,)
