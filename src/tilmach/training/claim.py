"""Making sure that a folder is free for a run, or already holds that very run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tilmach.base.owned_folder import first_difference, with_unstated
from tilmach.checkpoints.run_folder import Manifest, RunFolder
from tilmach.training.recipe import Recipe


def resumed(recipe: Recipe, run: RunFolder, also: Mapping[str, Any] = {}) -> Recipe:
    """With the run's own values, or those in `also`, for whatever the user did not state."""
    if not run.exists():
        return recipe
    manifest = run.read_manifest()
    recipe = with_unstated(recipe, manifest.recipe | {"model": manifest.base.name, **also})
    if recipe.method == manifest.method and recipe.design != manifest.adapters:
        return with_unstated(recipe, {"adapters": manifest.adapters.model_dump()})
    return recipe


@contextmanager
def claim(run: RunFolder, wanted: Manifest) -> Iterator[Manifest]:
    """Hold the folder, and yield its manifest: `wanted`, or an equal one from before."""
    with run.owned.held():
        if not run.exists():
            run.write_manifest(wanted)
        manifest = run.read_manifest()
        run.owned.refuse_if(_difference(manifest, wanted))
        if manifest.base != wanted.base:  # The same weights, in a new place.
            run.write_manifest(manifest := manifest.model_copy(update={"base": wanted.base}))
        yield manifest


def _difference(stored: Manifest, wanted: Manifest) -> str | None:
    if stored.base.fingerprint != wanted.base.fingerprint:
        return f"it started from other weights, those of {stored.base.name}"
    before, now = (each.recipe | {"adapters": each.adapters.model_dump()} for each in (stored, wanted))
    if difference := first_difference(before, now):
        return difference
    if stored.data_fingerprints == wanted.data_fingerprints:
        return None
    release = stored.versions.get("tilmach")
    older = f", or Tilmach {release} prepared them otherwise" if release != wanted.versions["tilmach"] else ""
    return f"its data or languages differ{older}"
