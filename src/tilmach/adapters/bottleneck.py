"""The bottleneck adapter of Houlsby et al. (2019)."""

from torch import Tensor, nn

from tilmach.model.ops import Ops
from tilmach.model.weights import Linear


class Bottleneck(nn.Module):
    """Adds `up(relu(down(output)))` to a block's output. `up` starts at zero, so it starts as the identity."""

    def __init__(self, width: int, reduction: int) -> None:
        super().__init__()
        self.down = Linear(width, max(1, width // reduction), bias=True)
        self.up = Linear(max(1, width // reduction), width, bias=True)
        nn.init.normal_(self.down.weight, std=0.02)
        nn.init.zeros_(self.up.weight)

    def forward(self, ops: Ops, block_input: Tensor, output: Tensor) -> Tensor:
        inner = ops.activate(ops.linear(output, self.down), "relu", gated=False, dropout=0.0)
        return ops.add(output, ops.linear(inner, self.up), dropout=0.0)
