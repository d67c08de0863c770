# mypy: disable-error-code="no-untyped-def, untyped-decorator"
"""Passes over rows of logits, which are too many to copy or to widen."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["size"], do_not_specialize_on_alignment=["labels"])
def loss_gradient(logits, labels, losses, width, size, smoothing, gain, BLOCK: tl.constexpr):
    """Overwrite a row with `gain` times its smoothed loss's gradient. A negative label gives zeros."""
    row = tl.program_id(0)
    logits += row.to(tl.int64) * width
    label, top, total = tl.load(labels + row), float("-inf"), 0.0
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(logits + columns, columns < width, float("-inf")).to(tl.float32)
        higher = tl.maximum(top, tl.max(values, 0))
        top, total = higher, total * tl.exp(top - higher) + tl.sum(tl.exp(values - higher), 0)
    normaliser = top + tl.log(total)
    correct = tl.load(logits + tl.maximum(label, 0)).to(tl.float32)
    tl.store(losses + row, tl.where(label < 0, 0.0, normaliser - correct))
    tl.debug_barrier()  # Every thread has read the label's logit before any overwrites it.
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(logits + columns, columns < width, float("-inf")).to(tl.float32)
        wanted = tl.where(columns < size, smoothing / size, 0.0) + tl.where(columns == label, 1 - smoothing, 0.0)
        gradient = tl.where(label < 0, 0.0, (tl.exp(values - normaliser) - wanted) * gain)
        tl.store(logits + columns, gradient, columns < width)


@triton.jit
def summarise(logits, bans, maxima, totals, width, BLOCKS: tl.constexpr, BLOCK: tl.constexpr):
    """For a stretch of a row: each block's best allowed logit, and the log-sum-exp of all."""
    row, blocks = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCKS + tl.arange(0, BLOCKS)
    columns = blocks[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
    values = tl.load(logits + row * width + columns, columns < width, float("-inf")).to(tl.float32)
    top = tl.maximum(tl.max(values), -1e30)  # A stretch may be all padding.
    tl.store(totals + row * tl.num_programs(1) + tl.program_id(1), top + tl.log(tl.sum(tl.exp(values - top))))
    allowed = values + tl.load(bans + columns, columns < width, 0.0)
    tl.store(maxima + row * (width // BLOCK) + blocks, tl.max(allowed, 1), blocks * BLOCK < width)
