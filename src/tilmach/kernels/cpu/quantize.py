"""Rows of floats as 8-bit integers, with one scale a row.

A few huge features, which T5 is known for, would leave the rest of a row no precision. So inputs and
weights both pass through the same Hadamard rotation first: it spreads each feature over 256 and leaves
every product unchanged (Ashkboos et al., 2024, "QuaRot").
"""

import random

from llvmlite import ir

from tilmach.kernels.cpu.processor import HAS_AVX512, HAS_VNNI
from tilmach.kernels.cpu.program import Address, Kernel, share
from tilmach.kernels.cpu.simd import (
    FLOATS,
    I8,
    I32,
    I64,
    INTS,
    LANES,
    Value,
    absolute,
    allocate,
    get,
    helper,
    integer,
    largest,
    load,
    maximum,
    nothing,
    prefetch,
    primitive,
    put,
    put_real,
    release,
    rounded,
    shuffle,
    splat,
    spread,
    total,
    transpose,
    vector,
    write,
)

PANEL = 64 if HAS_AVX512 else 16
"""Output columns whose weights lie together, as many as the processor's registers can sum at once."""
PANEL_HEADER = 8 * PANEL
"""Bytes before a panel's weights: each column's starting sum, then its scale."""
ROW_HEADER = 64
"""Bytes before an input row's values. They hold its scale, and keep rows from sharing cache sets."""

# Without VNNI, pairs of products are summed in 16 bits, which only 7-bit inputs cannot overflow.
_INPUT_PEAK = 127 if HAS_VNNI else 63
_ZERO_POINT = _INPUT_PEAK + 1
_WEIGHT_PEAK = 127
_LONGEST_ROTATION = 256
_TILE_BYTES = 4 * LANES * LANES
# Without fixed random signs, the rotation would gather a row's mean into one huge value.
_SIGNS = random.Random(0).choices([-1.0, 1.0], k=_LONGEST_ROTATION)


@primitive(vector(integer, integer, integer, integer))
def _rotate_block(b: ir.IRBuilder, source: Value, index: Value, target: Value, size: Value) -> Value:
    """Rotate `size` values within the registers, and return their largest magnitudes."""
    done, peaks = b.append_basic_block(), []
    sizes = b.switch(size, done)
    peaks.append((FLOATS(0.0), b.block))
    for count in (1, 2, 4, 8, 16):
        sizes.add_case(I64(count * LANES), block := b.append_basic_block())
        b.position_at_end(block)
        xs = [load(b, source, b.add(index, I64(n * LANES))) for n in range(count)]
        xs = [b.fmul(x, FLOATS(_SIGNS[n * LANES : (n + 1) * LANES])) for n, x in enumerate(xs)]
        for distance in (1, 2, 4, 8):
            signs = FLOATS([-1.0 if lane & distance else 1.0 for lane in range(LANES)])
            partners = [lane ^ distance for lane in range(LANES)]
            flags = ["contract"]
            xs = [b.fadd(b.fmul(x, signs, flags=flags), shuffle(b, x, x, partners), flags=flags) for x in xs]
            if distance < count:
                xs = [(b.fsub if n & distance else b.fadd)(xs[n ^ distance], x) for n, x in enumerate(xs)]
        peak = FLOATS(0.0)
        for n, x in enumerate(xs):
            write(b, x, target, n * LANES)
            peak = maximum(b, peak, absolute(b, x))
        peaks.append((peak, b.block))
        b.branch(done)
    b.position_at_end(done)
    result = b.phi(FLOATS)
    for peak, block in peaks:
        result.add_incoming(peak, block)
    return result


@primitive(nothing(integer, vector, integer))
def _put_bytes(b: ir.IRBuilder, address: Value, x: Value, zero_point: Value) -> None:
    shifted = b.add(b.fptosi(x, INTS), spread(b, b.trunc(zero_point, I32)))
    write(b, b.trunc(shifted, ir.VectorType(I8, LANES)), address)


@primitive(nothing(integer, integer))
def _put_int32(b: ir.IRBuilder, address: Value, value: Value) -> None:
    write(b, b.trunc(value, I32), address)


@helper
def _rotation_size(width: int) -> int:
    return min(width & -width, _LONGEST_ROTATION)


@helper
def _quantize_row(
    source: Address, index: int, width: int, scratch: Address, target: Address, peak: int, zero_point: int
) -> tuple[float, float]:
    """Return the row's scale, and the sum of its integers."""
    size, peaks, sums = _rotation_size(width), splat(1e-30), splat(0.0)
    for start in range(0, width, size):
        peaks = maximum(peaks, _rotate_block(source, index + start, scratch + 4 * start, size))
    scale = largest(peaks) / peak
    inverse = splat(1 / scale)
    for i in range(0, width, LANES):
        integers = rounded(get(scratch, i) * inverse)
        sums += integers
        _put_bytes(target + i, integers, zero_point)
    return scale, total(sums)


@helper
def _turn(source: Address, stride: int, column: int, height: int, width: int, turned: Address) -> None:
    """Make 16 float rows of `width` from as many columns of `height`. `turned` has one spare tile first."""
    for top in range(0, width, LANES):
        for n in range(LANES):
            at = (top + n) * stride + column
            # Successive rows lie too far apart for the processor to fetch ahead by itself.
            prefetch(source + (at + 2 * LANES * stride) * (2 if source & 1 else 4))
            put(turned, n * LANES, load(source, at) if top + n < height else splat(0.0))
        transpose(turned, LANES, turned + _TILE_BYTES + 4 * top, width + LANES)


@helper
def _allocate_turned(height: int, width: int) -> Address:
    return allocate(_TILE_BYTES + 4 * LANES * (width + LANES) if height else 0)  # type: ignore[no-any-return]


@helper
def _locate(source: Address, stride: int, row: int, height: int, width: int, turned: Address) -> tuple[Address, int]:
    """Where a row starts. With a `height`, rows are the columns of `source`, and are asked for in order."""
    if not height:
        return source, row * stride
    if row % LANES == 0:
        _turn(source, stride, row, height, width, turned)
    return turned + _TILE_BYTES, row % LANES * (width + LANES)


@Kernel
def quantize_inputs(
    part: int,
    parts: int,
    rows: int,
    x: Address,
    stride: int,
    height: int,
    width: int,
    out: Address,
    out_stride: int,
) -> None:
    scratch, turned, group = allocate(4 * width), _allocate_turned(height, width), LANES if height else 1
    start, stop = share(part, parts, (rows + group - 1) // group)
    for row in range(start * group, min(rows, stop * group)):
        source, index = _locate(x, stride, row, height, width, turned)
        target = out + row * out_stride
        scale, _ = _quantize_row(source, index, width, scratch, target + ROW_HEADER, _INPUT_PEAK, _ZERO_POINT)
        put_real(target, 0, scale)
    release(scratch)
    release(turned)


@Kernel
def pack_weights(
    part: int, parts: int, rows: int, weight: Address, stride: int, height: int, width: int, panels: Address,
    panel_size: int,
) -> None:  # fmt: skip
    """Fill zeroed panels: for every four inputs, the four weights of each of the panel's columns in turn."""
    padded = (width + 63) // 64 * 64
    scratch, group, turned = allocate(4 * width), allocate(LANES * padded), _allocate_turned(height, width)
    for number in range(*share(part, parts, (rows + LANES - 1) // LANES)):
        panel, column = panels + number * LANES // PANEL * panel_size, number * LANES % PANEL
        for n in range(min(LANES, rows - number * LANES)):
            source, index = _locate(weight, stride, number * LANES + n, height, width, turned)
            scale, integer_sum = _quantize_row(source, index, width, scratch, group + n * padded, _WEIGHT_PEAK, 0)
            _put_int32(panel + 4 * (column + n), -_ZERO_POINT * int(integer_sum))
            put_real(panel, PANEL + column + n, scale / _rotation_size(width))
        for i in range(0, padded, 64):
            transpose(group + i, padded // 4, panel + PANEL_HEADER + i * PANEL + 4 * column, PANEL)
    release(scratch)
    release(group)
    release(turned)
