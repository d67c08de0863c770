"""The review list: each segment with its origin, confidence and flags."""

import csv
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tilmach.base.errors import InputError
from tilmach.formats.delimited import guard_formula
from tilmach.formats.document import Unit, suffix_of, text_files
from tilmach.formats.drafts import Draft
from tilmach.formats.registry import format_of
from tilmach.formats.xlsx import new_sheet
from tilmach.translation.destination import check_output

_COLUMNS = ("place", "source", "translation", "origin", "confidence", "flags", "suggestion")


def check_review(path: Path, others: list[Path | None], is_other_job: bool) -> None:
    if suffix_of(path) not in (".jsonl", ".csv", ".tsv") and path.suffix.lower() != ".xlsx":
        raise InputError(f"`review` cannot be written as {path.name}; end the name in .jsonl, .xlsx, .csv or .tsv.")
    format_of(path).check_extra()
    if is_other_job:
        raise InputError("`review` lists one translation for each segment; leave out `score` and `n_best`.")
    if any(other and other.resolve() == path.resolve() for other in others):
        raise InputError(f"{path} is an input or the output; name another file with `review`.")
    check_output(path, [])


@contextmanager
def review_list(path: Path) -> Iterator[Callable[[Unit, Draft], object]]:
    """Yield a function that adds a row. JSON Lines keep the input's order, and a spreadsheet has the worst first."""
    if suffix_of(path) == ".jsonl":
        with text_files(path) as (file,):
            yield lambda unit, draft: file.write(json.dumps(_row(unit, draft), ensure_ascii=False) + "\n")
        return
    rows: list[dict[str, Any]] = []
    yield lambda unit, draft: rows.append(
        _row(unit, draft) | {"flags": ", ".join(draft.flags), "suggestion": str(draft.suggestion or "")}
    )
    rows.sort(key=lambda row: (row["confidence"], not row["flags"]))
    with new_sheet(path, "Review", "Segment") if suffix_of(path) == ".xlsx" else _delimited(path) as write:
        write(*_COLUMNS)
        for row in rows:
            write(*row.values())


@contextmanager
def _delimited(path: Path) -> Iterator[Callable[..., object]]:
    with text_files(path, encoding="utf-8-sig") as (file,):  # Excel needs the BOM.
        add = csv.writer(
            file, "excel-tab" if suffix_of(path) == ".tsv" else "excel", quoting=csv.QUOTE_NONNUMERIC
        ).writerow
        yield lambda *cells: add([guard_formula(cell) if isinstance(cell, str) else cell for cell in cells])


def _row(unit: Unit, draft: Draft) -> dict[str, Any]:
    place, suggestion = f"{unit.line}{unit.part and f' ({unit.part})'}", draft.suggestion and draft.suggestion._asdict()
    values = place, unit.text, str(draft), draft.origin, draft.confidence, draft.flags, suggestion
    return dict(zip(_COLUMNS, values, strict=True))
