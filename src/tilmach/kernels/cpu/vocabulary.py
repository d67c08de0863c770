"""Kernels as wide as the vocabulary: the likeliest next tokens, and the gradient of the loss."""

import math

from tilmach.kernels.cpu.matmul import allocate_tile, multiply_panel
from tilmach.kernels.cpu.program import Address, Kernel, share
from tilmach.kernels.cpu.quantize import PANEL
from tilmach.kernels.cpu.simd import (
    LANES,
    allocate,
    as_real,
    exp,
    get,
    get_int,
    get_real,
    helper,
    lanes_above,
    largest,
    load,
    load_one,
    maximum,
    put,
    put_int,
    put_real,
    release,
    splat,
    store,
    store_one,
    total,
)

_STRIP = 512
"""Columns of logits that exist at a time, so that they never leave the cache."""
_NEGLIGIBLE = 18.0
"""A strip this far below a row's best logit holds under 1e-5 of its probability."""


@helper
def _insert(values: Address, tokens: Address, start: int, count: int, value: float, token: int) -> None:
    """Insert into a descending list, pushing out its last entry."""
    at = start + count - 1
    while at > start and get_real(values, at - 1) < value:
        put_real(values, at, get_real(values, at - 1))
        put_int(tokens, at, get_int(tokens, at - 1))
        at -= 1
    put_real(values, at, value)
    put_int(tokens, at, token)


@helper
def _clear(values: Address, tokens: Address, start: int, count: int) -> None:
    for at in range(start, start + count):
        put_real(values, at, -math.inf)
        put_int(tokens, at, 0)


@Kernel
def scan_logits(
    part: int, parts: int, rows: int, x: Address, x_stride: int, width: int, panels: Address, panel_size: int,
    outputs: int, bias: Address, bans: Address, count: int, margin: int, values: Address, tokens: Address,
) -> None:  # fmt: skip
    """For each row, this part's `count` best tokens and, after their logits, its peak and sum of exponentials.

    `values` is (rows, parts, count + 2) and `tokens` is as large. `bans` is added before choosing, and
    tokens more than `margin` behind the best are left out.
    """
    tile, strip, stride = allocate_tile(), allocate(4 * rows * (_STRIP + LANES)), _STRIP + LANES
    for row in range(rows):
        start = (row * parts + part) * (count + 2)
        _clear(values, tokens, start, count + 1)
        put_real(values, start + count + 1, 0.0)
    for number in range(*share(part, parts, (outputs + _STRIP - 1) // _STRIP)):
        left = number * _STRIP
        columns = min(_STRIP, outputs - left)
        for i in range(0, columns, PANEL):
            panel, panel_bias = panels + (left + i) // PANEL * panel_size, bias + 4 * (left + i)
            count_here = min(PANEL, columns - i)
            multiply_panel(x, x_stride, rows, width, panel, count_here, panel_bias, strip, i, stride, 0, tile, 0)
        for row in range(rows):
            logits, start = strip + 4 * row * stride, (row * parts + part) * (count + 2)
            peaks, sums = splat(-math.inf), splat(0.0)
            for i in range(0, columns, LANES):
                peaks = maximum(peaks, get(logits, i))
            peak, known = largest(peaks), get_real(values, start + count)
            if peak > known - _NEGLIGIBLE:
                top = max(peak, known)
                for i in range(0, columns, LANES):
                    sums += exp(get(logits, i) - top)
                put_real(values, start + count, top)
                earlier = get_real(values, start + count + 1) * math.exp(known - top)
                put_real(values, start + count + 1, earlier + total(sums))

            bar = max(get_real(values, start + count - 1), get_real(values, start) - as_real(margin))
            for i in range(0, columns if peak > bar else 0, LANES):
                if lanes_above(get(logits, i), bar):
                    for column in range(i, i + LANES):
                        value = get_real(logits, column) + get_real(bans, left + column)
                        if value > bar:
                            _insert(values, tokens, start, count, value, left + column)
                            bar = max(get_real(values, start + count - 1), get_real(values, start) - as_real(margin))
    release(tile)
    release(strip)


@Kernel
def merge_scans(
    part: int, parts: int, rows: int, values: Address, tokens: Address, scans: int, count: int,
    scores: Address, scores_stride: int, best: Address, best_stride: int, normalisers: Address,
) -> None:  # fmt: skip
    """Join the parts' lists into each row's best tokens, their logits and the log of the sum of exponentials."""
    for row in range(*share(part, parts, rows)):
        start = row * scores_stride
        starts = range(row * scans * (count + 2), (row + 1) * scans * (count + 2), count + 2)
        _clear(scores, best, start, count)
        top, mass = -math.inf, 0.0
        for scan in starts:
            top = max(top, get_real(values, scan + count))
            for at in range(scan, scan + count):
                if get_real(values, at) > get_real(scores, start + count - 1):
                    _insert(scores, best, start, count, get_real(values, at), get_int(tokens, at))
        for scan in starts:
            mass += get_real(values, scan + count + 1) * math.exp(get_real(values, scan + count) - top)
        put_real(normalisers, row, top + math.log(mass))


@Kernel
def rescore(
    part: int, parts: int, rows: int, x: Address, x_stride: int, width: int, matrix: Address, matrix_stride: int,
    bias: Address, scores: Address, count: int, best: Address, best_stride: int, normalisers: Address,
) -> None:  # fmt: skip
    """Replace the best tokens' 8-bit logits by exact ones, sort them again, and mend the normaliser to suit."""
    for row in range(*share(part, parts, rows)):
        start, normaliser, mass = row * count, get_real(normalisers, row), 1.0
        for n in range(count):
            rough, token, sums = get_real(scores, start + n), get_int(best, start + n), splat(0.0)
            if rough == -math.inf:
                break
            for i in range(0, width, LANES):
                sums += load(x, row * x_stride + i) * load(matrix, token * matrix_stride + i)
            exact = total(sums) + get_real(bias, token)
            mass += math.exp(exact - normaliser) - math.exp(rough - normaliser)
            _insert(scores, best, start, n + 1, exact, token)
        put_real(normalisers, row, normaliser + math.log(max(mass, 1e-6)))


@Kernel
def loss_gradient(
    part: int, parts: int, rows: int, logits: Address, stride: int, size: int, labels: Address, smoothing: int,
    losses: Address,
) -> None:  # fmt: skip
    """Replace each row's first `size` logits by the smoothed loss's gradient, and the rest by zero.

    `losses` gets the plain negative log-likelihood.
    """
    whole, even = size // LANES * LANES, as_real(smoothing) / size
    weights = allocate(4 * whole)
    for row in range(*share(part, parts, rows)):
        start, label = row * stride, get_int(labels, row)
        peaks, sums, correct = splat(-math.inf), splat(0.0), load_one(logits, start + label)
        for i in range(0, whole, LANES):
            peaks = maximum(peaks, load(logits, start + i))
        peak = largest(peaks)
        for i in range(whole, size):
            peak = max(peak, load_one(logits, start + i))
        for i in range(0, whole, LANES):
            weight = exp(load(logits, start + i) - peak)
            sums += weight
            put(weights, i, weight)
        mass = total(sums)
        for i in range(whole, size):
            mass += math.exp(load_one(logits, start + i) - peak)

        inverse, floor = splat(1 / mass), splat(even)
        for i in range(0, whole, LANES):
            store(logits, start + i, get(weights, i) * inverse - floor)
        for i in range(whole, stride):
            tail = math.exp(load_one(logits, start + i) - peak) / mass - even if i < size else 0.0
            store_one(logits, start + i, tail)
        store_one(logits, start + label, math.exp(correct - peak) / mass - even - (1 - as_real(smoothing)))
        put_real(losses, row, peak + math.log(mass) - correct)
    release(weights)
