"""The checkpoint that a run starts from: pretrained with whatever its languages need added, or from scratch."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from tilmach.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tilmach.checkpoints.extension import Extension
from tilmach.checkpoints.planning import plan_extension
from tilmach.checkpoints.run_folder import SCRATCH, RunFolder
from tilmach.checkpoints.scratch import write_scratch_checkpoint
from tilmach.errors import InputError
from tilmach.progress import log
from tilmach.text.languages import parse_language
from tilmach.training.feeds import Feed, Samples, one_way, sample_texts
from tilmach.training.recipe import Recipe
from tilmach.translation.pairs import protect_pair


def starting_point(recipe: Recipe, feeds: Sequence[Feed], run: RunFolder, spare: Path) -> tuple[Checkpoint, Extension]:
    """A run that exists keeps its own revision and additions. A new scratch model is made in `spare`."""
    before = run.read_manifest() if run.exists() else None
    if recipe.model == SCRATCH:
        return open_checkpoint(
            run.scratch_base if run.scratch_base.is_dir() else _make_scratch(recipe, feeds, spare)
        ), Extension()

    if RunFolder(recipe.model).exists():
        raise InputError(f"{recipe.model} is a run, and `model` takes a base model; add your new data to its corpus.")
    same_name = before is not None and before.base.name == recipe.model
    base = open_checkpoint(recipe.model, before.base.revision if before and same_name else None)
    if before and before.base.fingerprint == base.fingerprint:
        return base, before.extension

    extension = plan_for(base, sample_texts(feeds, recipe.data), recipe)
    for note in extension.notes():
        log.info("%s", note)
    return base, extension


def plan_for(base: Checkpoint, samples: Samples, recipe: Recipe) -> Extension:
    like = parse_language(recipe.like) if recipe.like else None
    return plan_extension(base, samples, like=like, letters=recipe.add_letters, protect=protect_pair)


def _make_scratch(recipe: Recipe, feeds: Sequence[Feed], folder: Path) -> Path:
    samples = sample_texts(list(one_way(feeds).values()), recipe.data)
    languages = {language.tag: language for feed in feeds for language in feed.languages}
    texts = (text for _, _, pairs in samples for pair in pairs for text in pair)
    write_scratch_checkpoint(folder, list(languages.values()), texts, recipe.size, recipe.vocabulary_size, recipe.seed)
    return folder


def keep_scratch_base(base: Checkpoint, run: RunFolder) -> None:
    """Copy it into the run folder, the only place where it will exist."""
    if not run.scratch_base.is_dir():
        shutil.copytree(base.name, run.path / ".partial-base", copy_function=shutil.copyfile).rename(run.scratch_base)
