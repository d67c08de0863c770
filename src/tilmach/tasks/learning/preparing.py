"""From what a user names to the settings and the three splits of a run."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tilmach.base.batched import grouped
from tilmach.base.errors import CorpusError, InputError
from tilmach.base.progress import warn_of
from tilmach.base.settings import read
from tilmach.formats.memory import sources_of
from tilmach.tasks.data.finding import Data
from tilmach.tasks.data.labels import labels_of
from tilmach.tasks.data.reading import DataOptions, TaskData, read_task
from tilmach.tasks.data.splits import group_of
from tilmach.tasks.examples import WORD_KINDS, Example, Kind
from tilmach.tasks.learning.search import open_settings
from tilmach.tasks.learning.settings import TaskSettings

MOST_LABELS = 2000
"""Far more than any of the six tasks has. Past it, the column is one of texts or ids."""


def settings_from(given: Mapping[str, Any]) -> TaskSettings:
    settings = read(TaskSettings, given)
    open_settings(settings)
    return settings


def prepare(
    kind: Kind,
    data: Data | TaskData,
    held_out: Mapping[str, Data | None],
    options: DataOptions,
    language: str | None,
    settings: TaskSettings,
) -> TaskData:
    if settings.all_subwords and kind not in WORD_KINDS:
        raise InputError(f"The labels of {kind} are not those of words; leave out `all_subwords`.")
    if named := {split: given for split, path in held_out.items() if (given := sources_of(path))}:
        files = [] if isinstance(data, Mapping | TaskData) else sources_of(data)
        if len(files) != 1 or Path(str(files[0])).is_dir():
            raise InputError("With `dev` or `test`, the data must be the one file to train on.")
        data = {"train": files, **named}
    if not isinstance(data, TaskData):
        data = read_task(kind, data, options.model_copy(update={"language": options.language or language}))
    task = data.with_splits(settings.seed)
    splits, notes = dict(task.splits), list(task.notes)
    for split, most in {"train": settings.max_train, "dev": settings.max_dev, "test": settings.max_test}.items():
        if most and most < len(splits[split]):
            notes.append(f"Of the {len(splits[split]):,} {split} examples, a sample of {most:,} is used.")
            splits[split] = _sample(kind, splits[split], most, settings.seed)
    check_learnable(kind, splits["train"])
    known = set(labels_of(kind, splits["train"]))
    if unseen := sorted(set(labels_of(kind, [*splits["dev"], *splits["test"]])) - known):
        notes.append(f"Labels that train lacks can never be predicted: {', '.join(unseen[:10])}.")
    warn_of(notes)
    return replace(task, splits=splits, notes=notes)


def check_learnable(kind: Kind, train: Sequence[Example]) -> None:
    labels, place = labels_of(kind, train), train[0].file or "The data"
    if kind == "qa" and not any(example.spans for example in train):
        raise CorpusError(f"{place} has no answers to learn from; say where they are with `label_column`.")
    if kind != "qa" and len(labels) < 2:
        raise CorpusError(f"{place} has only the label {''.join(labels)!r} to train on; a model needs two or more.")
    if len(labels) > MOST_LABELS:
        raise CorpusError(
            f"{place} has {len(labels):,} different labels, and the limit is {MOST_LABELS:,}; "
            "check `label_column` or `tag_column`."
        )


def _sample(kind: Kind, examples: Sequence[Example], size: int, seed: int) -> list[Example]:
    """In the examples' own order. Questions come by whole contexts, which are the costly part to translate."""
    groups = grouped((group_of(kind, each) if kind == "qa" else index, index) for index, each in enumerate(examples))
    shuffled = random.Random(seed).sample(list(groups.values()), len(groups))
    return [examples[index] for index in sorted([index for group in shuffled for index in group][:size])]
