"""What the learned metrics share: scoring each distinct pair once, with a model that can read it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import torch

from tilmach.base.errors import ModelError
from tilmach.base.progress import log, progress_bar

Pair = tuple[str, str]
"""A translation and its reference."""

_PAIRS_AT_ONCE = 256
_UNKNOWN_SHARE_TO_NOTE, _UNKNOWN_SHARE_TO_REFUSE, _FEWEST_UNKNOWN = 0.02, 0.25, 10


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


class Scorer(ABC):
    metric: ClassVar[str]
    model: torch.nn.Module
    unknown_id: int | None

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.signature = name, f"model:{name}" + (f"|revision:{revision[:8]}" if revision else "")
        self._known: dict[Pair, float] = {}
        self._checked: set[str] = set()

    @abstractmethod
    def encode(self, texts: list[str]) -> list[list[int]]:
        """Token ids, without special ones."""

    @abstractmethod
    def score_tokens(self, hypotheses: list[list[int]], references: list[list[int]]) -> list[float]: ...

    def score(self, hypotheses: list[str], references: Sequence[list[str]]) -> list[float]:
        """Each translation's score against the reference that suits it best."""
        rows = [
            [(hypothesis, reference) for reference in list(filter(None, own)) or [""]]
            for hypothesis, *own in zip(hypotheses, *references, strict=True)
        ]
        # Systems often agree on a sentence. Sorting puts texts of one length in one chunk, and so in one batch.
        new = sorted({pair for row in rows for pair in row} - self._known.keys(), key=lambda pair: (len(pair[1]), pair))
        self._check_readable({reference for _, reference in new})
        self.model.to(best_device())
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
