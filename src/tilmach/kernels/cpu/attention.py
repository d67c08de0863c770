"""Attention within packed sentences, one sentence and head at a time.

A sentence's scores fit in the first-level cache, so nothing is tiled, padded to the batch or kept for
the backward pass.
"""

import math

from tilmach.kernels.cpu.processor import HAS_AVX512
from tilmach.kernels.cpu.program import Address, Kernel, share
from tilmach.kernels.cpu.simd import (
    LANES,
    allocate,
    as_real,
    dropout_mask,
    exp,
    first,
    get,
    get_int,
    get_real,
    helper,
    largest,
    load,
    maximum,
    put,
    release,
    splat,
    store,
    total,
    transpose,
)


@helper
def whole_vectors(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@helper
def softmax(scores: Address, count: int, padded: int, scale: float, bias: Address) -> None:
    """Turn the first `count` scores into probabilities, and the rest into zeros."""
    peaks, sums = splat(-math.inf), splat(0.0)
    for i in range(0, padded, LANES):
        x = get(scores, i) * scale
        x = first(x + get(bias, i) if bias else x, count - i, -math.inf)
        peaks = maximum(peaks, x)
        put(scores, i, x)
    peak = largest(peaks)
    for i in range(0, padded, LANES):
        x = exp(get(scores, i) - peak)
        sums += x
        put(scores, i, x)
    inverse = splat(1 / total(sums))
    for i in range(0, padded, LANES):
        put(scores, i, get(scores, i) * inverse)


@helper
def _product(a: Address, down: int, across: int, b: Address, out: Address, rows: int, inner: int, width: int) -> None:
    """out = a @ b, as many rows at a time as the registers hold, where a[i, k] lies at i * down + k * across."""
    for row in range(0, rows, 8 if HAS_AVX512 else 4):
        for column in range(0, width, LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
            for k in range(inner):
                x, at = get(b, k * width + column), a + 4 * (row * down + k * across)
                s0 += x * get_real(at, 0)
                s1 += x * get_real(at, down)
                s2 += x * get_real(at, 2 * down)
                s3 += x * get_real(at, 3 * down)
                if HAS_AVX512:
                    s4 += x * get_real(at, 4 * down)
                    s5 += x * get_real(at, 5 * down)
                    s6 += x * get_real(at, 6 * down)
                    s7 += x * get_real(at, 7 * down)
            for n, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                if HAS_AVX512 or n < 4:
                    put(out, (row + n) * width + column, sums)


@helper
def _copy(
    source: Address, start: int, stride: int, target: Address, at: int, target_stride: int, rows: int, size: int
) -> None:
    for row in range(rows):
        for i in range(0, size, LANES):
            store(target, at + row * target_stride + i, load(source, start + row * stride + i))


@helper
def _pair_products(x: Address, y: Address, turned: Address, out: Address, xs: int, ys: int, size: int) -> None:
    """out = x @ y.T, where `ys` is a whole number of vectors."""
    for row in range(0, ys, LANES):
        for i in range(0, size, LANES):
            transpose(y + 4 * (row * size + i), size, turned + 4 * (i * ys + row), ys)
    _product(x, size, 1, turned, out, xs, size, ys)


@Kernel
def attend(
    part: int, parts: int, sentences: int, queries: Address, q_stride: int, keys_values: Address, kv_stride: int,
    q_offsets: Address, k_offsets: Address, heads: int, size: int, scale: int, causal: int, prefix: int,
    bias: Address, bias_stride: int, rate: int, seed: int, out: Address, out_stride: int,
    d_queries: Address, d_keys_values: Address, d_bias: Address,
) -> None:  # fmt: skip
    """Write the attention to `out` or, given `d_queries`, read its gradient from there and pass it back.

    The gradients are contiguous; `d_bias`, if given, is (parts, heads, bias stride).
    """
    inner, most = heads * size, 0
    for offsets in (q_offsets, k_offsets):
        for sentence in range(sentences):
            most = max(most, whole_vectors(get_int(offsets, sentence + 1) - get_int(offsets, sentence)))
    block, square = 4 * most * size, 4 * most * most
    q = allocate(6 * block + 2 * square)
    k, v, dy, turned, result, p = q + block, q + 2 * block, q + 3 * block, q + 4 * block, q + 5 * block, q + 6 * block
    dp = p + square
    for item in range(*share(part, parts, sentences * heads)):
        sentence, head = item // heads, item % heads
        q_start, k_start, column = get_int(q_offsets, sentence), get_int(k_offsets, sentence), head * size
        qs, ks = get_int(q_offsets, sentence + 1) - q_start, get_int(k_offsets, sentence + 1) - k_start
        padded, centre = whole_vectors(ks), head * bias_stride + bias_stride // 2
        draws = (q_start * heads + head * qs) * most

        _copy(queries, q_start * q_stride + column, q_stride, q, 0, size, qs, size)
        _copy(keys_values, k_start * kv_stride + column, kv_stride, k, 0, size, ks, size)
        _copy(keys_values, k_start * kv_stride + inner + column, kv_stride, v, 0, size, ks, size)
        _pair_products(q, k, turned, p, qs, padded, size)
        for i in range(qs):
            row_bias = bias + 4 * (centre - i - prefix) if bias else 0
            softmax(p + 4 * i * padded, prefix + i + 1 if causal else ks, padded, as_real(scale), row_bias)

        if not d_queries:
            for at in range(0, qs * padded if rate else 0, LANES):
                put(p, at, get(p, at) * dropout_mask(seed, draws + at, as_real(rate)))
            _product(p, padded, 1, v, result, qs, ks, size)
            _copy(result, 0, size, out, q_start * out_stride + column, out_stride, qs, size)
            continue

        _copy(out, q_start * out_stride + column, out_stride, dy, 0, size, qs, size)
        _pair_products(dy, v, turned, dp, qs, padded, size)
        for i in range(qs):
            sums = splat(0.0)
            for at in range(i * padded, (i + 1) * padded, LANES):
                sums += get(dp, at) * get(p, at) * dropout_mask(seed, draws + at, as_real(rate))
            expected = total(sums)
            for j in range(0, padded, LANES):
                at = i * padded + j
                kept = dropout_mask(seed, draws + at, as_real(rate))
                d_score = get(p, at) * (get(dp, at) * kept - expected)
                put(dp, at, d_score * as_real(scale))
                put(p, at, get(p, at) * kept)
                if d_bias:
                    offset = part * heads * bias_stride + centre - i - prefix + j
                    put(d_bias, offset, get(d_bias, offset) + d_score)
        _product(dp, padded, 1, k, result, qs, ks, size)
        _copy(result, 0, size, d_queries, q_start * inner + column, inner, qs, size)
        for half, (weights, values) in enumerate(((dp, q), (p, dy))):
            _product(weights, 1, padded, values, result, ks, qs, size)
            _copy(result, 0, size, d_keys_values, (2 * k_start + half) * inner + column, 2 * inner, ks, size)
    release(q)
