"""Memory that is quick to get and quick to stream through."""

import ctypes
import gc
import platform

import numpy as np
import torch
from torch import Tensor

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE = 1 << 20


def empty(rows: int, width: int, dtype: torch.dtype) -> Tensor:
    size = rows * width * dtype.itemsize
    if size < _LARGE:
        return torch.empty(rows, width, dtype=dtype)
    # glibc cannot reuse a freed block for an aligned request of the same size, which is how PyTorch asks, so the
    # heap would grow by a table of logits every step. NumPy asks plainly.
    block = np.empty(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return torch.frombuffer(block, dtype=dtype, count=rows * width, offset=start).resize_(rows, width)


def aligned_bytes(size: int, *, zeroed: bool = True) -> Tensor:
    """On a cache line's boundary. NumPy asks for huge pages, and pages never touched cost nothing."""
    block = (np.zeros if zeroed else np.empty)(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return torch.from_numpy(block[start : start + size])


def keep_freed_memory() -> None:
    """Stop glibc from handing each large temporary back to the system, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)


def return_freed_memory() -> None:
    """Between phases that allocate differently, so that what one freed does not add to the next one's peak."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
