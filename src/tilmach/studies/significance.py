"""The tests that a verdict rests on, and the words for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from tilmach.base.wording import p_text
from tilmach.metrics.names import TITLES, decimals
from tilmach.metrics.scores import Score
from tilmach.metrics.statistics import difference, holm
from tilmach.metrics.verdicts import Outputs, References, gain, is_real, why_no_verdict
from tilmach.report.results import Finding

ArmScores = Mapping[str, Sequence[Mapping[str, Score]]]
"""By arm, then seed, then metric. Arms that failed are absent."""


@dataclass
class SignificanceTests:
    """One family of tests, on one metric and test set. It is fixed before any test score is looked at."""

    scores: ArmScores
    metric: str
    references: References
    outputs: Mapping[str, Outputs]
    baselines: Sequence[tuple[str, str]] = ()
    """The table's comparisons. They belong to the family, so that one that the verdict cites too has one p-value."""
    findings: dict[tuple[str, str], Finding] = field(default_factory=dict)
    p_values: dict[frozenset[str], float] = field(default_factory=dict)

    def test(self, comparisons: Sequence[tuple[str, str]]) -> None:
        """Test each arm against the other in its pair. Call it once, so that all are corrected together."""
        found = {
            pair: difference(*([seed[self.metric] for seed in self.scores[arm]] for arm in pair))
            for pair in dict.fromkeys([*comparisons, *self.baselines])
            if set(pair) <= self.scores.keys()
        }
        family = {frozenset(pair): effect.p_value for pair, effect in found.items()}
        self.p_values = dict(zip(family, holm(list(family.values())), strict=True))
        for arm, against in filter(found.__contains__, comparisons):
            (value, interval, _), p = found[arm, against], self.p_values[frozenset((arm, against))]
            self.findings[arm, against] = Finding(
                arm=arm, against=against, metric=self.metric, difference=value, interval=interval, p_value=p
            )

    def figure(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}z.{decimals(self.metric)}f}"

    def amount(self, value: float, sign: str = "") -> str:
        return f"{self.figure(value, sign)} {TITLES[self.metric]}"

    @property
    def sign(self) -> float:
        """Turns a difference into a gain."""
        return gain(self.metric, 1)

    def score(self, arm: str) -> float:
        return sum(seed[self.metric].value for seed in self.scores[arm]) / len(self.scores[arm])

    def is_better(self, arm: str, against: str) -> bool:
        """Significantly so. The pair may have been tested in either order."""
        finding = self.findings.get((arm, against)) or self.findings[against, arm]
        is_ahead = self.sign * (self.score(arm) - self.score(against)) > 0
        return is_ahead and is_real(self.metric, finding.difference, finding.p_value) and not self._failings.get(arm)

    def qualified(self, verdict: str, trained: Sequence[str]) -> str:
        """The verdict that was drawn from these tests, with what they cannot see, or why there is none."""
        # The best of the sound arms, if there is one.
        leader = max(trained, key=lambda arm: (not self._failings[arm], self.sign * self.score(arm)))
        if reason := why_no_verdict(
            len(self.references), f"even the best trained arm, {leader},", self._failings[leader]
        ):
            return f"No verdict: {reason}."
        said = [verdict]
        said += [f"“{arm}” {self._failings[arm]}, so no lead of it counts." for arm in trained if self._failings[arm]]
        for (arm, against), found in self.findings.items():
            if self.is_better(arm, against) or self.is_better(against, arm):
                outputs = self.outputs[arm], self.outputs[against]
                if spelling := self.references.spelling(self.metric, found.difference, *outputs):
                    said.append(f"“{arm}” against “{against}”: {spelling}")
        return " ".join(said)

    @cached_property
    def _failings(self) -> dict[str, str]:
        return {
            arm: self.references.failing(outputs, fmean(seed["chrf"].value for seed in self.scores[arm]))
            for arm, outputs in self.outputs.items()
        }

    def describe(self, arm: str, against: str) -> str:
        """Such as `+1.2 BLEU, p = 0.03`."""
        finding = self.findings[arm, against]
        return f"{self.amount(finding.difference, '+')}, {p_text(finding.p_value, 'p')}"
