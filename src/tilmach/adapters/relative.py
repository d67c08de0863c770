"""Steps in proportion to the weights that they change.

Families differ tenfold in the size of their weights, and so do the matrices within one T5. A step that suits one
matrix wrecks another, or fails to move it.
"""

from collections.abc import Iterator
from statistics import median

from torch import Tensor, nn

from tilmach.adapters.bottleneck import Bottleneck
from tilmach.model.seq2seq import FeedForward, Seq2Seq
from tilmach.model.weights import Linear

RATE_PER_SIZE = 0.0055
"""The usual peak rate, over the size of a model's typical matrix."""
_FIRST_SIZE = 0.3
"""Of an adapter's input weights, over its FFN's."""
# Each kind of matrix's share of the rate, for a matrix of the typical size.
_ADAPTER_DOWN, _ADAPTER_UP, _LORA_DOWN, _LORA_UP = 1, 3, 3, 1


def size_of(weight: Tensor, every: int = 16) -> Tensor:
    """The root mean square of a sample of rows."""
    return weight.detach()[::every].float().square().mean().sqrt()


def typical_size(model: Seq2Seq) -> float:
    """The median over the base model's projections. Some models start a matrix at zero, which tells nothing."""
    layers = [m for name, m in model.named_modules() if isinstance(m, Linear) and ".adapters." not in name]
    return median([size for layer in layers if (size := float(size_of(layer.weight)))] or [1.0])


def _extra_columns(model: Seq2Seq) -> Iterator[tuple[FeedForward, Bottleneck]]:
    for ffn in model.modules():
        for adapter in ffn.adapters if isinstance(ffn, FeedForward) else ():
            if isinstance(adapter, Bottleneck) and adapter.settings.reads == "ffn_input":
                yield ffn, adapter  # type: ignore[misc]


def start_relative(model: Seq2Seq) -> None:
    for ffn, adapter in _extra_columns(model):
        for down in adapter.down, *adapter.experts:
            weight = down.get_parameter("weight").detach()
            weight *= _FIRST_SIZE * size_of(ffn.up.weight) / size_of(weight)


def relative_rates(model: Seq2Seq) -> dict[str, float]:
    """What the rate is multiplied by, for each weight by name. It depends on frozen weights alone."""
    sizes: dict[nn.Parameter | Tensor, Tensor | float] = {}
    for ffn, adapter in _extra_columns(model):
        for down in adapter.down, *adapter.experts:
            sizes[down.get_parameter("weight")] = _ADAPTER_DOWN * size_of(ffn.up.weight)
        sizes[adapter.up.weight] = _ADAPTER_UP * size_of(ffn.down.weight) / adapter.settings.scale
    for layer in model.modules():
        for update in layer.updates() if isinstance(layer, Linear) else ():
            rank, inputs = update.down.shape
            first_size = (3 * inputs) ** -0.5
            sizes[update.down] = _LORA_DOWN * first_size
            changed = size_of(layer.get_parameter("weight")[update.columns])
            sizes[update.up] = _LORA_UP * changed / (update.scale * first_size * rank**0.5)
    typical = typical_size(model)
    return {name: float(sizes[w]) / typical or 1.0 for name, w in model.named_parameters() if w in sizes}
