"""`tilmach study methods|pairs|size|backtranslation`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import tilmach
from tilmach import ranks
from tilmach.base.errors import with_flags
from tilmach.base.wording import count_of, p_text
from tilmach.cli.command import Call, command, group, print_table
from tilmach.cli.options import DEVICES, Option
from tilmach.cli.train import training_command
from tilmach.metrics.names import TITLES, decimals
from tilmach.report import REPORT

if TYPE_CHECKING:
    from tilmach.report.results import Arm, StudySummary

_RECIPE = "training.recipe:Recipe"
_FOR_ONE_RUN = ("rounds", "source_mono", "train_on_all", "train_on_parents_sets")
_MONO = ("mono", "reverse", *_FOR_ONE_RUN)
_OUTPUT = Option("The folder to fill, resume or extend.", Path, "STUDY", required=True)
_study = partial(training_command, output=_OUTPUT)


@_study("studies.settings:MethodsStudy", _RECIPE, without=_MONO)
def methods(call: Call) -> None:
    """Compare tuning methods: scores, trainable parameters, loss, time and memory."""
    _run(call, "methods")


@_study("studies.settings:SizeStudy", _RECIPE, without=_MONO)
def size(call: Call) -> None:
    """Measure quality against corpus size, and say what doubling the data would bring."""
    _run(call, "size")


@_study(
    "studies.settings:BacktranslationStudy",
    _RECIPE,
    without=(*_FOR_ONE_RUN, "synthetic_ratio", "synthetic_only"),
)
def backtranslation(call: Call) -> None:
    """Find out whether back-translation helps, and where more synthetic data stops helping."""
    _run(call, "backtranslation")


@command(
    "studies.settings:MethodsStudy",
    _RECIPE,
    without=(*_MONO, "source", "target", "synthetic", "second_test"),
    config=Option("A TOML file with a [[corpora]] table for each pair, and any settings.", Path, "FILE", required=True),
    output=_OUTPUT,
    devices=DEVICES,
)
def pairs(call: Call) -> None:
    """Compare tuning methods on each of several language pairs, in one table."""
    studies = call.run(tilmach.study_pairs, lambda summary: _exit_code(*summary.studies.values())).studies
    metric, columns = next(iter(studies.values())).metric, (study.arms for study in studies.values())
    rows = [[arms[0].name, *(_score(metric, arm) for arm in arms)] for arms in zip(*columns, strict=True)]
    print_table([TITLES[metric], *studies], rows)
    print(with_flags("".join(f"\n{name}: {study.verdict}" for name, study in studies.items()), call.flags))
    print(f"The report is {call.given['output'] / REPORT}.")


app = group("Train many models alike, and test which differences are real.", methods, pairs, size, backtranslation)


def _run(call: Call, kind: str) -> None:
    summary = call.run(tilmach.study, _exit_code, kind=kind)
    _print_arms(summary)
    print(with_flags("\n".join(["", *summary.notes, "", summary.verdict]), call.flags))
    print(f"The report is {call.given['output'] / REPORT}.")


def _exit_code(*studies: "StudySummary") -> int:
    """If another process failed, torchrun would stop the first before it has printed."""
    return int(ranks.rank() == 0 and any(arm.failure for study in studies for arm in study.arms))


def _score(metric: str, arm: "Arm") -> str:
    if not arm.scores:
        return "failed"
    (low, high), form = arm.intervals[metric], f".{decimals(metric)}f"
    return f"{arm.scores[metric]:{form}} ±{(high - low) / 2:{form}}"


def _print_arms(summary: "StudySummary") -> None:
    def shown(value: float | None, form: str, unit: float = 1) -> str:
        return "" if value is None else f"{value / unit:{form}}"

    columns: dict[str, Callable[[Arm], str]] = {TITLES[m]: partial(_score, m) for m in summary.arms[0].scores}
    columns["p-value"] = lambda arm: p_text(arm.p_values[summary.metric]) if arm.p_values else ""
    columns["against"] = lambda arm: arm.baseline or ""
    columns["dev chrF++"] = lambda arm: shown(arm.dev_chrf, ".1f")
    if summary.kind == "methods":
        columns["trainable"] = lambda arm: shown(arm.trainable_parameters, ",.0f")
        columns["rate"] = lambda arm: shown(arm.learning_rate, ".2g")
        columns["loss"] = lambda arm: shown(arm.loss, ".3f")
        columns["seconds"] = lambda arm: shown(arm.seconds, ",.0f")
        columns["GiB"] = lambda arm: shown(arm.peak_memory_bytes, ".1f", 2**30)
    failed = ["failed", *[""] * (len(columns) - 1)]
    rows = [[arm.name, *([cell(arm) for cell in columns.values()] if arm.scores else failed)] for arm in summary.arms]
    print_table([f"{summary.test.name}, {count_of(summary.test.pairs, 'test pair')}", *columns], rows)
