"""A task model's folder: a stock Hugging Face model, and one small file that says what it is for."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tilmach.checkpoints.run_folder import RunFolder
from tilmach.errors import InputError, ModelError
from tilmach.files import write_json
from tilmach.tasks.examples import Kind
from tilmach.training.claim import check_free, locked

FORMAT_VERSION = 1
CARD = "tilmach_task.json"
WORK = "unfinished"
"""Holds checkpoints and translations until the model is tested."""


class Route(BaseModel):
    """How text gets into the language that the model reads."""

    source: str
    translator: str | None
    """None for one that was given as an object."""
    beam: int
    aligner: str | None = None


class Trial(BaseModel):
    settings: dict[str, Any]
    dev_score: float
    by_epoch: list[float]
    seconds: float
    examples_per_second: float


class Baseline(BaseModel):
    name: str
    scores: dict[str, float]


class TaskSummary(BaseModel):
    kind: Kind
    encoder: str
    examples: dict[str, int]
    """In each split, as used: for a translated model, train and dev without those whose labels found no place."""
    metric: str
    """The key in `scores` by which epochs and trials were chosen."""
    scores: dict[str, float]
    """On the test examples, against their own gold labels."""
    by_class: dict[str, dict[str, float]]
    baseline: Baseline
    class_weights: dict[str, float]
    best_trial: int
    trials: list[Trial]
    seconds: dict[str, float]
    """Translating train and dev, training, and predicting the test examples with their translation."""
    device: str
    precision: str
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


class Card(BaseModel):
    format_version: int = FORMAT_VERSION
    kind: Kind
    language: str | None
    """What the model reads."""
    route: Route | None
    social: bool
    max_tokens: int
    identity: dict[str, Any]
    """All that the weights depend on, by which a repeated command knows its own run."""
    labels: list[str] = []
    word_punctuation: str = ""
    """Marks that were letters of the training data's words, and so are in raw text."""
    longest_answer: int = 0
    may_abstain: bool = False
    translation_seconds: float = 0
    trials: list[Trial] = []
    summary: TaskSummary | None = None

    def write(self, folder: Path) -> None:
        write_json(folder / CARD, self.model_dump(mode="json"))


def read_card(folder: Path) -> Card:
    if not (file := folder / CARD).is_file():
        raise ModelError(f"{folder} is not a task model; name a folder that `tilmach task train` wrote.")
    try:
        stored = json.loads(file.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise ModelError(f"{folder} was written by a newer Tilmach; upgrade to open it.")
        return Card.model_validate(stored)
    except (ValueError, KeyError, TypeError):
        raise ModelError(f"{file} is damaged; restore it from a copy.") from None


def check_output(folder: Path, marker: str = CARD) -> RunFolder:
    """Refuse a folder that holds other things than ours, which the file `marker` tells."""
    run = RunFolder(folder)
    run.manifest_file = folder / marker
    check_free(run)
    return run


@contextmanager
def claim(folder: Path, wanted: Card, advice: str) -> Iterator[Card]:
    """Hold the folder against other processes, and yield its card: `wanted`, or that of the same run from before."""
    is_new = not folder.exists()
    with locked(run := check_output(folder)):
        card = read_card(folder) if run.exists() else wanted
        has_learned = card.trials or any((folder / WORK).glob("*/*.safetensors"))
        for key, value in wanted.identity.items():
            if (before := card.identity.get(key)) != value and has_learned:
                cause = f"another {key}" if isinstance(value, str | list) else f"its {key} is {before}, not {value}"
                raise InputError(f"{folder} holds a different run ({cause}); {advice}.")
            card = card if before == value else wanted
        card.write(folder)
        try:
            yield card
        except InputError:
            if is_new and not card.trials:
                shutil.rmtree(folder, ignore_errors=True)
            raise
