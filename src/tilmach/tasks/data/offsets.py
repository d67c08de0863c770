"""Entities given as character offsets into a text, as doccano and Label Studio export them."""

import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from tilmach.formats.memory import MemoryTable
from tilmach.formats.table import Record
from tilmach.tasks.data.answers import unpacked
from tilmach.tasks.data.columns import by_name, label_option
from tilmach.tasks.data.labels import as_text, named
from tilmach.tasks.data.options import DataOptions
from tilmach.tasks.data.table_file import TableFile
from tilmach.tasks.examples import Example, Span, entities, iob2, split_words, word_offsets

_TEXT = "text sentence data"
_STALE = "relations", "predictions", "drafts", "tokens"
"""These would point into the old text."""


def find_offsets(records: Iterable[Record], options: DataOptions) -> tuple[str, Any] | None:
    """The column that holds offsets, if one does, and an entity of it as an example of their layout."""
    wanted = label_option("ner", options)
    for record in islice(records, 1000):
        # A table of words and tags may have spans beside them.
        if not isinstance(record.values, dict) or by_name(list(record.values), "nertags tags"):
            continue
        for name, cell in record.values.items():
            if name == wanted if wanted else name not in _STALE:
                for item in filter(_span_of, _items(cell)):
                    return name, item
    return None


class OffsetFile(TableFile):
    usual_text = _TEXT

    def __init__(
        self, path: Path | MemoryTable, options: DataOptions, prefix: str, labels: bool, column: str, model: Any
    ) -> None:
        self._model = model
        super().__init__("ner", path, options.model_copy(update={"tag_column": column}), prefix, labels)

    def with_texts(self, example: Example, row: Record) -> Example:
        text = self._text(row)
        return replace(example, texts=(as_text(text),), words=tuple(as_text(text[a:b]) for a, b in self._cut(text, [])))

    def with_labels(self, example: Example, row: Record) -> Example | None:
        text, cell = self._text(row), self.label_cell(row)
        if "value" in self._model and not _annotation(cell):  # nobody has annotated it yet
            return example
        spans = sorted(filter(None, map(_span_of, _items(cell))), key=lambda span: span.start - span.end)
        if not all(0 <= span.start < span.end <= len(text) and text[span.start : span.end].strip() for span in spans):
            self.report(example.line, example.id, "an entity's offsets are outside the text, so the row is left out")
            return None
        cuts, found, taken = self._cut(text, spans), [], set[int]()
        for span in spans:
            inside = [index for index, (start, _) in enumerate(cuts) if span.start <= start < span.end]
            if taken.isdisjoint(inside):
                found.append((inside[0], inside[-1] + 1, named(span.label, self.label_names)))
                taken.update(inside)
            else:
                self.report(example.line, example.id, "an entity overlaps a longer one, and is left out")
        return replace(example, words=tuple(as_text(text[a:b]) for a, b in cuts), tags=iob2(found, len(cuts)))

    def changes_for(self, example: Example, row: Record) -> dict[str, Any]:
        text, holder, cell = example.texts[0], row.values[self.columns.texts[0]], self.label_cell(row)
        offsets, unused = word_offsets(text, example.words), _items(cell)
        items = []
        for first, end, label in entities(example.tags):
            # An entity keeps its id and other fields.
            old = next((item for item in unused if (span := _span_of(item)) and span.label == label), None)
            unused = [item for item in unused if item is not old]
            items.append(_like(old, self._model, Span(offsets[first][0], offsets[end - 1][1], label), text))
        if annotation := _annotation(cell):
            items = [annotation | {"result": items + [i for i in unused if "value" in i and not _span_of(i)]}]
        elif "value" in self._model and example.tags:
            items = [{"result": items}]
        changes: dict[str, Any] = {name: [] for name in _STALE if isinstance(row.values.get(name), list)}
        changes[self.columns.texts[0]] = holder | {_text_key(holder): text} if isinstance(holder, dict) else text
        changes[str(self.columns.label)] = json.dumps(items, ensure_ascii=False) if isinstance(cell, str) else items
        return changes

    def _text(self, row: Record) -> str:
        """Letter for letter, since the offsets count into it."""
        text = row.values.get(self.columns.texts[0])
        text = text.get(_text_key(text)) if isinstance(text, dict) else text
        return text if isinstance(text, str) else ""

    def _cut(self, text: str, spans: list[Span]) -> list[tuple[int, int]]:
        """Words, also parted where an entity begins or ends inside one: Ankara|'da."""
        edges = {edge for span in spans for edge in (span.start, span.end)}
        words = split_words(text, self.options.language or "qaa")
        return [cut for a, b in words for cut in pairwise([a, *(n for n in range(a + 1, b) if n in edges), b])]


def _text_key(data: dict[str, Any]) -> str:
    return by_name(list(data), _TEXT) or max(data, key=lambda key: len(as_text(data[key])), default="")


def _annotation(cell: Any) -> dict[str, Any] | None:
    """In Label Studio's full export, the first one that was not skipped."""
    listed = cell if isinstance(cell, list) else []
    return next((a for a in listed if isinstance(a, dict) and "result" in a and not a.get("was_cancelled")), None)


def _items(cell: Any) -> list[Any]:
    items = annotation["result"] if (annotation := _annotation(cell)) else unpacked(cell)
    return items if isinstance(items, list) else []


def _span_of(item: Any) -> Span | None:
    match item:
        case {"value": value}:
            return _span_of(value)
        case (
            [int(start), int(end), str(label)]
            | {"start_offset": int(start), "end_offset": int(end), "label": str(label)}
            | {"start": int(start), "end": int(end), "label": str(label)}
            | {"start": int(start), "end": int(end), "labels": [str(label), *_]}
        ):
            return Span(start, end, label.strip())
    return None


def _like(old: Any, model: Any, span: Span, text: str) -> Any:
    if not isinstance(model, dict):
        return [span.start, span.end, span.label]
    item = old if isinstance(old, dict) else {key: value for key, value in model.items() if key != "id"}
    if "value" in item:
        return item | {"value": _like(item["value"], item["value"], span, text)}
    new = {"start": span.start, "end": span.end, "start_offset": span.start, "end_offset": span.end}
    known = new | {"label": span.label, "labels": [span.label], "text": text[span.start : span.end]}
    return {key: known.get(key, value) for key, value in item.items() if not key.startswith("token_")}
