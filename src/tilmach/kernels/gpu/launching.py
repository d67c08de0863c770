"""Starting a kernel, and finding out whether this machine can."""

from functools import cache
from typing import Any

import torch

from tilmach.base.progress import log


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, warps: int = 4, **constants: Any) -> None:
    """On the GPU of the first argument, a tensor."""
    with torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, num_warps=warps, **constants)


def power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


@cache
def kernels_work(device: torch.device) -> bool:
    """Triton needs an Ampere GPU or a later one, Linux, a C compiler and Python's headers."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    try:
        from tilmach.kernels.gpu.rowwise import add_dropped

        x = torch.zeros(16, device=device)
        launch(add_dropped, (1,), x, x, x, 16, 0.0, None, BLOCK=1024)
    except Exception as error:  # Each missing piece raises an error of its own kind.
        log.warning("Triton does not run here (%s), so the GPU will be slower.", str(error).partition("\n")[0])
        return False
    return True
