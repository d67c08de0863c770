"""Does back-translation help, and how much synthetic data is enough?"""

from collections.abc import Sequence
from itertools import combinations, product
from math import ceil

from tilmach.base.batched import grouped
from tilmach.base.errors import InputError
from tilmach.base.wording import all_of
from tilmach.report.results import UNTUNED, Arm
from tilmach.studies.plan import ArmPlan, Synthetic
from tilmach.studies.setup import StudySetup
from tilmach.studies.significance import SignificanceTests

_ONLY_CURVE = "back-translation"
_SPARE = 1.5
"""Sentences translated for each synthetic pair wanted, since the filters drop some."""
_LEAST_STEP = 1.1
"""A ratio is not worth a run unless the text lets it have this many times the pairs of the one before."""


def arms(setup: StudySetup) -> list[ArmPlan]:
    study, recipe = setup.study, setup.recipe
    sizes, ratios = setup.subsets(study.sizes or [setup.pairs]), sorted(study.ratios)
    available = _gather_text(setup, ceil(_SPARE * ratios[-1] * max(sizes)))
    decodings = study.decodings or (recipe.backtranslation.decoding,)
    taggings = {"tagged": [True], "untagged": [False], "both": [True, False], None: [recipe.tag_synthetic]}
    tags = taggings[study.tagging]

    plans = []
    for size, subset in sizes.items():
        place = [f"{size:,} pairs"] if len(sizes) > 1 else []
        real, baseline = {"pairs": subset}, ", ".join(["parallel only", *place])
        plans.append(ArmPlan(baseline, real | {"synthetic_ratio": 0}, UNTUNED))
        for decoding, tagged in product(decodings, tags):
            source = place + ([decoding] if len(decodings) > 1 else [])
            axes = source + (["tagged" if tagged else "untagged"] if len(tags) > 1 else [])
            series, made = ", ".join(axes) or _ONLY_CURVE, None
            if recipe.mono:
                sentences = min(available, ceil(_SPARE * ratios[-1] * size))
                made = Synthetic(
                    ", ".join(["back-translation", *source]),
                    None if recipe.reverse else real,
                    ", ".join(["reverse model", *place]),
                    decoding,
                    setup.text_of(sentences),
                    sentences,
                )
            for before, ratio in zip([0, *ratios], ratios, strict=False):
                if (least := ceil(_LEAST_STEP * before * size)) <= available:
                    changes = real | {"synthetic_ratio": ratio, "tag_synthetic": tagged}
                    name = ", ".join([f"ratio {ratio:g}", *axes])
                    plans.append(ArmPlan(name, changes, baseline, series, synthetic=made, worthwhile_from=least))
            if tagged == tags[0]:  # With no real pairs to tell them from, synthetic ones are never tagged.
                changes = real | {"synthetic_ratio": ratios[-1], "synthetic_only": True}
                plans.append(ArmPlan(", ".join(["synthetic only", *source]), changes, baseline, series, synthetic=made))
    return plans


def _gather_text(setup: StudySetup, most: int) -> int:
    """Return how many synthetic pairs there can be at most."""
    recipe, ready = setup.recipe, setup.datasets[0].synthetic
    if bool(recipe.mono) == bool(ready):
        raise InputError("Give either text in the target language with `mono`, or finished pairs with `synthetic`.")
    if fixed := sorted(recipe.model_fields_set & {"synthetic_ratio", "synthetic_only", "rounds"}):
        raise InputError(f"A back-translation study has one round, and its own `ratios`; leave out `{fixed[0]}`.")
    if ready and setup.study.decodings:
        raise InputError(f"{ready.name} is translated already; leave out `decodings`, or give `mono` instead.")
    if recipe.backtranslation.min_round_trip is not None and not recipe.reverse:
        raise InputError("In a study, `min_round_trip` needs a `reverse` model that translates both ways.")
    return sum(1 for _ in ready) if ready else setup.gather_text(most)


def verdict(arms: Sequence[Arm], significance: SignificanceTests) -> str:
    named, curves = {arm.name: arm for arm in arms}, dict[str, list[Arm]]()
    for arm in arms:
        if arm.series and arm.ratio is not None and arm.baseline in named:
            curves.setdefault(arm.series, [named[arm.baseline]]).append(arm)
    alone = [(arm.name, arm.baseline) for arm in arms if not arm.pairs and arm.baseline and arm.baseline in named]
    # Curves on the same real pairs meet the first of them at their last points.
    ends = grouped((curve[0].name, curve[-1].name) for curve in curves.values())
    rivals = [(other, first) for first, *others in ends.values() for other in others]
    # Every point meets every earlier one, so whichever the verdict then cites, the correction has paid for it.
    steps = [(later.name, earlier.name) for curve in curves.values() for earlier, later in combinations(curve, 2)]
    significance.test([*steps, *alone, *rivals])

    said = []
    for series, curve in curves.items():
        sentence = _saturation(curve, significance)
        said.append(sentence if series == _ONLY_CURVE else f"With {series}, {sentence[0].lower()}{sentence[1:]}")
    for arm_name, against in [*rivals, *alone]:
        worse = (
            "significantly worse than" if significance.is_better(against, arm_name) else "not significantly apart from"
        )
        how = "significantly better than" if significance.is_better(arm_name, against) else worse
        said.append(f"“{arm_name.capitalize()}” is {how} “{against}” ({significance.describe(arm_name, against)}).")
    return " ".join(said) or "Too few arms finished to draw a curve."


def _saturation(curve: Sequence[Arm], significance: SignificanceTests) -> str:
    """`curve` starts with the parallel-only arm."""
    start, *points = (arm.name for arm in curve)
    ratio = {arm.name: f"{arm.ratio:g}" for arm in curve}
    last = points[-1]

    def share(point: str) -> str:
        return f"{ratio[point]} synthetic pair{'s' if ratio[point] != '1' else ''} for each real one"

    def harm_after(point: str) -> str:
        later = [arm for arm in points[[start, *points].index(point) :] if significance.is_better(point, arm)]
        where = all_of([ratio[arm] for arm in later]) if later else ""
        return f", and at {where} it did harm ({significance.describe(later[-1], point)})" if later else ""

    helpful = [point for point in points if significance.is_better(point, start)]
    if not helpful:
        return (
            f"Back-translation never helped: no ratio up to {share(last)} was "
            f"significantly better than parallel data alone{harm_after(start)}."
        )
    enough = next(
        point
        for point in helpful
        if point == helpful[-1]
        or not any(significance.is_better(arm, point) for arm in points[points.index(point) + 1 :])
    )
    gain = f"{share(enough)} gave {significance.describe(enough, start)}"
    if enough == last:
        return f"Back-translation helps, and has not saturated yet: {gain}, and that is the largest ratio tried."
    return (
        f"Back-translation helps: {gain}. Past that ratio, up to {ratio[last]}, more synthetic data brought no "
        f"significant gain{harm_after(enough) or f' ({significance.describe(last, enough)})'}."
    )
