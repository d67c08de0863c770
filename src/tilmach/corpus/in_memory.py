"""Text in a table in memory, and files for the settings and worker processes that take only names."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tilmach.base.errors import CorpusError
from tilmach.formats.memory import MemoryTable, Sources, sources_of
from tilmach.formats.table import listed, text_of
from tilmach.text.lines import tidy

_CORPUS_SETTINGS, _TEXT_SETTINGS = ("synthetic", "second_test"), ("mono", "source_mono")


def texts_of(table: MemoryTable) -> Iterator[str]:
    """Each row's only text, or the one that is called `text`."""
    for _, values, _, _ in table.records():
        row = values if isinstance(values, dict) else dict(enumerate(values, 1))
        if len(row) != 1 and "text" not in row:
            raise CorpusError(
                f"{table} has the columns {listed(map(str, row))}; give only the one that holds the text."
            )
        yield tidy(text_of(row.get("text", next(iter(row.values())))))


def file_names(data: Sources | None, *, is_text: bool = False) -> list[str]:
    return [
        source if isinstance(source, str) else str(source.saved(texts_of(source) if is_text else None))
        for source in sources_of(data, may_be_text=is_text)
    ]


def with_tables_saved(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A run records its settings, so a table among them becomes a file."""
    names = [
        name for name in (*_CORPUS_SETTINGS, *_TEXT_SETTINGS) if not isinstance(settings.get(name), str | Path | None)
    ]
    return {**settings, **{name: file_names(settings[name], is_text=name in _TEXT_SETTINGS) for name in names}}
