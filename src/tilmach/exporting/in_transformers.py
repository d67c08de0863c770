"""An export as transformers runs it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from tilmach.exporting.check import Ids
from tilmach.exporting.stock_checkpoint import prefix_options
from tilmach.exporting.stock_tokenizer import StockTokenizer
from tilmach.tokenizer.direction import Direction


def load_network(folder: Path) -> Any:
    return AutoModelForSeq2SeqLM.from_pretrained(folder)


class InTransformers:
    name = "transformers"
    hidden: Sequence[int] = ()

    def __init__(self, folder: Path, stock: StockTokenizer) -> None:
        self._stock, self._model = stock, load_network(folder)
        self._tokenizer: Any = AutoTokenizer.from_pretrained(folder)

    def encode(self, direction: Direction, texts: Sequence[str]) -> Ids:
        call = self._stock.call(direction)
        if call.src_lang:
            self._tokenizer.src_lang = call.src_lang
        framed = [call.before + text.strip() + call.after for text in texts]
        return list(self._tokenizer(framed, add_special_tokens=call.add_special_tokens).input_ids)

    def decode(self, token_lists: Ids) -> list[str]:
        return [self._tokenizer.decode(tokens, skip_special_tokens=True) for tokens in token_lists]

    def greedy(self, direction: Direction, sources: Ids, steps: int) -> Ids:
        inputs, start = self._tokenizer.pad({"input_ids": sources}, return_tensors="pt"), len(direction.prefix)
        found = self._model.generate(**inputs, **prefix_options(direction), num_beams=1, max_length=start + steps)
        rows = found[:, start:].tolist()
        return [row[: row.index(direction.eos) + 1] if direction.eos in row else row for row in rows]

    def log_probabilities(self, direction: Direction, source: list[int], written: list[int]) -> Tensor:
        read = torch.tensor([[*direction.prefix, *written[:-1]]])
        logits: Tensor = self._model(torch.tensor([source]), decoder_input_ids=read).logits[0, -len(written) :]
        return logits.log_softmax(1)[range(len(written)), written]
