"""What was repaired or left out, row by row, and the same in a few sentences."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tilmach.base.wording import some_of


class Problem(NamedTuple):
    file: str
    line: int
    """Or the record's number, in a format that has no lines."""
    id: str
    reason: str


def summarise(problems: Iterable[Problem]) -> list[str]:
    """One sentence for each file and reason, which names the first rows."""
    grouped: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for file, line, name, reason in problems:
        grouped[file, reason].append(f"{name} (line {line})" if name and line else name or f"line {line}")
    return [f"{file}: {reason} ({len(rows):,}): {some_of(rows)}." for (file, reason), rows in grouped.items()]


def note_about(trouble: str, names: list[str]) -> list[str]:
    """A sentence that counts and names the examples, or none if there are none."""
    return [f"{trouble} ({len(names):,}): {some_of(names)}."] if names else []
