"""A run, loaded for export: a network with its adapters folded away, and what is known about it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch

from tilmach.checkpoints.checkpoint import Checkpoint
from tilmach.checkpoints.export_notes import FILLER
from tilmach.checkpoints.run_folder import Manifest
from tilmach.model.seq2seq import Seq2Seq
from tilmach.tokenizer.direction import Direction
from tilmach.tokenizer.tokenizer import Tokenizer, TokenizerSide
from tilmach.training.summary import TrainSummary
from tilmach.translation.loading import SavedRun


@dataclass(frozen=True, eq=False)
class TunedRun:
    folder: SavedRun
    manifest: Manifest
    summary: TrainSummary | None
    """None while the run is unfinished."""
    base: Checkpoint
    model: Seq2Seq
    tokenizer: Tokenizer
    kept: list[int] | None
    """The output vocabulary, if it was trimmed."""

    @classmethod
    def load(cls, folder: SavedRun) -> Self:
        base = folder.open_base()
        model, tokenizer, kept = folder.load_model(base, torch.float32)
        summary = TrainSummary.read(folder.summary_file) if folder.summary_file.exists() else None
        folder.warn_of_state()
        kept_tokens = None if kept is None else kept.tolist()
        return cls(folder, folder.read_manifest(), summary, base, model, tokenizer, kept_tokens)

    @cached_property
    def directions(self) -> list[Direction]:
        return [self.tokenizer.direction(*pair) for pair in self.folder.directions]

    @property
    def beam(self) -> int:
        return int(self.manifest.recipe["beam"])

    @cached_property
    def source_tokens(self) -> list[str]:
        """A distinct name for every row of the encoder's table; likewise `target_tokens`."""
        return _tokens(self.tokenizer.source)

    @cached_property
    def target_tokens(self) -> list[str]:
        return _tokens(self.tokenizer.target)

    @cached_property
    def trimmed_away(self) -> list[int]:
        """Text tokens that the run never learned to score low, since its output layer lacked them."""
        if self.kept is None:
            return []
        return sorted(set(range(len(self.target_tokens))).difference(self.kept, self.directions[0].banned))

    @cached_property
    def never_written(self) -> list[int]:
        return sorted({*self.directions[0].banned, *self.trimmed_away})


def _tokens(side: TokenizerSide) -> list[str]:
    specials = {row: token for token, row in side.specials.items()}
    return [name or specials.get(row, FILLER.format(row)) for row, name in enumerate(side.subwords.names)]
