# mypy: disable-error-code="no-untyped-def, untyped-decorator"
"""Norms, activations, dropout and sums, each in one pass over contiguous rows."""

import triton
import triton.language as tl


@triton.jit
def dropped(x, index, rate, seed):
    """The mask is a function of the seed and the index, so the backward pass draws it again."""
    if seed is not None:
        x = tl.where(tl.rand(tl.load(seed), index, n_rounds=6) >= rate, x / (1 - rate), 0.0)
    return x


@triton.jit
def add_dropped(update, x, out, count, rate, seed, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = dropped(tl.load(update + index, index < count).to(tl.float32), index, rate, seed)
    if x is not None:
        total += tl.load(x + index, index < count).to(tl.float32)
    tl.store(out + index, total, index < count)


@triton.jit(do_not_specialize=["rows"])
def norm(x, weight, bias, out, dy, sums, rows, epsilon, WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """Given `dy`, `out` gets the gradient of `x`, and `sums` this program's share of the weight's and the bias's."""
    lines, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    places, inside = lines * WIDTH + columns, (lines < rows) & (columns < WIDTH)
    values = tl.load(x + places, inside, 0.0).to(tl.float32)
    if bias is not None:
        values = tl.where(inside, values - tl.sum(values, 1, keep_dims=True) / WIDTH, 0.0)
    inverse = tl.rsqrt(tl.sum(values * values, 1, keep_dims=True) / WIDTH + epsilon)
    unit, gain = values * inverse, tl.load(weight + columns, columns < WIDTH, 0.0).to(tl.float32)
    if dy is None:
        result = unit * gain
        if bias is not None:
            result += tl.load(bias + columns, columns < WIDTH, 0.0)
    else:
        incoming = tl.load(dy + places, inside, 0.0).to(tl.float32)
        scaled = incoming * gain
        result = scaled - unit * (tl.sum(scaled * unit, 1, keep_dims=True) / WIDTH)
        if bias is not None:
            result -= tl.sum(scaled, 1, keep_dims=True) / WIDTH
        result *= inverse
        if sums is not None:
            own = sums + tl.program_id(0) * 2 * WIDTH + columns
            tl.store(own, tl.sum(incoming * unit, 0, keep_dims=True), columns < WIDTH)
            tl.store(own + WIDTH, tl.sum(incoming, 0, keep_dims=True), columns < WIDTH)
    tl.store(out + places, result, inside)


@triton.jit
def _opening(x, KIND: tl.constexpr):
    """Every activation is x times an opening from 0 to 1. Return that and its slope."""
    if KIND == "relu":
        opening, slope = tl.where(x > 0, 1.0, 0.0), tl.zeros_like(x)
    elif KIND == "gelu":
        opening, slope = 0.5 + 0.5 * tl.erf(x * 0.7071067811865476), 0.3989422804014327 * tl.exp(-0.5 * x * x)
    elif KIND == "gelu_new":
        opening = tl.sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x))
        slope = opening * (1 - opening) * 1.5957691216057308 * (1 + 0.134145 * x * x)
    else:
        opening = tl.sigmoid(x)
        slope = opening * (1 - opening)
    return opening, slope


@triton.jit(do_not_specialize=["rows"])
def activate(
    x, out, dy, rows, rate, seed, WIDTH: tl.constexpr, KIND: tl.constexpr, GATED: tl.constexpr, BLOCK: tl.constexpr
):
    """Given `dy`, `out` gets the gradient of `x`."""
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside, places = index < rows * WIDTH, index
    if GATED:
        places += index // WIDTH * WIDTH
    values, factor = tl.load(x + places, inside, 0.0).to(tl.float32), 1.0
    if GATED:
        factor = tl.load(x + places + WIDTH, inside, 0.0).to(tl.float32)
    opening, slope = _opening(values, KIND)
    if dy is None:
        tl.store(out + index, dropped(values * opening * factor, index, rate, seed), inside)
    else:
        incoming = dropped(tl.load(dy + index, inside, 0.0).to(tl.float32), index, rate, seed)
        tl.store(out + places, incoming * factor * (opening + values * slope), inside)
        if GATED:
            tl.store(out + places + WIDTH, incoming * values * opening, inside)
