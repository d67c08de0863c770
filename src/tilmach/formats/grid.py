"""Rows of cells, in a text file or a sheet: which is the header, and which rows are sound."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tilmach.base.errors import CorpusError
from tilmach.formats.document import Unit
from tilmach.formats.table import RAGGED, Change, IsHeader, Record, RecordTable, place_of

SAMPLE_ROWS = 1000
MAX_TITLE_ROWS = 50
# Beside RAGGED, why a row is no record.
TITLE, HEADER, REPEATED_HEADER, BLANK = "above the header", "header", "repeated header", "blank"
STRAY_QUOTE = "stray quotation mark"
_DAMAGED = RAGGED, STRAY_QUOTE

CellChanges = Iterator[tuple["Cells", dict[int, str] | None]]
"""The rows that are left out or changed, with their new cells by index."""


class Misquoted(list[str]):
    """The cells of a line whose quotation marks leave them in doubt."""


class Cells(NamedTuple):
    line: int
    cells: list[str]
    last_line: int

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Grid:
    def __init__(self, file: str, read: Callable[[], Iterable[Cells]], is_header: IsHeader, title: str = "") -> None:
        self.file, self.read, self.title = file, read, title
        self.sample = list(islice((row for row in read() if "".join(row.cells).strip()), SAMPLE_ROWS))
        self.header = header = find_header(self.sample, is_header)
        self.titles = [row for row in self.sample if header and row.line < header.line]
        self.body = self.sample[len(self.titles) + bool(header) :]
        # Text past the header's last column means that a separator inside a sentence has shifted the row.
        fitting = [row.cells for row in self.body if not (header and "".join(row.cells[len(header.cells) :]).strip())]
        wide = [cells for cells in fitting if len(cells) > 1]
        widths = Counter(map(len, wide if 2 * len(wide) >= len(fitting) else fitting))
        stated = len(header.cells) if header else 0
        self.width = max(widths, key=lambda width: (widths[width], width == stated, -width), default=stated)
        names = [cell.strip() for cell in header.cells] if header else [str(n + 1) for n in range(self.width)]
        self.names = [name if name not in names[:n] else f"{name} ({n + 1})" for n, name in enumerate(names)]
        # Where the last column is never empty, a shifted row cannot end in empty cells.
        self._ends_filled = all("".join(row[len(names) - 1 :]).strip() for row in fitting if len(row) == self.width)

    def judged(self, rows: Iterable[Cells]) -> Iterator[tuple[Cells, str]]:
        """Each row, and why it is no record."""
        header_line, header, _ = self.header or (0, None, 0)
        plain_width = self.width if self.width <= len(self.names) else None
        for row in rows:
            line, cells, last_line = row
            if line <= header_line:
                yield row, HEADER if line == header_line else TITLE
            elif not "".join(cells).strip():
                yield row, BLANK
            elif type(cells) is Misquoted:
                yield row, STRAY_QUOTE
            elif len(cells) != plain_width and not self._fits(cells):
                if last_line > line:
                    raise unclosed_quote(self.file, line)
                yield row, RAGGED
            else:
                yield row, REPEATED_HEADER if cells == header else ""

    def records(self) -> Iterator[Record]:
        return (self._record(row, fault) for row, fault in self.judged(self.read()) if fault in ("", *_DAMAGED))

    def changes(self, change: Change, added: Sequence[str]) -> CellChanges:
        indices = {name: index for index, name in enumerate([*self.names, *added])}
        for row, fault in self.judged(self.read()):
            if fault in (HEADER, REPEATED_HEADER) and added:
                yield row, {indices[name]: name for name in added}
            elif not fault or fault in _DAMAGED:
                record = self._record(row, fault)
                if (new := change(record)) is None:
                    yield row, None
                elif not fault:
                    old, new = record.values, dict.fromkeys(added, "") | new if added else new
                    if cells := {indices[name]: str(text) for name, text in new.items() if str(text) != old.get(name)}:
                        yield row, cells

    def _fits(self, cells: list[str]) -> bool:
        size = len(self.names)
        has_usual_width = len(cells) == self.width or (len(cells) >= size and self._ends_filled)
        return has_usual_width and not "".join(cells[size:]).strip()

    def _record(self, row: Cells, fault: str) -> Record:
        return Record(row.line, dict(zip(self.names, row.cells, strict=False)), fault, self.title)


class GridFile(RecordTable):
    grids: list[Grid]
    """Those that are read."""
    unread: Sequence[Grid] = ()

    def records(self) -> Iterator[Record]:
        return (record for grid in self.grids for record in grid.records())

    @abstractmethod
    def write_cells(self, changes: Callable[[Grid], CellChanges], output: Path, *, wider: bool = False) -> None: ...

    def rewrite(self, change: Change, output: Path, added: Sequence[str] = ()) -> None:
        self.write_cells(lambda grid: grid.changes(change, added), output, wider=bool(added))

    def text_fields(self) -> dict[str, list[str]]:
        return {grid.title: grid.names for grid in self.grids}

    def units(self) -> Iterator[Unit]:
        """The same as for any table, at twice the speed."""
        for grid in self.grids:
            chosen = [(index, place_of(grid.title, grid.names[index])) for index in self._indices(grid)]
            for (line, cells, _), fault in grid.judged(grid.read()):
                if fault in _DAMAGED:
                    yield Unit("", line, grid.title, fault)
                for index, place in () if fault else chosen:
                    if index < len(cells) and type(cells[index]) is str:
                        yield Unit(cells[index], line, place)

    def _indices(self, grid: Grid) -> list[int]:
        return [index for index, name in enumerate(grid.names) if name in self.chosen[grid.title]]


def find_header(rows: Sequence[Cells], is_header: IsHeader) -> Cells | None:
    """The first of these filled rows that names the wanted columns. Rows above it are titles."""
    top = rows[:MAX_TITLE_ROWS]
    if 2 * sum(row.filled > 1 for row in rows) >= len(rows):
        # A title of one cell may happen to be the very word that names a column. pandas' ",text" is none.
        top = sorted(top, key=lambda row: row.filled < 2 and not (len(row.cells) == 2 and not row.cells[0]))
    for row in top:
        below = [other.cells for other in rows if other.line > row.line] if row is top[0] else None
        if is_header(row.cells, below):
            return row
    return None


def unclosed_quote(path: Path | str, line: int) -> CorpusError:
    return CorpusError(
        f"{path}, line {line}, opens a quotation mark that does not close at the end of its cell; "
        'close it, and write a quotation mark inside a quoted cell as "".'
    )
