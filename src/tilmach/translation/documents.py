"""Opening the file to translate, choosing its columns, and checking where its translation may go."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from tilmach.base.errors import CorpusError, InputError
from tilmach.base.progress import log
from tilmach.formats.content import check_messages, check_plain_text
from tilmach.formats.document import Document, is_gzipped, suffix_of
from tilmach.formats.grid import GridFile
from tilmach.formats.keyed import KeyedFile
from tilmach.formats.registry import LINES, format_of, names_of, open_table
from tilmach.formats.table import ColumnChoice, RecordTable, columns_called, listed
from tilmach.translation.po_folder import PoFolder

_USUAL_NAMES = ("text", "sentence")


def open_document(path: Path, encoding: str = "utf-8", columns: Sequence[str] = ()) -> Document:
    format = format_of(path)
    if not path.exists():
        raise CorpusError(f"{path} does not exist; check its name.")
    if format.table and format is not LINES and not path.is_dir() and (columns or not format.is_keyed(path, encoding)):
        return _open_columns(path, encoding, columns)
    if columns:
        raise InputError(f"`columns` is for tables ({names_of(lambda f: f.table)}), and {path} is not one.")
    if path.is_dir():
        return PoFolder(path, encoding)
    if not format.document:
        formats = names_of(lambda f: f.table or f.document)
        raise CorpusError(f"{path} cannot be translated in its format; save it as plain lines or as {formats}.")
    if format is LINES:
        check_plain_text(path, encoding)
    document = format.document(path, encoding)
    if isinstance(document, KeyedFile) and not format.mark:
        check_messages(document)
    return document


def check_in_place(document: Document | None, output: Path | None, in_place: bool) -> None:
    """Allow filling in place where it loses nothing, and point to it when such a file's output is missing or itself."""
    if not (document and document.allows_in_place):
        if in_place:
            raise InputError(
                "`in_place=True` is for PO, XLIFF, TMX and Qt, which hold both languages; name an output with `output`."
            )
    elif in_place:
        if output:
            raise InputError("Give either `in_place=True` or `output`, not both.")
    elif output is None and isinstance(document, PoFolder):
        raise InputError(
            f"{document.path} cannot be printed; fill it with `in_place=True`, or name a new folder with `output`."
        )
    elif output and output.exists() and output.samefile(document.path):
        raise InputError(f"{output} is the input; fill it with `in_place=True`, or name another output with `output`.")


def check_output_format(document: Document | None, output: Path | None, is_json: bool) -> None:
    """Refuse an output whose name promises another format than it would hold."""
    if output is None:
        if document and not document.is_text:
            raise InputError(f"The translation of {document.path} cannot be printed; name an output with `output`.")
    elif not isinstance(document, PoFolder):
        given, wanted = format_of(document.path) if document else LINES, format_of(output)
        is_named_so = suffix_of(output) in given.suffixes.split() or (
            document and suffix_of(output) == suffix_of(document.path)
        )
        if wanted not in (LINES, given) and not is_named_so and not (is_json and ".jsonl" in wanted.suffixes):
            raise InputError(f"The output has the input's format ({given.name}); rename {output}.")
        if document and not document.is_text and is_gzipped(output):
            raise InputError(f"{given.name} is packed already; leave .gz out of {output}.")


def _open_columns(path: Path, encoding: str, wanted: Sequence[str]) -> RecordTable:
    def chosen(names: Sequence[str]) -> set[str]:
        if not wanted:
            return next(filter(None, (set(columns_called(name, names)) for name in _USUAL_NAMES)), set())
        found = [columns_called(asked, names) for asked in wanted]
        return set().union(*found) if all(found) else set()

    def is_header(names: Sequence[str], _: object) -> bool:
        # Numbers alone mean that there is none.
        return not (wanted and all(map(str.isdecimal, wanted))) and bool(chosen(names))

    table = open_table(path, encoding, ColumnChoice(is_header, formulas=True)).unwrapped(is_header)
    fields = table.text_fields()
    table.chosen = {part: chosen(names) for part, names in fields.items()}
    if not any(table.chosen.values()):
        names = next(iter(fields.values()), [])
        if isinstance(table, GridFile) and table.grids and table.grids[0].sample:
            names = min(table.grids[0].sample, key=lambda row: row.filled < 2).cells
        asked = " and ".join(map(repr, wanted or _USUAL_NAMES[:1]))
        raise CorpusError(
            f"{path} cannot be translated, as it has no text under {asked} (its columns: {listed(names)}); "
            "choose one with `columns`."
        )
    # An application's messages are one object, and one of them may be called "text".
    if not wanted and suffix_of(path) == ".json" and table.has_lines and not list(islice(table.records(), 1, 2)):
        raise CorpusError(
            f"{path} cannot be translated whole, as it is no list of records; choose keys with `columns`."
        )
    for grid in table.unread if isinstance(table, GridFile) else ():
        log.warning("The sheet %s stays as it is: it has no header that names the columns.", grid.title)
    return table
