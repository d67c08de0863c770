"""Products with prepacked 8-bit weights."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, product
from typing import Self

import torch
from llvmlite import ir
from numba.core import cgutils
from torch import Tensor

from tilmach.kernels.cpu import memory
from tilmach.kernels.cpu.processor import HAS_AVX512, HAS_VNNI
from tilmach.kernels.cpu.program import ROWS_WORTH_A_THREAD, Address, Kernel, Program, run, share, threads
from tilmach.kernels.cpu.quantize import PANEL, PANEL_HEADER, ROW_HEADER, RUN, pack_weights, quantize_inputs, whole_runs
from tilmach.kernels.cpu.simd import (
    FLOATS,
    I8,
    I16,
    I32,
    I64,
    INTS,
    LANES,
    Value,
    allocate,
    call,
    get,
    get_real,
    helper,
    integer,
    load,
    nothing,
    prefetch,
    primitive,
    read,
    release,
    shuffle,
    splat,
    store,
    vector,
    write,
)

_REGISTER = 16 if HAS_AVX512 else 8
_SUMS = ir.VectorType(I32, _REGISTER)
_SHORTS = ir.VectorType(I16, 2 * _REGISTER)
_TILE_ROWS = 6 if HAS_VNNI else 4
_SEGMENT = 4096
"""Longer inputs are cut, so that a panel stays in the cache and each piece gets a scale of its own."""
_INPUT_BYTES_IN_CACHE = 400_000 if HAS_AVX512 else 160_000
_PAIRS, _WIDEN = (
    ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512") if HAS_AVX512 else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
)


def _pair_sums(b: ir.IRBuilder, x: Value, y: Value) -> Value:
    return call(b, f"llvm.x86.{_WIDEN}", _SUMS, b.bitcast(x, _SHORTS), b.bitcast(y, _SHORTS))


def _dot(b: ir.IRBuilder, sums: Value, weights: Value, inputs: Value, wide: int) -> Value:
    """Add four products of unsigned weights and signed inputs to each sum or, without VNNI, two to each half of it."""
    octets = [b.bitcast(x, ir.VectorType(I8, 4 * _REGISTER)) for x in (weights, inputs)]
    if HAS_VNNI and not wide:
        return call(b, f"llvm.x86.avx512.vpdpbusd.{32 * _REGISTER}", _SUMS, sums, *octets)
    pairs = _pair_sums(b, weights, inputs) if wide else call(b, f"llvm.x86.{_PAIRS}", _SHORTS, *octets)
    sums = b.bitcast(b.add(b.bitcast(sums, pairs.type), pairs), _SUMS)
    # An empty instruction pins the order. LLVM would regroup the additions, and then run out of registers.
    return b.asm(ir.FunctionType(_SUMS, [_SUMS]), "", "=v,0,~{memory}", [sums], side_effect=True)


def _broadcast(b: ir.IRBuilder, value: Value) -> Value:
    single = b.insert_element(ir.VectorType(value.type, _REGISTER)(ir.Undefined), value, I32(0))
    return shuffle(b, single, single, [0] * _REGISTER)


@primitive(nothing(*[integer] * 9))
def _multiply_tile(
    b: ir.IRBuilder, rows: Value, x: Value, x_stride: Value, width: Value, panel: Value, tile: Value,
    ahead: Value, ahead_step: Value, is_wide: Value,
) -> None:  # fmt: skip
    """Add a few rows' products with one panel to `tile`, through sums in registers, while fetching from `ahead` on."""
    columns, quads, done = range(0, PANEL, _REGISTER), b.lshr(width, I64(2)), b.append_basic_block()
    counts = b.switch(b.add(b.shl(rows, I64(1)), is_wide), done)
    for count, wide in product(range(1, _TILE_ROWS + 1), (0, 1)):
        counts.add_case(I64(2 * count + wide), block := b.append_basic_block())
        b.position_at_end(block)
        in_runs = not (wide or HAS_VNNI)
        runs, steps, unrolled = (b.udiv(width, I64(RUN)), I64(1), RUN // 4) if in_runs else (I64(1), quads, 1)
        values = [b.add(b.add(x, I64(ROW_HEADER)), b.mul(x_stride, I64(row))) for row in range(count)]
        with cgutils.for_range(b, runs) as outer:
            starts = [I32(0) if wide else read(b, I32, row, b.add(quads, outer.index)) for row in values]
            sums = [[cgutils.alloca_once_value(b, _broadcast(b, start)) for _ in columns] for start in starts]
            with cgutils.for_range(b, steps) as inner:
                for n in range(unrolled):
                    quad = b.add(b.mul(b.add(outer.index, inner.index), I64(unrolled)), I64(n))
                    here = b.add(panel, b.add(b.mul(quad, I64(4 * PANEL)), I64(PANEL_HEADER)))
                    weights = [read(b, _SUMS, here, column) for column in columns]
                    prefetch(b, b.add(ahead, b.mul(quad, ahead_step)))
                    for row, row_sums in zip(values, sums, strict=True):
                        inputs = _broadcast(b, read(b, I32, row, quad))
                        for held, weight in zip(row_sums, weights, strict=True):
                            b.store(_dot(b, b.load(held), weight, inputs, wide), held)
            for n, held in enumerate(chain(*sums)):
                whole = _pair_sums(b, b.load(held), _SHORTS(1)) if in_runs else b.load(held)
                write(b, b.add(whole, read(b, _SUMS, tile, n * _REGISTER)), tile, n * _REGISTER)
        b.branch(done)
    b.position_at_end(done)


@primitive(vector(integer, integer))
def _take_sums(b: ir.IRBuilder, tile: Value, index: Value) -> Value:
    """Leaves zeros in their place."""
    sums = read(b, INTS, tile, index)
    write(b, INTS(0), tile, index)
    return b.sitofp(sums, FLOATS)


@helper
def multiply_panel(
    x: Address, x_stride: int, rows: int, width: int, panel: Address, columns: int, bias: Address,
    out: Address, index: int, out_stride: int, accumulate: int, tile: Address, wide: int,
) -> None:  # fmt: skip
    """Write one panel's columns of the product to `out` from `index` on."""
    tiles, width = (rows + _TILE_ROWS - 1) // _TILE_ROWS, whole_runs(width << wide)
    # The tiles share out the fetching of the next panel, which hides the wait for memory.
    step = min(64, 4 * PANEL // tiles + 1)
    ahead = panel + PANEL_HEADER + width * PANEL
    for start in range(0, rows, _TILE_ROWS):
        count = min(_TILE_ROWS, rows - start)
        _multiply_tile(count, x + start * x_stride, x_stride, width, panel, tile, ahead, step, wide)
        ahead += step * (width // 4)
        for row in range(count):
            for column in range(0, PANEL, LANES):
                y = _take_sums(tile, row * PANEL + column) * get_real(x + (start + row) * x_stride, 0)
                if column < columns:
                    at = index + (start + row) * out_stride + column
                    base = load(out, at) if accumulate else get(bias, column) if bias else splat(0.0)
                    store(out, at, y * get(panel, column) + base)


@helper
def allocate_tile() -> Address:
    return allocate(4 * _TILE_ROWS * PANEL)  # type: ignore[no-any-return]


@Kernel
def _multiply(
    part: int, parts: int, rows: int, x: Address, x_stride: int, width: int, panels: Address, panel_size: int,
    outputs: int, bias: Address, out: Address, out_stride: int, accumulate: int, wide: int,
) -> None:  # fmt: skip
    top, bottom, left, right = 0, rows, 0, (outputs + PANEL - 1) // PANEL
    if rows >= ROWS_WORTH_A_THREAD * parts:
        top, bottom = share(part, parts, rows)
    else:
        left, right = share(part, parts, right)
    tile, blocks = allocate_tile(), (bottom - top) * (width << wide) // _INPUT_BYTES_IN_CACHE + 1
    for block in range(blocks):
        start, stop = share(block, blocks, bottom - top)
        for column in range(left * PANEL, right * PANEL, PANEL):
            multiply_panel(
                x + (top + start) * x_stride, x_stride, stop - start, width, panels + column // PANEL * panel_size,
                min(PANEL, outputs - column), bias + 4 * column if bias else 0,
                out, (top + start) * out_stride + column, out_stride, accumulate, tile, wide,
            )  # fmt: skip
    release(tile)


Allocator = Callable[[int, int, torch.dtype], Tensor]


def _operand(matrix: Tensor, width: int) -> tuple[Tensor, int, int]:
    """A matrix as the quantising kernels take it. A transposed view is read in place, and padded to `width`."""
    if matrix.stride(1) == 1:
        assert matrix.shape[1] == width
        return matrix, 0, width
    assert matrix.stride(1) >= round_up(len(matrix), LANES)
    return matrix.T, matrix.shape[1], width


def quantize(program: Program, x: Tensor, width: int, integers: Tensor, wide: bool = False) -> Tensor:
    # A transposed view is split by whole tiles, which other calls' shares of the rows do not line up with.
    parts = threads() * (x.stride(1) != 1)
    program.add(quantize_inputs, x.shape[0], *_operand(x, width), wide, integers, parts=parts)
    return integers


def room_for_integers(rows: int, width: int, empty: Allocator = memory.empty, wide: bool = False) -> Tensor:
    return empty(rows, ROW_HEADER + -(-min(width, _SEGMENT) // RUN) * (2 * RUN if wide else RUN + 4), torch.uint8)


@dataclass(frozen=True)
class PackedMatrix:
    segments: list[Tensor]
    """For each run of inputs, (panels, bytes)."""
    inputs: int
    outputs: int
    """Rounded up to whole vectors; the extra columns come out as their bias, or zero."""
    wide: bool
    """In 16 bits, which err by 0.03% and not by 1.5%, but are slower."""

    @classmethod
    def of(cls, weight: Tensor, multiple: int = LANES, *, wide: bool = False) -> Self:
        """Pack (outputs, inputs) weights. A transposed view's inputs are padded with zeros to a `multiple`."""
        outputs, inputs, segments = len(weight), round_up(weight.shape[1], multiple), []
        for piece in weight.detach().split(_SEGMENT, 1):
            width = round_up(piece.shape[1], multiple)
            size = PANEL_HEADER + round_up(width << wide, 64) * PANEL
            segments.append(memory.aligned_bytes(-(-outputs // PANEL) * size).view(-1, size))
            run(pack_weights, outputs, *_operand(piece, width), wide, segments[-1])
        return cls(segments, inputs, round_up(outputs, LANES), wide)

    def apply(self, x: Tensor, bias: Tensor | None, out: Tensor, *, accumulate: bool = False) -> None:
        """Set `out` to `x @ weight.T + bias`, or add the product to it."""
        program = Program()
        self.record(program, x, bias, out, memory.empty, accumulate)
        program.run()

    def record(
        self, program: Program, x: Tensor, bias: Tensor | None, out: Tensor, empty: Allocator, accumulate: bool = False
    ) -> None:
        assert out.shape == (x.shape[0], self.outputs)
        assert bias is None or (bias.shape == (self.outputs,) and bias.dtype == torch.float32)
        integers = room_for_integers(x.shape[0], self.inputs, empty, self.wide)
        for start, panels in zip(range(0, self.inputs, _SEGMENT), self.segments, strict=True):
            piece = x if len(self.segments) == 1 else x[:, start : start + _SEGMENT]
            width = min(_SEGMENT, self.inputs - start)
            operands = quantize(program, piece, width, integers, self.wide), width, panels, self.outputs, bias
            arguments = *operands, out, accumulate or start > 0, self.wide
            program.add(_multiply, x.shape[0], *arguments, parts=threads(), by_rows=True)


def weight_gradient(dy: Tensor, x: Tensor, out: Tensor, *, accumulate: bool = False) -> Tensor:
    """`dy.T @ x`, rotated and rounded along the tokens."""
    PackedMatrix.of(x.T, 64).apply(dy.T, None, out, accumulate=accumulate)
    return out


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
