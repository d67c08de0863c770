"""Norms, activations, dropout and residual sums, with their gradients. Widths fill whole vectors."""

import math

from tilmach.kernels.cpu.program import Address, Kernel, share
from tilmach.kernels.cpu.simd import (
    LANES,
    Vector,
    absolute,
    as_real,
    dropout_mask,
    exp,
    get,
    helper,
    if_positive,
    load,
    load_one,
    maximum,
    put,
    splat,
    store,
    total,
)

ACTIVATIONS = ("relu", "gelu", "gelu_new", "swish")
_RELU, _GELU, _GELU_NEW, _SWISH = range(4)


@helper
def _moments(x: Address, start: int, width: int, centre: bool, epsilon: float) -> tuple[Vector, Vector]:
    """The row's mean, or zero, and the inverse of its deviation from that."""
    sums = squares = splat(0.0)
    if centre:
        for i in range(0, width, LANES):
            sums += load(x, start + i)
    mean = splat(total(sums) / width)
    for i in range(0, width, LANES):
        deviation = load(x, start + i) - mean
        squares += deviation * deviation
    return mean, splat(1 / math.sqrt(total(squares) / width + epsilon))


@Kernel
def norm(
    part: int, parts: int, rows: int, x: Address, x_stride: int, width: int, weight: Address, bias: Address,
    epsilon: int, out: Address, out_stride: int,
) -> None:  # fmt: skip
    for row in range(*share(part, parts, rows)):
        mean, inverse = _moments(x, row * x_stride, width, bias != 0, as_real(epsilon))
        for i in range(0, width, LANES):
            y = (load(x, row * x_stride + i) - mean) * inverse * get(weight, i)
            store(out, row * out_stride + i, y + get(bias, i) if bias else y)


@Kernel
def norm_backward(
    part: int, parts: int, rows: int, x: Address, x_stride: int, width: int, weight: Address, bias: Address,
    epsilon: int, dy: Address, dy_stride: int, dx: Address, dx_stride: int, sums: Address,
) -> None:  # fmt: skip
    """If given, `sums` (parts, 2, width) collects the gradients of the weight and the bias."""
    for row in range(*share(part, parts, rows)):
        mean, inverse = _moments(x, row * x_stride, width, bias != 0, as_real(epsilon))
        along = level = splat(0.0)
        for i in range(0, width, LANES):
            unit, incoming = (load(x, row * x_stride + i) - mean) * inverse, load(dy, row * dy_stride + i)
            along += incoming * get(weight, i) * unit
            level += incoming * get(weight, i)
            if sums:
                at = 2 * part * width + i
                put(sums, at, get(sums, at) + incoming * unit)
                put(sums, at + width, get(sums, at + width) + incoming)
        along, level = splat(total(along) / width), splat(total(level) / width if bias else 0.0)
        for i in range(0, width, LANES):
            unit, incoming = (load(x, row * x_stride + i) - mean) * inverse, load(dy, row * dy_stride + i)
            store(dx, row * dx_stride + i, (incoming * get(weight, i) - level - unit * along) * inverse)


@helper
def _sigmoid(x: Vector) -> Vector:
    small = exp(0.0 - absolute(x))
    return if_positive(x, splat(1.0), small) / (1.0 + small)


@helper
def _activation(x: Vector, kind: int) -> tuple[Vector, Vector]:
    """The value and the slope."""
    if kind == _RELU:
        return maximum(splat(0.0), x), if_positive(x, splat(1.0), splat(0.0))
    if kind == _GELU:
        # The normal distribution's tail, from Abramowitz and Stegun, 26.2.17.
        density, t = exp(x * x * -0.5) * 0.39894228, 1.0 / (1.0 + absolute(x) * 0.2316419)
        series = 0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
        tail = density * t * series
        below = if_positive(x, 1.0 - tail, tail)
        return x * below, below + x * density
    if kind == _GELU_NEW:
        gate = _sigmoid(x * (1.59576912 + x * x * 0.07135482))
        return x * gate, gate + x * gate * (1.0 - gate) * (1.59576912 + x * x * 0.21406445)
    gate = _sigmoid(x)
    return x * gate, gate + x * gate * (1.0 - gate)


@Kernel
def activate(
    part: int, parts: int, rows: int, x: Address, x_stride: int, width: int, kind: int, gated: int, rate: int,
    seed: int, out: Address, out_stride: int,
) -> None:  # fmt: skip
    for row in range(*share(part, parts, rows)):
        for i in range(0, width, LANES):
            y, _ = _activation(load(x, row * x_stride + i), kind)
            if gated:
                y *= load(x, row * x_stride + width + i)
            if rate:
                y *= dropout_mask(seed, row * width + i, as_real(rate))
            store(out, row * out_stride + i, y)


@Kernel
def activate_backward(
    part: int, parts: int, rows: int, x: Address, x_stride: int, width: int, kind: int, gated: int, rate: int,
    seed: int, dy: Address, dy_stride: int, dx: Address, dx_stride: int,
) -> None:  # fmt: skip
    for row in range(*share(part, parts, rows)):
        for i in range(0, width, LANES):
            y, slope = _activation(load(x, row * x_stride + i), kind)
            incoming = load(dy, row * dy_stride + i)
            if rate:
                incoming *= dropout_mask(seed, row * width + i, as_real(rate))
            if gated:
                slope *= load(x, row * x_stride + width + i)
                store(dx, row * dx_stride + width + i, incoming * y)
            store(dx, row * dx_stride + i, incoming * slope)


@Kernel
def add_dropped(
    part: int, parts: int, rows: int, x: Address, x_stride: int, update: Address, update_stride: int, width: int,
    rate: int, seed: int, out: Address, out_stride: int,
) -> None:  # fmt: skip
    """x + dropout(update). With no x it is dropout alone, which is also its own gradient."""
    for row in range(*share(part, parts, rows)):
        for i in range(0, width, LANES):
            y = load(update, row * update_stride + i)
            if rate:
                y *= dropout_mask(seed, row * width + i, as_real(rate))
            store(out, row * out_stride + i, y + load(x, row * x_stride + i) if x else y)


@Kernel
def add_scaled(
    part: int, parts: int, rows: int, y: Address, y_stride: int, width: int, start: int, update: Address,
    update_stride: int, count: int, scale: int, gate: Address, gate_stride: int, out: Address, out_stride: int,
) -> None:  # fmt: skip
    for row in range(*share(part, parts, rows)):
        factor = splat(as_real(scale))
        if gate:
            factor *= _sigmoid(splat(load_one(gate, row * gate_stride)))
        for i in range(0, width, LANES):
            x = load(y, row * y_stride + i)
            if start <= i < start + count:
                x += load(update, row * update_stride + i - start) * factor
            store(out, row * out_stride + i, x)
