"""BLEURT-20 (Pu et al., 2021), from the checkpoints that `bleurt-pytorch` converted, on transformers' BERT blocks."""

import pickle
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from sentencepiece import SentencePieceProcessor
from torch import Tensor, nn
from transformers.models.bert.configuration_bert import BertConfig
from transformers.models.bert.modeling_bert import BertEncoder, BertPooler

from tilmach.base.errors import ModelError
from tilmach.base.progress import log
from tilmach.hub.encoders import unpadded_batches
from tilmach.hub.store import CONFIG, Store
from tilmach.metrics.learned.scorer import Scorer

DEFAULT_MODEL = "lucadiliello/BLEURT-20"
_RENAMED = {"bleurt.": "", "embeddings.": "", "encoder.embedding_projection.": "projection."}
_SHAPE = {
    *("vocab_size", "max_position_embeddings", "type_vocab_size", "layer_norm_eps", "hidden_act"),
    *("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"),
}
_MOST_TOKENS = 512


class _Network(nn.Module):
    """BERT with narrower embeddings, and one output."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        config = BertConfig(**{name: value for name, value in settings.items() if name in _SHAPE})
        config._attn_implementation = "sdpa"
        narrow = settings.get("embedding_size")
        width = narrow or config.hidden_size
        self.word_embeddings = nn.Embedding(config.vocab_size, width)
        self.position_embeddings = nn.Embedding(config.max_position_embeddings, width)
        self.token_type_embeddings = nn.Embedding(config.type_vocab_size, width)
        self.LayerNorm = nn.LayerNorm(width, config.layer_norm_eps)
        self.projection = nn.Linear(width, config.hidden_size) if narrow else nn.Identity()
        self.encoder, self.pooler = BertEncoder(config), BertPooler(config)
        self.classifier = nn.Linear(config.hidden_size, 1)

    def forward(self, ids: Tensor, first_lengths: Tensor) -> Tensor:
        """(rows, length) ids, of which the first (rows,) are the reference's -> (rows,) scores."""
        positions = torch.arange(ids.shape[1], device=ids.device)
        segments = (positions >= first_lengths[:, None]).long()
        states = self.word_embeddings(ids) + self.token_type_embeddings(segments) + self.position_embeddings(positions)
        states = self.encoder(self.projection(self.LayerNorm(states))).last_hidden_state
        scores: Tensor = self.classifier(self.pooler(states))
        return scores[:, 0]


class Bleurt(Scorer):
    metric = "bleurt"

    def __init__(self, name: str) -> None:
        store = Store(name := name or DEFAULT_MODEL)
        super().__init__(name, store.revision)
        if (settings := store.read_json(CONFIG)).get("model_type") != "bleurt":
            raise ModelError(f"{name} is not a BLEURT-20 checkpoint; use one such as {DEFAULT_MODEL}.")
        pieces, file = store.require(["spm.model", "model.safetensors"], ["spm.model", "pytorch_model.bin"])
        try:
            self._pieces = SentencePieceProcessor(str(pieces))
            stored = torch.load(file, "cpu", weights_only=True) if file.suffix == ".bin" else load_file(file)
            with torch.device("meta"):
                network = _Network(settings)
            weights = {_renamed(key): value.float() for key, value in stored.items() if "position_ids" not in key}
            network.load_state_dict(weights, assign=True)
        except (OSError, EOFError, ValueError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
            raise ModelError(
                f"The files of {self.name} are damaged or do not fit together; fetch them again."
            ) from error
        self.model, self.unknown_id = network.eval().requires_grad_(False), self._pieces.unk_id()
        self._start, self._end = map(self._pieces.piece_to_id, ("[CLS]", "[SEP]"))
        if self.unknown_id in (self._start, self._end):
            raise ModelError(f"The spm.model of {self.name} is not BLEURT's, as it lacks [CLS] or [SEP]; replace it.")
        self._room = min(_MOST_TOKENS, network.position_embeddings.num_embeddings) - 3

    def encode(self, texts: list[str]) -> list[list[int]]:
        return list(self._pieces.encode(texts))

    def score_tokens(self, hypotheses: list[list[int]], references: list[list[int]]) -> list[float]:
        rows, first_lengths, cut = [], [], 0
        for hypothesis, reference in zip(hypotheses, references, strict=True):
            # As BLEURT defines it: the longer text loses its end first.
            kept = reference[: max(self._room - len(hypothesis), (self._room + 1) // 2)]
            rows.append([self._start, *kept, self._end, *hypothesis[: self._room - len(kept)], self._end])
            first_lengths.append(len(kept) + 2)
            cut += len(hypothesis) + len(reference) > self._room
        if cut:
            log.warning("Pairs whose ends go unread, since BLEURT takes %d tokens: %d.", self._room, cut)
        scores = torch.empty(len(rows))
        for numbers, ids in unpadded_batches(rows, self.model):
            scores[numbers] = self.model(ids, ids.new_tensor([first_lengths[n] for n in numbers])).cpu()
        return scores.tolist()


def _renamed(key: str) -> str:
    for old, new in _RENAMED.items():
        key = new + key.removeprefix(old) if key.startswith(old) else key
    return key
