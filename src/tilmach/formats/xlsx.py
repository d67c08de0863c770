"""XLSX and XLSM workbooks.

openpyxl reads them, but saving through it would drop charts, pictures, macros and the values of formulas. So
cells are changed in the sheets' own XML, and every other part of the archive is copied.
"""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from datetime import datetime, time
from functools import cached_property, partial
from itertools import chain, count, islice
from pathlib import Path
from string import digits
from typing import Any
from xml.sax.saxutils import escape

from lxml import etree

from tilmach.base.errors import CorpusError
from tilmach.base.extras import import_extra
from tilmach.base.files import atomic_path
from tilmach.formats.document import Unit
from tilmach.formats.docx import with_styles
from tilmach.formats.grid import SAMPLE_ROWS, CellChanges, Cells, Grid, GridFile
from tilmach.formats.markup import Passage, Piece, Role, escaping, parts_of, passages_in
from tilmach.formats.pairs import WritePair
from tilmach.formats.safe_xml import Element, parse_xml
from tilmach.formats.table import ColumnChoice, Shown, listed, place_of, plain
from tilmach.text.languages import Language
from tilmach.text.lines import check_unpacked_size

_SHEET_ROWS, _CELL_CHARACTERS = 1_048_576, 32_767  # Excel's limits
_ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_unescaped = partial(_ESCAPED.sub, lambda found: chr(int(found[1], 16)))
_write_runs = escaping(lambda text: escape(_escaped(text, 0, "A cell")))


class Workbook(GridFile):
    """Every sheet that has the wanted header is read; if there is none, the first that is not empty."""

    is_text = False

    def __init__(self, path: Path, encoding: str, choice: ColumnChoice) -> None:
        super().__init__(path, encoding)
        openpyxl = import_extra("openpyxl", "xlsx")
        with self._explained(), warnings.catch_warnings(action="ignore"):  # about styles, which hold no text
            content = io.BytesIO(path.read_bytes())
            self._archive = zipfile.ZipFile(content)
            check_unpacked_size(path, sum(member.file_size for member in self._archive.infolist()), path.stat().st_size)
            self._workbook = openpyxl.load_workbook(content, read_only=True, data_only=not choice.formulas)
        self._rich: dict[tuple[int, str], Passage] = {}  # by row and place, the units that have runs of formatting
        held = SAMPLE_ROWS if choice.reads_once else None
        starts = {
            sheet.title: rows for sheet in self._workbook.worksheets if (rows := list(islice(self._rows(sheet), held)))
        }
        grids = [
            Grid(
                f"{path} [{title}]" if len(starts) > 1 else str(path),
                partial(self._padded, title, rows, len(rows) == held),
                choice.is_header,
                title,
            )
            for title, rows in starts.items()
            if choice.sheet is None or plain(title) == plain(choice.sheet)
        ]
        if choice.sheet and not grids:
            raise CorpusError(f"{path} has no such sheet with data (it has {listed(starts)}); check `sheet`.")
        self.grids = [grid for grid in grids if grid.header] or grids[:1]
        self.unread = [grid for grid in grids if grid not in self.grids]

    def units(self) -> Iterator[Unit]:
        return iter(self._units)

    @cached_property
    def _units(self) -> list[Unit]:
        """A job goes through them several times, and the rows are held anyway."""
        from openpyxl.worksheet._reader import WorkSheetParser  # A read-only sheet drops the runs of inline strings.

        workbook = import_extra("openpyxl", "xlsx").load_workbook(self._archive.fp, read_only=True, rich_text=True)
        for grid in self.grids:
            sheet, places = workbook[grid.title], {index + 1 for index in self._indices(grid)}
            for line, cells in WorkSheetParser(sheet._get_source(), sheet._shared_strings, rich_text=True).parse():
                for cell in (each for each in cells if each["column"] in places and isinstance(each["value"], list)):
                    for passage in _passages(cell["value"]):
                        self._rich[line, place_of(grid.title, grid.names[cell["column"] - 1])] = passage
        return [u._replace(text=self._rich[u[1:3]].text) if u[1:3] in self._rich else u for u in super().units()]

    def write_cells(self, changes: Callable[[Grid], CellChanges], output: Path, *, wider: bool = False) -> None:
        sheets, lost_formulas = {}, False
        for grid in self.grids:
            cleared = dict.fromkeys(range(len(grid.names)), "")
            texts = {row.line: cleared if new is None else new for row, new in changes(grid)}
            name = self._workbook[grid.title]._worksheet_path
            tree = parse_xml(self.path, blocks=iter(partial(self._archive.open(name).read, 1 << 17), b""))
            number = 0
            for row in tree.iterfind("{*}sheetData/{*}row"):
                # A row or cell that states no place follows the one before it.
                if (number := int(row.get("r", number + 1))) in texts:
                    rich = {n: self._rich.get((number, place_of(grid.title, at))) for n, at in enumerate(grid.names)}
                    lost_formulas |= _set_cells(row, number, texts[number], rich, self.path)
            if wider:  # The stated size is optional, and now too small.
                etree.strip_elements(tree, "{*}dimension")
            if texts:
                sheets[name] = etree.tostring(tree, encoding="UTF-8", xml_declaration=True, standalone=True)
        with atomic_path(output) as scratch, zipfile.ZipFile(scratch, "w") as new:
            for member in self._archive.infolist():
                # Excel takes a list of formulas that is out of date for damage, and rebuilds a missing one.
                if not (lost_formulas and member.filename.endswith("calcChain.xml")):
                    new.writestr(copy(member), sheets.get(member.filename) or self._archive.read(member))

    def _rows(self, sheet: Any, first: int = 1) -> Iterator[Cells]:
        sheet.reset_dimensions()  # some programs state a wrong size, and rows past it would be lost
        with self._explained():
            for number, row in enumerate(sheet.iter_rows(min_row=first), first):
                cells = list(map(_cell_text, row))
                while cells and not cells[-1].strip():
                    cells.pop()
                if cells:
                    yield Cells(number, cells, number)

    def _padded(self, title: str, start: list[Cells], has_more: bool) -> Iterator[Cells]:
        """A sheet's cells cannot shift as a text file's can, so every row is given one width."""
        width = max(len(row.cells) for row in start)
        for row in chain(start, self._rows(self._workbook[title], start[-1].line + 1) if has_more else ()):
            yield row if len(row.cells) == width else row._replace(cells=(row.cells + [Shown()] * width)[:width])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, SyntaxError, LookupError, ValueError, TypeError, OSError):
            raise CorpusError(
                f"{self.path} is not a readable workbook; save it again as XLSX, with no password."
            ) from None


@contextmanager
def create_xlsx(path: Path, source: Language, target: Language) -> Iterator[WritePair]:
    with new_sheet(path, "Corpus", "Pair") as write:
        write(source.label, target.label)
        yield write


@contextmanager
def new_sheet(path: Path, title: str, row_name: str) -> Iterator[Callable[..., None]]:
    """Yield a function that takes a row's cells. The first row is the header."""
    openpyxl = import_extra("openpyxl", "xlsx")
    workbook, numbers = openpyxl.Workbook(write_only=True), count(1)
    sheet = workbook.create_sheet(title)

    def write(*values: str | int) -> None:
        number = next(numbers)
        safe = (
            _escaped(each, number, f"{row_name} {number - 1:,}") if isinstance(each, str) else each for each in values
        )
        cells = [openpyxl.cell.WriteOnlyCell(sheet, value) for value in safe]
        for cell in cells:
            cell.data_type = "s" if isinstance(cell.value, str) else "n"  # never a formula or an error value
        sheet.append(cells)

    with atomic_path(path) as scratch:
        try:
            yield write
        finally:
            workbook.save(scratch)  # also on failure: nothing else closes and removes the sheet's spool file


def _passages(runs: list[Any]) -> list[Passage]:
    """A cell's runs are like Word's, and get the same marks. There is one passage, unless it has no words."""
    pieces = []
    for run in runs:
        look = "" if isinstance(run, str) else etree.tostring(run.font.to_tree("rPr"), encoding=str)
        piece = Piece(Role.TEXT, "", _unescaped(str(run)), around=(f'<r>{look}<t xml:space="preserve">', "</t></r>"))
        pieces.append(piece._replace(raw=_write_runs([piece])))
    return passages_in(parts_of(with_styles(pieces), _write_runs)) if pieces else []


def _set_cells(row: Element, number: int, texts: dict[int, str], rich: dict[int, Passage | None], path: Path) -> bool:
    """Return whether a formula was replaced."""
    from openpyxl.utils import column_index_from_string, get_column_letter

    namespace, cells, column = row.tag.removesuffix("row"), {}, 0
    for cell in row.iterchildren("{*}c"):
        column = column_index_from_string(place.rstrip(digits)) if (place := cell.get("r")) else column + 1
        cells[column - 1] = cell
    had_formula = False
    for index, text in texts.items():
        if (cell := cells.get(index)) is None:
            cell = cells[index] = row.makeelement(f"{namespace}c")
        had_formula |= len(cell) > 0 and cell[0].tag == f"{namespace}f"  # A formula comes first.
        cell[:] = []
        cell.set("t", "inlineStr" if text else "n")  # never a formula, whatever it starts with
        if text and (passage := rich.get(index)):
            cell.append(etree.fromstring(f'<is xmlns="{namespace[1:-1]}">{passage.written({passage: text})}</is>'))
        elif text:
            holder = etree.SubElement(cell, f"{namespace}is")
            etree.SubElement(holder, f"{namespace}t", {_XML_SPACE: "preserve"}).text = _escaped(
                text, number, f"Row {number:,} of {path}"
            )
    if len(cells) > len(row):
        row.attrib.pop("spans", None)
        for order, index in enumerate(sorted(cells)):
            cells[index].set("r", f"{get_column_letter(index + 1)}{number}")
            row.insert(order, cells[index])
    return had_formula


def _escaped(text: str, row: int, place: str) -> str:
    """Write the characters that XML cannot hold in the workbook format's own way."""
    text = _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if row > _SHEET_ROWS or len(text) > _CELL_CHARACTERS:
        raise CorpusError(
            f"{place} would be past a sheet's limits of {_SHEET_ROWS:,} rows "
            f"and {_CELL_CHARACTERS:,} characters a cell; use CSV or JSONL."
        )
    return text


def _cell_text(cell: Any) -> str:
    """A cell's value as text, close to what the spreadsheet shows. An error value counts as empty."""
    value = cell.value
    if value is None or cell.data_type == "e":
        return Shown()
    if cell.data_type == "s":
        return _unescaped(value)
    if isinstance(value, bool):
        return Shown(str(value).upper())
    if isinstance(value, datetime) and value.time() == time():
        return Shown(value.date().isoformat())
    if not isinstance(value, int | float):
        return Shown(value)
    if shown := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format):  # 007, 1.50, 20%
        width, decimals = len(shown[0]) - len(shown[3]), len(shown[2] or "")
        return Shown(f"{value * 100 if shown[3] else value:0{width}.{decimals}f}{shown[3]}")
    return Shown(f"{value:.15g}")
