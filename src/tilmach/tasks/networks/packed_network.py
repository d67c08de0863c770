"""BERT and its kin without padding, on the layers and kernels of `tilmach.model`.

The layers work on the stock model's own weights, so that model is always ready to be saved.
"""

from dataclasses import replace
from typing import Any, NamedTuple, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tilmach.kernels.cpu.memory import keep_freed_memory
from tilmach.model.hardware import Hardware, choose_hardware
from tilmach.model.kernel_ops import KernelOps
from tilmach.model.ops import Ops
from tilmach.model.scope import Sentences
from tilmach.model.seq2seq import Layer, Source
from tilmach.model.spec import Activation, ModelSpec, StackSpec
from tilmach.tasks.networks.float_ops import Float32Ops, has_onednn
from tilmach.tasks.networks.inputs import Inputs
from tilmach.tasks.networks.network import Network


class _Family(NamedTuple):
    layers: str
    parts: dict[str, list[str]]
    """For each module of a `Layer`, the stock modules that it stacks."""
    sentence_head: list[str]
    """The stock modules between the first token's state and the logits."""
    positions_after_padding: bool = False


def _parts(q: str, k: str, v: str, *others: str) -> dict[str, list[str]]:
    names = "self_attention.out", "self_attention.norm", "ffn.up", "ffn.down", "ffn.norm"
    return {"self_attention.qkv": [q, k, v]} | {name: [other] for name, other in zip(names, others, strict=True)}


_BERT_PARTS = _parts(
    *(f"attention.self.{name}" for name in ("query", "key", "value")),
    *("attention.output.dense", "attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"),
)
_DISTILBERT_PARTS = _parts(
    *(f"attention.{name}_lin" for name in ("q", "k", "v", "out")),
    *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
)
_ROBERTA = _Family("encoder.layer", _BERT_PARTS, ["classifier"], positions_after_padding=True)
_FAMILIES = {
    "bert": _Family("encoder.layer", _BERT_PARTS, ["bert.pooler", "dropout", "classifier"]),
    "electra": _Family("encoder.layer", _BERT_PARTS, ["classifier"]),
    "distilbert": _Family("transformer.layer", _DISTILBERT_PARTS, ["pre_classifier", "relu", "dropout", "classifier"]),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
}
# What every other encoder counts as when the hardware is chosen.
_ANY_STACK = StackSpec(1, 1, 1, 1)
_ANY_SPEC = ModelSpec(1, 1, _ANY_STACK, _ANY_STACK, "gelu", "learned", 1)


def hardware_for(config: Any, device: str, precision: str) -> Hardware:
    """8-bit products exist only in the kernels, so a model that cannot use those gets their floating-point type."""
    spec = _spec(config) or _ANY_SPEC
    hardware = choose_hardware(spec, device, precision)
    if hardware.precision == "int8" and not hardware.runs_kernels(spec):
        return replace(hardware, precision="float32" if hardware.dtype == torch.float32 else "bfloat16")
    return hardware


def network_for(model: Any, hardware: Hardware) -> Network:
    if hardware.device.type == "cpu":
        keep_freed_memory()
    return PackedNetwork(model, hardware) if _spec(model.config) else Network(model, hardware)


def _ops_for(hardware: Hardware, spec: ModelSpec) -> Ops:
    if hardware.runs_kernels(spec):
        return KernelOps(hardware.dtype, hardware.precision == "int8")
    if hardware.precision == "float32" and replace(hardware, precision="int8").runs_kernels(spec) and has_onednn():
        return Float32Ops()
    return Ops(hardware.dtype)


def _spec(config: Any) -> ModelSpec | None:
    """None for a model that `Layer` does not describe."""
    if config.model_type not in _FAMILIES or getattr(config, "is_decoder", False):
        return None
    if config.model_type == "distilbert":
        ffn, activation, dropouts = config.hidden_dim, config.activation, (config.dropout, config.attention_dropout)
    else:
        ffn, activation = config.intermediate_size, config.hidden_act
        dropouts = config.hidden_dropout_prob, config.attention_probs_dropout_prob
    width, heads = config.hidden_size, config.num_attention_heads
    if activation not in get_args(Activation):
        return None
    stack = StackSpec(config.num_hidden_layers, heads, width // heads, ffn)
    return ModelSpec(
        *(config.vocab_size, width, stack, stack, activation, "learned", config.max_position_embeddings),
        norm_epsilon=getattr(config, "layer_norm_eps", 1e-12),
        pre_norm=False,
        dropout=dropouts[0],
        attention_dropout=dropouts[1],
    )


class _UsedRows(nn.Module):
    """An embedding table of which only the rows that the data uses are trained, with the result of training all.

    No gradient ever reaches another row, so all that AdamW does to it is decay. A last row of ones records that.
    """

    places: Tensor

    def __init__(self, table: nn.Embedding, used: Tensor) -> None:
        super().__init__()
        self.table = table.requires_grad_(False)
        whole = table.weight.detach()
        self.used = used[used != (-1 if table.padding_idx is None else table.padding_idx)].to(whole.device)
        self.rows = nn.Parameter(torch.cat([whole[self.used], torch.ones_like(whole[:1])]))
        self.places = torch.full((len(whole),), len(self.used), device=whole.device)
        self.places[self.used] = torch.arange(len(self.used), device=whole.device)

    def forward(self, tokens: Tensor) -> Tensor:
        places = self.places[tokens]
        vectors = F.embedding(places, self.rows, padding_idx=len(self.used))
        return vectors.where(places[..., None] < len(self.used), self.table(tokens) * self.rows[-1].detach())

    def whole(self) -> Tensor:
        rows = self.rows.detach()
        return (self.table.weight * rows[-1]).index_copy_(0, self.used, rows[:-1])


class PackedNetwork(Network):
    pads = False

    def __init__(self, model: Any, hardware: Hardware) -> None:
        super().__init__(model, hardware)
        spec, self._family = _spec(model.config), _FAMILIES[model.config.model_type]
        assert spec is not None
        self._ops = _ops_for(hardware, spec)
        stock = model.base_model.get_submodule(self._family.layers)
        self.layers = nn.ModuleList(self._layer_over(layer, spec) for layer in stock)

    def _layer_over(self, stock: nn.Module, spec: ModelSpec) -> Layer:
        with torch.device("meta"):
            layer = Layer(spec, spec.encoder, 0, decoder=False)
        if self._family.parts is _DISTILBERT_PARTS:
            layer.self_attention.spec = replace(spec, dropout=0)
        for name, stacked in self._family.parts.items():
            for kind in ("weight", "bias"):
                weights = [stock.get_parameter(f"{part}.{kind}").requires_grad_(False) for part in stacked]
                # Always a copy: what was loaded may be a mapping of the file, which is slow to write to.
                joined = torch.cat(weights)
                setattr(layer.get_submodule(name), kind, nn.Parameter(joined))
                for weight, view in zip(weights, joined.chunk(len(weights)), strict=True):
                    weight.data = view
        return layer

    def forward(self, inputs: Inputs) -> Tensor:
        ops, tokens, read, x = self._ops, inputs.tokens, inputs.read, self._embed(inputs)
        everything = Sentences(tokens, tokens)
        *layers, last = self.layers
        for layer in layers:
            x = layer(ops, x, everything, None, None)

        # The last layer needs every key and value, but all else only for the states that are read.
        assert isinstance(last, Layer)
        attention = last.self_attention
        queries, keys_values = ops.linear(x, attention.qkv).split([attention.inner, 2 * attention.inner], 1)
        source, x, queries = Source(x, tokens), x.index_select(0, read.tokens), queries.index_select(0, read.tokens)
        mixed = attention.attend(ops, queries, keys_values, Sentences(read, tokens), source)
        return self._head(last.ffn(ops, attention.leave(ops, x, x, mixed)))

    def _embed(self, inputs: Inputs) -> Tensor:
        base, positions = self.model.base_model, inputs.tokens.positions
        if self._family.positions_after_padding:
            positions = positions + (base.embeddings.padding_idx + 1)
        given = {}
        if hasattr(base.embeddings, "token_type_embeddings"):
            given["token_type_ids"] = inputs.types[None] * self._has_types
        x: Tensor = base.embeddings(input_ids=inputs.tokens.tokens[None], position_ids=positions[None], **given)[0]
        return base.embeddings_project(x) if hasattr(base, "embeddings_project") else x

    def _head(self, x: Tensor) -> Tensor:
        if hasattr(self.model, "qa_outputs"):
            steps = (["dropout"] if hasattr(self.model, "dropout") else []) + ["qa_outputs"]
        elif type(self.model).__name__.endswith("TokenClassification"):
            steps = ["dropout", "classifier"]
        else:
            x, steps = x[:, None], self._family.sentence_head
        for step in steps:
            x = F.relu(x) if step == "relu" else self.model.get_submodule(step)(x)
        return x.flatten(1)

    def learning_weights(self, tokens: Tensor) -> dict[str, Tensor]:
        embeddings = self.model.base_model.embeddings
        embeddings.word_embeddings = _UsedRows(embeddings.word_embeddings, tokens)
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def refresh(self) -> None:
        self._ops.refresh()

    def stock_weights(self) -> dict[str, Tensor]:
        weights, table = super().stock_weights(), self.model.base_model.embeddings.word_embeddings
        if isinstance(table, _UsedRows):
            name = f"{self.model.base_model_prefix}.embeddings.word_embeddings"
            del weights[f"{name}.rows"], weights[f"{name}.table.weight"]
            weights[f"{name}.weight"] = table.whole()
        return weights
