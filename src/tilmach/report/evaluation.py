"""report.html of `evaluate`."""

from collections.abc import Sequence
from typing import NamedTuple

from tilmach.base.wording import count_of
from tilmach.metrics.names import TITLES
from tilmach.metrics.scoring import ScoreSummary
from tilmach.metrics.verdicts import FEWEST_TO_JUDGE
from tilmach.report import figures
from tilmach.report.page import Block, Notice, Page, Section
from tilmach.report.sentences import Contrast, System
from tilmach.report.tables import Cell, NumberCell, Table
from tilmach.text.languages import Languages


class Evaluated(NamedTuple):
    """One test set's results. The last system is the copied source."""

    name: str
    scores: ScoreSummary
    verdict: str
    references: list[str]
    translations: list[list[str]]
    """By system."""
    line_numbers: list[int]


def evaluation_page(tests: Sequence[Evaluated], languages: Languages) -> Page:
    signatures = tests[0].scores.signatures
    signed = Table("Metric signatures", ["Metric", "Signature"], [[TITLES[m], s] for m, s in signatures.items()])
    return Page(
        title=" to ".join(map(figures.language_name, languages)),
        subtitle="No glossary or memory was used.",
        verdict="\n".join(f"{test.name}: {test.verdict}" if tests[1:] else test.verdict for test in tests),
        sections=[
            *(Section(f"Scores: {test.name}", _scores(test.scores)) for test in tests),
            *(Section(f"Examples: {test.name}", _examples(test, languages)) for test in tests),
            Section("Metrics", [figures.metrics_explained(signatures), signed]),
        ],
    )


def _scores(summary: ScoreSummary) -> list[Block]:
    rows, scores = list[list[Cell]](), dict[str, dict[str, NumberCell]]()
    for system in summary.systems:
        scores[system.name] = {m: figures.score_figure(m, s.value, s.interval) for m, s in system.scores.items()}
        rows.append([system.name, *scores[system.name].values()])
        if system.p_values and summary.segments >= FEWEST_TO_JUDGE:
            rows.append(["p-value against the first", *map(figures.p_figure, system.p_values.values())])
    header = ["Model", *(TITLES[metric] for metric in summary.signatures)]
    table = Table(count_of(summary.segments, "test sentence"), header, rows)
    return [table, *map(Notice, summary.notes), *figures.score_plots(summary.signatures, scores)]


def _examples(test: Evaluated, languages: Languages) -> list[Block]:
    """Of the best later model against the first."""
    scored = zip(test.scores.systems, test.translations, strict=True)
    first, *later, copied = (System(system.name, lines, system.scores) for system, lines in scored)
    best = max(later, key=lambda system: system.scores["chrf"].value, default=first)
    contrast = Contrast(languages, copied.lines, test.references, first, best, test.line_numbers)
    compared = [*contrast.examples(), *contrast.by_length()] if later else []
    return [f"The translations are those of {best.name}.", *contrast.typical(), *compared]
