"""A run folder: what was trained, from which base model, and the weights that it changed."""

import copy
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from tilmach.adapters.methods import adapt, fold_into_ffn
from tilmach.adapters.settings import AdapterSettings, Method
from tilmach.base.errors import ModelError
from tilmach.base.files import atomic_path, write_json
from tilmach.base.owned_folder import OwnedFolder, read_record
from tilmach.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tilmach.checkpoints.weights import first_row, loaded_dtype
from tilmach.model.seq2seq import Seq2Seq
from tilmach.model.spec import SCRATCH as SCRATCH
from tilmach.text.languages import Language, Languages, parse_language
from tilmach.tokenizer.alphabet import alphabet_of
from tilmach.tokenizer.extension import Extension
from tilmach.tokenizer.tokenizer import Tokenizer

FORMAT_VERSION = 2
_KEPT_TOKENS = "kept_tokens"


class Base(BaseModel):
    name: str
    revision: str | None
    fingerprint: str
    vocabularies: dict[str, str] = {}
    """The digests of a local model's vocabulary files. A hub model's revision pins its own."""


class Parent(BaseModel):
    name: str
    """Where the run lay from whose weights this one started. Nothing there is needed any more."""
    fingerprint: str


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    base: Base
    extension: Extension
    directions: list[tuple[str, str]]
    method: Method
    adapters: AdapterSettings
    """The whole design, so that a run never depends on what a method's name means later."""
    recipe: dict[str, Any]
    """The settings as given, which with the data's fingerprint identify the run."""
    data_fingerprints: list[str]
    chosen: dict[str, Any]
    """The values that were chosen for settings left open, so that a resumed run keeps them."""
    versions: dict[str, str]
    parent: Parent | None = None

    @property
    def languages(self) -> list[Languages]:
        """Those of each direction, as the corpus writes them."""

        def written(name: str) -> Language:
            return alphabet_of(language := parse_language(name), self.extension.alphabets).applied_to(language)

        return [(written(source), written(target)) for source, target in self.directions]


class Tuned(NamedTuple):
    model: Seq2Seq
    tokenizer: Tokenizer
    kept: Tensor | None
    """The output vocabulary, if it was trimmed."""


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic_path(path) as scratch:
        save_file(on_host, scratch, {"format": "pt", "notes": json.dumps(notes)})


def read_tensors(path: Path, advice: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            names, copied = file.keys(), os.name == "nt"  # Windows cannot replace or delete a file that is mapped.
            return {name: file.get_tensor(name).to(copy=copied) for name in names}, json.loads(file.metadata()["notes"])
    except (SafetensorError, ValueError, KeyError, TypeError):
        raise ModelError(f"{path} is damaged or cut short; {advice}.") from None


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.manifest_file = self.path / "run.json"
        self.weights_file = self.path / "weights.safetensors"
        self.checkpoint_file = self.path / "checkpoint.safetensors"
        self.scratch_base = self.path / "base"
        self.summary_file = self.path / "summary.json"
        self.measured_file = self.path / "summary.partial.json"
        self.on_all_checkpoint_file = self.path / "checkpoint.on-all.safetensors"
        self.trained_file = self.path / "trained.safetensors"
        self.held_out_file = self.path / "held-out.json"
        self.parent_copy = self.path / "parent"
        self.owned = OwnedFolder(self.manifest_file)

    def exists(self) -> bool:
        return self.manifest_file.is_file()

    def glossary_file(self, source: Language, target: Language) -> Path:
        return self.path / f"glossary.{source.tag}-{target.tag}.csv"

    def read_manifest(self) -> Manifest:
        manifest = read_record(Manifest, self.manifest_file, ModelError)
        if manifest.format_version == 1:
            manifest.extension = manifest.extension.model_copy(update={"by_character": True})
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self.manifest_file, manifest.model_dump(mode="json"))

    def open_base(self) -> Checkpoint:
        base = self.read_manifest().base
        if base.name != SCRATCH and base.revision is None and not Path(base.name).is_dir():
            raise ModelError(
                f"{self.path} was tuned from {base.name}, which is gone; "
                f"put its new path under base.name in {self.manifest_file}."
            )
        checkpoint = open_checkpoint(self.scratch_base if base.name == SCRATCH else base.name, base.revision)
        if checkpoint.fingerprint != base.fingerprint:
            raise ModelError(
                f"The weights of {base.name} have changed since {self.path} was tuned from them; "
                "restore the old ones, or train again."
            )
        found = checkpoint.vocabulary_digests() if base.vocabularies else {}
        if changed := [name for name, digest in base.vocabularies.items() if found.get(name) != digest]:
            raise ModelError(
                f"{changed[0]} of {base.name} has changed since {self.path} was tuned with it; "
                "restore the old one, or train again."
            )
        return checkpoint

    def write_weights(self, weights: Mapping[str, Tensor], kept: Tensor | None, notes: Mapping[str, Any]) -> None:
        """No weights at all stand for the untuned model."""
        write_tensors(self.weights_file, {**weights, **({} if kept is None else {_KEPT_TOKENS: kept})}, notes)

    def read_weights(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        if not self.weights_file.exists():
            raise ModelError(f"{self.path} has no weights yet; rerun its train command to finish it.")
        return read_tensors(self.weights_file, "restore it from a copy, or train again in a new folder")

    def load_model(self, base: Checkpoint, dtype: torch.dtype, extension: Extension | None = None) -> Tuned:
        """`extension` takes the place of the run's own, and must have been planned as an addition to it."""
        manifest, is_tuned = self.read_manifest(), bool(self.read_weights()[0])
        extension = manifest.extension if extension is None else extension
        base = base.extended(extension if is_tuned else extension.codes_only())
        model, kept = base.load_model(dtype), None
        if is_tuned:
            kept = self.load_into(model, adapt(model, manifest.adapters, base.added_rows), base)
            fold_into_ffn(model)
        return Tuned(model.eval().requires_grad_(False), base.tokenizer(), kept)

    def load_into(self, model: Seq2Seq, learned: Mapping[str, nn.Parameter], extended: Checkpoint) -> Tensor | None:
        """Give the run's values to what `adapt` returned, and return the output vocabulary if it was trimmed."""
        weights, own = self.read_weights()[0], self.read_manifest().extension
        kept = weights.pop(_KEPT_TOKENS, None)
        if grown := (own.codes, own.pieces) != (extended.extension.codes, extended.extension.pieces):
            weights |= with_rows_added(weights, model, extended.extended(own), extended)
        if {n: p.shape for n, p in learned.items()} != {n: w.shape for n, w in weights.items()}:
            raise ModelError(f"{self.weights_file} does not fit {self.manifest_file}; restore both from a copy.")
        for name, parameter in learned.items():
            parameter.data = weights[name].to(parameter.device, parameter.dtype, copy=True)
        model.settle_new_rows()
        if kept is not None and grown:  # Added rows come last, and are all kept.
            first = len(model.output_matrix) - extended.added_rows[model.output_table]
            kept = torch.cat([kept[kept < first], torch.arange(first, len(model.output_matrix))])
        return None if kept is None else kept.clone()


def with_rows_added(
    weights: Mapping[str, Tensor], model: Seq2Seq, earlier: Checkpoint, later: Checkpoint
) -> dict[str, Tensor]:
    """The tables among the `weights` of a run of `earlier`, grown to fit `model`, which `later` loaded.

    A new row starts from rows as the run left them, so a related language's code is the one that it learned.
    """
    grown = {}
    for table, count in later.added_rows.items():
        rows, had = model.get_parameter(table).detach(), earlier.added_rows[table]
        first, whole = len(rows) - count, table in weights
        name = table if whole else f"new_rows.{table}"
        old = weights.get(name, rows[:0])
        stock, added = (old if whole else rows)[:first], list(old[len(old) - had :].float())
        # New codes follow the old codes, and new pieces the old pieces.
        has_codes = table == "embedding" or not later.spec.target_vocab_size
        codes = range(*(len(each.extension.codes) * has_codes for each in (earlier, later)))
        for place in [*codes, *range(had + len(codes), count)]:
            added.insert(place, first_row(later.starts[table][place], stock, added))
        if added:
            grown[name] = torch.cat([stock, torch.stack(added)]) if whole else torch.stack(added)
    return grown


def as_reloaded(model: Seq2Seq, dtype: torch.dtype) -> Seq2Seq:
    """Return a model in training as `RunFolder.load_model` would give it: rounded to `dtype`, its adapters folded.

    Rounding can change a translation, so this is the model to validate. It shares every tensor that it can.
    """
    copies: dict[int, Any] = {id(buffer): buffer for buffer in model.buffers()}
    for name, weight in model.named_parameters():
        # The base model's matrices learn only under `full`. Adapters stay in float32.
        wanted = loaded_dtype(name, weight.shape, dtype) if model.embedding.requires_grad else weight.dtype
        copies[id(weight)] = nn.Parameter(weight.detach().to(wanted), requires_grad=False)
    reloaded = copy.deepcopy(model.eval(), copies)
    fold_into_ffn(reloaded)
    return reloaded
