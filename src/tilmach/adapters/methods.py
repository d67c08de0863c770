"""Fitting a method's adapters into a model's slots, and choosing what learns."""

from collections.abc import Callable

from torch import nn

from tilmach.adapters.bottleneck import Bottleneck
from tilmach.adapters.settings import AdapterSettings, Method
from tilmach.model.seq2seq import CrossAttention, FeedForward, SelfAttention, Seq2Seq
from tilmach.model.weights import LowRank


def _add_lora(block: nn.Module, settings: AdapterSettings) -> None:
    if isinstance(block, SelfAttention):
        places = {"q": (block.qkv, 0), "v": (block.qkv, 2)}
    elif isinstance(block, CrossAttention):
        places = {"q": (block.q, 0), "v": (block.kv, 1)}
    else:
        return
    for name, (layer, third) in places.items():
        scale = settings.alpha / settings.rank
        layer.low_rank[name] = LowRank(
            block.spec.width, block.inner, third * block.inner, settings.rank, scale
        )


def _add_bottleneck(block: nn.Module, settings: AdapterSettings) -> None:
    if isinstance(block, SelfAttention):
        block.adapters.append(Bottleneck(block.spec.width, settings.attention_reduction))
    elif isinstance(block, FeedForward):
        block.adapters.append(Bottleneck(block.spec.width, settings.ffn_reduction))


_PRESETS: dict[Method, tuple[Callable[[nn.Module, AdapterSettings], None], ...]] = {
    "lora+bottleneck": (_add_lora, _add_bottleneck),
    "lora": (_add_lora,),
    "full": (),
}


def adapt(model: Seq2Seq, method: Method, settings: AdapterSettings) -> dict[str, nn.Parameter]:
    """Prepare `model` for `method`, without changing what it computes, and return what learns by name."""
    model.requires_grad_(method == "full")
    for block in list(model.modules()):
        for add in _PRESETS[method]:
            add(block, settings)
    model.train(model.training)
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
