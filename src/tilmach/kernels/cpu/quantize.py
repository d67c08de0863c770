"""Rows of floats as 8-bit integers or, if `wide`, 16-bit ones, with one scale a row.

A few huge features, which T5 is known for, would leave the rest of a row no precision. So inputs and
weights both pass through the same Hadamard rotation first: it spreads each feature over 256 and leaves
every product unchanged (Ashkboos et al., 2024, "QuaRot").

Without VNNI, widening each product's sum to 32 bits would take as long as the product. So 16 products, half of a run
of 32 inputs, are summed in 16 bits. By Cauchy-Schwarz that cannot overflow while the norms of the two sides' 16
values multiply to less than 2**15, and rotated rows are so even that this bound costs hardly any precision.
"""

import math
import random

from llvmlite import ir

from tilmach.kernels.cpu.processor import HAS_AVX512, HAS_VNNI
from tilmach.kernels.cpu.program import Address, Kernel, share
from tilmach.kernels.cpu.simd import (
    FLOATS,
    I8,
    I16,
    I32,
    I64,
    LANES,
    Value,
    absolute,
    allocate,
    call,
    fold,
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
    total,
    transpose,
    vector,
    write,
)

PANEL = 64 if HAS_AVX512 else 16
"""Output columns whose weights lie together, as many as the processor's registers can sum at once."""
PANEL_HEADER = 4 * PANEL
"""Bytes before a panel's weights: each column's scale."""
ROW_HEADER = 64
"""Bytes before an input row's values. They hold its scale, and keep rows from sharing cache sets."""
RUN = 32
"""Rows are padded to whole runs. After an input row's values come four bytes a run, from which its sums start."""

# Without VNNI, the sum of two products saturates at 16 bits. Weights are stored plus their peak, as unsigned bytes.
_INPUT_PEAK, _WEIGHT_PEAK = (127, 127) if HAS_VNNI else (74, 110)
_INPUT_NORM, _WEIGHT_NORM = 168.0, 190.0  # Rounding adds up to 2 to each.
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


@primitive(integer(integer, vector, vector, integer))
def _put_run(b: ir.IRBuilder, address: Value, x: Value, y: Value, is_weight: Value) -> Value:
    """Round to bytes, which moves them about in fours. Return what cancels the weights' zero point in their sums."""
    ints, shorts, octets = (ir.VectorType(kind, 256 // kind.width) for kind in (I32, I16, I8))
    halves = [shuffle(b, z, z, list(range(start, start + 8))) for z in (x, y) for start in (0, 8)]
    whole = [call(b, "llvm.x86.avx.cvt.ps2dq.256", ints, half) for half in halves]
    narrow = [call(b, "llvm.x86.avx2.packssdw", shorts, *whole[start : start + 2]) for start in (0, 2)]
    values = call(b, "llvm.x86.avx2.packsswb", octets, *narrow)
    write(b, b.add(values, b.select(b.icmp_signed("!=", is_weight, I64(0)), octets(_WEIGHT_PEAK), octets(0))), address)
    if HAS_VNNI:
        sums = fold(b, b.add(*narrow), b.add, (8, 4, 2, 1))
        return b.mul(b.sext(b.extract_element(sums, I32(0)), I64), I64(-_WEIGHT_PEAK))
    sums = b.mul(fold(b, b.add(*narrow), b.add, (8, 4, 1)), shorts(-_WEIGHT_PEAK))
    return b.zext(b.bitcast(shuffle(b, sums, sums, [0, 2]), I32), I64)


# The first two of every four inputs go to one 16-bit sum, and the last two to another.
_summed_together = primitive(vector(vector))(lambda b, x: fold(b, x, b.fadd, (8, 4, 1)))
_put_shorts = primitive(nothing(integer, vector))(lambda b, at, x: write(b, b.fptosi(x, ir.VectorType(I16, LANES)), at))
_put_int32 = primitive(nothing(integer, integer))(lambda b, at, value: write(b, b.trunc(value, I32), at))


@helper
def _rotation_size(width: int) -> int:
    return min(width & -width, _LONGEST_ROTATION)


@helper
def whole_runs(width: int) -> int:
    return (width + RUN - 1) & -RUN


@helper
def _quantize_row(
    source: Address, index: int, width: int, scratch: Address, target: Address, is_weight: int, wide: int
) -> float:
    """Return the row's scale. `scratch` has zeros from `width` to the end of the last run."""
    size, peaks, squares = _rotation_size(width), splat(1e-15), splat(0.0)  # Smaller peaks have no squares.
    for block in range(0, width, size):
        peaks = maximum(peaks, _rotate_block(source, index + block, scratch + 4 * block, size))
    if wide:  # The same bound, for a whole row and 32 bits.
        for i in range(0, width, LANES):
            squares += get(scratch, i) * get(scratch, i)
        scale = max(math.sqrt(total(squares)) / 46000, largest(peaks) / 32767)
        for i in range(0, width, LANES):
            _put_shorts(target + 2 * i, rounded(get(scratch, i) * (1 / scale)))
        return scale
    for i in range(0, 0 if HAS_VNNI else width, RUN):
        x, y = get(scratch, i), get(scratch, i + LANES)
        squares = maximum(squares, _summed_together(x * x + y * y))
    peak, norm = (_WEIGHT_PEAK, _WEIGHT_NORM) if is_weight else (_INPUT_PEAK, _INPUT_NORM)
    scale = math.sqrt(largest(maximum(squares * (1 / norm**2), peaks * peaks * (1 / peak**2))))
    inverse, start, starts = splat(1 / scale), 0, target + whole_runs(width)
    for i in range(0, width, RUN):
        own = _put_run(target + i, get(scratch, i) * inverse, get(scratch, i + LANES) * inverse, is_weight)
        start = start + own if HAS_VNNI else own  # With VNNI, the whole row is one sum.
        if not is_weight:
            _put_int32(starts if HAS_VNNI else starts + i // RUN * 4, start)
    return scale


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
    part: int, parts: int, rows: int, x: Address, stride: int, height: int, width: int, wide: int, out: Address,
    out_stride: int,
) -> None:  # fmt: skip
    scratch, turned, group = allocate(4 * whole_runs(width)), _allocate_turned(height, width), LANES if height else 1
    start, stop = share(part, parts, (rows + group - 1) // group)
    for row in range(start * group, min(rows, stop * group)):
        source, index = _locate(x, stride, row, height, width, turned)
        target = out + row * out_stride
        put_real(target, 0, _quantize_row(source, index, width, scratch, target + ROW_HEADER, 0, wide))
    release(scratch)
    release(turned)


@Kernel
def pack_weights(
    part: int, parts: int, rows: int, weight: Address, stride: int, height: int, width: int, wide: int,
    panels: Address, panel_size: int,
) -> None:  # fmt: skip
    """Fill zeroed panels: for every four inputs, the four weights of each of the panel's columns in turn."""
    padded = ((width << wide) + 63) // 64 * 64
    scratch, group, turned = allocate(4 * padded), allocate(LANES * padded), _allocate_turned(height, width)
    for number in range(*share(part, parts, (rows + LANES - 1) // LANES)):
        panel, column = panels + number * LANES // PANEL * panel_size, number * LANES % PANEL
        for n in range(min(LANES, rows - number * LANES)):
            source, index = _locate(weight, stride, number * LANES + n, height, width, turned)
            scale = _quantize_row(source, index, width, scratch, group + n * padded, 1, wide)
            put_real(panel, column + n, scale / _rotation_size(width))
        for i in range(0, padded, 64):
            transpose(group + i, padded // 4, panel + PANEL_HEADER + i * PANEL + 4 * column, PANEL)
    release(scratch)
    release(group)
    release(turned)
