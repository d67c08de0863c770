"""Rows of CSV and TSV files with their line numbers, and the guard against spreadsheet formulas."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tilmach.corpus.formats.rows import format_of
from tilmach.errors import CorpusError
from tilmach.text.lines import MAX_LINE_CHARACTERS, read_lines

SAMPLE_ROWS = 1000

_SEPARATORS = ",;\t|"
_SEPARATOR_HINT = re.compile(r"sep=([,;\t|])\s*", re.IGNORECASE)  # Excel's first line
# Apostrophes before the sign are guarded too, so that taking one off always gives the text back.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# The csv module ends a row at a lone CR. Decoded text never holds a surrogate, so one can stand in.
_LONE_CR = "\udc0d"


class Cells(NamedTuple):
    line: int
    cells: list[str]  # as typed: not trimmed, and with any formula guard
    last_line: int


class Dialect(NamedTuple):
    separator: str
    quoted: bool  # False for TSV, where quotation marks are ordinary characters


TSV = Dialect("\t", quoted=False)


def guard_formula(text: str) -> str:
    """Make a spreadsheet show a CSV cell as text."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def find_dialect(path: Path, encoding: str = "utf-8") -> Dialect:
    """TSV, unless the file is named `.csv`: then the separator is found from the first rows."""
    return find_csv_dialect(path, encoding) if format_of(path) == ".csv" else TSV


def find_csv_dialect(path: Path, encoding: str = "utf-8") -> Dialect:
    sample = list(islice(read_lines(path, encoding), SAMPLE_ROWS))
    if sample and (hint := _SEPARATOR_HINT.fullmatch(sample[0])):
        return Dialect(hint[1], quoted=True)
    return Dialect(max(_SEPARATORS, key=lambda separator: _fitness(sample, separator)), quoted=True)


def read_cells(path: Path, dialect: Dialect, encoding: str = "utf-8", *, trim: bool = False) -> Iterator[Cells]:
    """Stream every row, blank ones too. With `trim`, spaces between a separator and a quote are ignored."""
    lines = read_lines(path, encoding)
    if not dialect.quoted:
        yield from (Cells(number, line.split("\t"), number) for number, line in enumerate(lines, 1))
        return
    reader = csv.reader(_for_csv(lines), delimiter=dialect.separator, strict=True, skipinitialspace=trim)
    line = 1
    try:
        for cells in reader:
            yield Cells(line, [cell.replace(_LONE_CR, "\r") for cell in cells], reader.line_num)
            line = reader.line_num + 1
    except csv.Error:
        raise unclosed_quote(path, line) from None


def unclosed_quote(path: Path | str, line: int) -> CorpusError:
    return CorpusError(
        f"{path}, line {line}, opens a quotation mark that does not close at the end of its cell; "
        'close it, and write a quotation mark inside a quoted cell as "".'
    )


def _for_csv(lines: Iterable[str]) -> Iterator[str]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    return (line.replace("\r", _LONE_CR) + "\n" for line in lines)


def _fitness(sample: list[str], separator: str) -> float:
    """High for a separator that gives rows of one width and does not look like punctuation."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(row for row in csv.reader(_for_csv(sample), delimiter=separator) if "".join(row).strip())
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if 2 * widths.total() <= len(rows):
        return 0
    # In prose a space follows the mark, and a wrong separator leaves quotation marks at the cells' edges.
    cells = [cell for row in rows for cell in row[1:]]
    doubtful = sum(cell.startswith(" ") or cell.count('"') % 2 for cell in cells)
    return max(widths.values()) / len(rows) * (1 - 0.6 * doubtful / len(cells))
