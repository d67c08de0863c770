"""Making sure that a folder is free for a run, or already holds that very run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tilmach.checkpoints.run_folder import Manifest, RunFolder
from tilmach.errors import InputError
from tilmach.files import LEFTOVER, lock, remove_leftovers, writing

_LOCK = ".lock"


def check_free(run: RunFolder) -> None:
    if run.exists() or not run.path.exists():
        return
    if not run.path.is_dir():
        raise InputError(f"{run.path} is a file; name a new or empty folder with -o.")
    if any(file.name != _LOCK and not LEFTOVER.fullmatch(file.name) for file in run.path.iterdir()):
        raise InputError(f"{run.path} already holds other files; name a new or empty folder with -o.")


@contextmanager
def locked(run: RunFolder) -> Iterator[None]:
    """Hold the folder against other processes, and clear away what killed ones left."""
    refusal = f"Another process is training in {run.path}; wait for it, or name another folder."
    with lock(run.path / _LOCK, refusal), writing(run.path):
        remove_leftovers(run.path)
        yield


@contextmanager
def claim(run: RunFolder, wanted: Manifest) -> Iterator[Manifest]:
    """Hold the folder, and yield its manifest: `wanted`, or an equal one from before."""
    with locked(run):
        check_free(run)
        if not run.exists():
            run.write_manifest(wanted)
        manifest = run.read_manifest()
        if difference := _difference(manifest, wanted):
            raise InputError(f"{run.path} holds a different run ({difference}); name another folder with -o.")
        if manifest.base != wanted.base:  # The same weights, in a new place.
            run.write_manifest(manifest := manifest.model_copy(update={"base": wanted.base}))
        yield manifest


def _difference(stored: Manifest, wanted: Manifest) -> str | None:
    if stored.base.fingerprint != wanted.base.fingerprint:
        return f"it started from other weights, those of {stored.base.name}"
    before, now = (each.recipe | {"adapters": each.adapters.model_dump()} for each in (stored, wanted))
    if difference := first_difference(before, now):
        return difference
    if stored.adapters != wanted.adapters:
        return "its adapters differ"
    if stored.data_fingerprints == wanted.data_fingerprints:
        return None
    release = stored.versions.get("tilmach")
    older = f", or Tilmach {release} prepared them otherwise" if release != wanted.versions["tilmach"] else ""
    return f"its data or languages differ{older}"


def first_difference(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str | None:
    """Settings that only one side has are passed over, since an older release did not know them."""
    before, now = _flatten(stored), _flatten(wanted)
    for key in sorted(before.keys() & now.keys()):
        if before[key] != now[key]:
            return f"its {key} is {before[key]}, not {now[key]}"
    return None


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
