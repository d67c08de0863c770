"""Weighted sums of listed float16 rows: the cells of the decoder's cache, or a matrix's rows for sparse inputs."""

from tilmach.kernels.cpu.attention import softmax, whole_vectors
from tilmach.kernels.cpu.program import Address, Kernel, share
from tilmach.kernels.cpu.simd import (
    LANES,
    absolute,
    allocate,
    as_real,
    get,
    get_half,
    get_int,
    get_real,
    helper,
    lanes_above,
    load,
    lowest_bit,
    maximum,
    prefetch,
    put,
    put_half,
    put_int,
    put_real,
    release,
    splat,
    totals,
)

_LARGEST_HALF = 65504.0
_Four = tuple[Address, Address, Address, Address]


@Kernel
def store_cells(
    part: int, parts: int, rows: int, x: Address, x_stride: int, cells: Address, width: int, where: Address
) -> None:
    floor = splat(-_LARGEST_HALF)
    for row in range(*share(part, parts, rows)):
        start = get_int(where, row) * width
        for i in range(0, width, LANES):
            put_half(cells, start + i, 0.0 - maximum(floor, 0.0 - maximum(floor, load(x, row * x_stride + i))))


@helper
def _four(addresses: Address, at: int, offset: int) -> _Four:
    first, second = get_int(addresses, at), get_int(addresses, at + 1)
    third, fourth = get_int(addresses, at + 2), get_int(addresses, at + 3)
    return first + offset, second + offset, third + offset, fourth + offset


@helper
def _fetch(coming: _Four, i: int) -> None:
    """Rows lie anywhere, so the processor cannot guess which come next."""
    for address in coming:
        prefetch(address + 2 * i)


@helper
def _score(query: Address, keys: _Four, coming: _Four, heads: int, size: int, lanes: Address) -> None:
    """For four keys, each head's products with the query, still to be summed across their lanes."""
    k0, k1, k2, k3 = keys
    for head in range(heads):
        s0 = s1 = s2 = s3 = splat(0.0)
        for n in range(size // LANES):
            i = head * size + n * LANES
            q = get(query, i)
            s0 += q * get_half(k0, i)
            s1 += q * get_half(k1, i)
            s2 += q * get_half(k2, i)
            s3 += q * get_half(k3, i)
            _fetch(coming, i)
        at = lanes + 4 * head * LANES * LANES
        put(at, 0, s0)
        put(at, LANES, s1)
        put(at, 2 * LANES, s2)
        put(at, 3 * LANES, s3)


@helper
def _mix(weights: Address, stride: int, values: _Four, coming: _Four, heads: int, size: int, mixed: Address) -> None:
    """Add four values, each head's by its own weights."""
    v0, v1, v2, v3 = values
    for head in range(heads):
        at = weights + 4 * head * stride
        p0, p1, p2, p3 = get_real(at, 0), get_real(at, 1), get_real(at, 2), get_real(at, 3)
        for n in range(size // LANES):
            i = head * size + n * LANES
            _fetch(coming, i)
            near = get(mixed, i) + get_half(v0, i) * p0 + get_half(v1, i) * p1
            put(mixed, i, near + get_half(v2, i) * p2 + get_half(v3, i) * p3)


@Kernel
def attend_cached(
    part: int, parts: int, rows: int, queries: Address, q_stride: int, cells: Address, cell_width: int,
    table: Address, longest: int, lines: Address, lengths: Address, heads: int, scale: int,
    bias: Address, bias_stride: int, out: Address, out_stride: int,
) -> None:  # fmt: skip
    """Each cell is read once, front to back, for all heads. Queries and results are float32."""
    inner, most = cell_width // 2, LANES
    start, stop = share(part, parts, rows)
    for row in range(start, stop):
        most = max(most, whole_vectors(get_int(lengths, row)))
    size = inner // heads
    lanes = allocate(4 * (heads * LANES * LANES + heads * most) + 8 * (most + 4))
    scores = lanes + 4 * heads * LANES * LANES
    addresses = scores + 4 * heads * most
    for row in range(start, stop):
        length, line = get_int(lengths, row), get_int(lines, row) * longest
        query, mixed, fours = queries + 4 * row * q_stride, out + 4 * row * out_stride, (length + 3) // 4 * 4
        for j in range(fours):
            put_int(addresses, j, cells + 2 * cell_width * get_int(table, line + min(j, length - 1)))
        following = min(row + 1, stop - 1)
        for j in range(4):
            cell = get_int(table, get_int(lines, following) * longest + j)
            put_int(addresses, fours + j, cells + 2 * cell_width * cell)

        for j in range(0, length, 4):
            keys, own_lanes = _four(addresses, j, 0), lanes + 4 * (j % LANES) * LANES
            coming = _four(addresses, j + 4, 0) if j + 4 < length else _four(addresses, 0, 2 * inner)
            # Nearly every model has heads of 64, and a loop of known length is unrolled.
            if size == 64:
                _score(query, keys, coming, heads, 64, own_lanes)
            else:
                _score(query, keys, coming, heads, size, own_lanes)
            if j % LANES == LANES - 4 or j + 4 >= length:
                for head in range(heads):
                    put(scores, head * most + j - j % LANES, totals(lanes + 4 * head * LANES * LANES))
        for head in range(heads):
            row_bias = bias + 4 * (head * bias_stride + bias_stride // 2 - (length - 1)) if bias else 0
            softmax(scores + 4 * head * most, length, whole_vectors(length), as_real(scale), row_bias)
        for i in range(0, inner, LANES):
            put(mixed, i, splat(0.0))
        for j in range(0, length, 4):
            values, coming = _four(addresses, j, 2 * inner), _four(addresses, j + 4, 2 * inner * (j + 4 < length))
            if size == 64:
                _mix(scores + 4 * j, most, values, coming, heads, 64, mixed)
            else:
                _mix(scores + 4 * j, most, values, coming, heads, size, mixed)
    release(lanes)


@Kernel
def multiply_sparse(
    part: int, parts: int, rows: int, x: Address, x_stride: int, width: int, matrix: Address, outputs: int,
    bias: Address, out: Address, out_stride: int,
) -> None:  # fmt: skip
    """x @ matrix + bias, reading only the matrix's rows for which x is not zero. x and the result are float32."""
    addresses, weights = allocate(8 * (width + 7)), allocate(4 * (width + 3))
    for row in range(*share(part, parts, rows)):
        count, found, inputs, mixed = 0, 0, x + 4 * row * x_stride, out + 4 * row * out_stride
        for i in range(0, width, LANES):
            found |= lanes_above(absolute(get(inputs, i)), 0.0) << (i & 63)
            while found and (i & 63 == 48 or i + LANES == width):  # 64 at a time, for fewer mispredicted branches
                n, found = (i & -64) + lowest_bit(found), found & (found - 1)
                put_int(addresses, count, matrix + 2 * outputs * n)
                put_real(weights, count, get_real(inputs, n))
                count += 1
        for j in range(count, count + 3):
            put_int(addresses, j, matrix)
            put_real(weights, j, 0.0)
        for i in range(0, outputs, LANES):
            put(mixed, i, get(bias, i) if bias else splat(0.0))
        for j in range(0, count, 4):
            _mix(weights + 4 * j, 0, _four(addresses, j, 0), _four(addresses, j + 4, 0), 1, outputs, mixed)
    release(addresses)
    release(weights)
