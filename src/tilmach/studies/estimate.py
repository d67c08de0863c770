"""How long a study will take, from a few real updates and translations on its device."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import torch

from tilmach.base.errors import TilmachError
from tilmach.base.progress import log
from tilmach.base.wording import count_of
from tilmach.kernels.cpu.memory import return_freed_memory
from tilmach.search.settings import SearchSettings
from tilmach.studies.queue import Queue, Task
from tilmach.studies.setup import StudySetup
from tilmach.training.learner import SuppressOutOfMemory
from tilmach.training.mixture import plan_batches
from tilmach.training.recipe import Recipe
from tilmach.training.starting_point import StartingModel

_ENOUGH_SECONDS, _MOST_UPDATES = 0.5, 8
# An update's cost beside the default method's. AdaMix makes two passes.
_COSTS = {"lora": 0.8, "bottleneck": 0.8, "full": 1.2, "adamix": 1.6}
_GPU_SENTENCES = 1024
_GREEDY_SHARE = 0.5
_REPORT_SECONDS = 1.5
_UNITS = ("second", 1, 90), ("minute", 60, 120), ("hour", 3600, 48), ("day", 86400, float("inf"))


class Speeds(NamedTuple):
    """In seconds."""

    update: float
    """With the default method."""
    untuned_sentence: float
    sentence: float
    loading: float
    preparing: float


@dataclass
class Estimator:
    setup: StudySetup
    spare: Path
    _speeds: dict[str, Speeds] = field(default_factory=dict)

    def speeds(self, recipe: Recipe) -> Speeds:
        if recipe.model not in self._speeds:
            setup = self.setup
            start = setup.start
            if recipe.model != start.recipe.model:
                same_pairs = recipe.model_copy(update={"pairs": start.recipe.pairs})
                start = StartingModel.open(same_pairs, setup.datasets, self.spare)
            with SuppressOutOfMemory():
                self._speeds[recipe.model] = _measure(start, setup.chosen({}).batch_tokens)
            if recipe.model not in self._speeds:
                raise TilmachError(f"{recipe.model} does not fit in memory; use a smaller model.")
            return_freed_memory()
            torch.cuda.empty_cache()
        return self._speeds[recipe.model]

    def update_seconds(self, recipe: Recipe) -> float:
        return self.speeds(recipe).update * _COSTS.get(recipe.method, 1)

    def seconds(self, task: Task) -> float:
        recipe, data = self.setup.recipe_with(task.arguments.get("changes", {})), self.setup.main.data
        speeds = self.speeds(recipe)
        if task.action == "backtranslate":
            return float(speeds.loading + speeds.preparing + task.arguments["sentences"] * speeds.sentence)
        if task.action == "translate":
            each = speeds.sentence if task.needs else speeds.untuned_sentence
            return speeds.loading + len(self.setup.texts[task.arguments["source"]]) * each
        greedy = min(recipe.validation_pairs, len(data.dev)) * (_GREEDY_SHARE if recipe.beam > 1 else 1)
        validation = greedy * speeds.sentence
        step = self.update_seconds(recipe) + validation / (recipe.validate_every or 1)
        limits = [(recipe.steps or 0) * step, 60 * (recipe.minutes or 0)]
        # A run scores the untuned model on dev and on test, and loads a model four times.
        rest = (greedy + len(data.test)) * (speeds.untuned_sentence + speeds.sentence) + 4 * speeds.loading
        return min(filter(None, limits)) + rest + speeds.preparing + _REPORT_SECONDS


def _measure(start: StartingModel, batch_tokens: int) -> Speeds:
    started, direction = time.monotonic(), start.datasets[0].direction
    translator = start.untuned().between(direction.source, direction.target)
    dev, search = start.datasets[0].data.dev, SearchSettings(beam=start.recipe.beam)
    translator.translate([dev[-1].source], search)
    loading, count, seconds = time.monotonic() - started, 4, 0.0
    if start.hardware.device.type == "cuda":
        # A GPU takes as long over a few sentences as over a thousand, and longer while it captures its graphs.
        count = _GPU_SENTENCES // 4
        translator.translate([pair.source for pair in dev[:_GPU_SENTENCES]], search)
    while not seconds or (seconds < _ENOUGH_SECONDS and count < len(dev)):
        count *= 4
        pairs = dev[:: -(-len(dev) // count)]
        started = time.monotonic()
        output = translator.translate([pair.source for pair in pairs], search)
        seconds = max(time.monotonic() - started, 1e-6)
    # A model that has learned nothing rambles up to the length limit, and will stop sooner once it is trained.
    rambling = max(1.0, sum(map(len, output)) / sum(len(pair.target) for pair in pairs))
    del translator
    return_freed_memory()
    sentence = seconds / len(pairs)
    return Speeds(_update_seconds(start, batch_tokens), sentence, sentence / rambling, loading, start.seconds)


def _update_seconds(start: StartingModel, batch_tokens: int) -> float:
    learner, _ = start.learner(None, start.choose_settings(start.recipe), compile=False)
    batches, _ = plan_batches(start.datasets, start.recipe, batch_tokens)
    times: list[float] = []
    # The first update also packs weights and compiles kernels.
    while len(times) < 2 or (sum(times[1:]) < _ENOUGH_SECONDS and len(times) < _MOST_UPDATES):
        started = time.monotonic()
        float(learner.update(batches.update(len(times)), 0.0, 0))  # Reading the loss waits for a GPU.
        times.append(time.monotonic() - started)
    return sorted(times[1:])[(len(times) - 2) // 2] / _COSTS.get(start.recipe.method, 1)


def duration(seconds: float) -> str:
    """To the precision that an estimate deserves."""
    unit, size = next((unit, size) for unit, size, most in _UNITS if seconds < most * size)
    count = max(1, round(float(f"{seconds / size:.2g}")))
    return count_of(count, unit)


def announce(expected: Mapping[str, float], done: int, devices: int, jobs: int) -> None:
    """`devices` work side by side. Each takes `jobs` tasks at once, which helps as far as one leaves it idle."""
    total, longest = sum(expected.values()), max(expected.values())
    most, least = (duration(max(longest, total / share)) for share in (devices, devices * jobs))
    span = f"about {most}" if least == most else f"between {least} and {most}, by how well the jobs share a device"
    reused = f", and {done:,} done earlier" if done else ""
    log.info("Tasks to run: %s%s. From a short trial, the work should take %s.", f"{len(expected):,}", reused, span)


def watcher(queue: Queue, expected: Mapping[str, float]) -> Callable[[], None]:
    """A function to call now and then. It tells of each task that has ended, and revises the estimate."""
    started, waiting, whole = time.monotonic(), dict(expected), sum(expected.values())
    finished = 0.0

    def watch() -> None:
        nonlocal finished
        for task in queue.in_state("done", "failed"):
            if task.name not in waiting or not (outcome := queue.outcome(task.name)):
                continue
            seconds, place = waiting.pop(task.name), f"{len(expected) - len(waiting)} of {len(expected)}"
            if outcome.failure:
                log.warning("[%s] %s failed: %s", place, task.title, outcome.failure)
                continue
            finished += 0 if outcome.facts.get("skipped") else seconds
            dev = f", dev chrF++ {outcome.facts['dev_chrf']:.1f}" if "dev_chrf" in outcome.facts else ""
            # Tasks in hand count as half done. Early on, there is too little to go by.
            half = sum(waiting.get(other.name, 0) for other in queue.in_state("running")) / 2
            left = (time.monotonic() - started) * (sum(waiting.values()) - half) / max(finished + half, 1e-9)
            rest = f"; about {duration(left)} left" if waiting and finished > whole / 50 else ""
            state = "is not needed" if outcome.facts.get("skipped") else "is done"
            log.info("[%s] %s %s%s%s.", place, task.title, state, dev, rest)

    return watch
