"""Examples of any task from the rows of a table, and back."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from tilmach.base.errors import CorpusError
from tilmach.formats.grid import GridFile
from tilmach.formats.memory import MemoryTable
from tilmach.formats.table import SURROGATE, Record
from tilmach.tasks.data.answers import locate, read_answers, shaped_like, unpacked
from tilmach.tasks.data.columns import by_name, choose_columns
from tilmach.tasks.data.data_file import LABELLED_BY, DataFile
from tilmach.tasks.data.finding import split_named
from tilmach.tasks.data.labels import as_text, in_iob2, named, read_label
from tilmach.tasks.data.options import DataOptions
from tilmach.tasks.data.social import clean_social
from tilmach.tasks.data.tables import LabelledLines, open_labelled
from tilmach.tasks.examples import PROJECTED_KINDS, WORD_KINDS, Example, Kind, running_text

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+""")


class TableFile(DataFile):
    """A label and one or two texts a row."""

    usual_text = ""
    """Names to try for the text's column before the task's own."""

    def __init__(self, kind: Kind, path: Path | MemoryTable, options: DataOptions, prefix: str, labels: bool) -> None:
        """`prefix` starts the ids of rows that have none. Without `labels`, the file's own are not looked at."""
        super().__init__(Path(str(path)))
        self.kind, self.options = kind, options
        self.table = table = open_labelled(kind, path, options, self.notes)
        self.rows = list(table.records())
        self.size = len(self.rows)
        if odd := next((row for row in self.rows if not isinstance(row.values, dict)), None):
            raise CorpusError(f"{path}, line {odd.line}, has no named fields; write each example as {{...}}.")
        if not self.rows:
            raise CorpusError(f"{self.path} holds no rows; name a file with {kind} data.")
        fields = (name for row in self.rows for name in row.values)
        self.names = table.grids[0].names if isinstance(table, GridFile) else list(dict.fromkeys(fields))
        sound = [row.values for row in self.rows if not row.fault]
        if not options.text_columns and (text := by_name(self.names, self.usual_text)):
            options = options.model_copy(update={"text_columns": (text,)})
        self.columns = columns = choose_columns(kind, self.path, self.names, sound, options)
        self.label_names = options.label_names or table.label_names.get(columns.label or "", ())
        self.has_ids = columns.id is not None
        self._has_plus = any(as_text(self.label_cell(row)) == "+" for row in self.rows)
        self._describe(labels)
        for place, row in enumerate(self.rows):
            own_id = as_text(row.values.get(columns.id)) if columns.id is not None else ""
            group = as_text(row.values.get(columns.group)) if columns.group else ""
            blank = Example(own_id or f"{prefix}{place + 1}", (), extra=place, file=str(self.path), group=group)
            example = self.with_texts(replace(blank, line=row.line * table.has_lines), row)
            if fault := row.fault or _fault_of(example):
                self.report(example.line, own_id if example.line else example.id, f"{fault}, so the row is not used")
            elif labelled := self.with_labels(example, row) if labels and columns.label is not None else example:
                self.examples.append(labelled)
                self._find_split(example, row)

    def with_texts(self, example: Example, row: Record) -> Example:
        texts = [as_text(row.values.get(name)) for name in self.columns.texts]
        if self.options.social:
            texts = [clean_social(text, self.options.language, self.options.remove_special) for text in texts]
        return replace(example, texts=tuple(texts))

    def with_labels(self, example: Example, row: Record) -> Example | None:
        label = read_label(self.kind, self.label_cell(row), self.label_names, self._has_plus)
        if label is None:
            self.report(example.line, example.id, "no label")
        return replace(example, label=label)

    def changes_for(self, example: Example, row: Record) -> dict[str, Any]:
        return dict(zip(self.columns.texts, example.texts, strict=True))

    def label_cell(self, row: Record) -> Any:
        return None if self.columns.label is None else row.values.get(self.columns.label)

    def write(self, examples: Sequence[Example], output: Path, labelled_by: str = "") -> None:
        # A row with no text keeps its place. One whose answer or tags were not carried would be wrong there.
        gone = range(self.size) if self.kind in PROJECTED_KINDS else [example.extra for example in self.examples]
        changes: dict[int, dict[str, Any] | None] = dict.fromkeys(gone)
        mark = {LABELLED_BY: labelled_by} if labelled_by else {}
        for example in examples:
            changes[example.extra] = self.changes_for(example, self.rows[example.extra]) | mark
        added = dict.fromkeys(name for change in changes.values() for name in change or () if name not in self.names)
        places = count()
        self.table.rewrite(lambda _: changes.get(next(places), {}), output, list(added))

    def written_files(self, output: Path) -> list[Path]:
        return [output, self.table.label_file_of(output)] if isinstance(self.table, LabelledLines) else [output]

    def _describe(self, labels: bool) -> None:
        texts = " and ".join(self.columns.texts)
        if labels and self.columns.label is None:
            setting = "`tag_column`" if self.kind in WORD_KINDS else "`label_column`"
            self.notes.append(f"{self.path} has no column that is plainly its labels; name one with {setting}.")
        elif labels and self.columns.guessed:
            self.notes.append(
                f"{self.path}: the text is read from column {texts}, and labels from {self.columns.label}."
            )
        if labels and (model := as_text(self.rows[0].values.get(LABELLED_BY))):
            self.notes.append(f"{self.path} is model-labelled ({model}).")

    def _find_split(self, example: Example, row: Record) -> None:
        split = None if self.table.has_lines else split_named(row.part)  # the key of a list, but not a sheet's title
        if self.columns.split is not None:
            stated = as_text(row.values.get(self.columns.split))
            if not (split := split_named(stated)) and stated:
                raise CorpusError(f"{self.path}, line {row.line}, has the split {stated!r}; use train, dev or test.")
            if not split:
                self.report(example.line, example.id, "no split is stated, so the row goes with the file")
        if split:
            self.splits[example.extra] = split


class QuestionFile(TableFile):
    def with_texts(self, example: Example, row: Record) -> Example:
        question, context = (row.values.get(name) for name in self.columns.texts)
        # The context stays as it is, letter for letter, because offsets count into it.
        return replace(example, texts=(as_text(question), context if isinstance(context, str) else as_text(context)))

    def with_labels(self, example: Example, row: Record) -> Example | None:
        cell = self.label_cell(row)
        impossible = as_text(row.values.get("is_impossible")).lower() in ("true", "1")
        answers = [] if impossible else read_answers(cell, row.values.get(self._start_column or ""))
        # An empty list says that there is no answer. An empty cell only fails to give one.
        if not answers and not impossible and not isinstance(unpacked(cell), list | dict):
            self.report(example.line, example.id, "no answer and no is_impossible, so the question is left out")
            return None
        found = [locate(example.texts[1], answer) for answer in answers]
        spans = tuple(span for span, _ in found if span)
        if answers and not spans:
            self.report(example.line, example.id, "the answer is not in the context, so the question is left out")
            return None
        if len(spans) < len(answers):
            self.report(example.line, example.id, "one of several answers is not in the context, and is left out")
        for way in sorted({way for span, way in found if span and way}):
            self.report(example.line, example.id, f"an answer's offset was missing or wrong, and is set by {way} match")
        return replace(example, spans=spans)

    def changes_for(self, example: Example, row: Record) -> dict[str, Any]:
        changes = super().changes_for(example, row)
        texts = [example.texts[1][span.start : span.end] for span in example.spans]
        starts = [span.start for span in example.spans]
        if self.columns.label is not None or texts:
            old = self.label_cell(row) if self.columns.label in row.values else []
            changes["answers" if self.columns.label is None else self.columns.label] = shaped_like(old, texts, starts)
        if (column := self._start_column) and starts:
            changes[column] = starts if isinstance(unpacked(self.label_cell(row)), list) else starts[0]
        if (column := by_name(self.names, "answerend end")) and starts:
            changes[column] = example.spans[0].end
        if "plausible_answers" in row.values:  # SQuAD 2's wrong answers would point into the old context
            changes["plausible_answers"] = shaped_like(row.values["plausible_answers"], [], [])
        return changes

    @property
    def _start_column(self) -> str | None:
        return by_name(self.names, "answerstart start")


class WordFile(TableFile):
    """A list of words and a list of tags a row, as on Hugging Face."""

    def with_texts(self, example: Example, row: Record) -> Example:
        words = tuple(map(as_text, _items(row.values.get(self.columns.texts[0]))))
        return replace(example, texts=(running_text(words),), words=words)

    def with_labels(self, example: Example, row: Record) -> Example | None:
        tags = [named(as_text(tag), self.label_names) for tag in _items(self.label_cell(row))]
        if len(tags) != len(example.words) or not all(tags):
            self.report(example.line, example.id, "not every word has one tag, so the sentence is unlabelled")
            return example
        if self.kind == "ner" and not self.label_names and all(tag.isdecimal() for tag in tags):
            raise CorpusError(
                f"{self.path}, line {row.line}, has numbers for tags; say what they stand for, "
                'as in `label_names="O,B-PER,I-PER"`.'
            )
        # A blank word cannot be translated or found again.
        words, kept = zip(*[pair for pair in zip(example.words, tags, strict=True) if pair[0]], strict=True)
        return replace(example, words=words, tags=in_iob2(kept) if self.kind == "ner" else kept)

    def write(self, examples: Sequence[Example], output: Path, labelled_by: str = "") -> None:
        first = next((tags[0] for row in self.rows if (tags := _items(self.label_cell(row)))), "")
        numbers = {name: number for number, name in enumerate(self.label_names)}
        fit = as_text(first).isdecimal() and all(tag in numbers for example in examples for tag in example.tags)
        self._numbers = numbers if fit else {}
        super().write(examples, output, labelled_by)

    def changes_for(self, example: Example, row: Record) -> dict[str, Any]:
        words = row.values[self.columns.texts[0]]
        length = len(_items(words))
        # Other lists with an item for each word describe the old words.
        changes: dict[str, Any] = {
            name: _like(value, [])
            for name, value in row.values.items()
            if isinstance(unpacked(value), list) and len(_items(value)) == length
        }
        if column := by_name(self.names, "text sentence"):
            changes[column] = example.texts[0]
        changes[self.columns.texts[0]] = _like(words, list(example.words))
        if self.columns.label is not None or example.tags:
            tags = [self._numbers.get(tag, tag) for tag in example.tags]
            changes[self.columns.label or "tags"] = _like(self.label_cell(row) or words, tags)
        return changes


def _fault_of(example: Example) -> str:
    if not all(text.strip() for text in example.texts):
        return "no text"
    return "half of an escaped character" if any(map(SURROGATE.search, example.texts)) else ""


def _items(value: Any) -> list[Any]:
    """A list, a cell that spells one out, or items with spaces between them."""
    if isinstance(value, str) and re.fullmatch(r"(?s)\[\s*['\"\d].*\]", value.strip()):
        # NumPy prints its lists without commas, and Python would join such strings into one.
        items = _QUOTED.findall(value)
        if not _QUOTED.sub("", value).strip("[], \n"):
            value = f"[{','.join(items)}]"
    value = unpacked(value)
    return value if isinstance(value, list) else as_text(value).split()


def _like(old: Any, items: list[Any]) -> Any:
    if not isinstance(old, str):
        return items
    is_list = old.lstrip().startswith("[") and _items(old) != old.split()
    return json.dumps(items, ensure_ascii=False) if is_list else " ".join(map(str, items))
