"""AdamW and Muon with clipping and loss scaling, for whatever is being trained."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from tilmach import ranks
from tilmach.model.hardware import Hardware
from tilmach.training.muon import muon_step

_BUCKET = 1 << 24


@dataclass
class _Rule:
    """All that a loss scaler needs of an optimiser. `torch.optim` imports the compiler, which takes two seconds."""

    weights: Mapping[str, Tensor]
    matrices: Container[str]
    rate_factors: Mapping[str, float]
    decay: float
    betas: tuple[float, float]
    muon: bool
    dtype: torch.dtype
    state: dict[str, Tensor] = field(default_factory=dict)

    @property
    def param_groups(self) -> list[dict[str, Iterable[Tensor]]]:
        return [{"params": self.weights.values()}]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        # Whole lists at a time, since a GPU does one weight's arithmetic faster than Python can ask for it.
        for_muon, for_adam = defaultdict(list), defaultdict(list)
        rates = {name: rate * self.rate_factors.get(name, 1) for name, w in self.weights.items() if w.grad is not None}
        for name, own_rate in rates.items():
            if self.muon and name in self.matrices:
                for_muon[self.weights[name].shape].append(name)
            else:
                for_adam[own_rate, self.decay if name in self.matrices else 0].append(name)
        for names in for_muon.values():
            weights, gradients, momenta = self._tensors(names, "momentum")
            muon_step(weights, gradients, momenta, [rates[name] for name in names], self.decay, self.dtype)
        for (own_rate, decay), names in for_adam.items():
            weights, gradients, means, squares, steps = self._tensors(names, "exp_avg", "exp_avg_sq", "step")
            torch._foreach_add_(steps, 1)
            torch._fused_adamw_(
                weights, gradients, means, squares, [], steps, lr=own_rate, beta1=self.betas[0], beta2=self.betas[1],
                weight_decay=decay, eps=1e-8, amsgrad=False, maximize=False,
            )  # fmt: skip

    def _tensors(self, names: list[str], *kinds: str) -> list[list[Any]]:
        """The weights, their gradients, and each kind of their state, which starts at zero."""
        weights = [self.weights[name] for name in names]
        for kind, (name, weight) in product(kinds, zip(names, weights, strict=True)):
            if (key := f"{kind}/{name}") not in self.state:
                self.state[key] = (
                    weight.new_zeros((), dtype=torch.float32) if kind == "step" else torch.zeros_like(weight)
                )
        return [weights, [w.grad for w in weights], *([self.state[f"{kind}/{n}"] for n in names] for kind in kinds)]


class Optimiser:
    """Matrices decay, but for the embedding `tables`. With `muon`, AdamW is left only the vectors and the tables."""

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        hardware: Hardware,
        clip_norm: float,
        weight_decay: float,
        betas: tuple[float, float],
        rate_factors: Mapping[str, float] = {},
        tables: Container[str] = (),
        muon: bool = False,
    ) -> None:
        self.weights, self._clip_norm = weights, clip_norm
        matrices = {name for name, weight in weights.items() if weight.ndim > 1 and name not in tables}
        self._rule: Any = _Rule(weights, matrices, rate_factors, weight_decay, betas, muon, hardware.dtype)
        self.scaler = torch.amp.GradScaler(hardware.device.type, 2.0**12, enabled=hardware.precision == "float16")

    def add_up_across_ranks(self, loss: Tensor) -> Tensor:
        """Sum the processes' gradients, small ones together, and return the sum of their losses."""
        buckets, room = [[loss := loss.clone()]], _BUCKET
        for weight in self.weights.values():
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)
            if (room := room - weight.numel()) < 0:
                buckets.append([])
                room = _BUCKET - weight.numel()
            buckets[-1].append(weight.grad)
        for bucket in buckets:
            if len(bucket) == 1 and bucket[0].is_contiguous():
                ranks.add_up(bucket[0])
                continue
            ranks.add_up(flat := torch.cat([tensor.flatten() for tensor in bucket]))
            sums = flat.split([tensor.numel() for tensor in bucket])
            torch._foreach_copy_(bucket, [total.view_as(tensor) for total, tensor in zip(sums, bucket, strict=True)])
        return loss

    def step(self, rate: float, loss: Tensor) -> Tensor:
        """Apply the gradients of a loss that went through `scaler`. Return `loss`, or NaN if they were not finite."""
        self.scaler.unscale_(self._rule)
        length = nn.utils.clip_grad_norm_(self.weights.values(), self._clip_norm)
        self.scaler.step(self._rule, rate)
        self.scaler.update()
        # A gradient that is not finite has just spoiled the weights, unless the scaler skipped the step.
        return loss if self.scaler.is_enabled() else loss + 0 * length

    def state(self) -> dict[str, Tensor]:
        """Everything that the next update depends on, but for the scaler's own state."""
        return {**{f"weight/{name}": weight.detach() for name, weight in self.weights.items()}, **self._rule.state}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        for key, value in tensors.items():
            kind, name = key.split("/")
            weight = self.weights[name]
            if kind == "weight":
                weight.detach().copy_(value)
            else:
                self._rule.state[key] = value.to(weight.device, copy=True)
