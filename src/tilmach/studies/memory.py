"""One arm's peak memory, in a process that has run others before it."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch

from tilmach.kernels.cpu.memory import return_freed_memory

CAN_START_AFRESH = sys.platform != "darwin"
"""macOS cannot forget a process's peak, so there each arm needs a new process."""


def measure_peak() -> Callable[[int | None], int | None]:
    """Forget earlier peaks. The result turns a run's own `peak_gpu_bytes` into the arm's peak, None if unknown."""
    return_freed_memory()
    left_on_gpu = 0
    for device in range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0):
        if torch.cuda.max_memory_allocated(device):
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(device)
            left_on_gpu += torch.cuda.memory_allocated(device)
    forgotten = False
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
        forgotten = True

    def peak(gpu_bytes: int | None) -> int | None:
        if gpu_bytes is not None:
            return gpu_bytes - left_on_gpu
        if sys.platform == "darwin":
            import resource

            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()) if forgotten else None
        return int(found[1]) << 10 if found else None

    return peak
