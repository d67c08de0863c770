"""Every format, and what can be done with it. A new format is a module beside this one, and a line in FORMATS."""

import re
import tarfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from tilmach.base.extras import import_extra
from tilmach.formats.android import AndroidStrings
from tilmach.formats.content import first_mark
from tilmach.formats.delimited import Delimited, create_csv, create_tsv
from tilmach.formats.document import Document, suffix_of
from tilmach.formats.gettext import PoFile, read_catalogue, read_catalogue_pair
from tilmach.formats.json_records import JsonFile, create_json
from tilmach.formats.key_value import AppleStrings, Properties
from tilmach.formats.lines import Lines, create_aligned, read_aligned
from tilmach.formats.nested import JsonMessages, YamlMessages
from tilmach.formats.pairs import PairRequest, Row, WritePair
from tilmach.formats.parquet import ParquetTable, create_parquet
from tilmach.formats.qt import QtFile, read_qt, read_qt_pair
from tilmach.formats.table import ColumnChoice, RecordTable
from tilmach.formats.tbx import read_tbx
from tilmach.formats.tmx import TmxFile, create_tmx, read_tmx
from tilmach.formats.xliff import Xliff, read_xliff
from tilmach.formats.xlsx import Workbook, create_xlsx
from tilmach.text.languages import Language
from tilmach.text.lines import byte_blocks, text_blocks


class Format(NamedTuple):
    name: str
    suffixes: str
    table: Callable[[Path, str, ColumnChoice], RecordTable] | None = None
    """A table serves as a corpus, as labelled data and as a document to translate."""
    document: Callable[[Path, str], Document] | None = None
    read: Callable[[Path, PairRequest], Iterator[Row]] | None = None
    """The pairs in one file that is not a table."""
    pair: Callable[[Path, Path, PairRequest], Iterator[Row]] | None = None
    """The pairs in two files, one for each language."""
    create: Callable[[Path, Language, Language], AbstractContextManager[WritePair]] | None = None
    """Write a new corpus."""
    extra: tuple[str, str] | None = None
    """The library that a binary format needs, and the extra that installs it."""
    mark: str = ""
    """What such a file starts with (see `first_mark`), by which it is known under a name that does not decide."""
    keyed: bool = False
    """Whether a project keeps a file of it for each language."""

    @property
    def is_monolingual(self) -> bool:
        """Whether a corpus takes two such files, which a folder or prefix then pairs up by their names."""
        return bool(self.pair) and not (self.table or self.read)

    def check_extra(self) -> None:
        """Files are read and written lazily, which may be hours later, so a missing extra is named beforehand."""
        if self.extra:
            import_extra(*self.extra)


@cache
def _late(name: str) -> Callable[..., Any]:
    """Call "module:name" without importing it now. The parsers of running text would slow every command's start."""
    return lambda *arguments: resolve_name(f"tilmach.formats.{name}")(*arguments)


LINES = Format("plain lines", "", Delimited, Lines, pair=read_aligned, create=create_aligned)
"""Any name that no other format has."""
FORMATS = (
    Format("CSV", ".csv", Delimited, pair=read_aligned, create=create_csv),
    Format("TSV", ".tsv", Delimited, pair=read_aligned, create=create_tsv),
    Format("XLSX", ".xlsx", Workbook, create=create_xlsx, extra=("openpyxl", "xlsx")),
    Format("XLSM", ".xlsm", Workbook, extra=("openpyxl", "xlsx")),
    Format("JSON Lines", ".jsonl .ndjson", JsonFile, create=create_json),
    Format("JSON", ".json", JsonFile, JsonMessages, pair=JsonMessages.pair, create=create_json, keyed=True),
    Format("Parquet", ".parquet", ParquetTable, create=create_parquet, extra=("pyarrow", "parquet")),
    Format("TMX", ".tmx", document=TmxFile, read=read_tmx, create=create_tmx, mark="tmx"),
    Format("TBX", ".tbx", read=read_tbx),
    Format("XLIFF", ".xlf .xliff .sdlxliff .mqxliff .mxliff", document=Xliff, read=read_xliff, mark="xliff"),
    Format("PO", ".po .pot", document=PoFile, read=read_catalogue, pair=read_catalogue_pair),
    Format("MO", ".mo", read=read_catalogue, pair=read_catalogue_pair),
    Format("SRT", ".srt", document=_late("subtitles:Subtitles"), pair=_late("subtitles:read_subtitles")),
    Format("Qt", ".ts", document=QtFile, read=read_qt, pair=read_qt_pair, mark="TS", keyed=True),
    Format("Android XML", ".xml", document=AndroidStrings, pair=AndroidStrings.pair, mark="resources", keyed=True),
    Format("ARB", ".arb", document=JsonMessages, pair=JsonMessages.pair, mark="{", keyed=True),
    Format("YAML", ".yaml .yml", document=YamlMessages, pair=YamlMessages.pair, keyed=True),
    Format("Java properties", ".properties", document=Properties, pair=Properties.pair, keyed=True),
    Format("Apple strings", ".strings", document=AppleStrings, pair=AppleStrings.pair, keyed=True),
    Format("WebVTT", ".vtt", document=_late("subtitles:Subtitles"), pair=_late("subtitles:read_subtitles")),
    Format("Markdown", ".md .markdown", document=_late("markdown:Markdown"), pair=_late("markdown:Markdown.pair")),
    Format("HTML", ".html .htm .xhtml", document=_late("html:Html"), pair=_late("html:Html.pair")),
    Format("DOCX", ".docx", document=_late("docx:Docx"), pair=_late("docx:Docx.pair")),
    Format("USFM", ".usfm .sfm", document=_late("usfm:Usfm"), pair=_late("usfm:read_verses")),
    # Taken for plain lines, these would be misread and come back broken.
    Format("CoNLL", ".conll .conllu"),
    Format("an archive", ".zip .tar .tgz .xz .bz2"),
    Format("an office document", ".xls .ods .doc .odt .pptx .rtf .pdf"),
    Format("structured text", ".xml .adoc .ass .arrow"),
)
_BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes.split()}
_BY_SUFFIX |= {".ts": LINES, ".arb": LINES}  # the codes of Tsonga and Standard Arabic
_BY_MARK = {format.mark: format for format in FORMATS if format.mark}
_JSON_START = re.compile(r'(?!.*\t)\s*+\[?\s*+\{\s*"[^"]*"\s*:')


def format_of(path: Path) -> Format:
    if suffix_of(path) == ".tar" and not (path.is_file() and tarfile.is_tarfile(path)):  # the code of Tarahumara
        return LINES
    if suffix_of(path) == ".sfm" and path.is_file() and b"\\" not in next(byte_blocks(path), b""):  # also a language
        return LINES
    named = _BY_SUFFIX.get(suffix := suffix_of(path), LINES)
    if named is not LINES and suffix != ".xml":
        return named
    # JSON under any other name is a table.
    mark = first_mark(path)
    return _BY_MARK.get(mark, named) if mark != "{" or suffix == ".arb" else named


def names_of(can: Callable[[Format], object]) -> str:
    """For a message: the formats that can do something."""
    return ", ".join(format.name for format in FORMATS if can(format))


def open_table(path: Path, encoding: str, choice: ColumnChoice) -> RecordTable:
    """Open a file whose format has tables. Data sets often keep JSON under other names."""
    table = format_of(path).table or Delimited
    if table is Delimited and _JSON_START.match(next(text_blocks(path, encoding))):
        table = JsonFile
    return table(path, encoding, choice)
