"""Keeps each sentence's own tokens within reach of a trimmed vocabulary, so that names can be copied."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tilmach.model.packed import to_device
from tilmach.model.seq2seq import Seq2Seq
from tilmach.search.beams import Ints


def logits_of(model: Seq2Seq, states: Tensor, tokens: Tensor) -> Tensor:
    """(rows, n): the logits of each row's own `tokens`, whether or not a trimmed vocabulary has them."""
    logits = (F.embedding(tokens, model.output_matrix) * states[:, None].float()).sum(2) * model.spec.output_scale
    return logits if model.logits_bias is None else logits + model.logits_bias[tokens]


class SourceTokens:
    def __init__(self, model: Seq2Seq, offered: Sequence[int], slots: int, longest: int) -> None:
        """`offered` are the tokens that need no help: the kept ones, and the banned."""
        self._model = model
        self._missing = np.full(model.spec.vocab_size, model.target_embedding is None)
        self._missing[[token for token in offered if token < model.spec.vocab_size]] = False
        self._tokens = np.zeros((slots, longest), np.int64)
        self._counts = np.zeros(slots, np.int64)

    def admit(self, slot: int, source: Sequence[int]) -> None:
        distinct = np.unique(source)
        missing = distinct[self._missing[distinct]]
        self._tokens[slot, : len(missing)], self._counts[slot] = missing, len(missing)

    def logits(self, states: Tensor, slots: Ints) -> tuple[Tensor, Tensor]:
        """(rows, n) logits and tokens; minus infinity where a sentence has fewer than n."""
        model, most = self._model, int(self._counts[slots].max())
        tokens = to_device(self._tokens[slots, :most], model.device)
        absent = to_device(np.arange(most) >= self._counts[slots, None], model.device)
        return logits_of(model, states, tokens).masked_fill(absent, -torch.inf), tokens
