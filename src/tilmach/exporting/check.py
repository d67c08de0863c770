"""Before an export gets its name, the other runtime must read, score and translate as the run does."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from tilmach.base.errors import TilmachError
from tilmach.base.progress import log
from tilmach.exporting.tuned_run import TunedRun
from tilmach.model.packed import Batch
from tilmach.tokenizer.direction import Direction
from tilmach.translation.pairs import protect_pair

HIDDEN = -1e4
"""A logit that is never chosen, and that float16 can hold."""
_FALLBACK = "The 2 small dogs are in the garden."
_TEXTS, _SENTENCES, _LONGEST, _STEPS = 200, 4, 64, 24
# transformers reads a few things otherwise in any model, such as "</s>" or a last zero-width space in the text.
# That earns a warning. A fault of the export shows in most sentences, or in the added pieces.
_ODD_SHARE = 0.25
_ROUNDING, _QUANTISATION = 0.01, 0.5
Ids = list[list[int]]


class ExportRuntime(Protocol):
    """An export in the other runtime."""

    name: str
    hidden: Sequence[int]
    """Rows whose logits the export itself lowers by `HIDDEN`."""

    def encode(self, direction: Direction, texts: Sequence[str]) -> Ids: ...

    def decode(self, token_lists: Ids) -> list[str]: ...

    def greedy(self, direction: Direction, sources: Ids, steps: int) -> Ids:
        """Return what it writes after the decoder's prefix, with the end token if it came."""

    def log_probabilities(self, direction: Direction, source: list[int], written: list[int]) -> Tensor:
        """Of each token of `written`, which follows the decoder's prefix."""


class Gaps(NamedTuple):
    """Between the two runtimes, in log-probability, for each token."""

    scores: Tensor
    choices: Tensor
    """How far the other runtime's choice is behind ours. Unlike comparing texts, this forgives a near tie."""


def check_tokens(run: TunedRun, runtime: ExportRuntime) -> None:
    pieces = run.tokenizer.extension.pieces
    # What a normaliser would strip or turn into a space shows only inside a word.
    added = [f"0{piece.text}0" if piece.kind in ("kept", "joiner") else piece.text for piece in pieces]
    added = [word for text in added if (word := text.replace("▁", " ").strip())]
    for direction in run.directions:
        sources, targets = zip(*_samples(run, direction), strict=True)
        for texts, share in ((added, 0), (sources, _ODD_SHARE)):
            both = zip(
                texts, direction.encode_sources(texts), runtime.encode(direction, texts) if texts else [], strict=True
            )
            # The same pieces in another order are an exact tie, such as "1 11" and "11 1".
            odd = [text for text, ours, theirs in both if ours[0] != theirs[0] or sorted(ours) != sorted(theirs)]
            if len(odd) > share * len(texts):
                raise _failure(runtime, f"cuts {odd[0]!r} into other tokens")
            if odd:
                log.warning(f"{runtime.name} cuts {len(odd)} of {len(texts)} test sentences otherwise: {odd[0]!r}")
        banned = set(direction.banned)
        written = [
            [row for row in rows if row not in banned] for rows in direction.target_subwords.encode([*targets, *added])
        ]
        for ours, theirs in zip(direction.decode(written), runtime.decode(written), strict=True):
            if ours.split() != theirs.split():
                raise _failure(runtime, f"writes {theirs!r} for {ours!r}")


def check_exact(run: TunedRun, runtime: ExportRuntime) -> None:
    check_tokens(run, runtime)
    gaps = _gaps(run, runtime)
    if not gaps.scores.max() <= _ROUNDING:
        raise _failure(runtime, f"scores a token differently, by {gaps.scores.max():.2g} in log-probability")
    if not gaps.choices.max() <= _ROUNDING:
        raise _failure(runtime, "translates a sample sentence differently")
    log.info("In %s, the model in float32 scores and translates sample sentences as the run does.", runtime.name)


def check_quantised(run: TunedRun, runtime: ExportRuntime, quantization: str) -> None:
    gaps = _gaps(run, runtime)
    moved, same = float(gaps.scores.mean()), float((gaps.choices <= _ROUNDING).float().mean())
    if not moved <= _QUANTISATION:
        raise TilmachError(
            f"In {quantization}, this model's log-probabilities move by {moved:.2g} a token, so nothing was written; "
            'export it with `quantization="float32"`.'
        )
    log.info(f"In {quantization}, log-probabilities move by {moved:.2f} a token, and {same:.0%} of choices stay.")


@torch.no_grad()
def _gaps(run: TunedRun, runtime: ExportRuntime) -> Gaps:
    scores, choices = [], []
    for direction in run.directions:
        texts, references = zip(*_samples(run, direction, _SENTENCES), strict=True)
        sources = direction.source_frame.around([rows[:_LONGEST] for rows in direction.source_subwords.encode(texts)])
        unwritable = set(run.never_written)
        expected = [
            [*[row for row in rows if row not in unwritable][:_STEPS], direction.eos]
            for rows in direction.target_subwords.encode(references)
        ]
        for source, reference, written in zip(
            sources, expected, runtime.greedy(direction, sources, _STEPS), strict=True
        ):
            if not written:
                raise _failure(runtime, "translates a sample sentence differently")
            logits = _logits(run, direction, source, written)
            logits[:, run.never_written] = -torch.inf
            choices.append(logits.amax(1) - logits[range(len(written)), written])
            logits = _logits(run, direction, source, reference)
            logits[:, list(runtime.hidden)] += HIDDEN
            ours = logits.log_softmax(1)[range(len(reference)), reference]
            scores.append((ours - runtime.log_probabilities(direction, source, reference)).abs())
    return Gaps(torch.cat(scores), torch.cat(choices))


def _logits(run: TunedRun, direction: Direction, source: list[int], written: list[int]) -> Tensor:
    return run.model.logits(Batch.of([source], [[*direction.prefix, *written]]))[len(direction.prefix) - 1 :]


def _samples(run: TunedRun, direction: Direction, most: int = _TEXTS) -> list[tuple[str, str]]:
    """Evenly spaced pairs of the run's test set, as the model saw them."""
    stem = f"test.{direction.source.tag}-{direction.target.tag}"
    files = [run.folder.path / f"{stem}.{side}.txt" for side in ("source", "reference")]
    sides = [file.read_text("utf-8", errors="replace").split("\n") if file.exists() else [] for file in files]
    pairs = [pair for pair in zip(*sides, strict=False) if all(pair)] or [(_FALLBACK, _FALLBACK)]
    return [protect_pair(direction, *pair) for pair in pairs[:: -(-len(pairs) // most)]]


def _failure(runtime: ExportRuntime, fault: str) -> TilmachError:
    return TilmachError(f"In {runtime.name} the exported model {fault}, so nothing was written.")
