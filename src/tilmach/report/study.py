"""report.html of a study."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tilmach.base.errors import InputError
from tilmach.base.wording import count_of
from tilmach.checkpoints.run_folder import SCRATCH, RunFolder
from tilmach.metrics.names import TITLES
from tilmach.report import REPORT, figures, provenance
from tilmach.report.figures import p_figure, plot_title, score_figure
from tilmach.report.page import Block, Notice, Page, Section
from tilmach.report.plots import Estimate, Plot, Point, Series
from tilmach.report.results import UNTUNED, Arm, Finding, Measured, StudySummary, TestSet
from tilmach.report.sentences import Contrast
from tilmach.report.tables import Cell, NumberCell, Table
from tilmach.text.languages import Languages, parse_language
from tilmach.training.summary import TrainSummary

_QUESTIONS = {
    "methods": "Which tuning method?",
    "size": "What does more data bring?",
    "backtranslation": "Does back-translation help?",
}
_CURVES = {
    "methods": ("parameters", "Trainable parameters"),
    "size": ("data", "Training pairs"),
    "backtranslation": ("synthetic data", "Synthetic pairs for each real pair"),
}


def write_study_report(folder: Path) -> Path:
    """Write report.html, report.md and report.json into a finished study's folder, and return the first."""
    folder = Path(folder)
    study = StudySummary.read(folder)
    languages = parse_language(study.source), parse_language(study.target)
    trained = [arm for arm in study.arms if arm.scores and arm.name != UNTUNED]
    best = max(trained, key=lambda arm: arm.dev_chrf or 0, default=None)
    contrast = _contrast(folder, study, best, languages) if best else None
    chosen = f"The arm with the best dev score is “{best and best.name}”. These are the translations of its first seed."
    start = "trained from scratch" if study.model == SCRATCH else f"starting from {study.model}"
    failures = [f"{a.name} failed{' in part' if a.scores else ''}: {a.failure}" for a in study.arms if a.failure]
    signatures = {study.test.name: study.signatures}
    page = Page(
        title=f"{' to '.join(map(figures.language_name, languages))}: {_QUESTIONS[study.kind]}",
        subtitle=f"Study {folder.resolve().name}: {len(study.arms)} arms (the systems compared), {start}.",
        verdict=study.verdict,
        notices=[*failures, *provenance.licence_notices(study.model)],
        sections=[
            Section("Scores", _main_scores(study)),
            Section("Second test set", _second_scores(study)),
            Section(f"Quality against {_CURVES[study.kind][0]}", _quality(study, trained)),
            Section("Examples", [chosen, *contrast.examples()] if contrast else []),
            Section("Sentence length", contrast.by_length() if contrast else []),
            Section("Training", [*_curves(folder, trained), *_costs(study, trained), *_rates(trained)]),
            Section("Cleaning", provenance.cleaning(study.data, next(folder.glob("dropped*.jsonl"), None), languages)),
            Section("Added letters and languages", _additions(folder, best, study)),
            Section("Settings", provenance.settings(study.model, study.settings, study.fingerprints, signatures)),
        ],
    )
    return page.write(folder / REPORT)


def pairs_page(studies: Mapping[str, StudySummary]) -> Page:
    """Methods studies with the same arms, by their language pairs."""
    first, *_ = studies.values()

    def table(metric: str) -> Table:
        by_arm = zip(*(study.arms for study in studies.values()), strict=True)
        rows: list[list[Cell]] = [[own[0].name, *(_figures(a).get(metric, "failed") for a in own)] for own in by_arm]
        rows.append(["test sentences", *(study.test.pairs for study in studies.values())])
        return Table(plot_title(metric), ["Arm", *studies], rows)

    explained = figures.metrics_explained(_metrics(first))
    apart = "Each pair has a model and a test set of its own, so compare scores within a column."
    return Page(
        title=_QUESTIONS["methods"],
        subtitle=f"Starting from {first.model}. Each pair's folder has its full report.",
        verdict="\n".join(f"{name}: {study.verdict}" for name, study in studies.items()),
        notices=provenance.licence_notices(first.model),
        sections=[Section("Scores", [*map(table, _metrics(first)), f"{apart} {explained}"])],
    )


def _metrics(study: StudySummary) -> list[str]:
    return list(dict.fromkeys(metric for arm in study.arms for metric in arm.scores))


def _main_scores(study: StudySummary) -> list[Block]:
    metrics = _metrics(study)
    blocks = [*_scores(study, study.test, {arm.name: arm for arm in study.arms}), *_findings(study.findings)]
    seeds: list[list[Cell]] = [
        [arm.name, str(seed), *(score_figure(metric, scores[metric]) for metric in metrics), run]
        for arm in study.arms
        if len(arm.seeds) == len(arm.seed_scores)  # Otherwise a seed's translation failed, and nothing says which.
        for seed, scores, run in zip(arm.seeds, arm.seed_scores, arm.runs, strict=True)
    ]
    if seeds:
        blocks.append(Table("Each run", ["Arm", "Seed", *(TITLES[m] for m in metrics), "Folder"], seeds, folded=True))
    return [*blocks, figures.metrics_explained(metrics), *study.notes]


def _second_scores(study: StudySummary) -> list[Block]:
    if not study.second_test:
        return []
    measured = {arm.name: arm.second_test for arm in study.arms if arm.second_test}
    return [*_scores(study, study.second_test, measured), *_findings(study.second_test_findings)]


def _findings(findings: list[Finding]) -> list[Block]:
    rows: list[list[Cell]] = []
    for each in findings:
        difference = score_figure(each.metric, each.difference, each.interval, "+")
        rows.append([each.arm, each.against, TITLES[each.metric], difference, p_figure(each.p_value)])
    header = ["Arm", "Against", "Metric", "Difference", "p-value"]
    note = "The p-values are corrected for the number of tests (Holm). The intervals are not."
    return [Table("The tests behind the verdict", header, rows, note)] if rows else []


def _scores(study: StudySummary, test: TestSet, measured: Mapping[str, Measured]) -> list[Block]:
    scores = {name: _figures(each) for name, each in measured.items()}
    metrics = [metric for metric in _metrics(study) if any(metric in row for row in scores.values())]
    baselines, rows = {arm.name: arm.baseline for arm in study.arms}, list[list[Cell]]()
    for name, each in measured.items():
        tested = (baselines[name], p_figure(each.p_values[study.metric])) if each.p_values else (None, None)
        rows.append([name, *map(scores[name].get, metrics), *tested])
    header = ["Arm", *(TITLES[metric] for metric in metrics), "Against", f"p-value, {TITLES[study.metric]}"]
    title = f"{test.name}: {count_of(test.pairs, 'test sentence')}"
    return [Table(title, header, rows), *figures.score_plots(metrics, scores)]


def _figures(arm: Measured) -> dict[str, NumberCell]:
    return {metric: score_figure(metric, value, arm.intervals.get(metric)) for metric, value in arm.scores.items()}


def _quality(study: StudySummary, trained: list[Arm]) -> list[Block]:
    """Plots of the verdict's metric and of chrF++, against what the arms differ in."""
    lines: dict[str, list[tuple[float, Arm]]] = {}
    named = {arm.name: arm for arm in trained}
    for arm in trained:
        if study.kind == "methods":
            lines.setdefault("", []).append((arm.trainable_parameters, arm))
        elif arm.series and study.kind == "size":
            lines.setdefault(arm.series, []).append((arm.pairs or 0, arm))
        elif arm.series and arm.ratio is not None:
            start: list[tuple[float, Arm]] = [(0, named[arm.baseline])] if arm.baseline in named else []
            lines.setdefault(arm.series, start).append((arm.ratio, arm))
    if not lines:
        return []
    loose, untuned = study.kind == "methods", study.arms[0].scores

    def plot(metric: str) -> Plot:
        series = []
        for name, line in lines.items():
            points = (Point(x, a.scores[metric], a.intervals.get(metric), a.name if loose else "") for x, a in line)
            series.append(Series(name, sorted(points, key=lambda point: point.x), joined=not loose))
        # In other studies the untuned score would squeeze the arms, which lie close together, into one line.
        level = Estimate(UNTUNED, untuned[metric]) if untuned and study.kind == "size" else None
        return Plot(plot_title(metric), _CURVES[study.kind][1], series, study.kind != "backtranslation", level)

    return [*map(plot, dict.fromkeys([study.metric, "chrf"])), "The bars are 95% intervals."]


def _contrast(folder: Path, study: StudySummary, best: Arm, languages: Languages) -> Contrast | None:
    usable = {arm.name: folder / arm.translations[0] for arm in study.arms if arm.translations}
    baseline = best.baseline if best.baseline in usable else UNTUNED
    if not {baseline, best.name} <= usable.keys():
        return None
    systems = {name: usable[name] for name in (baseline, best.name)}
    return Contrast.read(languages, folder / study.test.source, folder / study.test.reference, systems)


def _curves(folder: Path, trained: list[Arm]) -> list[Block]:
    runs = {}
    for arm in trained:
        with suppress(InputError, IndexError):  # Run folders are large, and users delete them.
            runs[arm.name] = TrainSummary.read(RunFolder(folder / arm.runs[0]).summary_file)
    gone = [arm.name for arm in trained if arm.name not in runs]
    notices = [Notice(f"There are no curves for {', '.join(gone)}, whose run folders are gone.")] if gone else []
    return [*(figures.curves(runs) if runs else []), *notices]


def _costs(study: StudySummary, trained: list[Arm]) -> list[Block]:
    def figure(value: float | None, form: str, unit: float = 1) -> NumberCell | None:
        return None if value is None else NumberCell(value / unit, form)

    rows: list[dict[str, Cell]] = [
        {
            "Arm": arm.name,
            "Real pairs": arm.pairs,
            "Synthetic pairs": arm.synthetic_pairs,
            "Trainable parameters": arm.trainable_parameters,
            "Share": figure(arm.trainable_parameters, "{:.2%}", arm.parameters) if arm.parameters else None,
            "Learning rate": figure(arm.learning_rate, "{:g}"),
            "Updates": arm.steps,
            "Loss": figure(arm.loss, "{:.3f}"),
            "Dev chrF++": arm.dev_chrf,
            "Time": None if arm.seconds is None else figures.duration(arm.seconds),
            "Peak memory": figure(arm.peak_memory_bytes, "{:.2f} GB", 1e9),
        }
        for arm in trained
    ]
    if not rows:
        return []
    header = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    shared = f", {study.jobs} at once, which lengthens the times" if study.jobs > 1 else ""
    note = f"Trained on {study.device}{shared}."
    return [Table("Cost of each arm", header, [[row[name] for name in header] for row in rows], note)]


def _rates(trained: list[Arm]) -> list[Block]:
    rows: list[list[Cell]] = [
        [arm.name, NumberCell(rate, "{:g}"), NumberCell(score, strong=score == arm.dev_chrf)]
        for arm in trained
        for rate, score in arm.dev_by_rate
    ]
    header = ["Arm", "Learning rate", "Dev chrF++"]
    return [Table("Learning rates tried", header, rows, "The one in bold was kept.")] if rows else []


def _additions(folder: Path, best: Arm | None, study: StudySummary) -> list[Block]:
    if not best or not best.runs or not (run := RunFolder(folder / best.runs[0])).exists():
        return []
    return provenance.additions(run.read_manifest().extension, [study.data])
