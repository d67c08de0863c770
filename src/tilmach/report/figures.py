"""How scores, p-values, times and training curves are shown on every page."""

from collections.abc import Iterable, Iterator, Mapping
from statistics import fmean

from tilmach.base.batched import batched
from tilmach.base.wording import p_text
from tilmach.metrics.names import TITLES, decimals
from tilmach.metrics.statistics import LEVEL
from tilmach.report.page import Block
from tilmach.report.plots import Estimate, IntervalPlot, Plot, Point, Series
from tilmach.report.tables import Interval, NumberCell
from tilmach.text.languages import Language
from tilmach.training.summary import TrainSummary

_MOST_POINTS = 150
_MEANINGS = {
    "bleu": "BLEU counts the words and phrases that a translation shares with the reference, up to 100.",
    "chrf": "chrF++ counts shared runs of letters too, so it is fairer to languages with many word forms.",
    "chrf-plain": "chrF counts shared runs of letters alone.",
    "ter": "TER is the edits needed for each 100 words of the reference, so lower is better.",
    "bleurt": "BLEURT is a model's guess at how people would rate the translation, from about 0 to 1.",
    "bertscore": "BERTScore matches words by meaning, up to 1.",
}


def language_name(language: Language) -> str:
    return language.name + (f" ({language.tag})" if language.tag != language.code else "")


def score_figure(metric: str, value: float, interval: Interval | None = None, sign: str = "") -> NumberCell:
    return NumberCell(value, f"{{:{sign}z.{decimals(metric)}f}}", interval)


def p_figure(p_value: float) -> NumberCell:
    return NumberCell(p_value, p_text(p_value), strong=p_value < LEVEL)


def plot_title(metric: str) -> str:
    return TITLES[metric] + (" (lower is better)" if metric == "ter" else "")


def score_plots(metrics: Iterable[str], systems: Mapping[str, Mapping[str, NumberCell]]) -> Iterator[Block]:
    """For each metric, a plot of the systems that have a score by it."""
    for m in metrics:
        estimates = [Estimate(name, row[m].value, row[m].interval) for name, row in systems.items() if m in row]
        yield IntervalPlot(plot_title(m), estimates)


def metrics_explained(metrics: Iterable[str]) -> str:
    return " ".join(
        [
            *dict.fromkeys(_MEANINGS[metric.removesuffix("-lc")] for metric in metrics),
            "The range with a score is its 95% interval: where it would probably lie on other sentences of this kind.",
            f"A p-value under {LEVEL}, in bold, says that luck is unlikely to explain a difference.",
        ]
    )


def duration(seconds: float) -> NumberCell:
    """Its value is in seconds."""
    hours, minutes = divmod(round(seconds / 60), 60)
    return NumberCell(seconds, f"{hours} h {minutes} min" if hours else f"{minutes} min" if minutes > 2 else "{:.0f} s")


def curves(runs: Mapping[str, TrainSummary]) -> list[Block]:
    """A line for each run in two plots."""
    scores = [Series(name, [Point(v["step"], v["chrf"]) for v in run.validations]) for name, run in runs.items()]
    losses = [Series(name, _thinned(run.losses)) for name, run in runs.items()]
    return [
        Plot("chrF++ on the dev set", "Updates", scores, x_from_zero=True, least_y_span=5),
        Plot("Training loss (lower is better)", "Updates", losses, x_from_zero=True),
        "The dev set is held-out text by which the best weights are chosen, and a score at update 0 is the untuned "
        "model's. One that is still rising at the end means that longer training would probably help; one that falls "
        "while the loss falls too means that the model has begun to learn its corpus by heart.",
    ]


def _thinned(losses: list[tuple[int, float]]) -> list[Point]:
    stretches = batched(losses, 1 + len(losses) // _MOST_POINTS)
    return [Point(stretch[-1][0], fmean(loss for _, loss in stretch)) for stretch in stretches]
