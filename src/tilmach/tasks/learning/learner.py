"""A task model's part in the training loop: its updates, their order, and its best weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tilmach.checkpoints.run_folder import read_tensors, write_tensors
from tilmach.tasks.learning.settings import TaskSettings
from tilmach.tasks.networks.heads import Head
from tilmach.tasks.networks.inference import within_memory
from tilmach.tasks.networks.inputs import Inputs, passes
from tilmach.tasks.networks.network import Network
from tilmach.tasks.networks.windows import Window
from tilmach.training.defaults import Chosen
from tilmach.training.loop import BaseLoop
from tilmach.training.optimiser import Optimiser
from tilmach.training.schedule import Progress, Schedule

_CLIP_NORM = 1.0
_BETAS = 0.9, 0.999


class Epochs:
    """Nothing is padded, so an update is drawn at random and need not hold texts of one length."""

    def __init__(self, windows: Sequence[Window], batch_size: int, seed: int) -> None:
        self._windows, self._seed = windows, seed
        self.per_epoch = -(-len(windows) // batch_size)

    def update(self, step: int) -> list[Window]:
        (epoch, number), size = divmod(step, self.per_epoch), len(self._windows)
        # Updates are of one size within one window: a last one with a single example would be a noisy step.
        start, stop = (size * n // self.per_epoch for n in (number, number + 1))
        return [self._windows[n] for n in _order(size, self._seed, epoch)[start:stop]]


@lru_cache(maxsize=1)
def _order(size: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(size)


class TaskLearner:
    def __init__(
        self, network: Network, head: Head, windows: Sequence[Window], weight_decay: float, plan: Schedule
    ) -> None:
        self.network, self.head, self.schedule = network, head, plan
        used = np.flatnonzero(np.bincount(np.concatenate([window.tokens for window in windows])))
        self.weights = network.learning_weights(torch.from_numpy(used))
        self.optimiser = Optimiser(self.weights, network.hardware, _CLIP_NORM, weight_decay, _BETAS)

    def update(self, update: list[Window], rate: float, seed: int) -> Tensor:
        loss = within_memory(self.network, update, lambda: self._accumulate(update, seed))
        loss = self.optimiser.step(rate, loss)
        self.refresh()
        return loss

    def _accumulate(self, windows: list[Window], seed: int) -> Tensor:
        torch.manual_seed(seed)
        network, total, losses = self.network, self.head.total_weight(windows), []
        if not network.training:
            network.train()
        for weight in self.weights.values():
            weight.grad = None
        for group in passes([len(window.tokens) for window in windows], network.pass_tokens, network.pads):
            inputs = Inputs.of([windows[n] for n in group], network.hardware.device)
            loss = self.head.loss(network(inputs), inputs) / total
            self.optimiser.scaler.scale(loss).backward()
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def refresh(self) -> None:
        self.network.refresh()


@dataclass
class _TaskLoop(BaseLoop[list[Window]]):
    score_key, score_name, unit = "score", "score", "examples"

    best_file: Path = field(kw_only=True)

    def read_best(self) -> tuple[dict[str, Tensor], dict[str, float]]:
        return read_tensors(self.best_file, f"delete {self.best_file.parent} to train from the start")

    def size_of(self, update: list[Window]) -> int:
        return len(update)

    def best_score(self) -> float:
        # A small dev set often ties, and the later epoch is then the better bet.
        return self.read_best()[1][self.score_key] - 1e-9 if self.best_file.exists() else -1.0

    def keep_weights(self, notes: Mapping[str, float]) -> None:
        write_tensors(self.best_file, {f"weight/{name}": w for name, w in self.weights.items()}, notes)


def tune(
    network: Network,
    head: Head,
    windows: Sequence[Window],
    settings: TaskSettings,
    folder: Path,
    dev_score: Callable[[], float],
) -> tuple[float, Progress]:
    """Train, or resume from `folder`. Leave the network at its best epoch, and return that epoch's dev score."""
    epochs = Epochs(windows, settings.batch_size, settings.seed)
    plan = Schedule(settings.seed, settings.epochs * epochs.per_epoch, settings.warmup, settings.checkpoint_seconds)
    learner = TaskLearner(network.train(), head, windows, settings.weight_decay, plan)
    chosen = Chosen(settings.learning_rate, batch_tokens=0, validate_every=epochs.per_epoch, average=1)
    checkpoint, best = folder / "checkpoint.safetensors", folder / "best.safetensors"
    loop = _TaskLoop(learner, epochs.update, chosen, checkpoint, dev_score, best_file=best)
    loop.train()
    weights, notes = loop.read_best()
    loop.restore(weights)
    network.zero_grad()
    return notes[loop.score_key], loop.progress
