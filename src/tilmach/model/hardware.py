"""Choosing a device and an arithmetic for the user."""

from dataclasses import dataclass
from typing import Literal

import torch

from tilmach.base.errors import InputError
from tilmach.kernels.cpu import processor
from tilmach.kernels.cpu.simd import LANES
from tilmach.kernels.gpu.launching import kernels_work
from tilmach.model.spec import ModelSpec
from tilmach.ranks import local_rank

Arithmetic = Literal["float32", "bfloat16", "float16", "int8"]
_PRECISIONS: tuple[Arithmetic, ...] = ("float32", "bfloat16", "float16", "int8")
_WIDEST_KERNEL_MODEL = 4096


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: Arithmetic

    @property
    def dtype(self) -> torch.dtype:
        """For products that are not in 8 bits."""
        if self.precision == "int8":
            return torch.bfloat16 if processor.HAS_BFLOAT16 else torch.float32
        return {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}[self.precision]

    @property
    def storage_dtype(self) -> torch.dtype:
        """For frozen matrices."""
        return torch.bfloat16 if self.precision == "int8" else self.dtype

    @property
    def runs_gpu_kernels(self) -> bool:
        return self.precision in ("bfloat16", "float16") and kernels_work(self.device)

    def runs_kernels(self, spec: ModelSpec) -> bool:
        """Whether the CPU kernels apply: they need the model's widths to be whole numbers of vectors."""
        if self.device.type != "cpu" or self.precision not in ("int8", "bfloat16") or not processor.HAS_KERNELS:
            return False
        widths = [size for stack in (spec.encoder, spec.decoder) for size in (stack.head_size, stack.ffn_width)]
        return spec.width <= _WIDEST_KERNEL_MODEL and all(width % LANES == 0 for width in (spec.width, *widths))


def choose_hardware(spec: ModelSpec, device: str = "auto", precision: str = "auto") -> Hardware:
    chosen = _choose_device(device)
    # T5, the only family with RMS norms, has activations past float16's largest number.
    overflows = spec.rms_norm
    has_int8 = chosen.type == "cpu" and processor.HAS_KERNELS
    if precision == "auto":
        precision = "int8" if has_int8 else "float32"
        if chosen.type == "cuda" and torch.cuda.get_device_capability(chosen) >= (8, 0):
            precision = "bfloat16"
        elif chosen.type == "cuda" and not overflows:
            precision = "float16"
    if precision == "float16" and overflows:
        raise InputError("T5 models overflow in float16; use `precision` bfloat16 or float32.")
    if precision == "int8" and not has_int8:
        raise InputError('int8 needs an x86 processor with AVX2 as the device; use `precision="auto"`.')
    if precision not in _PRECISIONS:
        raise InputError(f"{precision!r} is not a precision; use auto, {', '.join(_PRECISIONS)}.")
    return Hardware(chosen, precision)


def _choose_device(name: str) -> torch.device:
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    present = (["cuda", *gpus] if gpus else []) + (["mps"] if torch.backends.mps.is_available() else []) + ["cpu"]
    if name != "auto" and name not in present:
        raise InputError(f"This machine has no device {name!r}; use auto, {', '.join(present)}.")
    device = torch.device(present[0] if name == "auto" else name)
    if device.type == "cuda" and device.index is None and local_rank():
        if local_rank() >= len(gpus):
            raise InputError(f"This machine has {len(gpus)} GPUs, too few for its processes; start fewer.")
        device = torch.device("cuda", local_rank())
    if device.type == "cuda":
        # cuDNN's attention plans anew for every shape, and packed batches rarely repeat one.
        torch.backends.cuda.enable_cudnn_sdp(False)
    return device
