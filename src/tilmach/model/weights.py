"""The modules that hold weights. `Ops` does their arithmetic."""

import torch
from torch import Tensor, nn


class LowRank(nn.Module):
    """LoRA on the output columns from `start` on: adds `scale * x @ down.T @ up.T` to them."""

    def __init__(self, inputs: int, outputs: int, start: int, rank: int, scale: float) -> None:
        super().__init__()
        self.columns = slice(start, start + outputs)
        self.scale = scale
        self.down = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(rank, inputs), a=5**0.5))
        self.up = nn.Parameter(torch.zeros(outputs, rank))


class Linear(nn.Module):
    """A projection, or several of one input stacked into one matrix."""

    def __init__(self, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.low_rank = nn.ModuleDict()
        # For updates that cannot be merged. Called as branch(ops, input, output), returning the new output.
        self.branches = nn.ModuleDict()

    def updates(self) -> list[LowRank]:
        return [update for update in self.low_rank.values() if isinstance(update, LowRank)]

    def merged_weight(self) -> Tensor:
        """The weight with LoRA folded in."""
        if not self.low_rank:
            return self.weight.detach()
        weight = self.weight.detach().to(torch.float32, copy=True)
        for update in self.updates():
            weight[update.columns].addmm_(update.up.detach(), update.down.detach(), alpha=update.scale)
        return weight


class Norm(nn.Module):
    """Layer norm or, with no bias, RMS norm."""

    def __init__(self, width: int, rms: bool, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = None if rms else nn.Parameter(torch.zeros(width))
