"""Teacher and student side by side: what `distill` returns, and the run's report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tilmach.base.summary import Summary
from tilmach.report import REPORT
from tilmach.report.evaluation import Evaluated, evaluation_page
from tilmach.report.page import Block, Notice, Section
from tilmach.report.run import run_page
from tilmach.report.tables import Cell, NumberCell, Table
from tilmach.text.languages import Languages
from tilmach.training.summary import Scores

# A run's own compare it with random weights.
_REPLACED_SECTIONS = "Scores", "Examples", "Sentence length"


class DistillationSummary(BaseModel, Summary):
    """Each dict is by `teacher` and `student`. A corpus that stood in for the teacher has None."""

    teacher: str
    licence: str | None
    scores: dict[str, Scores | None]
    """On the first test set, each with its own beam."""
    tests: list[dict[str, Any]]
    """Every test set, as `evaluate` gives it."""
    sentences_per_second: dict[str, float | None]
    parameters: int
    teacher_parameters: int | None
    pairs: dict[str, int]
    """Those that were given to training: `real`, `teacher` and `copying`."""
    notes: list[str]

    @property
    def verdict(self) -> str:
        teacher, student = self.scores["teacher"], self.scores["student"]
        slow, fast = self.sentences_per_second.values()
        if not (teacher and teacher.bleu and student and slow and fast):
            return ""
        share = student.bleu / teacher.bleu
        return f"The student keeps {share:.0%} of the teacher's BLEU, at {fast / slow:.1f} times its speed."


def write_report(folder: Path, summary: DistillationSummary, tests: Sequence[Evaluated], languages: Languages) -> None:
    sizes = summary.teacher_parameters, summary.parameters
    rows: list[list[Cell]] = [
        [name, size, size and NumberCell(size / 1e6), speed]
        for (name, speed), size in zip(summary.sentences_per_second.items(), sizes, strict=True)
    ]
    header = ["Model", "Parameters", "MB in 8 bits", "Sentences a second"]
    blocks: list[Block] = [
        Table("Size and speed", header, rows, "On the first test set and this machine, each with its own beam."),
        "The student learned from {teacher:,} of the teacher's pairs, {real:,} real pairs and {copying:,} made-up "
        "pairs that teach copying.".format(**summary.pairs),
    ]
    if len(tests) == 1:
        blocks.append(Notice("A student knows only the kind of text that it was taught. Here no other was tested."))
    if len({Path(test.name).name for test in tests}) == len(tests):  # A report is passed on to others.
        tests = [test._replace(name=Path(test.name).name) for test in tests]
    own, compared = run_page(folder), evaluation_page(tests, languages)
    rest = [section for section in own.sections if not section.title.startswith(_REPLACED_SECTIONS)]
    replace(
        own,
        subtitle=f"Run {folder.resolve().name}: distilled from {summary.teacher}. {compared.subtitle}",
        verdict=f"{summary.verdict}\n{compared.verdict}".strip(),
        notices=summary.notes,
        sections=[Section("Teacher and student", blocks), *compared.sections, *rest],
    ).write(folder / REPORT)
