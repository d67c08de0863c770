"""Writing to the decoder's float16 cache, and attending to it through a table of cells."""

from tilmach.kernels.attention import softmax, whole_vectors
from tilmach.kernels.program import Address, Kernel, share
from tilmach.kernels.simd import (
    LANES,
    allocate,
    as_real,
    get,
    get_half,
    get_int,
    get_real,
    helper,
    load,
    maximum,
    prefetch,
    put,
    put_half,
    put_int,
    release,
    splat,
    store,
    totals,
)

_LARGEST_HALF = 65504.0


@Kernel
def store_cells(
    part: int, parts: int, rows: int, x: Address, x_stride: int, cells: Address, width: int, where: Address
) -> None:
    floor = splat(-_LARGEST_HALF)
    for row in range(*share(part, parts, rows)):
        start = get_int(where, row) * width
        for i in range(0, width, LANES):
            put_half(
                cells, start + i, 0.0 - maximum(floor, 0.0 - maximum(floor, load(x, row * x_stride + i)))
            )


@helper
def _four(addresses: Address, at: int, offset: int) -> tuple[Address, Address, Address, Address]:
    first, second = get_int(addresses, at), get_int(addresses, at + 1)
    third, fourth = get_int(addresses, at + 2), get_int(addresses, at + 3)
    return first + offset, second + offset, third + offset, fourth + offset


@Kernel
def attend_cached(
    part: int, parts: int, rows: int, queries: Address, q_stride: int, cells: Address, cell_width: int,
    table: Address, longest: int, lines: Address, lengths: Address, heads: int, scale: int,
    bias: Address, bias_stride: int, out: Address, out_stride: int,
) -> None:  # fmt: skip
    """Each cell is read once, front to back, for all heads; four cells at a time."""
    inner, most = cell_width // 2, whole_vectors(longest)
    size = inner // heads
    lanes = allocate(4 * (heads * LANES * LANES + heads * most + inner) + 8 * (most + 8))
    scores = lanes + 4 * heads * LANES * LANES
    mixed = scores + 4 * heads * most
    addresses = mixed + 4 * inner
    for row in range(*share(part, parts, rows)):
        length, line = get_int(lengths, row), get_int(lines, row) * longest
        for j in range(length + 8):
            put_int(addresses, j, cells + 2 * cell_width * get_int(table, line + min(j, length - 1)))

        for j in range(0, length, 4):
            k0, k1, k2, k3 = _four(addresses, j, 0)
            n0, n1, n2, n3 = _four(addresses, j + 4, 0)
            for head in range(heads):
                s0 = s1 = s2 = s3 = splat(0.0)
                for i in range(head * size, (head + 1) * size, LANES):
                    q = load(queries, row * q_stride + i)
                    s0 += q * get_half(k0, i)
                    s1 += q * get_half(k1, i)
                    s2 += q * get_half(k2, i)
                    s3 += q * get_half(k3, i)
                    # Cells lie anywhere, so the processor cannot guess which comes next.
                    for coming in (n0, n1, n2, n3):
                        prefetch(coming + 4 * i)
                for n, sums in enumerate((s0, s1, s2, s3)):
                    put(lanes, (head * LANES + j % LANES + n) * LANES, sums)
            if j % LANES == LANES - 4 or j + 4 >= length:
                for head in range(heads):
                    put(scores, head * most + j - j % LANES, totals(lanes + 4 * head * LANES * LANES))

        for head in range(heads):
            row_bias = bias + 4 * (head * bias_stride + bias_stride // 2 - (length - 1)) if bias else 0
            softmax(scores + 4 * head * most, length, whole_vectors(length), as_real(scale), row_bias)

        for j in range(0, length, 4):
            v0, v1, v2, v3 = _four(addresses, j, 2 * inner)
            for head in range(heads):
                at = scores + 4 * (head * most + j)
                p0, p1, p2, p3 = get_real(at, 0), get_real(at, 1), get_real(at, 2), get_real(at, 3)
                for i in range(head * size, (head + 1) * size, LANES):
                    near = get_half(v0, i) * p0 + get_half(v1, i) * p1
                    put(mixed, i, get(mixed, i) + near + (get_half(v2, i) * p2 + get_half(v3, i) * p3))
        for i in range(0, inner, LANES):
            store(out, row * out_stride + i, get(mixed, i))
            put(mixed, i, splat(0.0))
    release(lanes)
