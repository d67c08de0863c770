"""The sentences that a run and its ancestors trained on, kept as hashes, so that any test set can be checked."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from tilmach.checkpoints.run_folder import RunFolder, read_tensors, write_tensors
from tilmach.corpus.corpus import Pair
from tilmach.corpus.overlap import text_signatures
from tilmach.text.languages import Languages

_ADVICE = "restore it from a copy, or delete it"


def keep_trained(run: RunFolder, files: Iterable[tuple[str, Path]], parent: RunFolder | None) -> None:
    """`files` hold hashes, each for the language whose code comes with it."""
    earlier, notes = _read(parent) if parent else ({}, {"complete": True})
    parts = defaultdict(list, {code: [hashes.numpy()] for code, hashes in earlier.items()})
    for code, file in files:
        parts[code].append(np.fromfile(file, np.int64))
    merged = {code: torch.from_numpy(np.unique(np.concatenate(each))) for code, each in parts.items()}
    write_tensors(run.trained_file, merged, notes)


def _read(run: RunFolder) -> tuple[dict[str, torch.Tensor], dict[str, bool]]:
    return read_tensors(run.trained_file, _ADVICE) if run.trained_file.exists() else ({}, {"complete": False})


def exposure_note(run: RunFolder, name: str, pairs: Sequence[Pair], languages: Languages, kind: str = "test") -> str:
    """A sentence if the run, called `name`, has trained on some of `pairs`, or may have."""
    (trained, notes), seen = _read(run), np.zeros(len(pairs), np.bool_)
    for side, language in enumerate(languages):
        if language.code in trained:
            hashes = text_signatures((str(pair[side]) for pair in pairs), language, close=False).hashes
            seen |= np.isin(hashes, trained[language.code].numpy())
    if seen.any():
        first = pairs[int(seen.argmax())]
        return (
            f"{seen.sum():,} of the {len(pairs):,} {kind} pairs share a sentence with what {name} was trained on, "
            f"so its scores on them are too high (the first is {first.file}, line {first.line})."
        )
    unknown = f"There is no full record of what {name} was trained on, so the {kind} pairs may have been part of it."
    return "" if notes["complete"] else unknown
