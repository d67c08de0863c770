"""Muon (Jordan et al., 2024): a matrix steps equally far in every direction that its gradient has."""

from collections import defaultdict
from typing import Any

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


class Muon(torch.optim.Optimizer):
    """PyTorch's own takes one matrix at a time, and only in bfloat16, which most CPUs emulate slowly.

    It also steps `rest`, the other weights' optimiser, so that a loss scaler skips both or neither.
    """

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype, rest: torch.optim.Optimizer) -> None:
        super().__init__([*groups, *rest.param_groups], {})
        self._own, self._dtype, self._rest, self.state = groups, dtype, rest, rest.state

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        self._rest.step()
        by_shape = defaultdict(list)
        for group in self._own:
            for weight in group["params"]:
                if weight.grad is not None:
                    if not self.state[weight]:
                        self.state[weight]["momentum"] = torch.zeros_like(weight)
                    by_shape[weight.shape].append((weight, group["lr"], 1 - group["lr"] * group["weight_decay"]))
        # Whole lists at a time, since a GPU does one matrix's arithmetic faster than Python can ask for it.
        for shape, members in by_shape.items():
            weights, rates, decays = zip(*members, strict=True)
            gradients, momenta = [w.grad for w in weights], [self.state[w]["momentum"] for w in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            ahead = torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM))
            steps = ahead.copy_(orthogonalised(ahead, self._dtype)).unbind()
            torch._foreach_mul_(steps, [rate * _STEP_SIZE * max(shape) ** 0.5 for rate in rates])
            torch._foreach_mul_(weights, decays)
            torch._foreach_sub_(weights, steps)
