"""Tables whose cells keep their values, so that one table serves as HTML, Markdown and JSON."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Interval = tuple[float, float]
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$#]")


@dataclass(frozen=True)
class NumberCell:
    value: float
    form: str = "{:,.1f}"
    """How to show the value and the ends of its interval, for `str.format`."""
    interval: Interval | None = None
    strong: bool = False

    @property
    def shown(self) -> str:
        return _formatted(self.form, self.value)

    @property
    def range(self) -> str:
        return " to ".join(_formatted(self.form, end) for end in self.interval or ())

    def __str__(self) -> str:
        return f"{self.shown} ({self.range})" if self.interval else self.shown


class TextRun(NamedTuple):
    text: str
    mark: str = ""
    """A class of the style sheet, `good` or `other`; empty for unmarked text."""


@dataclass(frozen=True)
class TextCell:
    """A user's sentence, in any script."""

    text: str
    language: str = ""
    """A BCP 47 tag, by which browsers choose fonts and letter shapes."""
    spans: Sequence[TextRun] = ()
    """The text in pieces, if parts of it are marked."""

    @property
    def direction(self) -> str:
        """By most letters. Browsers go by the first, which turns round an Arabic sentence that opens with a brand."""
        kinds = list(map(unicodedata.bidirectional, self.text))
        return "rtl" if kinds.count("R") + kinds.count("AL") > kinds.count("L") / 2 else "ltr"

    def __str__(self) -> str:
        return self.text


Cell = str | int | float | NumberCell | TextCell | None


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    folded: bool = False
    """Shown only when its title is clicked."""

    @property
    def cells(self) -> list[list[str | NumberCell | TextCell]]:
        return [list(map(_dressed, row)) for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold figures."""
        return [any(isinstance(row[n], int | float | NumberCell) for row in self.rows) for n in range(len(self.header))]

    @property
    def right_to_left(self) -> list[bool]:
        """Which columns hold mostly such sentences, and so have their header on the right."""
        turned = [[isinstance(cell, TextCell) and cell.direction == "rtl" for cell in row] for row in self.rows]
        return [2 * sum(row[n] for row in turned) > len(turned) for n in range(len(self.header))]

    @property
    def has_sentences(self) -> bool:
        return any(isinstance(cell, TextCell) for row in self.rows for cell in row)

    def to_markdown(self) -> str:
        rule = ["---:" if numeric else "---" for numeric in self.numeric]
        lines = [map(escape_markdown, self.header), rule, *(map(_markdown, row) for row in self.cells)]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def to_json(self) -> dict[str, Any]:
        return {"title": self.title, "header": list(self.header), "rows": [list(map(_json, row)) for row in self.rows]}


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))


def in_terminal(cell: Cell) -> str:
    """With a plain minus sign, since a script may read it."""
    return "" if cell is None else str(_dressed(cell)).replace("−", "-")


def _formatted(form: str, value: float) -> str:
    return form.format(value).replace("-", "−")


def _dressed(cell: Cell) -> str | NumberCell | TextCell:
    if isinstance(cell, int | float):
        return NumberCell(cell, "{:,}") if isinstance(cell, int) else NumberCell(cell)
    return "–" if cell is None else cell


def _markdown(cell: str | NumberCell | TextCell) -> str:
    text = escape_markdown(str(cell))
    return f"**{text}**" if isinstance(cell, NumberCell) and cell.strong else text


def _json(cell: Cell) -> object:
    if isinstance(cell, NumberCell):
        return {"value": cell.value, "interval": list(cell.interval)} if cell.interval else cell.value
    return cell.text if isinstance(cell, TextCell) else cell
