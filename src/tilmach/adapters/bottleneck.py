"""Adapters that go down to a narrow width and back up. `up` starts at zero, so each starts as the identity."""

import copy
from typing import Self

import torch
from torch import Tensor, nn

from tilmach.adapters.settings import BottleneckSettings
from tilmach.kernels.cpu.simd import LANES
from tilmach.model.ops import Ops
from tilmach.model.spec import ModelSpec
from tilmach.model.weights import Linear


def _linear(inputs: int, outputs: int, bias: bool, deviation: float) -> Linear:
    layer = Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=deviation)
    return layer


def make_gate(width: int) -> Linear:
    return _linear(width, 1, bias=True, deviation=0.02)


class Bottleneck(nn.Module):
    """For a block's slot (Houlsby et al., 2019; in parallel, He et al., 2022; mixed, Wang et al., 2022)."""

    def __init__(self, spec: ModelSpec, settings: BottleneckSettings) -> None:
        super().__init__()
        self.settings = settings
        like_ffn = settings.reads == "ffn_input"
        self.activation = spec.activation if like_ffn else settings.activation
        self.halves, bias = like_ffn and spec.gated_ffn, spec.bias or not like_ffn
        inner = settings.width or max(1, int(spec.width / settings.reduction))
        if self.halves:
            inner += -inner % LANES  # The kernels can pad a row only at its end, not between its halves.
        self.down = _linear(spec.width, inner * (1 + self.halves), bias, deviation=0.02)
        self.up = _linear(inner, spec.width, bias, deviation=0)
        self.gate = make_gate(spec.width) if settings.gated else None
        # In a mixture the experts learn, and `down` holds their average.
        self.experts = nn.ModuleList(copy.deepcopy(self.down) for _ in range(settings.experts * (settings.experts > 1)))
        self.down.requires_grad_(not self.experts)

    def train(self, mode: bool = True) -> Self:
        for name, average in self.down.named_parameters() if self.experts and not mode else ():
            average.data = torch.stack([expert.get_parameter(name).detach() for expert in self.experts]).mean(0)
        return super().train(mode)

    def forward(self, ops: Ops, block_input: Tensor, entered: Tensor, output: Tensor) -> Tensor:
        reads, down = self.settings.reads, self.down
        if reads == "sum":
            x = ops.add(block_input, output, 0.0)
        else:
            x = {"output": output, "input": block_input, "ffn_input": entered}[reads]
        if self.experts and self.training:
            down = self.experts[int(torch.randint(len(self.experts), ()))]  # type: ignore[assignment]
        update = ops.linear(ops.activate(ops.linear(x, down), self.activation, self.halves, 0.0), self.up)
        if self.gate is None and self.settings.scale == 1:
            return ops.add(output, update, 0.0)
        # The gate reads the normalised input, since T5's raw activations would pin it at 0 or 1.
        gate = None if self.gate is None else ops.linear(entered, self.gate)
        return ops.add_scaled(output, 0, update, self.settings.scale, gate)


class GatedLowRank(nn.Module):
    """LoRA under a gate, which cannot be merged, and so goes in a projection's `branches`."""

    def __init__(self, inputs: int, outputs: int, start: int, rank: int) -> None:
        super().__init__()
        self.start = start
        self.down = _linear(inputs, rank, bias=False, deviation=(3 * inputs) ** -0.5)
        self.up = _linear(rank, outputs, bias=False, deviation=0)
        self.gate = make_gate(inputs)

    def forward(self, ops: Ops, x: Tensor, y: Tensor) -> Tensor:
        update = ops.linear(ops.linear(x, self.down), self.up)
        return ops.add_scaled(y, self.start, update, 1.0, ops.linear(x, self.gate))
