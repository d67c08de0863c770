"""A report as data, written as one self-contained HTML file, with its tables as Markdown and JSON beside it.

    scores = Table("Scores", ["Arm", "F1"], [["native", Number(81.2, interval=(79.0, 83.1))]])
    Page("Title", "The verdict.", [Section("Results", ["A paragraph.", scores])]).write(folder / "report.html")

Every string is escaped on the way out, so callers pass users' text as it is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from tilmach.base.files import atomic_path, write_json
from tilmach.report.plots import IntervalPlot, Plot
from tilmach.report.results import UNTUNED
from tilmach.report.tables import Table, escape_markdown

environment = Environment(
    loader=PackageLoader("tilmach.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
environment.tests["a"] = lambda value, name: type(value).__name__ == name


class Notice(NamedTuple):
    """A paragraph that must not be missed."""

    text: str


Block = str | Notice | Table | Plot | IntervalPlot
"""A string is a paragraph. Plots that follow one another stand side by side."""


class Section:
    def __init__(self, title: str, blocks: Sequence[Block]) -> None:
        """A table with no rows is left out, and so is a section with no blocks."""
        self.title, self.blocks = title, [block for block in blocks if not isinstance(block, Table) or block.rows]


@dataclass(frozen=True)
class Page:
    title: str
    verdict: str
    sections: Sequence[Section]
    subtitle: str = ""
    notices: Sequence[str] = ()

    def write(self, path: Path) -> Path:
        """Write the page to `path`, and beside it the same name with .md and with .json."""
        tables = [
            {"section": section.title, **block.to_json()}
            for section in self.sections
            for block in section.blocks
            if isinstance(block, Table)
        ]
        write_json(path.with_suffix(".json"), {"title": self.title, "verdict": self.verdict, "tables": tables})
        # The page comes last, since it stands for all three.
        for file, text in ((path.with_suffix(".md"), self.to_markdown()), (path, self.to_html())):
            with atomic_path(file) as scratch:
                scratch.write_text(text, encoding="utf-8")
        return path

    def to_html(self) -> str:
        return environment.get_template("page.html").render(page=self, styles=self._line_styles())

    def _line_styles(self) -> dict[str, str]:
        """The classes of each name in a plot, so that an arm looks the same in all of them."""
        names: list[str] = []
        for block in (block for section in self.sections for block in section.blocks):
            if isinstance(block, Plot | IntervalPlot):
                names += [each.name for each in (block.series if isinstance(block, Plot) else block.estimates)]
        coloured = (name for name in dict.fromkeys(names) if name != UNTUNED)
        return {UNTUNED: "faint"} | {name: f"c{n % 6} d{n // 6 % 2}" for n, name in enumerate(coloured)}

    def to_markdown(self) -> str:
        return "\n\n".join(filter(None, self._paragraphs())) + "\n"

    def _paragraphs(self) -> Iterator[str]:
        yield f"# {escape_markdown(self.title)}"
        yield from map(escape_markdown, (self.subtitle, self.verdict, *self.notices))
        for section in self.sections:
            blocks = [block for block in section.blocks if not isinstance(block, Plot | IntervalPlot)]
            if blocks:
                yield f"## {escape_markdown(section.title)}"
            for block in blocks:
                if isinstance(block, Table):
                    yield block.title and f"### {escape_markdown(block.title)}"
                    yield from (block.to_markdown(), escape_markdown(block.note))
                else:
                    yield escape_markdown(block.text if isinstance(block, Notice) else block)
