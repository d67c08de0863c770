"""Opening labelled data as a table, and two layouts that only such data has."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from tilmach.base.errors import CorpusError
from tilmach.formats.grid import GridFile
from tilmach.formats.lines import aligned_batches, write_lines
from tilmach.formats.memory import MemoryTable
from tilmach.formats.registry import format_of, names_of, open_table
from tilmach.formats.table import Change, ColumnChoice, Record, RecordTable
from tilmach.tasks.data.columns import is_header, usual_names
from tilmach.tasks.data.finding import label_files_for, table_format
from tilmach.tasks.data.options import DataOptions
from tilmach.tasks.examples import Kind


def open_labelled(kind: Kind, path: Path | MemoryTable, options: DataOptions, notes: list[str]) -> RecordTable:
    if isinstance(path, MemoryTable):
        path.names = usual_names(kind)
        return path
    if not format_of(path).table:
        raise CorpusError(f"{path} cannot be read as {kind} data; save it as {names_of(lambda f: f.table)}.")
    if options.label_file and table_format(path):
        raise CorpusError(f"`label_file` goes with plain lines, and {path} is a table; put the labels in a column.")
    if labels := options.label_file or next(filter(Path.is_file, label_files_for(path)), None):
        return LabelledLines(path, labels, options.encoding)
    choice = ColumnChoice(partial(is_header, kind, options), options.sheet)
    table = open_table(path, options.encoding, choice).unwrapped(choice.is_header)
    if isinstance(table, GridFile):
        if table.unread or table.grids[1:]:
            del table.grids[1:]
            notes.append(f"Only the sheet {table.grids[0].title} of {path} is read; choose another with `sheet`.")
        titles = [row for grid in table.grids for row in grid.titles if row.filled > 1]
        notes += [f"{path}, line {row.line}, is above the header, so it is taken as a title." for row in titles]
        return table
    first = next((record.values for record in table.records()), None)
    return Squad(table) if isinstance(first, dict) and "paragraphs" in first else table


class Squad(RecordTable):
    """One record for each question, with its paragraph's context."""

    has_lines = False

    def __init__(self, articles: RecordTable) -> None:
        super().__init__(articles.path)
        self._articles = articles

    def records(self) -> Iterator[Record]:
        for number, (line, article, _, _) in enumerate(self._articles.records(), 1):
            try:
                for paragraph in article["paragraphs"]:
                    yield from (Record(line, values) for values in _questions(paragraph))
            except (KeyError, TypeError):
                raise CorpusError(
                    f"{self.path}, article {number}, is not laid out as SQuAD is; "
                    'give it "paragraphs", each with "qas".'
                ) from None

    def rewrite(self, change: Change, output: Path, added: Sequence[str] = ()) -> None:
        def changed(article: Record) -> dict[str, Any] | None:
            paragraphs = []
            for old in article.values["paragraphs"]:
                kept = [q | new for q in _questions(old) if (new := change(Record(article.line, q))) is not None]
                # A user's translation may give the questions of one paragraph different contexts.
                for context, questions in groupby(kept, lambda question: question.pop("context")):
                    paragraphs.append(old | {"context": context, "qas": list(questions)})
            return {"paragraphs": paragraphs} if paragraphs else None

        self._articles.rewrite(changed, output)


class LabelledLines(RecordTable):
    """Lines of text beside a file of labels."""

    def __init__(self, path: Path, label_file: Path, encoding: str) -> None:
        super().__init__(path, encoding)
        self._label_file = label_file

    def records(self) -> Iterator[Record]:
        for batch in aligned_batches(self.path, self._label_file, self.encoding):
            yield from (Record(line, {"text": text, "label": label}) for text, label, line in zip(*batch, strict=True))

    def rewrite(self, change: Change, output: Path, added: Sequence[str] = ()) -> None:
        self.check_unchanged()
        rows = [record.values | new for record in self.records() if (new := change(record)) is not None]
        for name, path in ("label", self.label_file_of(output)), ("text", output):
            write_lines((row[name] for row in rows), path)

    def label_file_of(self, path: Path) -> Path:
        """The table's own, or that of a copy written at `path`."""
        return self._label_file if path == self.path else label_files_for(path)[0]


def _questions(paragraph: Any) -> list[dict[str, Any]]:
    return [{**question, "context": paragraph.get("context")} for question in paragraph["qas"]]
