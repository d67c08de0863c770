"""BERTScore (Zhang et al., 2020): the F1 of matching each token with the most similar one on the other side."""

from pathlib import Path

import torch
from torch import Tensor

from tilmach.base.errors import InputError, ModelError
from tilmach.hub.encoders import Encoder, unpadded_batches, use_kernels
from tilmach.metrics.learned.scorer import Scorer, best_device

DEFAULT_MODEL = "google-bert/bert-base-multilingual-cased"
# The `bert-score` package's choices of layer, where they are not three quarters of the way up.
_LAYERS = {"xlm-roberta-large": 17, "distilbert-base-multilingual-cased": 5, "roberta-base": 10, "roberta-large": 17}
_WINDOW, _MOST_TOKENS = 510, 8192


class BertScore(Scorer):
    metric = "bertscore"

    def __init__(self, choice: str) -> None:
        name, at, given = choice.rpartition("@")
        if not (at and given.isdecimal()):
            name, given = choice, ""
        encoder = Encoder(name := name or DEFAULT_MODEL)
        super().__init__(name, encoder.revision)
        config, self._tokenizer, self._around = encoder.config, encoder.tokenizer, encoder.tokenizer("")["input_ids"]
        if len(self._around) != 2:
            raise ModelError(f"{name} is not an encoder like BERT; use one such as {DEFAULT_MODEL}.")
        depth = config.num_hidden_layers
        layer = int(given or _LAYERS.get(Path(name).name) or max(1, round(0.75 * depth)))
        if not 1 <= layer <= depth:
            raise ModelError(f"{name} has no layer {layer}; choose one from 1 to {depth}.")
        self.model, self.unknown_id = encoder.load(layers=layer).eval(), self._tokenizer.unk_token_id
        if best_device() == "cpu":
            use_kernels(self.model, wide=True)  # 8 bits would move the score's last digit.
        self.signature += f"|layer:{layer}|idf:no|rescaled:no"
        self._is_roberta = config.model_type == "roberta"
        # RoBERTa and XLM-R keep their first two positions for padding.
        positions = config.max_position_embeddings - 2 * (config.model_type not in ("bert", "distilbert"))
        self._window = min(_WINDOW, positions - 2)

    def encode(self, texts: list[str]) -> list[list[int]]:
        # RoBERTa has other tokens for a word that follows no space.
        texts = [" " + text if text and self._is_roberta else text for text in texts]
        rows: list[list[int]] = self._tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        for text, row in zip(texts, rows, strict=True):
            if len(row) > _MOST_TOKENS:
                raise InputError(
                    f"The line that starts {text[:30]!r} has {len(row):,} tokens, and BERTScore takes "
                    f"{_MOST_TOKENS:,}; score one sentence or paragraph a line."
                )
        return rows

    def score_tokens(self, hypotheses: list[list[int]], references: list[list[int]]) -> list[float]:
        vectors = self._embed([*hypotheses, *references])
        scores = []
        for pair in zip(hypotheses, references, strict=True):
            if not all(pair):
                scores.append(0.0)
                continue
            hypothesis, reference = (vectors[tuple(tokens)] for tokens in pair)
            # The start and end tokens may be matched, but do not count themselves.
            similarities = hypothesis @ reference.T
            precision, recall = similarities.amax(1)[1:-1].mean(), similarities.amax(0)[1:-1].mean()
            scores.append(float((2 * precision * recall / (precision + recall)).nan_to_num()))
        return scores

    def _embed(self, texts: list[list[int]]) -> dict[tuple[int, ...], Tensor]:
        """(tokens + 2, width) unit vectors of each text. One too long for the encoder is read window by window."""
        distinct = dict.fromkeys(map(tuple, filter(None, texts)))
        windows = [
            (text, text[at : at + self._window]) for text in distinct for at in range(0, len(text), self._window)
        ]
        start, end = self._around
        states: dict[int, Tensor] = {}
        for numbers, ids in unpadded_batches([[start, *window, end] for _, window in windows], self.model):
            units = torch.nn.functional.normalize(self.model(input_ids=ids).last_hidden_state, dim=-1)
            states.update(zip(numbers, units.cpu(), strict=True))
        vectors: dict[tuple[int, ...], Tensor] = {}
        for number, (text, _) in enumerate(windows):
            vectors[text] = torch.cat([vectors[text][:-1], states[number][1:]]) if text in vectors else states[number]
        return vectors
