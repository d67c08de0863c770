"""Resuming a run or study that release 0.2.0 began. Today's cleaning would keep other pairs, and hold out others."""

import json
from contextlib import suppress
from pathlib import Path

from tilmach.corpus.settings import REPAIRS
from tilmach.training.recipe import Recipe


def as_begun(recipe: Recipe, folder: Path) -> Recipe:
    """For such a folder, the recipe with its dropped rows and no repairs; for any other, the recipe."""
    for file, key in ("run.json", "recipe"), ("study.json", "identity"):
        with suppress(OSError, ValueError, KeyError, TypeError):  # A damaged record is reported by its own reader.
            if REPAIRS.isdisjoint(json.loads((folder / file).read_bytes())[key]["cleaning"]):
                unrepaired = dict.fromkeys(REPAIRS - recipe.cleaning.model_fields_set, False)
                former = {
                    "drops_from": str(folder.absolute()),
                    "cleaning": recipe.cleaning.model_copy(update=unrepaired),
                }
                return recipe.model_copy(update=former)
    return recipe
