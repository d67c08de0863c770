"""Pairs from tables: where the header is, which rows are sound, and a fast path for TSV."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path

from tilmach.corpus.corpus import Row, Skipped
from tilmach.corpus.formats.delimited import (
    SAMPLE_ROWS,
    TSV,
    Cells,
    find_csv_dialect,
    read_cells,
    unclosed_quote,
    unguard_formula,
)
from tilmach.corpus.formats.header import Columns, columns_of, find_header, languages_named
from tilmach.corpus.formats.rows import (
    EMPTY_SIDE,
    OTHER_LANGUAGES,
    NotThisCorpus,
    Request,
    make_row,
    make_rows,
)
from tilmach.text.lines import line_batches


@dataclass(frozen=True)
class Layout:
    file: str
    request: Request
    columns: Columns
    width: int
    header: Cells | None

    def rows(self, table: Iterable[Cells]) -> Iterator[Row]:
        """The plain path, one row at a time."""
        for line, cells, last_line in table:
            if self.header and line <= self.header.line:
                # A title that fills both columns may be a pair, so it is accounted for.
                if line < self.header.line and all(sides := self._sides(cells)):
                    yield make_row(*sides, self.file, line, "above the header")
            elif not "".join(cells).strip():
                yield Skipped(self.file, line, EMPTY_SIDE)
            elif len(cells) != self.width:
                if last_line > line:
                    raise unclosed_quote(self.file, line)
                yield make_row(*self._sides(cells), self.file, line, "wrong number of cells")
            elif self.header and cells == self.header.cells:
                yield make_row(*self._sides(cells), self.file, line, "repeated header")
            else:
                yield pair_from(cells, self.columns, self.request, self.file, line)

    def _sides(self, cells: list[str]) -> tuple[str, str]:
        padded = cells + [""] * self.width
        return padded[self.columns.source], padded[self.columns.target]


def pair_from(cells: list[str], columns: Columns, request: Request, file: str, line: int) -> Row:
    source, target = cells[columns.source], cells[columns.target]
    backwards = columns.languages and request.is_reversed(*(cells[i].strip() for i in columns.languages))
    if columns.languages and backwards is None:
        return make_row(source, target, file, line, OTHER_LANGUAGES)
    return make_row(target, source, file, line) if backwards else make_row(source, target, file, line)


def read_csv(path: Path, request: Request, *, needs_header: bool = False) -> Iterator[Row]:
    dialect = find_csv_dialect(path, request.encoding)
    table = (
        Cells(line, list(map(unguard_formula, cells)), last_line)
        for line, cells, last_line in read_cells(path, dialect, request.encoding, trim=True)
        if line > 1 or not "".join(cells).lower().startswith("sep=")
    )
    sample = list(islice(table, SAMPLE_ROWS))
    return find_layout(sample, str(path), request, needs_header=needs_header).rows(chain(sample, table))


def read_tsv(path: Path, request: Request) -> Iterator[Row]:
    sample = list(islice(read_cells(path, TSV, request.encoding), SAMPLE_ROWS))
    if all(len(row.cells) == 1 for row in sample):
        return read_csv(path, request, needs_header=True)
    layout = find_layout(sample, str(path), request)
    # No language's name has quotation marks, so a program that quotes every cell wrote this file.
    if layout.header and layout.header.cells[layout.columns.source].startswith('"'):
        return read_csv(path, request, needs_header=True)
    return chain.from_iterable(_tsv_batches(path, layout))


def _tsv_batches(path: Path, layout: Layout) -> Iterator[Iterable[Row]]:
    columns, width, header = layout.columns, layout.width, layout.header
    header_text = "\t".join(header.cells) if header else None
    done = 0
    for lines in line_batches(path, layout.request.encoding):
        numbers = range(done + 1, done + len(lines) + 1)
        special = header and (done < header.line or header_text in lines or columns.languages)
        if special or set(map(str.count, lines, repeat("\t"))) != {width - 1}:
            yield layout.rows(Cells(n, line.split("\t"), n) for n, line in zip(numbers, lines, strict=True))
        else:
            cells = "\t".join(lines).split("\t")
            yield make_rows(cells[columns.source :: width], cells[columns.target :: width], layout.file, numbers)
        done += len(lines)


def find_layout(sample: list[Cells], file: str, request: Request, *, needs_header: bool = False) -> Layout:
    """Work out a table's shape from its first rows, or say why it holds no pairs."""
    filled = [row for row in sample if "".join(row.cells).strip()]
    if not filled:
        raise NotThisCorpus(f"{file} is empty; name a file that holds sentence pairs.")
    found = find_header([row.cells for row in filled], request.source, request.target)
    if found is None:
        return _layout_without_header(filled, file, request, needs_header)
    header, body, columns = filled[found[0]], filled[found[0] + 1 :], found[1]
    needed = 1 + max(columns.source, columns.target, *columns.languages or ())
    # Text beyond the header's last column means that a separator inside a sentence has shifted the row.
    fitting = [row for row in body if len(row.cells) >= needed and not any(row.cells[len(header.cells) :])]
    if body and not fitting:
        raise NotThisCorpus(
            f"{file}, line {body[0].line}, and the rows after it do not fit the header's {len(header.cells)} "
            "columns; give every column a name, and use one separator throughout."
        )
    widths = Counter(len(row.cells) for row in fitting or [header])
    width = max(widths, key=lambda width: (widths[width], width == len(header.cells)))
    if columns.languages and body:
        tags = {(row.cells[columns.languages[0]].strip(), row.cells[columns.languages[1]].strip()) for row in fitting}
        if len(sample) < SAMPLE_ROWS and all(request.is_reversed(*pair) is None for pair in tags):
            raise NotThisCorpus(f"{file} holds {' to '.join(min(tags))}, not {request}; check --from and --to.")
    return Layout(file, request, columns, width, header)


def _layout_without_header(rows: list[Cells], file: str, request: Request, needs_header: bool) -> Layout:
    wide = [row for row in rows if len(row.cells) > 1]
    if needs_header or 2 * len(wide) < len(rows):
        raise NotThisCorpus(
            f"{file} is not a table with columns for {request}; give it two columns and a header that "
            "names them, or give two aligned files as A,B or by their common prefix."
        )
    fix = f"put a header above the text that names {request}, or check --from and --to."
    first = next((row for row in wide if sum(map(bool, row.cells)) > 1), wide[0])
    named = languages_named(first.cells)
    places = columns_of(request.source, first.cells), columns_of(request.target, first.cells)
    if len(named) > 1 or any(found and side not in found for side, found in enumerate(places)):
        names = ", ".join(cell[:20] for cell in first.cells[:6])
        raise NotThisCorpus(f"{file}, line {first.line}, is a header ({names}) that lacks a side; {fix}")
    widths = Counter(len(row.cells) for row in wide)
    width = max(widths, key=lambda width: (widths[width], -width))
    body = [row.cells for row in wide[1:] or wide]
    if width > 2 and any(not any(map(str.isalpha, "".join(cells[i] for cells in body))) for i in (0, 1)):
        raise NotThisCorpus(f"{file} has no header, and one of its first two columns holds no words; {fix}")
    return Layout(file, request, Columns(0, 1), width, None)
