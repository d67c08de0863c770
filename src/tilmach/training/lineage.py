"""Training a run further. The new run has its parent's base model and adapters, and takes a copy of all else."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

from tilmach.base.errors import InputError, ModelError
from tilmach.base.files import copy_file, write_json
from tilmach.base.owned_folder import with_unstated
from tilmach.base.progress import log
from tilmach.checkpoints.run_folder import SCRATCH, Manifest, Parent, RunFolder, write_tensors
from tilmach.corpus.corpus import Pair
from tilmach.text.languages import Language
from tilmach.text.lines import read_lines
from tilmach.tokenizer.extension import Extension
from tilmach.training.recipe import UNRECORDED, Recipe
from tilmach.translation.loading import SavedRun

_Row = tuple[str, str, str, str]
"""Two languages' codes, and a text in each."""


class ParentRun(NamedTuple):
    folder: SavedRun
    record: Parent

    @classmethod
    def of(cls, recipe: Recipe, run: RunFolder) -> Self | None:
        """The run that `model` names or, once `run` has a copy of it, that copy."""
        named, copy, name = named_run(recipe), SavedRun(run.parent_copy), str(Path(recipe.model).resolve())
        is_enough = copy.exists() and (copy.weights_file.exists() or run.summary_file.exists())
        if is_enough and (record := run.read_manifest().parent) and record.name == name:
            return cls(copy, record)
        return cls(named, Parent(name=name, fingerprint=named.digest)) if named else None

    @property
    def extension(self) -> Extension:
        extension = self.folder.read_manifest().extension
        return extension if self.folder.is_tuned else extension.codes_only()

    def copy_into(self, run: RunFolder) -> None:
        """So that `run` can resume without the original."""
        if (copy := RunFolder(run.parent_copy)).exists() and copy.weights_file.exists():
            return
        self.folder.warn_of_state()
        if not self.folder.held_out_file.exists():
            log.warning(
                "An older Tilmach made %s, and kept its test set but not its dev set. That stays out of training "
                "only if you give it as `dev`, or if it was held out of the same corpus.",
                self.folder.path,
            )
        write_tensors(copy.weights_file, *self.folder.read_weights())
        write_json(copy.held_out_file, _held_out_rows(self.folder))
        copies = {file: run.path / file.name for file in self.folder.path.glob("glossary.*.csv")}
        for file, new in (copies | {self.folder.trained_file: copy.trained_file}).items():
            if file.exists() and not new.exists():
                copy_file(file, new)
        copy.write_manifest(self.folder.read_manifest())


def named_run(recipe: Recipe) -> SavedRun | None:
    return run if recipe.model != SCRATCH and (run := SavedRun(recipe.model)).exists() else None


def inherited(recipe: Recipe) -> Recipe:
    """If `model` is a run: with its method, and with its text and split where the user did not state them."""
    if not (parent := named_run(recipe)):
        return recipe
    manifest = parent.read_manifest()
    stored: dict[str, Any] = UNRECORDED | manifest.recipe
    taken: dict[str, Any] = {name: stored[name] for name in ("trim", "held_out", "stable_split") if name in stored}
    taken["cleaning"] = {name: stored["cleaning"][name] for name in ("lowercase", "normalize_punctuation")}
    recipe = with_design(with_unstated(recipe, taken | {"method": manifest.method}, str(parent.path)), manifest)
    if recipe.method != manifest.method or recipe.design != manifest.adapters:
        raise InputError(
            f"{parent.path} can only go on with its own weights, those of {manifest.method}; leave out `method` and "
            "[adapters], or export the run and give the export as `model`."
        )
    return recipe


def with_design(recipe: Recipe, manifest: Manifest) -> Recipe:
    """A method's name may have come to mean other adapters than the run has."""
    if recipe.method == manifest.method and recipe.design != manifest.adapters:
        return with_unstated(recipe, {"adapters": manifest.adapters.model_dump()})
    return recipe


def held_out_of(run: RunFolder, source: Language, target: Language) -> list[Pair]:
    """The dev and test pairs of a run and all its ancestors."""
    return in_languages(_held_out_rows(run), source, target)


def in_languages(rows: Iterable[_Row], source: Language, target: Language) -> list[Pair]:
    """Each pair once, though rows may have it both ways. A side that they have in no such language is blank."""
    pairs = []
    for first, second, *sides in rows:
        if (first, second) != (source.code, target.code):
            sides = [{first: sides[0], second: sides[1]}.get(language.code, "") for language in (source, target)]
        pairs += [Pair(sides[0], sides[1], "", 0)] if any(sides) else []
    return list(dict.fromkeys(pairs))


def keep_held_out(run: RunFolder, rows: Iterable[_Row], parent: RunFolder | None) -> None:
    """The run's own come first, dev before test, which is how `distill` tells them from its ancestors'."""
    write_json(run.held_out_file, list(dict.fromkeys([*rows, *(_held_out_rows(parent) if parent else ())])))


def _held_out_rows(run: RunFolder) -> list[_Row]:
    if run.held_out_file.exists():
        try:
            return [(a, b, source, target) for a, b, source, target in json.loads(run.held_out_file.read_bytes())]
        except (ValueError, TypeError):
            raise ModelError(f"{run.held_out_file} is damaged; restore it from a copy.") from None
    rows: list[_Row] = []
    for source, target in run.read_manifest().languages:  # An older run has its test sets only.
        files = [run.path / f"test.{source.tag}-{target.tag}.{side}.txt" for side in ("source", "reference")]
        if all(file.exists() for file in files):
            rows += [(source.code, target.code, a, b) for a, b in zip(*map(read_lines, files), strict=False)]
    return rows
