"""A run's network and generation settings, in the files that transformers reads."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import Tensor

from tilmach.base.files import write_json
from tilmach.checkpoints.export_notes import NOTES, ExportNotes
from tilmach.checkpoints.run_folder import write_tensors
from tilmach.checkpoints.weights import stored_weights
from tilmach.exporting.stock_tokenizer import StockTokenizer
from tilmach.exporting.tuned_run import TunedRun
from tilmach.hub.store import CONFIG
from tilmach.model.seq2seq import FeedForward
from tilmach.model.weights import Linear
from tilmach.tokenizer.direction import Direction

_CLASSES = {
    "bart": "BartForConditionalGeneration", "mbart": "MBartForConditionalGeneration", "marian": "MarianMTModel",
    "m2m_100": "M2M100ForConditionalGeneration", "t5": "T5ForConditionalGeneration",
    "mt5": "MT5ForConditionalGeneration",
}  # fmt: skip
# Where the base model came from, and how it generated, which older configs say too.
_LEFT_OUT = {
    "torch_dtype", "_name_or_path", "auto_map", "task_specific_params", "prefix", "num_beams", "max_length",
    "min_length", "early_stopping", "length_penalty", "no_repeat_ngram_size", "repetition_penalty", "do_sample",
    "bad_words_ids", "forced_bos_token_id", "forced_eos_token_id", "force_bos_token_to_be_generated",
}  # fmt: skip


def write_checkpoint(folder: Path, run: TunedRun, tokenizer: StockTokenizer) -> None:
    tokenizer.write(folder)
    write_tensors(folder / "model.safetensors", _weights(run), {})
    write_json(folder / CONFIG, _config(run) | {"tokenizer_class": tokenizer.class_name})
    write_json(folder / "generation_config.json", _generation_config(run))
    notes = ExportNotes(
        directions=run.manifest.directions,
        kept_tokens=run.kept,
        alphabets=run.tokenizer.alphabets,
        by_character=run.tokenizer.by_character,
    )
    write_json(folder / NOTES, notes.model_dump())


def prefix_options(direction: Direction) -> dict[str, int]:
    """The arguments of `generate` that make the decoder start as it was trained to."""
    return dict(zip(("decoder_start_token_id", "forced_bos_token_id"), direction.prefix, strict=False))


def _weights(run: TunedRun) -> dict[str, Tensor]:
    model, config = run.model, run.base.config
    state = {n: t for n, t in model.state_dict().items() if ".low_rank." not in n and not n.startswith("new_rows.")}
    state |= {f"{n}.weight": layer.merged_weight() for n, layer in model.named_modules() if isinstance(layer, Linear)}
    weights = stored_weights(config["model_type"], model.spec, state)
    if "model.shared.weight" in weights and not config["tie_word_embeddings"]:
        # transformers then ties nothing, not even the encoder's table to the decoder's.
        weights |= {f"model.{stack}.embed_tokens.weight": model.embedding.clone() for stack in ("encoder", "decoder")}
    return weights


def _config(run: TunedRun) -> dict[str, Any]:
    model, spec = run.model, run.model.spec
    config = {key: value for key, value in run.base.config.items() if key not in _LEFT_OUT and value is not None}
    is_t5 = spec.positions == "relative"
    for name, stack in (("encoder", model.encoder), ("decoder", model.decoder)):
        # A folded adapter has widened it.
        width = next(ffn.down.weight.shape[1] for ffn in stack.modules() if isinstance(ffn, FeedForward))
        config["d_ff" if is_t5 else f"{name}_ffn_dim"] = width
    if not is_t5:  # CTranslate2's converter reads these, and transformers no longer supplies them.
        config |= {"normalize_before": spec.pre_norm, "normalize_embedding": spec.embedding_norm}
    if config["model_type"] == "marian":
        config["decoder_vocab_size"] = spec.output_size
    return config | {
        "architectures": [_CLASSES[config["model_type"]]],
        "vocab_size": spec.vocab_size,
        "decoder_start_token_id": run.directions[0].prefix[0],
        "eos_token_id": run.directions[0].eos,
        "forced_eos_token_id": None,
        "dtype": "float32",
        "transformers_version": version("transformers"),
    }


def _generation_config(run: TunedRun) -> dict[str, Any]:
    first, beam = run.directions[0], run.manifest.recipe["beam"]
    settings = {
        **prefix_options(first),
        "eos_token_id": first.eos,
        "pad_token_id": run.base.config["pad_token_id"],
        "max_length": first.max_tokens,
        "num_beams": beam,
        "early_stopping": beam > 1,
        # Unlike `suppress_tokens`, these give way to a forced first token.
        "bad_words_ids": [[token] for token in first.banned],
    }
    return settings | ({"suppress_tokens": run.trimmed_away, "renormalize_logits": True} if run.trimmed_away else {})
