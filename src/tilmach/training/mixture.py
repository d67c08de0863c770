"""Several kinds of pairs in one run: their shares of each update, and the endings on other data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tilmach import ranks
from tilmach.training.batches import Batches, Update
from tilmach.training.data import PreparedData
from tilmach.training.datasets import Prepared
from tilmach.training.loop import Loop
from tilmach.training.recipe import Recipe
from tilmach.training.schedule import share_done

_LEAST_REAL_WEIGHT = 2
ON_ALL_SHARE = 0.25
"""The stage on all the data, beside the updates before it."""
_Weighted = list[tuple[PreparedData, float]]


def plan_batches(datasets: Sequence[Prepared], recipe: Recipe, budget: int) -> tuple[Batches, Batches | None]:
    """A run's updates, and those of its closing share if they differ."""

    def mixed(dataset: Prepared) -> _Weighted:
        if not (synthetic := dataset.synthetic):
            return [(dataset.data, 1)]
        # Equal shares would repeat a small corpus until it is learned by heart, and equal weights would drown it.
        usual = max(_LEAST_REAL_WEIGHT, math.sqrt(len(synthetic.targets) / len(dataset.data.targets)))
        return [*([] if recipe.synthetic_only else [(dataset.data, recipe.real_weight or usual)]), (synthetic, 1)]

    closes = recipe.real_finish and not recipe.synthetic_only and any(dataset.synthetic for dataset in datasets)
    closing = _batches(datasets, recipe, budget, lambda dataset: [(dataset.data, 1)]) if closes else None
    return _batches(datasets, recipe, budget, mixed), closing


def epoch_steps(recipe: Recipe, batches: Batches) -> int | None:
    """The recipe's `steps` or `epochs`, whichever ends first, in updates."""
    return min(filter(None, (recipe.steps, math.ceil((recipe.epochs or 0) * batches.per_epoch))), default=None)


def batches_on_all(datasets: Sequence[Prepared], recipe: Recipe, budget: int) -> Batches:
    """The pairs that were held out are drawn more often, to catch up."""
    return _batches(
        datasets, recipe, budget, lambda d: [(d.data, 1), *([(d.rest, 1 / ON_ALL_SHARE)] if d.rest else [])]
    )


def _batches(datasets: Sequence[Prepared], recipe: Recipe, budget: int, of: Callable[[Prepared], _Weighted]) -> Batches:
    parts = [(data, weight, direction) for direction, dataset in enumerate(datasets) for data, weight in of(dataset)]
    counted = len(parts)
    if general := datasets[0].general:
        others = sum(len(data.targets.tokens) * weight for data, weight in of(datasets[0]))
        parts.append((general, others / len(general.targets.tokens) * recipe.keep_share / (1 - recipe.keep_share), 0))
    corpora, weights, directions = zip(*(((d.sources, d.targets), *more) for d, *more in parts), strict=True)
    return Batches(corpora, budget, recipe.seed, recipe.sampling_temperature, directions, weights, counted)


@dataclass
class ClosingLoop(Loop):
    """A schedule with no set end runs on the mixture until it stalls, and its closing share is added to that."""

    real: Batches = field(kw_only=True)

    def draw(self) -> Update:
        recipe, progress = self.learner.recipe, self.progress
        share = share_done(self.learner.schedule, progress)
        closing = progress.stalled_at is not None if share is None else share >= 1 - recipe.real_finish
        if closing:
            self.update_at = self.real.update
        return super().draw()

    def is_done(self) -> bool:
        stalled_at = self.progress.stalled_at
        if stalled_at is None:
            return super().is_done()
        return self.progress.step >= round(stalled_at / (1 - self.learner.recipe.real_finish))

    def _validate(self) -> None:
        super()._validate()
        progress = self.progress
        if progress.stalled_at is None and share_done(self.learner.schedule, progress) is None and self.is_done():
            progress.stalled_at = progress.step


class OnAllLoop(Loop):
    """No dev set is left to choose by, so the last weights replace the run's."""

    def _validate(self) -> None:
        self._read_losses()
        if self.is_done():
            ranks.by_first(lambda: self.keep_weights(self.run.read_weights()[1] | {"steps_on_all": self.progress.step}))
