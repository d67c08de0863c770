"""Float32 on the CPU kernels, with oneDNN's products: on AMD processors, PyTorch's usual ones are half as fast."""

from typing import Any

import torch
from torch import Tensor

from tilmach.model.kernel_ops import KernelOps
from tilmach.model.weights import Linear


def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.as_tensor(torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], ""))


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (x, weight), dy = ctx.saved_tensors, gradients[0]
        return _linear(dy, weight.T), _linear(dy.T, x.T), dy.sum(0)


class Float32Ops(KernelOps):
    def __init__(self) -> None:
        super().__init__(torch.float32, int8=False)

    def project(self, x: Tensor, layer: Linear) -> Tensor:
        return _Linear.apply(x, layer.weight, layer.bias)  # type: ignore[no-any-return, no-untyped-call]
