"""Muon (Jordan et al., 2024): a matrix steps equally far in every direction that its gradient has."""

import torch
from torch import Tensor

_MOMENTUM = 0.9
_STEP_SIZE = 0.5
"""The root mean square of a step, over the rate, so that one rate suits Muon and AdamW."""
_POLYNOMIALS = (4.0848, -6.8946, 2.927), (3.9505, -6.3029, 2.6377), (3.7418, -5.5913, 2.3037), (2.8769, -3.1427, 1.2046)
"""The first four of modded-nanogpt's five steps. Each costs three products."""


def orthogonalised(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring the singular values of a stack of matrices near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, dtype).mT
    x: Tensor = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)).to(dtype)
    for a, b, c in _POLYNOMIALS:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def muon_step(
    weights: list[Tensor],
    gradients: list[Tensor],
    momenta: list[Tensor],
    rates: list[float],
    decay: float,
    dtype: torch.dtype,
) -> None:
    """Step matrices of one shape together.

    PyTorch's own takes one at a time, and only in bfloat16, which most CPUs emulate slowly.
    """
    torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
    ahead = torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM))
    steps = ahead.copy_(orthogonalised(ahead, dtype)).unbind()
    torch._foreach_mul_(steps, [rate * _STEP_SIZE * max(weights[0].shape) ** 0.5 for rate in rates])
    torch._foreach_mul_(weights, [1 - rate * decay for rate in rates])
    torch._foreach_sub_(weights, steps)
