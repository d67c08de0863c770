"""Records with named fields, whatever holds them. `a.b` names a nested field; lists are looked through."""

import json
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tilmach.base.errors import CorpusError
from tilmach.formats.document import Document, Unit

RAGGED = "wrong number of cells"
SURROGATE = re.compile("[\ud800-\udfff]")
_MOST_FIELD_NAMES = 10_000


class Record(NamedTuple):
    line: int
    """Or its number, in a format that has no lines."""
    values: Any
    """By field. In JSON it may also be a list or a single value."""
    fault: str = ""
    part: str = ""
    """The sheet that holds it, or the key of its list."""


Change = Callable[[Record], dict[str, Any] | None]
"""Called for each record in order. It gives new values for some of the fields, or None to leave the record out."""
IsHeader = Callable[[Sequence[str], Sequence[list[str]] | None], bool]
"""Whether names are those of the wanted columns. The first row that is no title also comes with the rows below it."""


class ColumnChoice(NamedTuple):
    """All that a command tells a table."""

    is_header: IsHeader
    sheet: str | None = None
    formulas: bool = False
    """Whether a formula is read as itself, which is no text, and not as its value."""
    reads_once: bool = False
    """If not, a format that is slow to parse holds its rows."""


class Shown(str):
    """A number, date or formula as a spreadsheet shows it. It is not to be translated."""


class RecordTable(Document):
    has_lines = True

    def __init__(self, path: Path, encoding: str = "utf-8") -> None:
        super().__init__(path, encoding)
        self.chosen: dict[str, set[str]] = {}
        """By part, the fields whose texts are the units."""
        self.label_names: dict[str, list[str]] = {}
        """By column, where the table says what its numbers stand for."""

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Stream the records, the same ones each time."""

    @abstractmethod
    def rewrite(self, change: Change, output: Path, added: Sequence[str] = ()) -> None:
        """Write the table again, atomically, with the columns `added`. What does not change stays as it was typed."""

    def unwrapped(self, is_header: IsHeader) -> "RecordTable":
        """The table itself, unless it is one record that only holds the real ones."""
        return self

    def text_fields(self) -> dict[str, list[str]]:
        """By part, the fields that may hold text."""
        found: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for record in self.records():
            if len(found[record.part]) < _MOST_FIELD_NAMES:
                found[record.part].update((name, None) for name, _ in texts_in(record.values))
        return {part: list(names) for part, names in found.items()}

    def units(self) -> Iterator[Unit]:
        for line, values, fault, part in self.records():
            if fault:
                yield Unit("", line, part, fault)
            for name, text in () if fault else texts_in(values):
                if name in self.chosen[part]:
                    if SURROGATE.search(text + name + part):
                        raise CorpusError(f"{self.path}, line {line}, has half of an escaped character; mend it.")
                    yield Unit(text, line, place_of(part, name))

    def write(self, translations: Iterator[str], output: Path) -> None:
        def translated(value: Any, name: str, chosen: set[str]) -> Any:
            if isinstance(value, dict):
                return {key: translated(item, f"{name}.{key}", chosen) for key, item in value.items()}
            if isinstance(value, list):
                return [translated(item, name, chosen) for item in value]
            return next(translations) if type(value) is str and name in chosen else value

        def change(record: Record) -> dict[str, Any]:
            if record.fault:
                next(translations)
            if record.fault or not isinstance(record.values, dict):
                return {}
            chosen, outer = self.chosen[record.part], outermost[record.part]
            return {key: translated(value, key, chosen) for key, value in record.values.items() if key in outer}

        outermost = {part: outer_keys(chosen) for part, chosen in self.chosen.items()}
        self.rewrite(change, output)


def texts_in(value: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each text in an object, with the keys that lead to it."""
    for key, item in value.items() if isinstance(value, dict) else ():
        if type(item) is str:
            yield prefix + key, item
        elif isinstance(item, dict):
            yield from texts_in(item, f"{prefix}{key}.")
        elif isinstance(item, list):
            yield from (found for inner in item for found in texts_in({key: inner}, prefix))


def outer_keys(fields: Iterable[str]) -> set[str]:
    """The keys that these fields may lie under. A key may hold a dot itself."""
    return {field[: dot.start()] for field in fields for dot in re.finditer(r"\.|$", field)}


def place_of(part: str, field: str) -> str:
    column = f"column {field}" if field.isdecimal() else field
    return f"{part}, {column}" if part else column


def text_of(value: Any) -> str:
    """A cell or JSON value as text. What is missing, or is not one value, is empty."""
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, dict | list) or value != value:
        return ""
    if isinstance(value, bytes):
        return value.decode()
    return json.dumps(value) if isinstance(value, bool) else str(value)


def is_code(text: str) -> bool:
    """Whether a cell looks like a number or an id."""
    return text.isascii() and " " not in text and any(map(str.isdigit, text))


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def columns_called(asked: str, names: Sequence[str]) -> list[str]:
    """By the very name, or else however it is spelt, or else by its number counted from 1."""
    numbered = list(enumerate(names, 1))
    for spelt in str, plain:
        if found := [name for n, name in numbered if spelt(name) in (spelt(asked), spelt(f"{asked} ({n})"))]:
            return found
    return [name for n, name in numbered if asked.isdecimal() and n == int(asked)]


def listed(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:30]) for name in list(names)[:20]) or "none"
