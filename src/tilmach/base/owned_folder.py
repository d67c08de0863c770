"""A folder that belongs to one job. The job's record in it tells a repeated command its own work from any other."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from tilmach.base.errors import InputError
from tilmach.base.files import LEFTOVER, lock, remove_leftovers, writing
from tilmach.base.progress import log

Stored = TypeVar("Stored", bound=BaseModel)
_LOCK = ".lock"


@dataclass(frozen=True)
class OwnedFolder:
    record: Path
    """A file or folder directly inside, which no other kind of job writes."""
    job: str = "run"
    advice: str = "name another folder with `output`"

    @property
    def path(self) -> Path:
        return self.record.parent

    def check_free(self) -> None:
        """Refuse anything but a new folder, an empty one, or one of this kind of job."""
        if self.record.exists() or not self.path.exists():
            return
        if not self.path.is_dir():
            raise InputError(f"{self.path} is a file; name a new or empty folder with `output`.")
        if any(file.name != _LOCK and not LEFTOVER.fullmatch(file.name) for file in self.path.iterdir()):
            raise InputError(f"{self.path} already holds other files; name a new or empty folder with `output`.")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other processes out, and clear away what killed ones left."""
        self.check_free()
        refusal = f"Another process is working in {self.path}; wait for it, or name another folder."
        with lock(self.path / _LOCK, refusal), writing(self.path):
            remove_leftovers(self.path)
            yield

    def refuse_if(self, difference: str | None) -> None:
        if difference:
            raise InputError(f"{self.path} holds a different {self.job} ({difference}); {self.advice}.")


def read_record(kind: type[Stored], file: Path, error: type[InputError] = InputError, advice: str = "") -> Stored:
    """`kind` has a `format_version`, whose default is the newest that this release knows."""
    try:
        stored = json.loads(file.read_bytes())
        if stored["format_version"] > kind.model_fields["format_version"].default:
            raise error(f"{file.parent} was written by a newer Tilmach; upgrade to open it.")
        return kind.model_validate(stored)
    except FileNotFoundError:
        raise error(f"{file} is missing; repeat the folder's command to write it.") from None
    except (ValueError, KeyError, TypeError):
        raise error(f"{file} is damaged; {advice or 'restore it from a copy'}.") from None


def first_difference(stored: Mapping[str, Any], wanted: Mapping[str, Any], prefix: str = "") -> str | None:
    """In the order of `wanted`. What only one side has is passed over, since an older release did not know it."""
    for key, now in wanted.items():
        before = stored.get(key, now)
        if isinstance(before, dict) and isinstance(now, dict):
            if difference := first_difference(before, now, f"{prefix}{key}."):
                return difference
        elif before != now:
            is_brief = all(len(str(value)) <= 20 for value in (before, now))
            return f"its {prefix}{key} is {before}, not {now}" if is_brief else f"its {prefix}{key} differs"
    return None


def with_unstated(settings: Stored, stored: Mapping[str, Any], job: str = "this job") -> Stored:
    """Take what the user did not state from a job's earlier start, so that a changed default cannot refuse it."""
    values, taken = overlaid(stored, settings.model_dump(mode="json", exclude_unset=True)), dict[str, Any]()
    for name, field in type(settings).model_fields.items():
        # If a stored value is no longer valid, the job's own comparison says so.
        with suppress(ValidationError):
            if name in stored:
                taken[name] = TypeAdapter[Any](field.rebuild_annotation()).validate_python(values[name])
    if differing := [name for name, value in taken.items() if value != getattr(settings, name)]:
        log.info("Keeping the settings that %s began with: %s.", job, ", ".join(f"`{name}`" for name in differing))
    # An equal table of settings may still state more of them.
    tables = [name for name, value in taken.items() if isinstance(value, BaseModel)]
    return settings.model_copy(update={name: taken[name] for name in differing + tables})


def overlaid(below: Any, above: Any) -> Any:
    if not (isinstance(below, Mapping) and isinstance(above, Mapping)):
        return above
    return {**below, **{key: overlaid(below.get(key), value) for key, value in above.items()}}
