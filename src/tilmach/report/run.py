"""report.html of one run."""

import math
from collections.abc import Sequence
from pathlib import Path

from tilmach.base.wording import count_of
from tilmach.checkpoints.run_folder import SCRATCH, Manifest, RunFolder
from tilmach.metrics.names import COPY, METRICS, TITLES
from tilmach.metrics.verdicts import FEWEST_TO_JUDGE, Contender, no_better_than_copy, verdict_on
from tilmach.report import REPORT, figures, provenance
from tilmach.report.figures import score_figure
from tilmach.report.forgetting import forgetting
from tilmach.report.page import Block, Notice, Page, Section
from tilmach.report.rounds import rounds
from tilmach.report.sentences import Contrast
from tilmach.report.tables import Cell, NumberCell, Table
from tilmach.text.languages import Languages
from tilmach.training.summary import DirectionSummary, TrainSummary

_ARMS = ("untuned", "tuned")


def write_run_report(folder: Path) -> Path:
    """Write report.html, report.md and report.json into a finished run's folder, and return the first."""
    return run_page(Path(folder)).write(Path(folder, REPORT))


def run_page(folder: Path) -> Page:
    summary, manifest = TrainSummary.read(RunFolder(folder).summary_file), RunFolder(folder).read_manifest()
    directions = [
        _Direction(folder, each, languages, summary.start)
        for each, languages in zip(summary.directions, manifest.languages, strict=True)
    ]
    several, model = len(directions) > 1, manifest.base.name
    # The opposite directions come last, and share the cleaning of the first ones.
    cleaned = directions[: len(directions) // 2] if manifest.recipe.get("both_ways") else directions

    def for_each(title: str, parts: list[tuple[_Direction, list[Block]]]) -> list[Section]:
        return [Section(f"{title}: {each.name}" if several else title, blocks) for each, blocks in parts]

    verdicts = [(f"{each.name}: " if several else "") + verdict(each.summary, each.contrast) for each in directions]
    if not summary.best_step:
        verdicts = [
            f"Training did not help: no tuned model beat the {summary.start} one on the dev set, so the run keeps "
            f"the {summary.start} model. Try a longer schedule or more data."
        ]
    verdicts += [
        (f"{each.name}: " if several else "") + warning for each in directions if (warning := each.near_chance())
    ]
    if outcome := summary.backtranslation:
        verdicts.append(outcome.verdict)
    verdicts += summary.notes
    contrasts = [(each, each.contrast) for each in directions if each.contrast]
    is_tuned, accounts = bool(summary.best_step), [each.data for each in summary.directions]
    by_round = rounds(outcome, folder, directions[0].languages, summary.directions[0].test_pairs) if outcome else []
    heading = "Scores from before the stage on all the data" if summary.steps_on_all else "Scores"
    can_forget = is_tuned and (summary.parent or model != SCRATCH)
    scores = [block for each in directions for block in each.scores(several)]
    return Page(
        title=", ".join(each.name for each in directions),
        subtitle=f"Run {folder.resolve().name}: "
        + (f"trained on from its parent, the run {Path(summary.parent).name}." if summary.parent else
           "trained from scratch, so the untuned model has random weights." if model == SCRATCH else
           f"{model}, tuned by the method {manifest.method}."),
        verdict="\n".join(verdicts),
        notices=provenance.licence_notices(model, manifest.base.revision),
        sections=[
            Section(heading, [*scores, figures.metrics_explained(METRICS) + " The luck of the seed is not counted."]),
            Section("Back-translation", by_round),
            *for_each("Examples", [(each, c.typical() + (c.examples() if is_tuned else [])) for each, c in contrasts]),
            Section("Other kinds of text", forgetting(summary, directions[0].languages) if can_forget else []),
            *for_each("Confidence", [(each, _confidence(each.summary)) for each in directions]),
            *for_each("Sentence length", [(each, c.by_length()) for each, c in contrasts if is_tuned]),
            Section("Training", [*figures.curves({"tuned": summary}), _training(summary)]),
            *for_each("Cleaning", [(each, each.cleaning()) for each in cleaned]),
            *for_each("Cleaning of the synthetic pairs", [(d, d.cleaning(synthetic=True)) for d in directions]),
            Section("Added letters and languages", provenance.additions(manifest.extension, accounts)),
            Section("Settings", _settings(summary, manifest)),
        ],
    )  # fmt: skip


def score_rows(direction: DirectionSummary, start: str) -> list[Sequence[Cell]]:
    """Both models' scores, and then what they are judged by. The command prints these too."""
    untuned, tuned = dict(direction.scores.untuned), dict(direction.scores.tuned)
    rows: list[Sequence[Cell]] = [[start, *untuned.values()], ["tuned", *tuned.values()]]
    rows.append(["change", *(score_figure(m, tuned[m] - untuned[m], sign="+") for m in METRICS)])
    if direction.test_pairs >= FEWEST_TO_JUDGE:
        rows.append(["p-value", *(figures.p_figure(p) for _, p in direction.p_values)])
    if direction.copied:
        rows.append([COPY, *dict(direction.copied).values()])
    return rows


def _confidence(direction: DirectionSummary) -> list[Block]:
    fit = direction.confidence
    if not fit or None in (fit.correlation, fit.log_probability_correlation) or direction.test_pairs < FEWEST_TO_JUDGE:
        return []
    return [
        f"Confidence, fitted on the dev set, has a rank correlation of {fit.correlation:.2f} with the test sentences' "
        f"chrF++, where 0 is chance and 1 is the same order. Log-probability has {fit.log_probability_correlation:.2f}."
    ]


def verdict(direction: DirectionSummary, contrast: Contrast | None = None) -> str:
    lines = (contrast.before.lines, contrast.after.lines) if contrast else ([], [])
    names = (contrast.before.name, contrast.after.name) if contrast else _ARMS
    before, after = map(Contender, names, direction.scores.model_dump().values(), lines)
    checks = contrast.checks if contrast else None
    return verdict_on("training", before, after, dict(direction.p_values), direction.test_pairs, checks)


class _Direction:
    def __init__(self, folder: Path, summary: DirectionSummary, languages: Languages, start: str) -> None:
        self.arms = start, "tuned"
        self.folder, self.summary, self.languages = folder, summary, languages
        self.name = " to ".join(map(figures.language_name, languages))
        self.values = dict(zip(self.arms, summary.scores.model_dump().values(), strict=True))
        source, reference, *outputs = (folder / f"test.{summary.name}.{n}.txt" for n in ("source", "reference", *_ARMS))
        read = Contrast.read(languages, source, reference, dict(zip(self.arms, outputs, strict=True)), METRICS)
        # Texts that were edited since would give intervals and examples that belong to other scores.
        self.contrast = read if read and self._has_scores_of(read) else None

    def _has_scores_of(self, contrast: Contrast) -> bool:
        return all(
            score.note or math.isclose(score.value, self.values[system.name][metric], abs_tol=0.005)
            for system in (contrast.before, contrast.after)
            for metric, score in system.scores.items()
        )

    def near_chance(self) -> str:
        """A gain can be real and the translator still useless, as after a short run on a new language."""
        if not self.contrast or self.summary.test_pairs < FEWEST_TO_JUDGE:
            return ""
        floor = self.contrast.checks.unrelated_chrf
        if not self.contrast.checks.is_near_chance(self.values["tuned"]["chrf"]):
            copied = self.summary.copied
            return no_better_than_copy("the run", self.values["tuned"]["chrf"], copied.chrf) if copied else ""
        return f"It is not a usable translator yet: unrelated sentences score chrF++ {floor:.1f} on this test set."

    def scores(self, named: bool) -> list[Block]:
        title = (f"{self.name}: " if named else "") + count_of(self.summary.test_pairs, "test sentence")
        header, note = ["Model", *(TITLES[metric] for metric in METRICS)], ""
        if not self.contrast:
            gone = (
                f"The files test.{self.summary.name}.*.txt are missing or changed, so intervals and examples are too."
            )
            return [Table(title, header, score_rows(self.summary, self.arms[0])), Notice(gone)]
        systems = self.contrast.before, self.contrast.after
        scores = {
            name: {m: score_figure(m, self.values[name][m], own[m].interval) for m in METRICS}
            for name, _, own in systems
        }
        rows = score_rows(self.summary, self.arms[0])
        rows[:2] = [[name, *row.values()] for name, row in scores.items()]  # The same, with intervals.
        if self.summary.test_pairs >= FEWEST_TO_JUDGE:
            floor = self.contrast.checks.unrelated_chrf
            note = f"For scale, correct sentences with unrelated meanings score chrF++ {floor:.1f}."
        notes = filter(None, dict.fromkeys(each.scores["ter"].note for each in systems))
        return [Table(title, header, rows, note), *map(Notice, notes), *figures.score_plots(METRICS, scores)]

    def cleaning(self, synthetic: bool = False) -> list[Block]:
        data, kind = (self.summary.synthetic or {}, ".synthetic") if synthetic else (self.summary.data, "")
        return provenance.cleaning(data, self.folder / f"dropped.{self.summary.name}{kind}.jsonl", self.languages)


def _training(summary: TrainSummary) -> Table:
    rows: list[list[Cell]] = [
        ["Updates", summary.steps],
        ["Update whose weights were kept", summary.best_step],
        ["Passes over the corpus", NumberCell(summary.epochs, "{:,.2f}")],
        [f"Time, on {summary.device} in {summary.precision}", figures.duration(summary.training_seconds)],
        ["Target tokens a second", NumberCell(summary.target_tokens_per_second, "{:,.0f}")],
        ["Parameters of the model", summary.parameters],
        ["Parameters that learned", summary.trainable_parameters],
    ]
    if summary.peak_gpu_bytes:
        rows.append(["Peak GPU memory", NumberCell(summary.peak_gpu_bytes / 1e9, "{:.1f} GB")])
    return Table("Effort", ["Measure", "Value"], rows)


def _settings(summary: TrainSummary, manifest: Manifest) -> list[Block]:
    base = manifest.base
    # The manifest lists a direction's synthetic pairs after its real ones.
    names = [
        f"{kind}, {each.name}"
        for each in summary.directions
        for kind in (("data", "synthetic data") if each.synthetic else ("data",))
    ]
    values = {"model": base.name, "revision": base.revision, **manifest.recipe, **manifest.chosen}
    values |= {"adapters": manifest.adapters.model_dump(mode="json"), "version": manifest.versions}
    if base.name != SCRATCH:
        values.pop("size", None)
    fingerprints = dict(zip(names, manifest.data_fingerprints, strict=False))
    signatures = {direction.name: direction.signatures for direction in summary.directions}
    return provenance.settings(base.name, values, fingerprints | {"base model": base.fingerprint}, signatures)
