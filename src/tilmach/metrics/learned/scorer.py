"""What the learned metrics share: finding a model's files, batching, and scoring each distinct pair once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import torch
from huggingface_hub import hf_hub_download

from tilmach.errors import ModelError
from tilmach.progress import log, progress_bar

Pair = tuple[str, str]
"""A translation and its reference."""

_PAIRS_AT_ONCE, _BATCH_TOKENS = 256, 4096
_UNKNOWN_SHARE_TO_NOTE, _UNKNOWN_SHARE_TO_REFUSE, _FEWEST_UNKNOWN = 0.02, 0.25, 10


class Scorer(ABC):
    metric: ClassVar[str]
    model: torch.nn.Module
    unknown_id: int | None

    def __init__(self, name: str) -> None:
        self.name, self._folder, self._revision = name, Path(name).expanduser(), None
        self._known: dict[Pair, float] = {}
        self._checked: set[str] = set()
        self.config_file = self.find("config.json")
        if not self._folder.is_dir():
            # The hub's cache keeps a folder per commit, so every later file comes from the same one.
            self._revision = self.config_file.parent.name
        self.signature = f"model:{name}" + (f"|revision:{self._revision[:8]}" if self._revision else "")

    @abstractmethod
    def encode(self, texts: list[str]) -> list[list[int]]:
        """Token ids, without special ones."""

    @abstractmethod
    def score_tokens(self, hypotheses: list[list[int]], references: list[list[int]]) -> list[float]: ...

    def find(self, *choices: str) -> Path:
        """The first of these files that the model has."""
        for choice in choices:
            if (self._folder / choice).is_file():
                return self._folder / choice
            if not self._folder.is_dir():
                with suppress(Exception):  # The hub's HTTP clients share no error type.
                    return Path(hf_hub_download(self.name, choice, revision=self._revision))
        fault = "has no" if self._folder.is_dir() else "is not a folder, and Hugging Face did not supply its"
        raise ModelError(
            f"{self.name} {fault} {' or '.join(choices)}; "
            f'check the name and your connection, or name another model with `metrics="{self.metric}=MODEL"`.'
        )

    def score(self, hypotheses: list[str], references: Sequence[list[str]]) -> list[float]:
        """Each translation's score against the reference that suits it best."""
        rows = [
            [(hypothesis, reference) for reference in list(filter(None, own)) or [""]]
            for hypothesis, *own in zip(hypotheses, *references, strict=True)
        ]
        # Systems often agree on a sentence. Sorting puts texts of one length in one chunk, and so in one batch.
        new = sorted({pair for row in rows for pair in row} - self._known.keys(), key=lambda pair: (len(pair[1]), pair))
        self._check_readable({reference for _, reference in new})
        self.model.to("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")
        try:
            with torch.inference_mode(), progress_bar(f"Scoring with {self.name}") as show:
                for start in range(0, len(new), _PAIRS_AT_ONCE):
                    chunk = new[start : start + _PAIRS_AT_ONCE]
                    sides = (self.encode([pair[side] for pair in chunk]) for side in (0, 1))
                    self._known.update(zip(chunk, self.score_tokens(*sides), strict=True))
                    show((start + len(chunk)) / len(new), "")
        finally:
            self.model.cpu()  # The scorer is kept for the next system, and a study needs the GPU meanwhile.
        return [max(self._known[pair] for pair in row) for row in rows]

    def _check_readable(self, references: set[str]) -> None:
        """Unknown tokens all match one another, so a script that the model lacks would score high."""
        if not (unseen := references - self._checked):
            return
        tokens = [token for text in self.encode(list(unseen)) for token in text]
        unknown = sum(token == self.unknown_id for token in tokens)
        share = unknown / len(tokens) if unknown >= _FEWEST_UNKNOWN else 0
        found = f"{self.name} cannot read {share:.0%} of the references' tokens"
        if share > _UNKNOWN_SHARE_TO_REFUSE:
            raise ModelError(f'{found}; use chrf, or a model for that script: `metrics="{self.metric}=MODEL"`.')
        if share > _UNKNOWN_SHARE_TO_NOTE:
            log.warning("%s, and takes any two such tokens for the same.", found)
        self._checked |= unseen

    def batches(self, rows: Sequence[list[int]]) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Row numbers with their (rows, length) ids. A batch has one length, so it needs no padding or mask."""
        by_length: dict[int, list[int]] = {}
        for number, row in enumerate(rows):
            by_length.setdefault(len(row), []).append(number)
        device = next(self.model.parameters()).device
        for length, numbers in by_length.items():
            size = max(1, _BATCH_TOKENS // length)
            for batch in (numbers[start : start + size] for start in range(0, len(numbers), size)):
                yield batch, torch.tensor([rows[number] for number in batch], device=device)
