"""From a study's arms to the tasks that make them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import xxhash

from tilmach.report.results import UNTUNED
from tilmach.studies.queue import Action, Task

Settings = dict[str, Any]
_PRODUCTS = {
    "train": "arms/{}/summary.json",
    "reverse": "reverse/{}/summary.json",
    "backtranslate": "synthetic/{}.jsonl",
    "translate": "translations/{}.txt",
}


def changed(settings: Settings, changes: Settings) -> Settings:
    return {name: value for name, value in (settings | changes).items() if value is not None}


class Synthetic(NamedTuple):
    """How an arm's synthetic pairs are made. Arms with equal ones share them."""

    title: str
    reverse: Settings | None
    """How the reverse model differs from the shared settings; None if the user has one."""
    reverse_title: str
    decoding: str
    text: str
    """The file of sentences to translate. Its name holds their fingerprint."""
    sentences: int


@dataclass(frozen=True)
class ArmPlan:
    name: str
    changes: Settings
    """How its recipe differs from the shared one. None takes a setting out."""
    baseline: str
    series: str | None = None
    rates: Sequence[float | None] = ()
    """Learning rates to try, of which dev chooses one."""
    synthetic: Synthetic | None = None
    worthwhile_from: int = 0
    """With fewer synthetic pairs than this, it would only repeat the arm before it."""


class Trial(NamedTuple):
    """One training of an arm."""

    seed: int
    rate: float | None
    tasks: list[Task]
    """The training, which translates the test set too, and then the translation of any second one."""


class Plan:
    def __init__(
        self, arms: Sequence[ArmPlan], seeds: Sequence[int], sources: Sequence[str], earlier: Sequence[str]
    ) -> None:
        """`sources` are the source files of the test set and of any second one. Their names hold their fingerprints."""
        self.arms = arms
        self.earlier = earlier
        """Names of tasks from earlier starts, which hold even if an added axis has changed their titles."""
        self.tasks: dict[str, Task] = {}
        self.trials: dict[str, list[Trial]] = {}
        self.untuned: list[Task] = []
        """For each test set."""
        # What others wait for goes first.
        made = {(a.name, seed): self._synthesise(a.synthetic, seed) for seed in seeds for a in self.arms if a.synthetic}
        # Seed by seed, so that a study cut short has whole comparisons.
        for seed in seeds:
            for arm in self.arms:
                for rate in arm.rates or [None]:
                    changes = arm.changes | {"seed": seed} | ({"learning_rate": rate} if rate else {})
                    title = f"{arm.name}{f', rate {rate:.3g}' if rate else ''}, seed {seed}"
                    needs = made.get((arm.name, seed))
                    train = self._add("train", title, needs, changes=changes, worthwhile_from=arm.worthwhile_from)
                    second = [self._add("translate", f"{title}, second test", train, source=s) for s in sources[1:]]
                    self.trials.setdefault(arm.name, []).append(Trial(seed, rate, [train, *second]))
        for source, title in zip(sources, (UNTUNED, f"{UNTUNED}, second test"), strict=False):
            self.untuned.append(self._add("translate", title, None, source=source))

    def _synthesise(self, synthetic: Synthetic, seed: int) -> Task:
        """Each seed gets a reverse model of its own, whose luck is part of the method's."""
        reverse, changes = None, (synthetic.reverse or {}) | {"seed": seed}
        if synthetic.reverse is not None:
            reverse = self._add("reverse", f"{synthetic.reverse_title}, seed {seed}", None, changes=changes)
        how: Settings = {"changes": changes, "decoding": synthetic.decoding, "sentences": synthetic.sentences}
        how["text"] = synthetic.text
        return self._add("backtranslate", f"{synthetic.title}, seed {seed}", reverse, **how)

    def _add(self, action: Action, title: str, needs: Task | None, **arguments: Any) -> Task:
        # The shared settings and the data are not in it, since a study's folder refuses any change to those.
        deciding = {key: value for key, value in arguments.items() if key != "worthwhile_from"}
        identity = json.dumps([action, deciding, needs and needs.name.rpartition("-")[2]], sort_keys=True)
        fingerprint = xxhash.xxh32_hexdigest(identity.encode())
        if fingerprint not in self.tasks:
            words = re.findall(r"[a-z0-9]+(?:\.[0-9]+)?", re.sub(r"(?<=\d),(?=\d)", "", title.lower()))
            new = f"{'-'.join(words)[:80]}-{fingerprint}"
            name = next((name for name in self.earlier if name.endswith(f"-{fingerprint}")), new)
            self.tasks[fingerprint] = Task(
                name=name,
                title=title,
                action=action,
                arguments=arguments,
                product=_PRODUCTS[action].format(name),
                needs=needs.name if needs else None,
            )
        return self.tasks[fingerprint]
