"""Runs lists of kernel calls on all cores, without returning to Python between them.

A recorded program is to the CPU what a CUDA graph is to a GPU. Every kernel starts with the same three
arguments: which part of the work to do, of how many parts, and the number of rows.
"""

import os
import struct
import threading
import zlib
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core.ccallback import CFunc
from numpy.typing import NDArray
from torch import Tensor

from tilmach.base.compiling import KernelCache, compiled
from tilmach.kernels.cpu.simd import (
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
from tilmach.kernels.cpu.threads import fit_threads, most_threads

Address = int
Argument = Tensor | int | float | None

_MOST_ARGUMENTS = 26
_FUNCTION, _PARTS, _ROWS = range(3)
_LINE_LENGTH = _ROWS + _MOST_ARGUMENTS
_PATIENT_SPINS = 2000
ROWS_WORTH_A_THREAD = 24
# Numba's fallback thread pool cannot be entered from two threads at once.
_pool = threading.Lock()


_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def _versioned(function: Callable[..., None]) -> Callable[..., None]:
    """Numba's disk cache notices changes to a function's own file only, and kernels draw on several."""
    function.__qualname__ += f"_{_SOURCES:x}"
    return function


class Kernel:
    """Compiled on first use and kept on disk. Floats arrive as their bits, for `as_real`."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = _versioned(function)
        self.arity = function.__code__.co_argcount

    @cached_property
    def compiled(self) -> CFunc:
        function = CFunc(self.function, ((integer,) * self.arity, nothing), {}, {"error_model": "numpy"})
        KernelCache(function).owner.compile()
        return function


@helper
def share(part: int, parts: int, count: int) -> tuple[int, int]:
    """The range of `count` items that falls to this part."""
    return count * part // parts, count * (part + 1) // parts


@cache
def _start_pool() -> None:
    # Numba shares PyTorch's OpenMP pool where it can, and resizes it on starting.
    chosen = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(chosen)


def threads() -> int:
    _start_pool()
    return int(min(most_threads(), numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]


class Program:
    """With many rows, each thread takes its own through every call, so that nothing waits and nothing crosses
    between the cores' caches. With few, the threads share each call, so that each reads only part of a matrix.
    """

    def __init__(self) -> None:
        self._lines: list[list[int]] = []
        self._table: NDArray[np.int64] | None = None
        self.splits_by_rows = True
        self.tensors: list[Tensor] = []
        """What the calls point at, held so that it outlives them."""

    def add(self, kernel: Kernel, rows: int, *arguments: Argument, parts: int = 0, by_rows: bool = False) -> None:
        """Append a call. A matrix becomes its address and row stride.

        The kernel splits its work by rows unless `parts` is given. With `by_rows`, it does even then, whenever
        each part gets ROWS_WORTH_A_THREAD.
        """
        self.splits_by_rows &= not parts or by_rows
        line = [kernel.compiled.address or 0, parts, rows]
        for argument in arguments:
            if isinstance(argument, Tensor):
                strides, dtype = argument.stride(), argument.dtype
                assert (strides[-1] == 1 or argument.shape[-1] == 1) and dtype != torch.float64 and argument.is_cpu
                self.tensors.append(argument)
                line.append(argument.data_ptr() + (dtype == torch.bfloat16))
                if len(strides) == 2:
                    line.append(strides[0])
            elif isinstance(argument, float):
                line.append(struct.unpack("i", struct.pack("f", argument))[0])
            else:
                line.append(argument or 0)
        assert len(line) - _ROWS + 2 == kernel.arity, kernel.function.__name__
        self._lines.append(line + [0] * (_LINE_LENGTH - len(line)))
        self._table = None

    def run(self, rows: Mapping[int, int] = {}) -> None:
        """Run every call in order. `rows` gives, for a recorded number of rows, the number to use this time."""
        if self._table is None:
            self._table = np.array(self._lines, np.int64)
        if rows:
            self._table[:, _ROWS] = [rows[line[_ROWS]] for line in self._lines]
        count = min(threads(), fit_threads())
        apart = self.splits_by_rows and int(self._table[0, _ROWS]) >= ROWS_WORTH_A_THREAD * count
        with _pool:
            numba.set_num_threads(count)
            _execute(self._table, np.zeros(32, np.int64), count, apart)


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
def _work(first: Address, end: Address, counters: Address, worker: int, workers: int, apart: bool) -> None:
    if apart:
        for line in range(first, end, 8 * _LINE_LENGTH):
            _invoke(line, worker, workers)
    else:
        _work_together(first, end, counters, counters + 128, workers)


@helper
def _work_together(first: Address, end: Address, claimed: Address, finished: Address, workers: int) -> None:
    """Claim parts one at a time. A thread waits only for parts already claimed, so none can deadlock."""
    task, start = _increment(claimed), 0
    for line in range(first, end, 8 * _LINE_LENGTH):
        parts = get_int(line, _PARTS) or min(workers, get_int(line, _ROWS))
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


@compiled(parallel=True, nogil=True)
@_versioned
def _execute(table: NDArray[np.int64], counters: NDArray[np.int64], workers: int, apart: bool) -> None:
    first, claimed, size = np.int64(table.ctypes.data), np.int64(counters.ctypes.data), 8 * table.size
    if workers == 1:  # Numba's pool would end a forked process that entered it.
        _work(first, first + size, claimed, 0, 1, apart)
    else:
        for worker in numba.prange(workers):
            _work(first, first + size, claimed, np.int64(worker), workers, apart)
