"""Random-weight checkpoints whose files look like the published ones: formats, names and config quirks.

Weight names and shapes come from transformers, so these can test Tilmach's loader.
"""

import json
import shutil
import zlib
from pathlib import Path

from standin_tokenizers import ENGLISH, write_json, write_tokenizer

FAMILIES = (
    "mbart-cc25", "mbart-50", "mbart-50-mmt", "nllb", "m2m100", "marian", "marian-big", "marian-multi",
    "marian-separate", "bart", "t5", "flan-t5", "mt5", "madlad",
)  # fmt: skip
"""Every one can translate English to German; the OPUS-MT ones, but for `marian-multi`, nothing else."""

_BART = {
    "d_model": 64, "encoder_layers": 2, "decoder_layers": 2, "encoder_attention_heads": 4,
    "decoder_attention_heads": 4, "encoder_ffn_dim": 128, "decoder_ffn_dim": 128, "dropout": 0.1,
    "max_position_embeddings": 1024, "is_encoder_decoder": True,
}  # fmt: skip
_FAIRSEQ = _BART | {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2, "scale_embedding": True}
_MBART = _FAIRSEQ | {
    "model_type": "mbart", "activation_function": "gelu",
    "normalize_before": True, "normalize_embedding": True,
    "add_final_layer_norm": True, "forced_eos_token_id": 2, "num_beams": 5, "max_length": 1024,
}  # fmt: skip
_MBART_50 = _MBART | {
    "decoder_start_token_id": 2, "tokenizer_class": "MBart50Tokenizer", "early_stopping": True,
    "max_length": 200, "transformers_version": "4.4.0.dev0",
}  # fmt: skip
_M2M = _FAIRSEQ | {
    "model_type": "m2m_100", "activation_function": "relu", "attention_dropout": 0.1,
    "decoder_start_token_id": 2, "max_length": 200,
}  # fmt: skip
_MARIAN = _BART | {
    "model_type": "marian", "activation_function": "swish", "scale_embedding": True, "num_beams": 6,
    "max_position_embeddings": 512, "max_length": 512, "static_position_embeddings": True,
    "normalize_before": False, "normalize_embedding": False,
}  # fmt: skip
_T5 = {
    "model_type": "t5", "d_model": 64, "d_kv": 16, "num_heads": 4, "d_ff": 128, "num_layers": 2,
    "decoder_start_token_id": 0, "pad_token_id": 0, "eos_token_id": 1, "is_encoder_decoder": True,
}  # fmt: skip
_GATED = _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_decoder_layers": 2}
CONFIGS = {
    "mbart-cc25": _MBART,
    "mbart-50": _MBART_50,
    "mbart-50-mmt": _MBART_50 | {"activation_function": "relu"},
    "nllb": _M2M | {"encoder_layerdrop": 0, "decoder_layerdrop": 0, "tokenizer_class": "NllbTokenizer"},
    "m2m100": _M2M | {"encoder_layerdrop": 0.05, "decoder_layerdrop": 0.05, "num_beams": 5},
    "marian": _MARIAN,
    "marian-big": _MARIAN | {
        "activation_function": "relu", "max_position_embeddings": 1024, "torch_dtype": "float16",
        "encoder_attention_heads": 2, "decoder_attention_heads": 2, "num_beams": 4,
    },
    "marian-multi": _MARIAN,
    "marian-separate": _MARIAN | {"share_encoder_decoder_embeddings": False},
    "bart": _FAIRSEQ | {
        "model_type": "bart", "scale_embedding": False, "decoder_start_token_id": 2, "forced_bos_token_id": 0,
    },
    "t5": _T5 | {"n_positions": 512},
    "flan-t5": _GATED | {"num_heads": 3, "n_positions": 512},
    "mt5": _GATED | {"model_type": "mt5", "num_heads": 3, "tokenizer_class": "T5Tokenizer"},
    "madlad": _GATED | {"d_kv": 32, "pad_token_id": 1, "eos_token_id": 2, "n_positions": 512},
}  # fmt: skip


def bart_shape(width, layers, heads):
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    return {"d_model": width} | {f"{s}_{k}": v for s in ("encoder", "decoder") for k, v in sizes.items()}


_FULL_SIZE = {"mbart-50-mmt": bart_shape(1024, 12, 16), "marian": bart_shape(512, 6, 8)}
_BIN_ONLY = {"mbart-cc25", "mbart-50", "nllb", "m2m100", "marian", "marian-multi", "mt5"}
_BEFORE_TORCH_1_6 = {"mbart-cc25", "marian"}


def build(family, folder, *, full_size=False):
    """Write one of `FAMILIES` into `folder`, and return it. `full_size` downloads XLM-R's subword model."""
    if full_size and family not in _FULL_SIZE:
        raise ValueError(f"Only {' and '.join(_FULL_SIZE)} come in full size.")
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config = CONFIGS[family] | (_FULL_SIZE[family] if full_size else {})
    config |= write_tokenizer(family, config["model_type"], folder, full_size)
    write_json(folder / "config.json", config)
    _write_weights(family, folder, config)
    return folder


def build_round(published, folder):
    """Give the `published` files of an OPUS-MT model a tiny network in `folder`, and return that."""
    from safetensors.torch import save_model
    from transformers import AutoConfig, AutoModelForSeq2SeqLM

    for file in published.iterdir():
        shutil.copyfile(file, folder / file.name)
    shape = bart_shape(16, 1, 2) | {"num_hidden_layers": 1}
    write_json(folder / "config.json", json.loads((published / "config.json").read_bytes()) | shape)
    save_model(AutoModelForSeq2SeqLM.from_config(AutoConfig.from_pretrained(folder)), folder / "model.safetensors")
    return folder


def _write_weights(family, folder, config):
    import torch
    from safetensors.torch import save_file
    from transformers import AutoConfig, AutoModelForSeq2SeqLM

    with torch.device("meta"):
        model = AutoModelForSeq2SeqLM.from_config(AutoConfig.from_pretrained(folder))
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    tables = [name for name in shapes if name.endswith(("shared.weight", "embed_tokens.weight", "lm_head.weight"))]
    own_tables = {
        "marian-separate": ["model.encoder.embed_tokens.weight", "model.decoder.embed_tokens.weight"],
        "madlad": ["decoder.embed_tokens.weight", "lm_head.weight"],
        "bart": ["model.decoder.embed_tokens.weight"],
    }.get(family, tables[:1] if config.get("tie_word_embeddings", True) else [tables[0], "lm_head.weight"])

    generator = torch.Generator().manual_seed(zlib.crc32(family.encode()))
    weights = {
        name: _random_weight(name, shape, config, generator)
        for name, shape in shapes.items()
        if (name in own_tables or name not in tables) and not ("marian" in family and "embed_positions" in name)
    }
    _make_output_varied(weights, own_tables, folder, config)
    if family == "t5":  # a leftover that t5-small carries too
        weights["decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"] = torch.ones(32, 4)
    if family == "marian-big":
        weights = {name: tensor.half() for name, tensor in weights.items()}

    if family in _BIN_ONLY:
        weights = dict.fromkeys(tables, weights[own_tables[0]]) | weights
        zipped = family not in _BEFORE_TORCH_1_6
        torch.save(weights, folder / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    else:
        save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})


def _random_weight(name, shape, config, generator):
    import torch

    noise = torch.randn(shape, generator=generator)
    width = config["d_model"]
    if name == "final_logits_bias":
        return noise * (0.3 if config["model_type"] == "marian" else 0)
    if len(shape) == 1:
        return 1 + 0.1 * noise if name.endswith("weight") else 0.02 * noise
    if "relative_attention_bias" in name or "embed_positions" in name:
        return noise if config["model_type"] != "bart" else noise * 0.2
    if name.endswith(("shared.weight", "embed_tokens.weight")) and "t5" in config["model_type"]:
        return noise.mul_(2)
    if name.endswith(("shared.weight", "embed_tokens.weight", "lm_head.weight")):
        return noise.mul_(2 * width**-0.5)
    # Sharp attention makes the output depend on the input. T5 leaves the usual scaling to its weights.
    gain = 2 if name.endswith("q_proj.weight") else 2 * config["d_kv"] ** -0.5 if name.endswith(".q.weight") else 1
    if name.endswith(("out_proj.weight", ".o.weight")):  # After a post-norm, a loud one would drown the token.
        gain = 0.7 if config["model_type"] in ("marian", "bart") else 2
    return noise.mul_(gain * shape[1] ** -0.5)


def _make_output_varied(weights, own_tables, folder, config):
    """Left alone, a random decoder says one token over and over, and ends at once or never."""
    import torch
    from transformers import AutoConfig, AutoModelForSeq2SeqLM

    from tilmach.checkpoints.checkpoint import open_checkpoint
    from tilmach.text.languages import parse_language

    # A tied output matrix favours the token just read, unless the last norm flips some signs.
    last = f"model.decoder.layers.{config.get('decoder_layers', 0) - 1}.final_layer_norm.weight"
    norms = "decoder.final_layer_norm.weight", "model.decoder.layer_norm.weight", last
    next(weights[name] for name in norms if name in weights)[::2] *= -1
    output, eos = weights[own_tables[-1]], config["eos_token_id"]
    if config["model_type"] == "marian":
        output[config["pad_token_id"]] = 0
    if config["d_model"] > 64:
        return

    direction = open_checkpoint(folder).tokenizer().direction(parse_language("en"), parse_language("de"))
    [pieces] = direction.source_subwords.encode([" ".join(ENGLISH[:5])])
    source = torch.tensor(direction.source_frame.around([pieces[at : at + 10] for at in range(0, 144, 6)]))
    prefix = torch.tensor([direction.prefix] * len(source))
    with torch.random.fork_rng():
        model = AutoModelForSeq2SeqLM.from_config(AutoConfig.from_pretrained(folder), dtype="float32").eval()
    model.lm_head = torch.nn.Identity()  # so that the "logits" are the decoder's states
    model.final_logits_bias = torch.zeros(1)

    @torch.no_grad()
    def greedy_run():
        """The states (sentences, steps, width) of a search that never ends, and each step's best logit."""
        model.load_state_dict({k: v for k, v in weights.items() if k != "final_logits_bias"}, strict=False)
        memory, tokens, steps = (model.get_encoder()(source)[0],), prefix, []
        for _ in range(12):
            result = model(encoder_outputs=memory, decoder_input_ids=tokens, use_cache=False)
            state = result.logits[:, -1:]
            logits = (state @ output.T).index_fill(2, torch.tensor([eos, *direction.banned]), -torch.inf)
            best, token = logits.max(2)
            tokens = torch.cat([tokens, token], 1)
            steps.append((state, best))
        return [torch.cat(parts, 1) for parts in zip(*steps, strict=True)]

    # Hide from the output matrix what all states share, and aim the end token at what changes later on.
    states, _ = greedy_run()
    common = torch.nn.functional.normalize(states.mean((0, 1)), dim=0)
    output -= torch.outer(output @ common, common)
    states, _ = greedy_run()
    late = states[:, 4:].mean((0, 1)) - states[:, :2].mean((0, 1))
    common = torch.nn.functional.normalize(states[:, :2].mean((0, 1)), dim=0)
    late -= common * (late @ common)
    output[eos] = late * output[eos].norm() / late.norm()
    for _ in range(2):  # Half of the sentences should end. The row is an input too, hence a second round.
        states, best = greedy_run()
        output[eos] /= ((states @ output[eos]) / best).amax(1).median()
