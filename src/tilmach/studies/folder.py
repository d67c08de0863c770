"""A study's folder, and making sure that it is free or already holds that very study."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from tilmach.errors import InputError
from tilmach.files import LEFTOVER, atomic_path, lock, remove_leftovers, write_json, writing
from tilmach.report.results import FORMAT_VERSION, Kind, TestSet
from tilmach.studies.plan import Settings
from tilmach.text.lines import tidy

_RECORD, _LOCK = "study.json", ".lock"


class Record(BaseModel):
    """STUDY/study.json. Arms may be added to a study, but what they share may not change."""

    format_version: int = FORMAT_VERSION
    kind: Kind
    identity: Settings
    """The shared settings that decide results."""
    fingerprints: dict[str, str]
    budget: Settings = {}
    """As chosen at the first start, so that a study resumed on another device keeps it."""
    sets: tuple[list[str], list[str] | None, list[str] | None]
    """The corpus, dev and test as last named. The workers read this and what follows."""
    settings: Settings = {}
    tests: list[TestSet]

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            stored = json.loads((folder / _RECORD).read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(f"{folder} was written by a newer Tilmach; upgrade to open it.")
            return cls.model_validate(stored)
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{folder / _RECORD} is damaged; restore it from a copy.") from None

    def earlier_in(self, folder: Path) -> Self | None:
        """This study's record from an earlier start. A folder that holds anything else is refused."""
        check_free(folder)
        if not (folder / _RECORD).exists():
            return None
        stored = self.read(folder)
        differences = [f"it is a {stored.kind} study"] * (stored.kind != self.kind)
        for name in sorted(stored.fingerprints.keys() | self.fingerprints.keys()):
            differences += [f"its {name} differs"] * (stored.fingerprints.get(name) != self.fingerprints.get(name))
        for name in sorted(stored.identity.keys() & self.identity.keys()):
            before, now = stored.identity[name], self.identity[name]
            if isinstance(before, dict) and isinstance(now, dict):
                before = now | before  # An older release did not know every setting.
            words = f"its [{name}] differs" if isinstance(now, dict) else f"its {name} is {before}, not {now}"
            differences += [words] * (before != now)
        if differences:
            raise InputError(f"{folder} holds a different study ({differences[0]}); name another folder with -o.")
        if stored.tests[0].reference != self.tests[0].reference or stored.tests[0].source != self.tests[0].source:
            raise InputError(
                f"An earlier Tilmach prepared the test set of {folder} otherwise, so its scores cannot be compared "
                "with new ones; name another folder with -o."
            )
        return stored


def check_free(folder: Path) -> None:
    if (folder / _RECORD).exists() or not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file; name a new or empty folder with -o.")
    if any(file.name != _LOCK and not LEFTOVER.fullmatch(file.name) for file in folder.iterdir()):
        raise InputError(f"{folder} already holds other files; name a new or empty folder with -o.")


@contextmanager
def hold(folder: Path, record: Record) -> Iterator[None]:
    refusal = f"Another process is running the study in {folder}; wait, or name another folder."
    with lock(folder / _LOCK, refusal), writing(folder):
        record.earlier_in(folder)
        for name in ("", "texts", "queue", "translations"):  # Runs and back-translations clear away their own.
            remove_leftovers(folder / name)
        write_json(folder / _RECORD, record.model_dump(mode="json"))
        yield


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text("".join(f"{tidy(line)}\n" for line in lines), encoding="utf-8")
