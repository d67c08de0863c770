"""The report on all the comparisons in a folder: a grid of languages by tasks, then each data set."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import get_args

from tilmach.base.batched import grouped
from tilmach.base.owned_folder import read_record
from tilmach.base.wording import count_of
from tilmach.metrics.scores import RESAMPLES
from tilmach.report import REPORT
from tilmach.report.figures import language_name
from tilmach.report.page import Block, Notice, Page, Section
from tilmach.report.plots import Estimate, IntervalPlot
from tilmach.report.tables import Cell, NumberCell, Table
from tilmach.tasks.comparing.results import MARGIN, Comparison, Difference, Verdict
from tilmach.tasks.examples import KINDS
from tilmach.tasks.learning.scores import SCORE_NAMES, headline
from tilmach.text.languages import parse_language

MARKER = "tilmach_compare.json"
COMPARISON = "comparison.json"

_TASKS = dict(zip(KINDS, ("Sentiment", "Hate speech", "NLI", "QA", "NER", "POS"), strict=True))
_ARMS = ("native", "translated", "multilingual", "paper")
_WORDING: dict[Verdict, str] = {"better": "better than", "comparable": "comparable to", "worse": "worse than"}
_SIGNED = "{:+z.1f}"


def write_grid(root: Path) -> Path:
    advice = "delete it and repeat its compare command"
    comparisons = [read_record(Comparison, file, advice=advice) for file in root.glob(f"*/{COMPARISON}")]
    comparisons.sort(key=lambda one: (_language(one), KINDS.index(one.kind), one.name))
    return grid_page(comparisons).write(root / REPORT)


def grid_page(comparisons: Sequence[Comparison]) -> Page:
    margin = f"Within {MARGIN:g} points is comparable. A verdict is bold where its whole interval agrees with it."
    method = (
        f"With 95% intervals from {RESAMPLES:,} paired samples of the test rows. "
        "Chance in training is in them only for a data set with several seeds."
    )
    grids = (
        _grid(comparisons, "Verdicts", _verdict, margin),
        _grid(comparisons, "Differences in points", _points, method),
    )
    overview = Section("Languages by tasks", [*grids, _all_scores(comparisons)])
    return Page(
        "Translate, or use a native encoder?",
        sentence(comparisons[0].differences[0]) if len(comparisons) == 1 else _count_verdicts(comparisons),
        [overview, *map(_details, comparisons)],
        subtitle="Every arm is scored on the same test rows, against the gold labels of the original language.",
    )


def sentence(found: Difference) -> str:
    points = _points(found)
    measured = f"the {found.against} arm: {points.shown} points, with a 95% interval of {points.range}."
    if found.reason:
        return f"No verdict: {found.reason}. The {found.arm} arm against {measured}"
    if found.interval[0] < -MARGIN and found.interval[1] > MARGIN:
        return f"The test rows are too few to tell the {found.arm} arm from {measured}"
    doubt = "" if found.sure else " The interval allows another verdict too."
    return f"The {found.arm} arm is {_WORDING[found.verdict]} {measured}{doubt}"


def _count_verdicts(comparisons: Sequence[Comparison]) -> str:
    firsts, parts = [one.differences[0] for one in comparisons], []
    for (arm, against), _ in Counter((found.arm, found.against) for found in firsts).most_common():
        counts = Counter(found.verdict for found in firsts if (found.arm, found.against) == (arm, against))
        listed = ", ".join(f"{verdict} on {counts[verdict]}" for verdict in get_args(Verdict) if counts[verdict])
        sets = count_of(counts.total(), "data set")
        parts.append(f"Against the {against} arm on {sets}, the {arm} arm is {listed}.")
    return " ".join(parts)


def _language(comparison: Comparison) -> str:
    return language_name(parse_language(comparison.language))


def _title(comparison: Comparison) -> str:
    own_name = "" if comparison.name == f"{comparison.language}-{comparison.kind}" else f" ({comparison.name})"
    return f"{_language(comparison)}, {_TASKS[comparison.kind]}{own_name}"


def _grid(comparisons: Sequence[Comparison], title: str, cell: Callable[[Difference], NumberCell], note: str) -> Table:
    kinds = [kind for kind in KINDS if any(one.kind == kind for one in comparisons)]
    rows: list[list[Cell]] = []
    for (language, arm, against), own in grouped((_row_of(one), one) for one in comparisons).items():
        columns = ([cell(one.differences[0]) for one in own if one.kind == kind] for kind in kinds)
        # A second data set of one language and task goes on a second line.
        rows += [[language, f"{arm} − {against}", *cells] for cells in zip_longest(*columns)]
    return Table(title, ["Language", "Difference", *(_TASKS[kind] for kind in kinds)], rows, note)


def _row_of(comparison: Comparison) -> tuple[str, str, str]:
    return _language(comparison), comparison.differences[0].arm, comparison.differences[0].against


def _verdict(found: Difference) -> NumberCell:
    return NumberCell(found.points, found.verdict, strong=found.sure)


def _points(found: Difference) -> NumberCell:
    return NumberCell(found.points, _SIGNED, found.interval)


def _all_scores(comparisons: Sequence[Comparison]) -> Table:
    rows: list[list[Cell]] = []
    names = [name for name in _ARMS if any(arm.name == name for one in comparisons for arm in one.arms)]
    for one in comparisons:
        scores = {arm.name: arm.scores[one.metric] for arm in one.arms}
        cells = [
            NumberCell(scores[arm], strong=scores[arm] == max(scores.values())) if arm in scores else None
            for arm in names
        ]
        sizes = one.examples["train"], one.examples["test"]
        rows.append([_title(one), headline(one.kind, one.metric)[1], *sizes, one.baseline.scores[one.metric], *cells])
    return Table("Scores", ["Data set", "Score", "Train", "Test", "Trivial", *map(str.capitalize, names)], rows)


def _details(one: Comparison) -> Section:
    keys, metric = list(one.baseline.scores), headline(one.kind, one.metric)[1]
    scores: list[list[Cell]] = [
        [
            arm.name,
            arm.encoder,
            *(NumberCell(arm.scores[k], interval=arm.interval if k == one.metric else None) for k in keys),
        ]
        for arm in one.arms
    ]
    scores.append(["trivial", one.baseline.name, *one.baseline.scores.values()])
    costs: list[list[Cell]] = [
        [
            *(arm.name, arm.device, arm.examples["train"], arm.seconds["translation"], arm.seconds["training"]),
            *(arm.seconds["prediction"], sum(arm.seconds.values())),
        ]
        for arm in one.arms
    ]
    differences: list[list[Cell]] = [[f"{d.arm} − {d.against}", _verdict(d), _points(d)] for d in one.differences]
    translator = next((f" The translator is {arm.translator}." for arm in one.arms if arm.translator), "")
    estimates = [Estimate(arm.name, arm.scores[one.metric], arm.interval) for arm in one.arms]
    notes: list[list[Cell]] = [["data", note] for note in one.notes]
    notes += [[arm.name, note] for arm in one.arms for note in arm.notes]
    each = "; ".join(f"{arm.name} {', '.join(f'{score:.1f}' for score in arm.seed_scores)}" for arm in one.arms)
    note = f"Means of {len(one.seeds)} seeds. The {metric} of each: {each}. " if one.seeds[1:] else ""
    if one.arms[-1].name == "paper":
        note += "The paper arm is the translated arm, but learns from model-made labels in place of projected ones."
    blocks: list[Block] = [
        sentence(one.differences[0]),
        *(Notice(f"The {arm} arm is left out. {why}") for arm, why in one.left_out.items()),
        Table("Scores", ["Arm", "Model", *(SCORE_NAMES[key] for key in keys)], scores, note),
        Table("Differences", ["Arms", "Verdict", "Difference in points"], differences),
        IntervalPlot(f"Test {metric}, with 95% intervals", estimates),
        *([_labels(one)] if one.labels else []),
        Table(
            "Cost in seconds",
            ["Arm", "Device", "Training examples", "Translating", "Training", "Predicting", "In all"],
            costs,
            f"Translating covers train and dev. Predicting covers {count_of(one.examples['test'], 'test example')}, "
            f"with their translation and the way back.{translator}",
        ),
        Table(f"Notes ({len(notes)})", ["About", "Note"], notes, folded=True),
    ]
    return Section(_title(one), blocks)


def _labels(one: Comparison) -> Table:
    learned = {f"{arm.name} arm": arm.labels for arm in one.arms if arm.name in ("translated", "paper") and arm.labels}
    columns = one.labels | learned
    totals = sum(map(Counter, columns.values()), Counter[str]())

    def cell(counts: dict[str, int], label: str) -> NumberCell:
        return NumberCell(count := counts.get(label, 0), f"{count:,} ({count / max(1, sum(counts.values())):.0%})")

    rows: list[list[Cell]] = [[name, *(cell(c, name) for c in columns.values())] for name, _ in totals.most_common()]
    note = "Counts in the gold data, and in what any translated arm learned from."
    return Table("Labels", ["Label", *map(str.capitalize, columns)], rows, note, folded=len(rows) > 8)
