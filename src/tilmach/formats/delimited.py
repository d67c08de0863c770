"""CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from tilmach.base.progress import log
from tilmach.formats.document import split_end, suffix_of, text_files
from tilmach.formats.grid import (
    MAX_TITLE_ROWS,
    SAMPLE_ROWS,
    CellChanges,
    Cells,
    Grid,
    GridFile,
    Misquoted,
    unclosed_quote,
)
from tilmach.formats.lines import one_line
from tilmach.formats.pairs import WritePair
from tilmach.formats.table import ColumnChoice, IsHeader
from tilmach.text.languages import Language
from tilmach.text.lines import MAX_LINE_CHARACTERS, byte_blocks, line_batches, read_lines

_SEPARATORS = ",;\t|"
_SEPARATOR_HINT = re.compile(r"sep=([,;\t|])[\s,;|]*", re.IGNORECASE)  # Excel's first line
# Apostrophes before the sign are guarded too, so that taking one off always gives the text back.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# The csv module ends a row at a lone CR. Decoded text never holds a surrogate, so one can stand in.
_LONE_CR = "\udc0d"
_TSV_CELL = re.compile(r'(?:^|(?<=\t))(?:"((?:[^"]|"")*+)"|[^"\t\n]*+)(?:\t|\Z)')
_LOOKS_QUOTED = re.compile(r'(?:^|\r)"(?:[^"\r]|"")*+"[\r\n]')
# Excel may split at semicolons, and reading trims the spaces before an unquoted cell.
_NEEDS_QUOTES = re.compile(r'^ |[;\t"\r\n]')


class Dialect(NamedTuple):
    separator: str
    quoted: bool  # False for plain TSV, where quotation marks are ordinary characters


TSV = Dialect("\t", quoted=False)


class Delimited(GridFile):
    def __init__(self, path: Path, encoding: str, choice: ColumnChoice) -> None:
        super().__init__(path, encoding)
        sample = list(islice(read_lines(path, encoding), SAMPLE_ROWS))
        self.dialect = find_dialect(sample, suffix_of(path) == ".csv", choice.is_header)
        if self.dialect == TSV and _is_partly_quoted(path, encoding, sample):
            self.dialect = Dialect("\t", quoted=True)
        self._has_hint = bool(sample and _SEPARATOR_HINT.fullmatch(sample[0]))
        self.grids = [Grid(str(path), self._rows, choice.is_header)]

    def write_cells(self, changes: Callable[[Grid], CellChanges], output: Path, *, wider: bool = False) -> None:
        separator = re.escape(self.dialect.separator)
        raw_cell = re.compile(rf'(?:^|(?<={separator}))(?: *"(?:[^"]|"")*+"|[^{separator}]*)')

        def parts() -> Iterator[str]:
            lines, done = self.raw_lines(), 0
            for row, new in changes(self.grids[0]):
                first, _, last = row
                if first > done + 1:
                    yield from islice(lines, first - done - 1)
                record, end = split_end(next(lines) if first == last else "".join(islice(lines, last - first + 1)))
                done = last
                if new is not None:
                    cells = raw_cell.findall(record) if self.dialect.quoted else record.split("\t")
                    cells += [""] * (max(new) + 1 - len(cells))
                    for index, text in new.items():
                        cells[index] = self._as_cell(text, cells[index])
                    yield self.dialect.separator.join(cells) + end
            yield from lines

        self.write_text(parts(), output)

    def _rows(self) -> Iterator[Cells]:
        lines = read_lines(self.path, self.encoding)
        if not self.dialect.quoted:
            yield from (Cells(number, line.split("\t"), number) for number, line in enumerate(lines, 1))
            return
        parse = partial(csv.reader, delimiter=self.dialect.separator, skipinitialspace=True)
        line = 1 + self._has_hint
        unread = _for_csv(islice(lines, line - 1, None))
        held: list[str] = []  # the lines of the row that is being read
        again: list[str] = []

        def holding() -> Iterator[str]:
            for text in chain(again, unread):
                held.append(text)
                yield text

        while True:
            try:
                for cells in parse(holding(), strict=True):
                    if (size := len(held)) > 1 or "'" in held[0] or _LONE_CR in held[0]:
                        cells = [_unguarded(cell.replace(_LONE_CR, "\r")) for cell in cells]
                    yield Cells(line, cells, line + size - 1)
                    line += size
                    held.clear()
                return
            except csv.Error:
                if not _ends_on_its_line(held, self.dialect.separator):
                    raise unclosed_quote(self.path, line) from None
            yield Cells(line, Misquoted(next(parse([held[0].rstrip("\n").replace(_LONE_CR, " ")]))), line)
            line, again = line + 1, held[1:]
            held.clear()

    def _as_cell(self, text: str, old: str) -> str:
        if not self.dialect.quoted:
            # One character for another, so that offsets into the text hold.
            return text.replace("\t", " ").replace("\r", " ").replace("\n", " ")
        text = guard_formula(text.replace("\n", "\r\n") if "\r\n" in old else text)
        indent, was_quoted = old[: len(old) - len(old.lstrip(" "))], old.lstrip(" ").startswith('"')
        if was_quoted or self.dialect.separator in text or _NEEDS_QUOTES.search(text):
            return (indent if was_quoted else "") + '"' + text.replace('"', '""') + '"'
        return indent + text


def find_dialect(sample: list[str], is_csv: bool, is_header: IsHeader) -> Dialect:
    """From a file's first lines. One that is not named CSV is plain TSV, unless its header or its cells show more."""
    if sample and (hint := _SEPARATOR_HINT.fullmatch(sample[0])):
        return Dialect(hint[1], quoted=True)

    def headers(separator: str) -> Iterator[str]:
        return (line for line in sample[:MAX_TITLE_ROWS] if is_header(line.split(separator), None))

    tabbed = [cell for line in sample if "\t" in line for cell in line.split("\t") if cell]
    if not is_csv and ((header := next(headers("\t"), None)) or 2 * sum("\t" in line for line in sample) > len(sample)):
        # One sentence may be a quotation, but when a column's name or every cell is, a program has quoted them.
        quoted = [len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in (header.split("\t") if header else tabbed)]
        return Dialect("\t", quoted=any(quoted) and (bool(header) or all(quoted)))
    fittest = Dialect(max(_SEPARATORS, key=lambda separator: _fitness(sample, separator)), quoted=True)
    if is_csv or any(headers(fittest.separator)):
        return fittest
    # With no header, other separators show only by a last or first cell that repeats, as a label does.
    rows = [line.split(fittest.separator) for line in sample if line.strip()]
    if len(rows) > 3 and all(len(row) > 1 for row in rows) and not tabbed:
        edges = ({row[side] for row in rows} for side in (0, -1))
        if any(2 * len(edge) <= len(rows) and not any(cell.startswith(" ") for cell in edge) for edge in edges):
            return fittest
    return TSV


def _is_partly_quoted(path: Path, encoding: str, sample: list[str]) -> bool:
    """Whether a program quoted the cells that need it: every mark is in its place, and one cell did need it."""
    if not any(b'"' in block for block in byte_blocks(path)):
        return False
    lines = chain.from_iterable(batch for batch in line_batches(path, encoding) if '"' in "".join(batch))
    needed, usual_tabs = False, {line.count("\t") for line in sample if '"' not in line and "\t" in line}
    for line in islice((line for line in lines if '"' in line), SAMPLE_ROWS):
        record = [line]
        if line.count('"') % 2:
            for further in islice(lines, SAMPLE_ROWS):
                record.append(further)
                if further.count('"') % 2:
                    break
        text = "\n".join(record)
        if _TSV_CELL.sub("", text):
            return False
        tabs = "".join(text.split('"')[::2]).count("\t")
        # A quotation that runs over several rows gives a row of the wrong width, or has lines that are whole rows.
        if record[1:] and (tabs not in (usual_tabs or {tabs}) or all(line.count("\t") == tabs > 0 for line in record)):
            return False
        needed = needed or any('""' in cell or ("\n" in cell and "\t" not in cell) for cell in _TSV_CELL.findall(text))
    return needed


def _ends_on_its_line(lines: list[str], separator: str) -> bool:
    """Whether a row that the parser gave up on, in the last of these lines, is plainly the first line alone."""
    mark = re.escape(separator)
    cell = rf'(?> *".*?"(?={mark}|\n)|(?! *")[^{mark}\n]*)'
    are_closed = [re.fullmatch(rf"{cell}(?:{mark}{cell})*+\n", line) for line in lines]
    if len(lines) == 1:
        return bool(are_closed[0]) or lines[0].count('"') % 2 == 0
    return len(lines) == 2 and all(are_closed) and lines[1].startswith('"')


def guard_formula(text: str) -> str:
    """Make a spreadsheet show a CSV cell as text."""
    return f"'{text}" if _FORMULA.match(text) else text


@contextmanager
def create_tsv(path: Path, source: Language, target: Language) -> Iterator[WritePair]:
    """Plain, unless a text has a tab or looks quoted by a program. That is known only at the end."""
    is_plain = True
    with text_files(path) as (file,), TemporaryFile("w+", encoding="utf-8", newline="\n") as rows:

        def write(source_text: str, target_text: str) -> None:
            nonlocal is_plain
            rows.write(row := f"{one_line(source_text)}\r{one_line(target_text)}\n")
            is_plain = is_plain and "\t" not in row and not ('""' in row and _LOOKS_QUOTED.search(row))

        write(source.label, target.label)
        yield write
        rows.seek(0)
        if is_plain:
            file.writelines(block.replace("\r", "\t") for block in iter(partial(rows.read, 1 << 20), ""))
        else:
            quoted = csv.writer(file, "excel-tab", lineterminator="\n", quoting=csv.QUOTE_ALL)
            quoted.writerows(map(guard_formula, row[:-1].split("\r")) for row in rows)
            log.warning("Plain TSV cannot hold some texts, such as those with a tab, so %s has quoted cells.", path)


@contextmanager
def create_csv(path: Path, source: Language, target: Language) -> Iterator[WritePair]:
    # Excel needs the BOM. Where it splits at semicolons, only quoting keeps `a;=b` from becoming a formula.
    with text_files(path, encoding="utf-8-sig") as (file,):
        csv.writer(file).writerow([source.label, target.label])
        add = csv.writer(file, quoting=csv.QUOTE_ALL).writerow
        yield lambda source_text, target_text: add([guard_formula(source_text), guard_formula(target_text)])


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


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
