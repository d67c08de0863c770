"""Matching the columns that a user asked for to those that a table has."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tilmach.corpus.formats.delimited import Cells
from tilmach.corpus.formats.header import MAX_TITLE_ROWS
from tilmach.errors import CorpusError

_USUAL_NAMES = ("text", "sentence")


class Choice(NamedTuple):
    header: Cells | None
    names: dict[int, str]
    """By index, in the table's order."""

    def is_data(self, row: Cells) -> bool:
        return self.header is None or (row.line > self.header.line and row.cells != self.header.cells)


def match_names(wanted: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Return the indices of the `wanted` names, or None if one is missing. By default, a column `text`."""
    if not wanted:
        return next(filter(None, (match_names([name], names) for name in _USUAL_NAMES)), None)
    found = [
        [index for index, name in enumerate(names) if name == asked]
        or [index for index, name in enumerate(names) if _loosely(name) == _loosely(asked)]
        for asked in wanted
    ]
    return sorted({index for indices in found for index in indices}) if all(found) else None


def choose_columns(wanted: Sequence[str], rows: Sequence[Cells]) -> Choice | None:
    """Find the header that names the `wanted` columns, below any titles. Numbers mean that there is none."""
    if wanted and all(name.isdecimal() for name in wanted):
        width = max((len(row.cells) for row in rows), default=0)
        numbers = sorted(set(map(int, wanted)))
        return Choice(None, {n - 1: f"column {n}" for n in numbers}) if 0 < numbers[0] <= numbers[-1] <= width else None
    # A title of one cell may happen to be the very word that names the column.
    for row in sorted(rows[:MAX_TITLE_ROWS], key=_is_title):
        if indices := match_names(wanted, row.cells):
            return Choice(row, {index: row.cells[index].strip() for index in indices})
    return None


def likely_header(rows: Sequence[Cells]) -> list[str]:
    return min(rows, key=_is_title).cells if rows else []


def missing_columns(path: Path, wanted: Sequence[str], names: Iterable[str]) -> CorpusError:
    listed = ", ".join(repr(name[:30]) for name in list(names)[:20]) or "none"
    asked = " and ".join(map(repr, wanted or _USUAL_NAMES[:1]))
    return CorpusError(f"{path} has no text under {asked} (its columns: {listed}); choose one with --column.")


def _is_title(row: Cells) -> bool:
    return sum(bool(cell.strip()) for cell in row.cells) < 2


def _loosely(name: str) -> str:
    return " ".join(name.replace("_", " ").strip(' "').casefold().split())
