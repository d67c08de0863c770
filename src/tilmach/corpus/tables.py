"""Pairs from a table of any format, whose columns or keys name the two languages."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, count, repeat
from pathlib import Path
from typing import Any

from tilmach.base.errors import CorpusError
from tilmach.base.progress import log
from tilmach.base.wording import count_of
from tilmach.corpus.columns import SideColumns, columns_of, find_columns, languages_named
from tilmach.formats.delimited import TSV, Delimited
from tilmach.formats.document import suffix_of
from tilmach.formats.grid import BLANK, HEADER, SAMPLE_ROWS, TITLE, Cells, Grid, GridFile
from tilmach.formats.pairs import (
    EMPTY_SIDE,
    OTHER_LANGUAGES,
    NotThisCorpus,
    Pair,
    PairRequest,
    Row,
    Skipped,
    make_row,
    make_rows,
)
from tilmach.formats.registry import open_table
from tilmach.formats.table import SURROGATE, ColumnChoice, Record, columns_called, is_code, listed, text_of
from tilmach.text.lines import line_batches

_MAX_NESTING = 8
_MOST_LABELS = 50
_NESTED = dict, list
_MISSING_SIDE = "missing side"
_SIDES, _SIDES_AND_TAGS = SideColumns(0, 1), SideColumns(0, 1, (2, 3))


def read_table(path: Path, request: PairRequest) -> Iterator[Row]:
    def is_header(names: Sequence[str], _: object) -> bool:
        by_name = not all(map(str.isdecimal, request.columns)) and _chosen(names, request)
        return bool(by_name or find_columns(names, request.source, request.target))

    table = open_table(path, request.encoding, ColumnChoice(is_header, reads_once=True))
    if not isinstance(table, GridFile):
        return read_records(table.records(), str(path), request)
    if not any(grid.sample for grid in table.grids):
        raise NotThisCorpus(f"{path} is empty; name a file that holds sentence pairs.")
    for grid in table.unread:
        log.warning("Left out %s: it has no header that names %s.", grid.file, request)
    # Where neither the name nor a header says that commas part the cells, they may be the sentences' own.
    is_guessed = isinstance(table, Delimited) and table.dialect.separator != "\t" and suffix_of(path) != ".csv"
    sides = [(grid, _choose_sides(grid, request, is_guessed)) for grid in table.grids]
    if isinstance(table, Delimited) and table.dialect == TSV:
        return chain.from_iterable(_tsv_batches(path, *sides[0], request))
    return chain.from_iterable(_grid_rows(grid.read(), grid, columns, request) for grid, columns in sides)


def read_records(records: Iterable[Record], file: str, request: PairRequest) -> Iterator[Row]:
    """Pairs from records, whose sides are keys at any level or the first two items of a list."""
    recognised, keys = False, "it is empty"
    for line, record, _, _ in records:
        if isinstance(record, list) and len(record) > 1 and not any(isinstance(x, _NESTED) for x in record):
            names = map(str, count(1)) if request.columns else ["source", "target"]
            record = dict(zip(names, record, strict=False))
        rows = list(_rows_in(record, request, file, line, 0))
        if not recognised:
            recognised = any(isinstance(row, Pair) or row.reason != OTHER_LANGUAGES for row in rows)
            keys = f"line {line} has {_describe(record)}"
        yield from rows or [Skipped(file, line, _MISSING_SIDE)]
    if not recognised:
        settings = "`columns`" if request.columns else "`source` and `target`"
        raise NotThisCorpus(f"{file} has no records with {request} ({keys}); check {settings}.")


def _choose_sides(grid: Grid, request: PairRequest, needs_header: bool) -> SideColumns:
    """The columns of the two languages, or why the table holds no pairs."""
    file, body = grid.file, grid.body
    if columns := _chosen(grid.names, request):
        return columns
    columns = find_columns(grid.header.cells, request.source, request.target) if grid.header else None
    if request.columns:
        lack = f"{file} lacks the columns {listed(request.columns)} (it has {listed(grid.names)})"
        if not columns:
            raise NotThisCorpus(f"{lack}; check `columns`.")
        log.warning("%s, so its header is followed.", lack)
    if columns:
        needed = 1 + max(columns.source, columns.target, *columns.languages or ())
        fitting = [row.cells for row in body if len(row.cells) >= needed and not any(row.cells[len(grid.names) :])]
        if body and not fitting:
            raise NotThisCorpus(
                f"{file}, line {body[0].line}, and the rows after it do not fit the header's {len(grid.names)} "
                "columns; give every column a name, and use one separator throughout."
            )
        tags = {tuple(cells[i].strip() for i in columns.languages) for cells in fitting if columns.languages}
        if tags and len(grid.sample) < SAMPLE_ROWS and all(request.is_reversed(*pair) is None for pair in tags):
            raise NotThisCorpus(f"{file} holds {' to '.join(min(tags))}, not {request}; check `source` and `target`.")
        return columns
    if needs_header or grid.width < 2:
        raise NotThisCorpus(
            f"{file} is not a table with columns for {request}; give it two columns and a header that "
            "names them, or give two aligned files as A,B or by their common prefix."
        )
    fix = f"put a header above the text that names {request}, check `source` and `target`, or give `columns`."
    wide = [row for row in body if len(row.cells) > 1]
    first = next((row for row in wide if row.filled > 1), wide[0])
    places = columns_of(request.source, first.cells), columns_of(request.target, first.cells)
    if len(languages_named(first.cells)) > 1 or any(found and side not in found for side, found in enumerate(places)):
        names = ", ".join(cell[:20] for cell in first.cells[:6])
        raise NotThisCorpus(f"{file}, line {first.line}, is a header ({names}) that lacks a side; {fix}")
    texts = ("".join(row.cells[side] for row in wide[1:] or wide) for side in (0, 1))
    if grid.width > 2 and not all(any(map(str.isalpha, text)) for text in texts):
        raise NotThisCorpus(f"{file} has no header, and one of its first two columns holds no words; {fix}")
    texts_by_column = [[row.cells[n].strip() for row in wide if len(row.cells) > n] for n in range(grid.width)]
    sides = [n + 1 for n, texts in enumerate(texts_by_column) if _are_texts(texts)]
    if len(sides) > 1 and sides[:2] != [1, 2]:
        label = 2 if 1 in sides else 1
        raise NotThisCorpus(
            f"{file} has no header, and column {label} holds labels such as {first.cells[label - 1][:30]!r}; "
            f'name the two sides, as in `columns="{sides[0]},{sides[1]}"`.'
        )
    if sides == [2] and len(wide) >= _MOST_LABELS * len(set(texts_by_column[0])):
        raise NotThisCorpus(f"{file} has no header, and column 1 holds labels, which leaves one side; {fix}")
    return _SIDES


def _are_texts(cells: list[str]) -> bool:
    """As opposed to numbers, ids, and labels such as a book's name. A sentence may repeat too, but less often."""
    distinct = set(filter(None, cells))
    if len(cells) > 3 and all(map(is_code, distinct)):
        return False
    repeats = len(distinct) <= min(len(cells) // 4, _MOST_LABELS)
    return any(map(str.isalpha, "".join(distinct))) and not (repeats and not all(t[-1] in ".!?。" for t in distinct))


def _chosen(names: Sequence[str], request: PairRequest) -> SideColumns | None:
    found = [columns_called(asked, names) for asked in request.columns]
    return SideColumns(names.index(found[0][0]), names.index(found[1][0])) if found and all(found) else None


def _grid_rows(rows: Iterable[Cells], grid: Grid, columns: SideColumns, request: PairRequest) -> Iterator[Row]:
    """The plain path, one row at a time."""
    size = len(grid.names)
    for (line, cells, _), fault in grid.judged(rows):
        cells = cells if len(cells) >= size else cells + [""] * size
        if not fault:
            yield _pair_from(cells, columns, request, grid.file, line)
        elif fault == BLANK:
            yield Skipped(grid.file, line, EMPTY_SIDE)
        # A title that fills both columns may be a pair, so it is accounted for.
        elif fault != HEADER and (fault != TITLE or (cells[columns.source] and cells[columns.target])):
            yield make_row(cells[columns.source], cells[columns.target], grid.file, line, fault)


def _tsv_batches(path: Path, grid: Grid, columns: SideColumns, request: PairRequest) -> Iterator[Iterable[Row]]:
    """The fast path: where every row of a batch is sound, no Python code runs per row."""
    width, header = grid.width, grid.header
    is_plain = max(columns[:2]) < width <= len(grid.names) and not columns.languages
    done = 0
    for lines in line_batches(path, request.encoding):
        numbers = range(done + 1, done + len(lines) + 1)
        special = header and (done < header.line or "\t".join(header.cells) in lines)
        if special or not is_plain or set(map(str.count, lines, repeat("\t"))) != {width - 1}:
            rows = (Cells(n, line.split("\t"), n) for n, line in zip(numbers, lines, strict=True))
            yield _grid_rows(rows, grid, columns, request)
        else:
            cells = "\t".join(lines).split("\t")
            yield make_rows(cells[columns.source :: width], cells[columns.target :: width], grid.file, numbers)
        done += len(lines)


def _pair_from(cells: list[str], columns: SideColumns, request: PairRequest, file: str, line: int) -> Row:
    source, target = cells[columns.source], cells[columns.target]
    backwards = columns.languages and request.is_reversed(*(cells[i].strip() for i in columns.languages))
    if columns.languages and backwards is None:
        return make_row(source, target, file, line, OTHER_LANGUAGES)
    return make_row(target, source, file, line) if backwards else make_row(source, target, file, line)


def _rows_in(value: Any, request: PairRequest, file: str, line: int, depth: int) -> Iterator[Row]:
    if depth > _MAX_NESTING or not isinstance(value, _NESTED):
        return
    inner = list(value.values()) if isinstance(value, dict) else value
    columns = _columns(tuple(value), request) if isinstance(value, dict) and len(value) < 1000 else None
    # In {"source": "web", "translation": {...}}, the first key is not a side.
    if columns is None or isinstance(inner[columns.source], dict) != isinstance(inner[columns.target], dict):
        found = [list(_rows_in(item, request, file, line, depth + 1)) for item in inner if isinstance(item, _NESTED)]
        # In a list of records, one that lacks a side is accounted for.
        missing = [Skipped(file, line, _MISSING_SIDE)] if isinstance(value, list) and any(found) else []
        for rows in found:
            yield from rows or missing
        return
    sources, targets = inner[columns.source], inner[columns.target]
    sides: Iterable[tuple[Any, Any]] = [(sources, targets)]
    # A table saved column by column, as lists or (by pandas) as objects keyed by row.
    if isinstance(sources, list) and isinstance(targets, list):
        if len(sources) != len(targets):
            raise CorpusError(
                f"{file}, line {line}, lists {count_of(len(sources), 'source')} but "
                f"{count_of(len(targets), 'target')}; mend it."
            )
        sides = zip(sources, targets, strict=True)
    elif isinstance(sources, dict) and isinstance(targets, dict):
        sides = ((sources.get(key), targets.get(key)) for key in sources | targets)
    tags = [text_of(inner[column]) for column in columns.languages] if columns.languages else []
    for source, target in sides:
        cells = [text_of(source), text_of(target), *tags]
        if isinstance(source, _NESTED) or isinstance(target, _NESTED):
            yield Skipped(file, line, "not text", *cells[:2])
        elif SURROGATE.search(cells[0] + cells[1]):
            yield Skipped(file, line, "broken character", *(SURROGATE.sub("\ufffd", text) for text in cells[:2]))
        else:
            yield _pair_from(cells, _SIDES_AND_TAGS if tags else _SIDES, request, file, line)


@lru_cache(maxsize=256)
def _columns(keys: tuple[str, ...], request: PairRequest) -> SideColumns | None:
    # In a record that lacks one language, a key called "source" is likelier to say where the text is from.
    return _chosen(keys, request) or find_columns(keys, request.source, request.target, mixed=False)


def _describe(record: Any) -> str:
    if not isinstance(record, dict):
        return "no keys"
    return "the keys " + listed(
        [*record, *(key for inner in record.values() if isinstance(inner, dict) for key in inner)]
    )
