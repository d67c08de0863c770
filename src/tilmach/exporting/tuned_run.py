"""A run, loaded for export: a network with its adapters folded away, and what is known about it."""

import torch

from tilmach.checkpoints.export_notes import FILLER
from tilmach.tokenizer.tokenizer import TokenizerSide
from tilmach.training.summary import TrainSummary
from tilmach.translation.loading import SavedRun


class TunedRun:
    def __init__(self, folder: SavedRun) -> None:
        self.folder, self.manifest, self.base = folder, folder.read_manifest(), folder.open_base()
        self.model, self.tokenizer, kept = folder.load_model(self.base, torch.float32)
        self.summary = TrainSummary.read(folder.summary_file) if folder.summary_file.exists() else None
        """None while the run is unfinished."""
        folder.warn_of_state()
        self.directions = [self.tokenizer.direction(*pair) for pair in folder.directions]
        self.source_tokens, self.target_tokens = _tokens(self.tokenizer.source), _tokens(self.tokenizer.target)
        self.kept: list[int] | None = None if kept is None else kept.tolist()
        """The output vocabulary, if it was trimmed."""
        rows, banned = set(range(len(self.target_tokens))), self.directions[0].banned
        self.trimmed_away = [] if self.kept is None else sorted(rows.difference(self.kept, banned))
        """Text tokens that the run never learned to score low, since its output layer lacked them."""
        self.never_written = sorted({*banned, *self.trimmed_away})


def _tokens(side: TokenizerSide) -> list[str]:
    """A distinct name for every row of its table."""
    specials = {row: token for token, row in side.specials.items()}
    return [name or specials.get(row, FILLER.format(row)) for row, name in enumerate(side.subwords.names)]
