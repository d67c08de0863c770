"""The one loader of Hugging Face encoders: for task models, word alignment, BERTScore and the semantic filter."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
import xxhash
from safetensors import SafetensorError
from transformers.activations import GELUActivation

from tilmach.base.batched import batched
from tilmach.base.errors import ModelError
from tilmach.hub.quiet import quiet
from tilmach.hub.store import CONFIG, WEIGHTS, Store, file_digest
from tilmach.kernels.cpu import processor, rowwise
from tilmach.kernels.cpu.matmul import PackedMatrix
from tilmach.kernels.cpu.program import run
from tilmach.kernels.cpu.simd import LANES
from tilmach.kernels.cpu.threads import fit_threads

_NO_STATED_LIMIT = 1 << 20
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 512, 4096


class Encoder:
    """A model's name, checked. Its weights are read anew for every model that is asked for."""

    def __init__(self, name: str | Path) -> None:
        self._store = Store(name)
        self.name, self.revision = self._store.name, self._store.revision
        self._options = {"revision": self.revision, "trust_remote_code": False}
        with self._explaining():
            self.config: Any = transformers.AutoConfig.from_pretrained(self.name, **self._options)
            # transformers would ask the hub for further files at every start, even for a fixed commit.
            here = all(map(self._store.has, ("tokenizer.json", "tokenizer_config.json")))
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                self.name, local_files_only=here, **self._options
            )
        if self.config.is_encoder_decoder:
            raise ModelError(f"{self.name} has a decoder; name an encoder such as BERT or XLM-R.")
        # With no files to read, transformers makes a tokenizer that knows its special tokens and nothing else.
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise ModelError(f"{self.name} has no tokenizer files; use a complete copy of the model.")
        # Missing weights are found now, before a folder is claimed or a data set translated.
        self._store.require(*([name] for name in WEIGHTS))

    @property
    def fingerprint(self) -> str:
        if self.revision:
            return self.revision
        folder = self._store.folder
        files = [folder / CONFIG, *folder.glob("*.safetensors"), *folder.glob("*.bin")]
        return xxhash.xxh3_128_hexdigest("".join(map(file_digest, sorted(files))).encode())

    def longest(self, wanted: int = _NO_STATED_LIMIT) -> int:
        """The most tokens of a window. RoBERTa and its kin keep two of their positions for padding."""
        positions = getattr(self.config, "max_position_embeddings", -1)
        return int(min(wanted, self.tokenizer.model_max_length, positions - 2 if positions > 0 else _NO_STATED_LIMIT))

    def own_labels(self) -> list[str]:
        return [str(label) for _, label in sorted(self.config.id2label.items())]

    def load(self, head: str = "", labels: Sequence[str] = (), layers: int | None = None) -> Any:
        """The model in float32, or its lowest `layers`.

        `head` ends the name of an `AutoModelFor` class. One that the files lack, or have in another size, is drawn
        from torch's seed.
        """
        with self._explaining():
            config = transformers.AutoConfig.from_pretrained(self.name, **self._options)
            if head:
                numbers = {label: number for number, label in enumerate(labels)}
                config.update({"id2label": dict(enumerate(labels)), "label2id": numbers, "problem_type": None})
            if layers:
                config.num_hidden_layers = layers
            model, loading = getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel").from_pretrained(
                self.name,
                config=config,
                dtype=torch.float32,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                **self._options,
            )
        # transformers fills in what it cannot find, and a partly random encoder would run without complaint.
        drawn = [*loading["missing_keys"], *(name for name, *_ in loading["mismatched_keys"])]
        body = f"{model.base_model_prefix}." if head else ""
        if any(name.startswith(body) and "pooler." not in name for name in drawn):
            raise ModelError(f"The weights of {self.name} do not fit its {CONFIG}; use a complete copy of the model.")
        return model

    def save(self, model: Any, weights: dict[str, torch.Tensor], folder: Path) -> None:
        with quiet():
            model.save_pretrained(folder, state_dict=weights)
            self.tokenizer.save_pretrained(folder)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            with quiet():
                yield
        except (OSError, ValueError, KeyError, ImportError, RuntimeError, SafetensorError) as error:
            cause = " ".join(str(error).strip().partition("\n")[0].split()).partition(". ")[0].rstrip(".")
            raise ModelError(f"The encoder {self.name} cannot be loaded ({cause}).") from error


def use_kernels(model: Any, *, wide: bool = False) -> None:
    """For inference on x86, give a float32 model's products and GELUs to the kernels. Elsewhere nothing changes."""
    for layer in model.modules() if processor.HAS_KERNELS and model.device.type == "cpu" else ():
        if type(layer) is torch.nn.Linear and not any(size % LANES for size in layer.weight.shape):
            matrix = PackedMatrix.of(layer.weight, wide=wide)
            layer.forward = partial(_product, matrix, layer.bias)  # type: ignore[method-assign]
        elif type(layer) is GELUActivation:
            layer.forward = _gelu  # type: ignore[method-assign, assignment]


def _gelu(x: torch.Tensor) -> torch.Tensor:
    if (width := x.shape[-1]) % LANES:
        return torch.nn.functional.gelu(x)
    rows, out, kind = x.contiguous().view(-1, width), x.new_empty(x.shape), rowwise.ACTIVATIONS.index("gelu")
    run(rowwise.activate, len(rows), rows, width, kind, 0, 0, 0, out.view(-1, width))
    return out


def _product(matrix: PackedMatrix, bias: torch.Tensor | None, x: torch.Tensor) -> torch.Tensor:
    out = x.new_empty(*x.shape[:-1], matrix.outputs)
    matrix.apply(x.contiguous().view(-1, matrix.inputs), bias, out.view(-1, matrix.outputs))
    return out


def unpadded_batches(rows: Sequence[list[int]], model: torch.nn.Module) -> Iterator[tuple[list[int], torch.Tensor]]:
    """Row numbers with their (rows, length) ids, on the model's device. A batch has one length, so needs no mask."""
    by_length: dict[int, list[int]] = {}
    for number, row in enumerate(rows):
        by_length.setdefault(len(row), []).append(number)
    device = next(model.parameters()).device
    budget = _CPU_BATCH_TOKENS if device.type == "cpu" else _GPU_BATCH_TOKENS
    for length, numbers in by_length.items():
        for batch in batched(numbers, max(1, budget // length)):
            fit_threads()
            yield batch, torch.tensor([rows[number] for number in batch], device=device)
