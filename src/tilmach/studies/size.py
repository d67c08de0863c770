"""What does more data bring, and what does pretraining?"""

from collections.abc import Sequence
from math import log2

from tilmach.base.batched import grouped
from tilmach.base.errors import InputError
from tilmach.base.wording import all_of
from tilmach.checkpoints.run_folder import SCRATCH
from tilmach.report.results import UNTUNED, Arm
from tilmach.studies.plan import ArmPlan, Settings
from tilmach.studies.setup import StudySetup
from tilmach.studies.significance import SignificanceTests
from tilmach.training.recipe import KeepSettings

PRETRAINED = "pretrained"
_HALVINGS, _LEAST_PAIRS = 4, 100
_FOR_PRETRAINED = ("method", "adapters", "learning_rate", "dropout", "trim", "like", "add_letters")


def arms(setup: StudySetup) -> list[ArmPlan]:
    halves = [setup.pairs >> times for times in range(_HALVINGS + 1)]
    sizes = setup.subsets(setup.study.sizes or [*halves[:2], *(n for n in halves if n >= _LEAST_PAIRS)])
    if len(sizes) < 2:
        raise InputError(f"A curve needs two sizes at least, of up to {setup.pairs:,} pairs; give more `sizes`.")
    series: dict[str, Settings] = {SCRATCH if setup.from_scratch else PRETRAINED: {}}
    if setup.study.scratch and not setup.from_scratch:
        series[SCRATCH] = dict.fromkeys(_FOR_PRETRAINED) | {"model": SCRATCH} | setup.scratch_shape
        series[SCRATCH] |= dict.fromkeys(KeepSettings.model_fields if setup.recipe.keep else ())
    if SCRATCH in series and setup.study.scratch_steps:
        series[SCRATCH]["steps"] = setup.study.scratch_steps
    return [
        ArmPlan(
            f"{name}, {size:,} pairs",
            changes | {"pairs": subset},
            f"{PRETRAINED}, {size:,} pairs" if name == SCRATCH and PRETRAINED in series else UNTUNED,
            name,
        )
        for name, changes in series.items()
        for size, subset in sizes.items()
    ]


def verdict(arms: Sequence[Arm], significance: SignificanceTests) -> str:
    curves = grouped((arm.series, arm) for arm in arms)
    # Across the last three sizes: two neighbours differ too little to measure, and the smallest say little of the next.
    spans = {name: (curve[-1], curve[-3:][0]) for name, curve in curves.items() if curve[1:]}
    scratch = [arm for arm in arms if arm.baseline != UNTUNED and arm.baseline in significance.scores]
    largest = [curve[-1].name for name, curve in curves.items() if name == PRETRAINED]
    rivals = [*((str(arm.baseline), arm.name) for arm in scratch), *((name, UNTUNED) for name in largest)]
    significance.test([*((large.name, small.name) for large, small in spans.values()), *rivals])

    said = [_doubling(name, *span, significance) for name, span in spans.items()]
    for name in largest:
        verb, gain = "is" if significance.is_better(name, UNTUNED) else "is not", significance.describe(name, UNTUNED)
        said.append(f"Tuned on the most data, the pretrained model {verb} significantly better than untuned ({gain}).")
    if scratch:
        said.append(_pretraining(scratch, arms, significance))
    return " ".join(said) or "Too few arms finished to draw a curve."


def _doubling(series: str | None, large: Arm, small: Arm, significance: SignificanceTests) -> str:
    start, end = small.pairs or 1, large.pairs or 1
    model = "the pretrained model" if series == PRETRAINED else "the model from scratch"
    step = f"going from {start:,} to {end:,} pairs"
    measured, doublings = significance.describe(large.name, small.name), max(log2(end / start), 0.01)
    finding = significance.findings[large.name, small.name]
    rate, low, high = (value / doublings for value in (finding.difference, *finding.interval))
    if significance.is_better(large.name, small.name):
        return (
            f"For {model}, {step} helped ({measured}), so doubling the data to {2 * end:,} pairs is likely to bring "
            f"about {significance.amount(rate, '+')} "
            f"({significance.figure(low, '+')} to {significance.figure(high, '+')}), "
            "or less as the curve flattens."
        )
    if significance.is_better(small.name, large.name):
        return f"For {model}, {step} did harm ({measured}), which points to too few updates; raise `steps`."
    most = significance.sign * max(significance.sign * low, significance.sign * high, 0)
    return (
        f"For {model}, {step} brought no significant gain ({measured}), so with this many updates, doubling the data "
        f"is unlikely to bring more than {significance.amount(most, '+')}."
    )


def _pretraining(scratch: Sequence[Arm], arms: Sequence[Arm], significance: SignificanceTests) -> str:
    def sizes(chosen: Sequence[Arm]) -> str:
        return "every size" if len(chosen) == len(scratch) else all_of([f"{arm.pairs:,}" for arm in chosen]) + " pairs"

    behind = [arm for arm in scratch if significance.is_better(str(arm.baseline), arm.name)]
    ahead = [arm for arm in scratch if significance.is_better(arm.name, str(arm.baseline))]
    parts = [f"{word} at {sizes(chosen)}" for word, chosen in (("better", behind), ("worse", ahead)) if chosen]
    how = f"is significantly {' and '.join(parts)}" if parts else "does not differ significantly"
    equal = " with the same updates" if len({arm.steps for arm in arms}) == 1 else ""
    last = scratch[-1]
    return (
        f"Against training from scratch{equal}, the pretrained model {how} "
        f"(at {last.pairs:,} pairs, {significance.describe(str(last.baseline), last.name)})."
    )
