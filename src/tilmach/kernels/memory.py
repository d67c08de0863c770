"""Memory that is quick to get and quick to stream through."""

import ctypes
import platform

import numpy as np
import torch
from torch import Tensor

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def empty(rows: int, width: int, dtype: torch.dtype) -> Tensor:
    return torch.empty(rows, width, dtype=dtype)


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
