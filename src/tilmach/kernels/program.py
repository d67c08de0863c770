"""Runs lists of kernel calls on all cores, without returning to Python between them.

A recorded program is to the CPU what a CUDA graph is to a GPU. Every kernel starts with the same three
arguments: which part of the work to do, of how many parts, and the number of rows.
"""

import os
import struct
import threading
from collections.abc import Callable
from functools import cached_property

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core.ccallback import CFunc
from numpy.typing import NDArray
from torch import Tensor

from tilmach.kernels.simd import (
    I32,
    I64,
    Value,
    call,
    get_int,
    helper,
    integer,
    nothing,
    pointer,
    primitive,
    read,
)

Address = int
Argument = Tensor | int | float | None

_MOST_ARGUMENTS = 24
_FUNCTION, _BY_ROWS, _PARTS, _ROWS = range(4)
_LINE_LENGTH = _ROWS + _MOST_ARGUMENTS
_PATIENT_SPINS = 2000
# Numba's fallback thread pool cannot be entered from two threads at once.
_pool = threading.Lock()


class Kernel:
    """Compiled on first use and kept on disk. Floats arrive as their bits, for `as_real`."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self.arity = function.__code__.co_argcount

    @cached_property
    def compiled(self) -> CFunc:
        return numba.cfunc(nothing(*[integer] * self.arity), cache=True, error_model="numpy")(self.function)


@helper
def share(part: int, parts: int, count: int) -> tuple[int, int]:
    """The range of `count` items that falls to this part."""
    return count * part // parts, count * (part + 1) // parts


def threads() -> int:
    return int(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]


class Program:
    def __init__(self) -> None:
        self._lines: list[list[int]] = []
        self._table: NDArray[np.int64] | None = None
        self.tensors: list[Tensor] = []
        """What the calls point at, held so that it outlives them."""

    def add(self, kernel: Kernel, rows: int, *arguments: Argument, parts: int = 0) -> None:
        """Append a call, split by rows unless `parts` is given. A matrix becomes its address and row stride."""
        line = [kernel.compiled.address, not parts, parts or 2 * threads(), rows]
        for argument in arguments:
            if isinstance(argument, Tensor):
                assert argument.stride(-1) == 1 or argument.shape[-1] == 1
                assert argument.dtype != torch.float64 and argument.is_cpu
                self.tensors.append(argument)
                line.append(argument.data_ptr() + (argument.dtype == torch.bfloat16))
                if argument.ndim == 2:
                    line.append(argument.stride(0))
            elif isinstance(argument, float):
                line.append(struct.unpack("i", struct.pack("f", argument))[0])
            else:
                line.append(argument or 0)
        assert len(line) - _ROWS + 2 == kernel.arity, kernel.function.__name__
        self._lines.append(line + [0] * (_LINE_LENGTH - len(line)))
        self._table = None

    def run(self, rows: int | None = None) -> None:
        """Run every call in order; with `rows`, on that many rows in place of the recorded number."""
        if self._table is None:
            self._table = np.array(self._lines, np.int64)
        if rows is not None:
            self._table[:, _ROWS] = rows
        with _pool:
            numba.set_num_threads(count := threads())
            _execute(self._table, np.zeros(32, np.int64), count)


def run(kernel: Kernel, rows: int, *arguments: Argument, parts: int = 0) -> None:
    program = Program()
    program.add(kernel, rows, *arguments, parts=parts)
    program.run()


@primitive(integer(integer))
def _increment(b: ir.IRBuilder, address: Value) -> Value:
    return b.atomic_rmw("add", pointer(b, I64, address), I64(1), "acq_rel")


@primitive(integer(integer))
def _poll(b: ir.IRBuilder, address: Value) -> Value:
    return b.load_atomic(pointer(b, I64, address), "acquire", 8)


@primitive(nothing())
def _pause(b: ir.IRBuilder) -> None:
    call(b, "llvm.x86.sse2.pause", ir.VoidType())


@primitive(nothing())
def _yield_core(b: ir.IRBuilder) -> None:
    if os.name == "posix":
        call(b, "sched_yield", I32)


@primitive(nothing(integer, integer, integer))
def _invoke(b: ir.IRBuilder, line: Value, part: Value, parts: Value) -> None:
    # The caller owns the arguments in every x86-64 convention, so a kernel may declare fewer than it gets.
    arguments = [part, parts, *(read(b, I64, line, column) for column in range(_ROWS, _LINE_LENGTH))]
    signature = ir.FunctionType(ir.VoidType(), [I64] * len(arguments))
    b.call(b.inttoptr(read(b, I64, line, _FUNCTION), signature.as_pointer()), arguments)


@helper
def _work(table: Address, lines: int, claimed: Address, finished: Address) -> None:
    """Claim parts one at a time. A thread waits only for parts already claimed, so none can deadlock."""
    task, start = _increment(claimed), 0
    for line in range(table, table + 8 * _LINE_LENGTH * lines, 8 * _LINE_LENGTH):
        parts = get_int(line, _PARTS)
        if get_int(line, _BY_ROWS):
            parts = min(parts, get_int(line, _ROWS))
        while task < start + parts:
            spins = 0
            while _poll(finished) < start:
                _pause()
                spins += 1
                if spins > _PATIENT_SPINS:  # On a busy machine, the thread we wait for may need this core.
                    _yield_core()
            _invoke(line, task - start, parts)
            _increment(finished)
            task = _increment(claimed)
        start += parts


@numba.njit(parallel=True, nogil=True, cache=True)
def _execute(table: NDArray[np.int64], counters: NDArray[np.int64], workers: int) -> None:
    start, claimed, lines = np.int64(table.ctypes.data), np.int64(counters.ctypes.data), len(table)
    for _ in numba.prange(workers):  # type: ignore[attr-defined]
        _work(start, lines, claimed, claimed + 128)
