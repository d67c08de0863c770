# mypy: disable-error-code="no-untyped-def, untyped-decorator"
"""Attention in tiles as small as sentences are, with T5's bias and adapters' prefixes.

One program takes one head of one sentence, so no shape depends on how long the sentences are.
"""

import triton
import triton.language as tl

from tilmach.kernels.gpu.rowwise import dropped


@triton.jit
def _tile(start, stride, rows, count, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    """The addresses of one head's part of some rows, and which of them exist."""
    columns = tl.arange(0, BLOCK)[None, :]
    return start + rows[:, None] * stride + columns, (rows[:, None] < count) & (columns < SIZE)


@triton.jit
def _load(start, stride, rows, count, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    places, inside = _tile(start, stride, rows, count, SIZE, BLOCK)
    return tl.load(places, inside, 0.0)


@triton.jit
def _sentence(offsets):
    first = tl.load(offsets + tl.program_id(0))
    return first, tl.load(offsets + tl.program_id(0) + 1) - first


@triton.jit
def _scores(q, k, asking, asked, queries, keys, bias, reach, prefix, scale, CAUSAL: tl.constexpr):
    """Also return each score's place in the bias, and its number for dropout."""
    distances, visible = asked[None, :] - asking[:, None] - prefix, asked[None, :] < keys
    if CAUSAL:
        visible = visible & (distances <= 0)
    scores, places = tl.dot(q, tl.trans(k)) * scale, (2 * tl.program_id(1) + 1) * reach + distances
    if bias is not None:
        scores += tl.load(bias + places, visible & (asking[:, None] < queries), 0.0)
    own = (tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)).to(tl.int64)
    return tl.where(visible, scores, float("-inf")), places, (own << 32) + (asking[:, None] << 16) + asked[None, :]


@triton.jit(do_not_specialize=["reach", "prefix"])
def attend(
    q, kv, out, totals, q_stride, kv_stride, q_offsets, k_offsets, bias, reach, prefix, scale, rate, seed,
    CAUSAL: tl.constexpr, HEADS: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """`totals` gets each query's log-sum-exp, for the backward pass."""
    head = tl.program_id(1)
    q_first, queries = _sentence(q_offsets)
    k_first, keys = _sentence(k_offsets)
    q += q_first * q_stride + head * SIZE
    kv += k_first * kv_stride + head * SIZE
    for q_start in range(0, queries, TILE):
        asking = q_start + tl.arange(0, TILE)
        questions = _load(q, q_stride, asking, queries, SIZE, BLOCK)
        top, total = tl.full([TILE], float("-inf"), tl.float32), tl.zeros([TILE], tl.float32)
        mixed = tl.zeros([TILE, BLOCK], tl.float32)
        for k_start in range(0, keys, TILE):
            asked = k_start + tl.arange(0, TILE)
            k = _load(kv, kv_stride, asked, keys, SIZE, BLOCK)
            v = _load(kv + HEADS * SIZE, kv_stride, asked, keys, SIZE, BLOCK)
            scores, _, index = _scores(questions, k, asking, asked, queries, keys, bias, reach, prefix, scale, CAUSAL)
            higher = tl.maximum(top, tl.max(scores, 1))
            weights, fading = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
            top, total = higher, total * fading + tl.sum(weights, 1)
            mixed = tl.dot(dropped(weights, index, rate, seed).to(v.dtype), v, mixed * fading[:, None])
        places, inside = _tile(out + (q_first * HEADS + head) * SIZE, HEADS * SIZE, asking, queries, SIZE, BLOCK)
        tl.store(places, mixed / total[:, None], inside)
        tl.store(totals + (q_first + asking) * HEADS + head, top + tl.log(total), asking < queries)


@triton.jit(do_not_specialize=["reach", "prefix"])
def attend_backward(
    q, kv, out, totals, dy, dq, dkv, d_bias, q_stride, kv_stride, q_offsets, k_offsets, bias, reach, prefix, scale,
    rate, seed, CAUSAL: tl.constexpr, HEADS: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr,
    TILE: tl.constexpr, COPIES: tl.constexpr,
):  # fmt: skip
    """`dq` starts at zero. `d_bias` is `COPIES` of the bias's shape, so that few programs add to one address."""
    head, inner = tl.program_id(1), HEADS * SIZE
    q_first, queries = _sentence(q_offsets)
    k_first, keys = _sentence(k_offsets)
    q += q_first * q_stride + head * SIZE
    kv += k_first * kv_stride + head * SIZE
    own = q_first * inner + head * SIZE
    for k_start in range(0, keys, TILE):
        asked = k_start + tl.arange(0, TILE)
        k = _load(kv, kv_stride, asked, keys, SIZE, BLOCK)
        v = _load(kv + inner, kv_stride, asked, keys, SIZE, BLOCK)
        dk, dv = tl.zeros([TILE, BLOCK], tl.float32), tl.zeros([TILE, BLOCK], tl.float32)
        for q_start in range(0, queries, TILE):
            asking = q_start + tl.arange(0, TILE)
            questions = _load(q, q_stride, asking, queries, SIZE, BLOCK)
            incoming = _load(dy + own, inner, asking, queries, SIZE, BLOCK)
            mixed = _load(out + own, inner, asking, queries, SIZE, BLOCK).to(tl.float32)
            scores, spots, index = _scores(
                questions, k, asking, asked, queries, keys, bias, reach, prefix, scale, CAUSAL
            )
            total = tl.load(totals + (q_first + asking) * HEADS + head, asking < queries, float("inf"))
            weights = tl.exp(scores - total[:, None])
            dv = tl.dot(tl.trans(dropped(weights, index, rate, seed).to(v.dtype)), incoming, dv)
            d_weights = dropped(tl.dot(incoming, tl.trans(v)), index, rate, seed)
            d_scores = weights * (d_weights - tl.sum(mixed * incoming.to(tl.float32), 1)[:, None])
            if d_bias is not None:
                copy = d_bias + tl.program_id(0) % COPIES * HEADS * 2 * reach
                tl.atomic_add(copy + spots, d_scores, weights > 0, sem="relaxed")
            scaled = (d_scores * scale).to(k.dtype)
            dk = tl.dot(tl.trans(scaled), questions, dk)
            places, inside = _tile(dq + own, inner, asking, queries, SIZE, BLOCK)
            tl.store(places, tl.dot(scaled, k) + tl.load(places, inside & (k_start > 0), 0.0), inside)
        places, inside = _tile(dkv + k_first * 2 * inner + head * SIZE, 2 * inner, asked, keys, SIZE, BLOCK)
        tl.store(places, dk, inside)
        tl.store(places + inner, dv, inside)
        tl.debug_barrier()  # The next tile of keys reads this one's part of `dq`.


@triton.jit(do_not_specialize=["table_stride", "reach"], do_not_specialize_on_alignment=["lines", "lengths"])
def attend_cached(
    q, cells, out, q_stride, table, table_stride, lines, lengths, bias, reach, scale,
    HEADS: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """One query reads the cells that its line of `table` lists."""
    row, head, columns = tl.program_id(0) // HEADS, tl.program_id(0) % HEADS, tl.arange(0, BLOCK)
    question = tl.load(q + row * q_stride + head * SIZE + columns, columns < SIZE, 0.0).to(tl.float32) * scale
    table += tl.load(lines + row) * table_stride
    length = tl.load(lengths + row).to(tl.int32)
    top, total, mixed = float("-inf"), 0.0, tl.zeros([BLOCK], tl.float32)
    for start in range(0, length, TILE):
        asked = start + tl.arange(0, TILE)
        cell = tl.load(table + asked, asked < length, 0)
        places = cells + cell[:, None] * (2 * HEADS * SIZE) + head * SIZE + columns[None, :]
        inside = (asked[:, None] < length) & (columns[None, :] < SIZE)
        k, v = tl.load(places, inside, 0.0), tl.load(places + HEADS * SIZE, inside, 0.0)
        scores = tl.sum(k.to(tl.float32) * question[None, :], 1)
        if bias is not None:
            scores += tl.load(bias + (2 * head + 1) * reach + asked - (length - 1), asked < length, 0.0)
        scores = tl.where(asked < length, scores, float("-inf"))
        higher = tl.maximum(top, tl.max(scores, 0))
        weights, fading = tl.exp(scores - higher), tl.exp(top - higher)
        top, total = higher, total * fading + tl.sum(weights, 0)
        mixed = mixed * fading + tl.sum(weights[:, None] * v.to(tl.float32), 0)
    tl.store(out + tl.program_id(0) * SIZE + columns, mixed / total, columns < SIZE)
