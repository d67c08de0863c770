"""Chosen columns of CSV and TSV files. Every other byte stays as it was typed."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from tilmach.corpus.formats.delimited import (
    SAMPLE_ROWS,
    Cells,
    find_dialect,
    guard_formula,
    read_cells,
    unclosed_quote,
    unguard_formula,
)
from tilmach.translation.documents.columns import choose_columns, likely_header, missing_columns
from tilmach.translation.documents.document import Document, Unit, split_end
from tilmach.translation.faults import Flag


class DelimitedTable(Document):
    def __init__(self, path: Path, encoding: str, columns: Sequence[str]) -> None:
        super().__init__(path, encoding)
        self._dialect = find_dialect(path, encoding)
        sample = list(islice(filter(_is_filled, self._rows()), SAMPLE_ROWS))
        choice = choose_columns(columns, sample)
        if choice is None:
            raise missing_columns(path, columns, likely_header(sample))
        self._choice = choice
        widest = len(choice.header.cells) if choice.header else None
        # Text past the header's last column means that a separator inside a sentence has shifted the row.
        widths = Counter(
            len(row.cells) for row in sample if choice.is_data(row) and not (widest and any(row.cells[widest:]))
        )
        self._widths = {widest, max(widths, key=widths.__getitem__, default=None)} - {None}
        separator = re.escape(self._dialect.separator)
        quoted = r' *"(?:[^"]|"")*+"|' if self._dialect.quoted else ""
        self._raw_cell = re.compile(rf"(?:^|(?<={separator}))(?:{quoted}[^{separator}]*)")

    def units(self) -> Iterator[Unit]:
        return (unit for row in self._rows() for _, unit in self._units_of(row))

    def write(self, translations: Iterator[str], output: Path) -> None:
        self.write_text(self._rewritten(translations), output)

    def _rows(self) -> Iterator[Cells]:
        return read_cells(self.path, self._dialect, self.encoding, trim=True)

    def _units_of(self, row: Cells) -> Iterator[tuple[int, Unit]]:
        if not _is_filled(row) or not self._choice.is_data(row):
            return
        if len(row.cells) not in self._widths:
            if row.last_line > row.line:
                raise unclosed_quote(self.path, row.line)
            yield 0, Unit("", row.line, flag=Flag.RAGGED)
            return
        for index, name in self._choice.names.items():
            if index < len(row.cells):
                cell = row.cells[index]
                yield index, Unit(unguard_formula(cell) if self._dialect.quoted else cell, row.line, name)

    def _rewritten(self, translations: Iterator[str]) -> Iterator[str]:
        lines = self.raw_lines()
        for row in self._rows():
            record, end = split_end("".join(islice(lines, row.last_line - row.line + 1)))
            cells = self._raw_cell.findall(record)
            for index, unit in self._units_of(row):
                if (translation := next(translations)) != unit.text:
                    cells[index] = self._as_cell(translation, cells[index])
            yield self._dialect.separator.join(cells) + end

    def _as_cell(self, text: str, old: str) -> str:
        if not self._dialect.quoted:
            return text
        text = guard_formula(text.replace("\n", "\r\n") if "\r\n" in old else text)
        if old.lstrip(" ").startswith('"') or any(mark in text for mark in f'{self._dialect.separator}"\r\n'):
            text = '"' + text.replace('"', '""') + '"'
            return old[: old.index('"')] + text if old.lstrip(" ").startswith('"') else text
        return old[: len(old) - len(old.lstrip(" "))] + text


def _is_filled(row: Cells) -> bool:
    text = "".join(row.cells).strip()
    return bool(text) and not (row.line == 1 and text.lower() == "sep=")
