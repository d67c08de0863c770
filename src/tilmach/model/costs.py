"""Counting a model's arithmetic and saved activations, by running it on tensors that have no values."""

from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor

from tilmach.model.ops import Ops
from tilmach.model.packed import Batch
from tilmach.model.scope import Heads, Sentences
from tilmach.model.seq2seq import Attention, Seq2Seq
from tilmach.model.weights import Linear


@dataclass(frozen=True)
class Costs:
    forward: dict[str, int]
    """Floating-point operations in matrix products, by component."""
    backward: dict[str, int]
    activation_bytes: int


class _CountingOps(Ops):
    def __init__(self, model: Seq2Seq) -> None:
        super().__init__(torch.bfloat16)
        self.forward: Counter[str] = Counter()
        self.backward: Counter[str] = Counter()
        self._components = {module: _component(name) for name, module in model.named_modules()}

    def count(self, component: str, products: int, *learning: bool) -> None:
        """The backward pass repeats a product once for each of its operands that needs a gradient."""
        self.forward[component] += 2 * products
        self.backward[component] += 2 * products * sum(learning)

    def project(self, x: Tensor, layer: Linear) -> Tensor:
        self.count(
            self._components[layer],
            len(x) * layer.weight.numel(),
            x.requires_grad,
            layer.weight.requires_grad,
        )
        for update in layer.updates():
            self.count("adapters", len(x) * update.down.numel(), x.requires_grad, True)
            self.count("adapters", len(x) * update.up.numel(), True, True)
        return super().project(x, layer)

    def attend(self, queries: Tensor, keys_values: Tensor, scope: Sentences, heads: Heads) -> Tensor:
        products = int(scope.queries.lengths @ scope.keys.lengths) * queries.shape[1]
        learning = queries.requires_grad, keys_values.requires_grad
        self.count("attention scores", products, *learning)
        self.count("attention scores", products, any(learning), learning[1])
        return super().attend(queries, keys_values, scope, heads)


def _component(name: str) -> str:
    if ".adapters." in name or ".branches." in name:
        return "adapters"
    return f"{name.partition('.')[0]} {'FFN' if '.ffn.' in name else 'attention'}"


def count_costs(model: Seq2Seq, source_tokens: int, target_tokens: int) -> Costs:
    """For one pair of sentences. `model` is on the meta device."""
    ops, saved = _CountingOps(model), {}
    batch = Batch.of([[0] * source_tokens], [[0] * (target_tokens + 1)], "meta")

    def keep(tensor: Tensor) -> Tensor:
        root = tensor if tensor._base is None else tensor._base
        # Only what grows with the batch: it has a row for each token, or is a grid for the one sentence.
        if root.ndim and len(root) in (1, source_tokens, target_tokens):
            saved[id(root)] = root
        return tensor

    # Prefix networks are PyTorch's own layers, and run outside the ops.
    prefixes = [module.prefix for module in model.modules() if isinstance(module, Attention) and module.prefix]
    for layer in {layer for prefix in prefixes for layer in prefix.modules() if isinstance(layer, torch.nn.Linear)}:
        layer.register_forward_hook(
            lambda layer, inputs, _: ops.count(
                "adapters", len(inputs[0]) * layer.weight.numel(), inputs[0].requires_grad, True
            )
        )
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        model(ops, batch)
    matrix = model.output_matrix
    ops.count("output layer", target_tokens * matrix.numel(), True, matrix.requires_grad)
    return Costs(dict(ops.forward), dict(ops.backward), sum(tensor.nbytes for tensor in saved.values()))
