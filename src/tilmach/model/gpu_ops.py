"""The network's operations and its output layer on the GPU kernels."""

import torch
from torch import Tensor

from tilmach.kernels.gpu import attention, rowwise, vocabulary
from tilmach.kernels.gpu.launching import launch, power_of_two
from tilmach.model.ops import MergedOps, Ops
from tilmach.model.output import TOP_BLOCK, OutputLayer
from tilmach.model.scope import Cached, Heads, Sentences
from tilmach.model.spec import Activation
from tilmach.model.tracking import Gradients, track
from tilmach.model.weights import Norm

_BLOCK = 1024
_TILE = 32
_BIAS_COPIES = 32
_BLOCKS_AT_ONCE = 32


def _dropout(rate: float, like: Tensor) -> tuple[float, Tensor | None]:
    """The seed is drawn on the device, so that each replay of a graph gets another."""
    return float(rate), torch.randint(1 << 62, (), device=like.device) if rate else None


def _head_shape(queries: Tensor, heads: Heads) -> dict[str, int]:
    size = queries.shape[1] // heads.number
    return {"HEADS": heads.number, "SIZE": size, "BLOCK": max(16, power_of_two(size))}


def _bias(scope: Sentences | Cached) -> tuple[Tensor | None, int]:
    return scope.bias, 0 if scope.bias is None else scope.bias.shape[1] // 2


class GpuOps(Ops):
    def norm(self, x: Tensor, norm: Norm, *, residual: bool = False) -> Tensor:
        rows, width = (x := x.contiguous()).shape
        block = power_of_two(width)
        at_once = max(1, 4096 // block)
        programs = -(-rows // at_once)

        def run(x: Tensor, out: Tensor, dy: Tensor | None, sums: Tensor | None) -> Tensor:
            arguments = x, norm.weight, norm.bias, out, dy, sums, rows, norm.epsilon
            launch(rowwise.norm, (programs,), *arguments, warps=8, WIDTH=width, ROWS=at_once, BLOCK=block)
            return out

        def backward(dy: Tensor, x: Tensor) -> Gradients:
            sums = x.new_empty(programs, 2, width) if norm.weight.requires_grad else None
            dx = run(x, torch.empty_like(x), dy, sums)
            d_weight, d_bias = (None, None) if sums is None else sums.sum(0)
            return dx, d_weight, None if norm.bias is None else d_bias

        out = torch.empty_like(x, dtype=torch.float32 if residual else self.dtype)
        return track(run(x, out, None, None), backward, x, norm.weight, norm.bias, kept=1)

    def activate(self, x: Tensor, activation: Activation, gated: bool, dropout: float) -> Tensor:
        x, random = x.contiguous(), _dropout(dropout, x)
        rows, width = len(x), x.shape[1] // (1 + gated)

        def run(x: Tensor, out: Tensor, dy: Tensor | None) -> Tensor:
            grid, arguments = (-(-rows * width // _BLOCK),), (x, out, dy, rows, *random)
            launch(rowwise.activate, grid, *arguments, WIDTH=width, KIND=activation, GATED=gated, BLOCK=_BLOCK)
            return out

        out = run(x, x.new_empty(rows, width), None)
        return track(out, lambda dy, x: [run(x, torch.empty_like(x), dy)], x, kept=1)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return self._add(None, x, rate) if rate else x

    def add(self, x: Tensor, update: Tensor, dropout: float) -> Tensor:
        return self._add(x.contiguous(), update, dropout)

    def _add(self, x: Tensor | None, update: Tensor, rate: float) -> Tensor:
        count, dtype, has_x, random = update.numel(), update.dtype, x is not None, _dropout(rate, update)

        def run(update: Tensor, x: Tensor | None, dtype: torch.dtype) -> Tensor:
            out = torch.empty_like(update, dtype=dtype)
            launch(rowwise.add_dropped, (-(-count // _BLOCK),), update, x, out, count, *random, BLOCK=_BLOCK)
            return out

        def backward(dy: Tensor) -> Gradients:
            return dy if has_x else None, run(dy, None, dtype) if rate or dy.dtype != dtype else dy

        out = run(update.contiguous(), x, dtype if x is None else torch.promote_types(x.dtype, dtype))
        return track(out, backward, x, update)

    def attend(self, queries: Tensor, keys_values: Tensor, scope: Sentences, heads: Heads) -> Tensor:
        grid = len(scope.queries.lengths), heads.number
        shape = {"CAUSAL": scope.causal, "TILE": _TILE, "warps": 2, "num_stages": 1, **_head_shape(queries, heads)}
        settings = (
            *(queries.stride(0), keys_values.stride(0), scope.queries.device_offsets, scope.keys.device_offsets),
            *(*_bias(scope), scope.prefix, float(heads.scale), *_dropout(heads.dropout, queries)),
        )
        # Zeros, since a graph's spare tokens are in no sentence.
        out, totals = queries.new_zeros(queries.shape), queries.new_empty(len(queries), grid[1], dtype=torch.float32)
        launch(attention.attend, grid, queries, keys_values, out, totals, *settings, **shape)
        mixed, bias = out.detach(), scope.bias

        def backward(dy: Tensor, q: Tensor, kv: Tensor, mixed: Tensor) -> Gradients:
            dq, dkv = q.new_zeros(q.shape), kv.new_zeros(kv.shape)
            d_bias = bias.new_zeros(_BIAS_COPIES, *bias.shape) if bias is not None and bias.requires_grad else None
            tensors = q, kv, mixed, totals, dy, dq, dkv, d_bias
            launch(attention.attend_backward, grid, *tensors, *settings, **shape, COPIES=_BIAS_COPIES)
            return dq, dkv, None, None if d_bias is None else d_bias.sum(0)

        return track(out, backward, queries, keys_values, mixed, bias, kept=3)

    def store(self, keys_values: Tensor, cells: Tensor, where: Tensor) -> None:
        # PyTorch copies element by element, so wider elements are faster.
        if cells.shape[1] % 4 or keys_values.dtype != cells.dtype:
            return super().store(keys_values, cells, where)
        return super().store(keys_values.view(torch.int64), cells.view(torch.int64), where)

    def attend_cached(self, queries: Tensor, cells: Tensor, scope: Cached, heads: Heads) -> Tensor:
        out, where = queries.new_empty(queries.shape), (scope.table, scope.table.stride(0), scope.line, scope.length)
        arguments = queries, cells, out, queries.stride(0), *where, *_bias(scope), float(heads.scale)
        shape = _head_shape(queries, heads)
        launch(attention.attend_cached, (len(queries) * heads.number,), *arguments, warps=1, TILE=16, **shape)
        return out


class MergedGpuOps(MergedOps, GpuOps):
    pass


class GpuOutputLayer(OutputLayer):
    """A label of -1 marks a spare token, which counts for nothing."""

    def columns_of(self, tokens: Tensor) -> Tensor:
        return tokens if self.kept is None else super().columns_of(tokens).where(tokens >= 0, -1)

    def _summarise(self, logits: Tensor, bans: Tensor) -> tuple[Tensor, Tensor]:
        blocks = self.width // TOP_BLOCK
        grid = len(logits), -(-blocks // _BLOCKS_AT_ONCE)
        maxima, totals = bans.new_empty(len(logits), blocks), bans.new_empty(grid)
        arguments = logits, bans, maxima, totals, self.width
        launch(vocabulary.summarise, grid, *arguments, BLOCKS=_BLOCKS_AT_ONCE, BLOCK=TOP_BLOCK)
        return maxima, totals.logsumexp(1)

    def _loss_gradient(self, logits: Tensor, columns: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        losses = logits.new_empty(len(logits), dtype=torch.float32)
        arguments = logits, columns, losses, self.width, self.size, float(smoothing), float(self._gain)
        launch(vocabulary.loss_gradient, (len(logits),), *arguments, warps=16, BLOCK=8192)
        return losses, logits
