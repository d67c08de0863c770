"""The model families as data: their configs' defaults, their shapes, and what they call each weight."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tilmach.base.errors import ModelError
from tilmach.model.spec import Activation, ModelSpec, StackSpec

Config = Mapping[str, Any]


class Names(NamedTuple):
    """Our names and the checkpoint's. Several of theirs are stacked by rows into one of ours."""

    whole: Mapping[str, str]
    """Tensors, or modules with a weight and perhaps a bias. `{stack}` is `encoder` or `decoder`."""
    layer: str
    in_layer: Mapping[str, str]
    """Modules. `{ffn}` is the FFN's place among the layer's blocks."""
    unused: str
    """A pattern for stored tensors that transformers ignores or recomputes too."""


_BART_NAMES = Names(
    whole={
        "embedding": "model.shared.weight",
        "target_embedding": "model.decoder.embed_tokens.weight",
        "output": "lm_head.weight",
        "logits_bias": "final_logits_bias",
        "{stack}.positions": "model.{stack}.embed_positions.weight",
        "{stack}.embedding_norm": "model.{stack}.layernorm_embedding",
        "{stack}.final_norm": "model.{stack}.layer_norm",
    },
    layer="model.{stack}.layers.{depth}",
    in_layer={
        "self_attention.qkv": "self_attn.q_proj self_attn.k_proj self_attn.v_proj",
        "self_attention.out": "self_attn.out_proj",
        "self_attention.norm": "self_attn_layer_norm",
        "cross_attention.q": "encoder_attn.q_proj",
        "cross_attention.kv": "encoder_attn.k_proj encoder_attn.v_proj",
        "cross_attention.out": "encoder_attn.out_proj",
        "cross_attention.norm": "encoder_attn_layer_norm",
        "ffn.up": "fc1",
        "ffn.down": "fc2",
        "ffn.norm": "final_layer_norm",
    },
    unused=r"model\.(en|de)coder\.(version|embed_positions\.(weights?|_float_tensor))",
)
_T5_NAMES = Names(
    whole={
        "embedding": "shared.weight",
        "output": "lm_head.weight",
        "{stack}.relative_bias": "{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
        "{stack}.final_norm": "{stack}.final_layer_norm",
    },
    layer="{stack}.block.{depth}.layer",
    in_layer={
        "self_attention.qkv": "0.SelfAttention.q 0.SelfAttention.k 0.SelfAttention.v",
        "self_attention.out": "0.SelfAttention.o",
        "self_attention.norm": "0.layer_norm",
        "cross_attention.q": "1.EncDecAttention.q",
        "cross_attention.kv": "1.EncDecAttention.k 1.EncDecAttention.v",
        "cross_attention.out": "1.EncDecAttention.o",
        "cross_attention.norm": "1.layer_norm",
        "ffn.up": "{ffn}.DenseReluDense.wi",
        "ffn.gated_up": "{ffn}.DenseReluDense.wi_0 {ffn}.DenseReluDense.wi_1",
        "ffn.down": "{ffn}.DenseReluDense.wo",
        "ffn.norm": "{ffn}.layer_norm",
    },
    unused=r"decoder\.block\.0\.layer\.1\.EncDecAttention\.relative_attention_bias\.weight",
)


class Family(NamedTuple):
    names: Names
    defaults: Config
    """What transformers' config class assumes for a key that config.json lacks."""
    traits: Config
    """The fields of `ModelSpec` that no config mentions."""


_BART = {
    "vocab_size": 50265, "d_model": 1024, "max_position_embeddings": 1024, "activation_function": "gelu",
    "encoder_layers": 12, "encoder_attention_heads": 16, "encoder_ffn_dim": 4096,
    "decoder_layers": 12, "decoder_attention_heads": 16, "decoder_ffn_dim": 4096,
    "dropout": 0.1, "attention_dropout": 0.0, "activation_dropout": 0.0,
    "scale_embedding": False, "tie_word_embeddings": True, "pad_token_id": 1, "decoder_start_token_id": 2,
}  # fmt: skip
_M2M100 = _BART | {
    "vocab_size": 128112, "activation_function": "relu", "attention_dropout": 0.1, "scale_embedding": True,
}  # fmt: skip
_MARIAN = _BART | {
    "vocab_size": 58101, "pad_token_id": 58100, "decoder_start_token_id": 58100,
    "decoder_vocab_size": None, "share_encoder_decoder_embeddings": True,
}  # fmt: skip
_T5 = {
    "vocab_size": 32128, "d_model": 512, "d_kv": 64, "d_ff": 2048, "num_heads": 8, "num_layers": 6,
    "num_decoder_layers": None, "relative_attention_num_buckets": 32, "relative_attention_max_distance": 128,
    "dropout_rate": 0.1, "layer_norm_epsilon": 1e-6, "feed_forward_proj": "relu",
    "pad_token_id": 0, "decoder_start_token_id": None,
}  # fmt: skip
_MT5 = _T5 | {
    "vocab_size": 250112, "d_ff": 1024, "num_heads": 6, "num_layers": 8, "feed_forward_proj": "gated-gelu",
    "decoder_start_token_id": 0,
}  # fmt: skip

_LEARNED = {"positions": "learned", "embedding_norm": True, "logits_bias": True}
_POST_NORM = {"pre_norm": False, "final_norm": False, "logits_bias": True}
# T5 has no position limit, but it was trained on 512 tokens.
_RELATIVE = {
    "positions": "relative", "max_positions": 512, "rms_norm": True, "bias": False, "scale_attention": False,
    "final_dropout": True,
}  # fmt: skip

FAMILIES = {
    "bart": Family(_BART_NAMES, _BART, _LEARNED | _POST_NORM),
    "mbart": Family(_BART_NAMES, _BART | {"decoder_start_token_id": None}, _LEARNED),
    "m2m_100": Family(_BART_NAMES, _M2M100, {"positions": "fairseq_sinusoid"}),
    "marian": Family(_BART_NAMES, _MARIAN, _POST_NORM | {"positions": "marian_sinusoid"}),
    "t5": Family(_T5_NAMES, _T5, _RELATIVE),
    "mt5": Family(_T5_NAMES, _MT5, _RELATIVE),
}
"""By the config's `model_type`."""

_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu", "gelu": "gelu", "gelu_new": "gelu_new", "gelu_pytorch_tanh": "gelu_new",
    "swish": "swish", "silu": "swish",
}  # fmt: skip


def with_defaults(config: Config, model_name: str) -> Config:
    """Check what config.json says, and fill in what it leaves out."""
    kind = config.get("model_type")
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise ModelError(
            f"{model_name} is {f'a {kind} model' if kind else 'of no stated model_type'}; choose an mBART, "
            "NLLB, M2M100, OPUS-MT, BART, T5, mT5 or MADLAD model."
        )
    defaults = FAMILIES[kind].defaults
    full = {**defaults, **{key: value for key, value in config.items() if value is not None}}
    for key, default in defaults.items():
        if full[key] is not None and not _is_like(full[key], default, key):
            raise ModelError(f"The config.json of {model_name} has {key} = {full[key]!r}; correct that value.")
    if _activation_name(full) not in _ACTIVATIONS:
        raise ModelError(
            f"{model_name} uses the activation {_activation_name(full)}; "
            f"choose a model with one of {', '.join(_ACTIVATIONS)}."
        )
    return full


def _is_like(value: object, default: object, key: str) -> bool:
    if isinstance(default, float):
        return isinstance(value, int | float) and 0 <= value < 1
    if isinstance(default, bool | str):
        return isinstance(value, type(default))
    return isinstance(value, int) and value >= (0 if key.endswith("_id") else 1)


def _activation_name(config: Config) -> str:
    if FAMILIES[config["model_type"]].names is _BART_NAMES:
        return str(config["activation_function"])
    # In T5's configs alone, "gated-gelu" means the tanh approximation.
    name: str = config["feed_forward_proj"]
    return "gelu_new" if name == "gated-gelu" else name.removeprefix("gated-")


def model_spec(config: Config) -> ModelSpec:
    """`config` is what `with_defaults` returns."""
    family = FAMILIES[config["model_type"]]
    fields = _bart_fields(config) if family.names is _BART_NAMES else _t5_fields(config)
    activation = _ACTIVATIONS[_activation_name(config)]
    return ModelSpec(config["vocab_size"], config["d_model"], activation=activation, **fields, **family.traits)


def _bart_fields(config: Config) -> Config:
    def stack(name: str) -> StackSpec:
        heads = config[f"{name}_attention_heads"]
        return StackSpec(config[f"{name}_layers"], heads, config["d_model"] // heads, config[f"{name}_ffn_dim"])

    shared = config["model_type"] != "marian" or config["share_encoder_decoder_embeddings"]
    return {
        "encoder": stack("encoder"),
        "decoder": stack("decoder"),
        "max_positions": config["max_position_embeddings"],
        "embedding_scale": config["d_model"] ** 0.5 if config["scale_embedding"] else 1.0,
        "tied_output": config["tie_word_embeddings"],
        "target_vocab_size": None if shared else config["decoder_vocab_size"] or config["vocab_size"],
        **{rate: float(config[rate]) for rate in ("dropout", "attention_dropout", "activation_dropout")},
    }


def _t5_fields(config: Config) -> Config:
    # transformers 5 saves every T5 as "tied" and keeps the real difference in `scale_decoder_outputs`.
    tied = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
    tied = bool(tied) and config["model_type"] == "t5"
    shape = config["num_heads"], config["d_kv"], config["d_ff"]
    return {
        "encoder": StackSpec(config["num_layers"], *shape),
        "decoder": StackSpec(config["num_decoder_layers"] or config["num_layers"], *shape),
        "gated_ffn": config["feed_forward_proj"].startswith("gated-"),
        "norm_epsilon": config["layer_norm_epsilon"],
        "tied_output": tied,
        "output_scale": config["d_model"] ** -0.5 if tied else 1.0,
        "relative_buckets": config["relative_attention_num_buckets"],
        "relative_distance": config["relative_attention_max_distance"],
        **dict.fromkeys(("dropout", "attention_dropout", "activation_dropout"), float(config["dropout_rate"])),
    }


def stored_names(model_type: str, spec: ModelSpec, name: str) -> list[str]:
    """Return what a checkpoint calls the equal parts, in row order, of our tensor `name`."""
    names = FAMILIES[model_type].names
    if name == "embedding" and spec.target_vocab_size:
        return ["model.encoder.embed_tokens.weight"]
    if name in names.whole:
        return [names.whole[name]]
    stack, part, *rest = name.split(".")
    if part != "layers":
        return [".".join([names.whole[f"{{stack}}.{part}"].format(stack=stack), *rest])]
    depth, block, module, leaf = rest
    module = "gated_up" if module == "up" and spec.gated_ffn else module
    layer = names.layer.format(stack=stack, depth=depth)
    parts = names.in_layer[f"{block}.{module}"].format(ffn=1 if stack == "encoder" else 2)
    return [f"{layer}.{stored}.{leaf}" for stored in parts.split()]
