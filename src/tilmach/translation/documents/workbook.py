"""Chosen columns of an XLSX workbook.

openpyxl reads it, but saving through it would drop charts, pictures and the values of formulas. So the
translated cells are changed in the sheets' own XML, and every other part of the archive is copied.
"""

import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lxml import etree

from tilmach.corpus.formats.delimited import Cells
from tilmach.corpus.formats.header import MAX_TITLE_ROWS
from tilmach.corpus.formats.rows import check_document_size
from tilmach.corpus.formats.safe_xml import parse_xml
from tilmach.corpus.formats.workbooks import cell_text, escape_cell, open_workbook
from tilmach.errors import CorpusError
from tilmach.files import atomic_path
from tilmach.progress import log
from tilmach.translation.documents.columns import choose_columns, likely_header, missing_columns
from tilmach.translation.documents.document import Document, Unit

_CELL_CHARACTERS = 32_767
_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"

_Places = dict[tuple[int, int], Unit]  # by row and column, both from 1


class Workbook(Document):
    is_text = False

    def __init__(self, path: Path, encoding: str, columns: Sequence[str]) -> None:
        super().__init__(path, encoding)
        self._sheets: dict[str, _Places] = {}  # by their names in the archive
        names: list[str] = []
        passed_over = []
        with open_workbook(path, read_only=True) as workbook:
            for sheet in workbook.worksheets:
                sample = [row for row, _ in islice(_rows(sheet), MAX_TITLE_ROWS)]
                names = names or likely_header(sample)
                choice = choose_columns(columns, sample)
                # A number says nothing about which sheet is meant, so it is taken to mean the first.
                if choice is None or (choice.header is None and self._sheets):
                    passed_over += [sheet.title] if sample else []
                    continue
                self._sheets[sheet._worksheet_path] = {
                    (row.line, index + 1): Unit(row.cells[index], row.line, f"{sheet.title}, {name}")
                    for row, cells in _rows(sheet)
                    for index, name in choice.names.items()
                    if choice.is_data(row) and index < len(cells) and cells[index].data_type == "s"
                }
        if not self._sheets:
            raise missing_columns(path, columns, names)
        with zipfile.ZipFile(path) as archive:
            check_document_size(path, max(archive.getinfo(name).file_size for name in self._sheets))
        for title in passed_over:
            log.warning("The sheet %s stays as it is: it has no header that names the columns.", title)

    def units(self) -> Iterator[Unit]:
        return (unit for places in self._sheets.values() for unit in places.values())

    def write(self, translations: Iterator[str], output: Path) -> None:
        changes = {
            name: {place: text for place, unit in places.items() if (text := next(translations)) != unit.text}
            for name, places in self._sheets.items()
        }
        with (
            atomic_path(output) as scratch,
            zipfile.ZipFile(self.path) as old,
            zipfile.ZipFile(scratch, "w") as new,
        ):
            for member in old.infolist():
                content = old.read(member)
                if changes.get(member.filename):
                    content = self._changed_sheet(content, changes[member.filename])
                new.writestr(member, content)

    def _changed_sheet(self, content: bytes, changes: dict[tuple[int, int], str]) -> bytes:
        from openpyxl.utils import coordinate_to_tuple

        with TemporaryDirectory() as folder:
            (copy := Path(folder, self.path.name)).write_bytes(content)
            tree = parse_xml(copy)
        number = 0
        for row in tree.iterfind("{*}sheetData/{*}row"):
            # A row or cell that states no place follows the one before it.
            number, column = int(row.get("r", number + 1)), 0
            for cell in row.iterfind("{*}c"):
                column = coordinate_to_tuple(cell.get("r"))[1] if cell.get("r") else column + 1
                if (text := changes.get((number, column))) is None:
                    continue
                if len(text) > _CELL_CHARACTERS:
                    raise CorpusError(
                        f"The translation of row {number} of {self.path} is past a cell's limit of "
                        f"{_CELL_CHARACTERS:,} characters; split the cell, or save the sheet as CSV."
                    )
                namespace = cell.tag.removesuffix("c")
                cell[:] = []
                cell.set("t", "inlineStr")  # never a formula, whatever it starts with
                holder = etree.SubElement(cell, f"{namespace}is")
                etree.SubElement(holder, f"{namespace}t", {_XML_SPACE: "preserve"}).text = escape_cell(text)
        return bytes(etree.tostring(tree, encoding="UTF-8", xml_declaration=True, standalone=True))


def _rows(sheet: Any) -> Iterator[tuple[Cells, Sequence[Any]]]:
    sheet.reset_dimensions()  # some programs state a wrong size, and rows past it would be lost
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if any(texts := list(map(cell_text, cells))):
            yield Cells(number, texts, number), cells
