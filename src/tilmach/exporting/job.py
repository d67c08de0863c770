"""`export`: a run as a stock checkpoint, checked in transformers before it gets its name."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch

from tilmach.checkpoints.checkpoint import Checkpoint
from tilmach.checkpoints.direction import Direction
from tilmach.checkpoints.families import stored_names
from tilmach.checkpoints.run_folder import RunFolder, write_tensors
from tilmach.errors import InputError, ModelError, TilmachError
from tilmach.files import write_json
from tilmach.model.packed import Batch
from tilmach.model.seq2seq import FeedForward, Seq2Seq
from tilmach.model.weights import Linear
from tilmach.text.languages import parse_language

_SAMPLE = "The 2 small dogs are in the garden."


def export(run: str | Path, *, output: str | Path, format: str = "hf") -> Path:
    """Write the run folder `run` to the new folder `output`, for transformers to load without Tilmach."""
    folder, output = RunFolder(run), Path(output)
    if format != "hf":
        raise InputError(f"There is no export format {format!r}; use hf.")
    if not folder.exists():
        raise ModelError(f"{run} is not a run folder; name one that `tilmach train` wrote.")
    if output.exists():
        raise InputError(f"{output} already exists; name a new folder with -o.")
    manifest = folder.read_manifest()
    if not manifest.adapters.folds:
        raise ModelError(
            f"The adapters of {run} have no place in a stock network; train with --method foldable, lora or full."
        )
    if manifest.extension.codes or manifest.extension.pieces:
        raise ModelError(
            f"{run} added codes or letters to its tokenizer, which cannot be exported; "
            "use it through Tilmach, or train with --no-add-letters in a language that the model has."
        )
    base = folder.open_base()
    model, tokenizer, kept = folder.load_model(base, torch.float32)
    if kept is not None:
        raise ModelError(f"{run} has a trimmed vocabulary, which a stock network cannot; train without --trim.")
    direction = tokenizer.direction(*map(parse_language, manifest.directions[0]))

    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=output.parent) as scratch:
        (draft := Path(scratch, "model")).mkdir()
        for file in base.tokenizer_files():
            shutil.copyfile(file, draft / file.name)
        write_tensors(draft / "model.safetensors", _stock_weights(model, base), {})
        write_json(draft / "config.json", _stock_config(model, base))
        write_json(draft / "generation_config.json", _generation_config(direction, base, manifest.recipe["beam"]))
        _check(draft, model, direction)
        return draft.rename(output)


def _stock_weights(model: Seq2Seq, base: Checkpoint) -> dict[str, torch.Tensor]:
    tensors = {name: tensor for name, tensor in model.state_dict().items() if ".low_rank." not in name}
    tensors |= {f"{n}.weight": layer.merged_weight() for n, layer in model.named_modules() if isinstance(layer, Linear)}
    weights: dict[str, torch.Tensor] = {}
    for name, tensor in tensors.items():
        parts = stored_names(base.config["model_type"], model.spec, name)
        chunks = [tensor[None]] if name == "logits_bias" else tensor.chunk(len(parts))
        weights |= {part: rows.clone() for part, rows in zip(parts, chunks, strict=True)}
    return weights


def _stock_config(model: Seq2Seq, base: Checkpoint) -> dict[str, Any]:
    config = {key: value for key, value in base.config.items() if key not in ("torch_dtype", "_name_or_path")}
    for name, stack in (("encoder", model.encoder), ("decoder", model.decoder)):
        # A folded adapter has widened it.
        width = next(ffn.down.weight.shape[1] for ffn in stack.modules() if isinstance(ffn, FeedForward))
        config["d_ff" if "d_ff" in config else f"{name}_ffn_dim"] = width
    return config | {"dtype": "float32"}


def _generation_config(direction: Direction, base: Checkpoint, beam: int) -> dict[str, Any]:
    start, *forced = direction.prefix
    return {
        "decoder_start_token_id": start,
        "forced_bos_token_id": forced[0] if forced else None,
        "eos_token_id": direction.eos,
        "pad_token_id": base.config["pad_token_id"],
        "suppress_tokens": [token for token in direction.banned if token not in forced],
        "max_length": direction.max_tokens,
        "num_beams": beam,
        "early_stopping": beam > 1,
    }


@torch.no_grad()
def _check(folder: Path, model: Seq2Seq, direction: Direction) -> None:
    from transformers import AutoModelForSeq2SeqLM

    sources, targets = direction.encode_sources([_SAMPLE]), direction.encode_targets([_SAMPLE])
    stock = AutoModelForSeq2SeqLM.from_pretrained(folder)
    theirs = stock(torch.tensor(sources), decoder_input_ids=torch.tensor(targets)[:, :-1]).logits[0]
    if not torch.allclose(model.logits(Batch.of(sources, targets)), theirs, atol=0.01, rtol=0.001):
        raise TilmachError("In transformers the exported model computes something else, so nothing was written.")
