"""When a difference may be called real. `score`, runs, studies and task comparisons all go by this."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean
from typing import NamedTuple

from tilmach.base.wording import count_of, p_text
from tilmach.metrics.names import TITLES, decimals
from tilmach.metrics.scores import Score, score_texts
from tilmach.metrics.statistics import LEVEL, difference
from tilmach.text.languages import Language, fold_case

FEWEST_TO_JUDGE = 30
"""The bootstrap draws on the test set alone, so with a handful it is sure of anything."""

_LEAST_USABLE = 0.1
"""Of the way from unrelated sentences' chrF++ to 100. A rule of thumb, set low: passing it promises nothing."""

Outputs = Sequence[Sequence[str]]
"""One system's translations of the test set, for each seed."""

_ONE_SPELLING = str.maketrans(
    {"ş": "ș", "ţ": "ț"} | dict.fromkeys("‘’‚‛ʼʻ`´", "'") | dict.fromkeys("“”„‟«»‹›「」『』", '"')
)


def why_no_verdict(count: int, leader: str = "", failing: str = "") -> str:
    """A clause, or nothing if there may be a verdict. `failing` is what is wrong with the system that scores best."""
    if count < FEWEST_TO_JUDGE:
        return f"the test set is too small ({count}, where a verdict needs {FEWEST_TO_JUDGE})"
    return failing and f"{leader} {failing}"


def no_better_than_copy(name: str, chrf: float, copied: float) -> str:
    """A sentence, or nothing. Between close languages, or with many names, a copy scores far above chance."""
    return f"Copying the source scores chrF++ {copied:.1f}, and {name} does no better." if chrf <= copied else ""


def gain(metric: str, change: float) -> float:
    return -change if metric == "ter" else change


def is_real(metric: str, change: float, p_value: float) -> bool:
    """Too large for chance, and large enough to show in the digits that are reported."""
    return p_value < LEVEL and abs(change) >= 10 ** -decimals(metric)


@dataclass(frozen=True)
class References:
    """A test set's references, against which outputs are checked for what a p-value cannot see."""

    sets: Sequence[Sequence[str]]
    language: Language

    def __len__(self) -> int:
        return len(self.sets[0])

    @cached_property
    def unrelated_chrf(self) -> float:
        """The trivial baseline: what each reference scores when it is given for a distant one."""
        lines, half = self.sets[0], len(self) // 2
        return self._score([*lines[half:], *lines[:half]], "chrf").value

    def is_near_chance(self, chrf: float) -> bool:
        return chrf - self.unrelated_chrf < _LEAST_USABLE * (100 - self.unrelated_chrf)

    def failing(self, outputs: Outputs, chrf: float | None = None) -> str:
        """Why these are no translations, as a predicate, or nothing. `chrf` is their score, if it is known."""
        if 2 * sum(map(self._repetitive_lines, outputs)) > len(outputs) * len(self):
            return "mostly repeats itself or says nothing"
        if chrf is None:
            chrf = fmean(self._score(lines, "chrf").value for lines in outputs)
        if chrf <= self.unrelated_chrf:
            return f"scores no better than unrelated sentences (chrF++ {chrf:.1f} against {self.unrelated_chrf:.1f})"
        return ""

    def spelling(self, metric: str, change: float, arm: Outputs, against: Outputs) -> str:
        """A sentence if most of the real `change` from `against` to `arm` goes when spelling is unified."""
        if metric.partition("-")[0] not in ("bleu", "chrf"):  # The others are too slow to compute twice.
            return ""
        ours, theirs = ([self._unified_score(tuple(lines), metric) for lines in side] for side in (arm, against))
        if (fmean(s.value for s in ours) - fmean(s.value for s in theirs)) / change >= 0.5:
            return ""
        left = difference(ours, theirs)
        share = "mostly" if left.value / change > 0 and is_real(metric, left.value, left.p_value) else "only"
        return (
            f"The {change:+.1f} {TITLES[metric]} is {share} spelling: with case, quotation marks, apostrophes, "
            f"ş/ș and ţ/ț read alike, it is {left.value:+z.1f} ({p_text(left.p_value, 'p')})."
        )

    @cached_property
    def _unified_score(self) -> Callable[[tuple[str, ...], str], Score]:
        """Remembered, since one system is compared with many."""
        unified = References(list(map(self._unify, self.sets)), self.language)
        return cache(lambda lines, metric: unified._score(self._unify(lines), metric))

    def _unify(self, lines: Sequence[str]) -> list[str]:
        folded = (fold_case(unicodedata.normalize("NFC", line), self.language) for line in lines)
        return [line.translate(_ONE_SPELLING) for line in folded]

    def _score(self, lines: Sequence[str], metric: str) -> Score:
        return score_texts(lines, self.sets, self.language, [metric])[metric]

    def _repetitive_lines(self, lines: Sequence[str]) -> int:
        """Those that loop, and those that are the answer to a twentieth of the test set. References may do either."""
        said, wanted = Counter(lines), Counter(self.sets[0])
        return sum(
            said[line] - wanted[reference] > len(lines) / 20
            or (2 * _variety(line) < 1 and 2 * _variety(line) < _variety(reference))
            for line, reference in zip(lines, self.sets[0], strict=True)
        )


class Contender(NamedTuple):
    name: str
    scores: Mapping[str, float]
    lines: Sequence[str] = ()


def judge(
    before: Contender, after: Contender, p_values: Mapping[str, float], checks: References | None
) -> tuple[dict[str, float], str, str]:
    """The real changes in BLEU and chrF++; and the name of the better system, with any reason why it is no good."""
    changes = {metric: after.scores[metric] - before.scores[metric] for metric in ("bleu", "chrf")}
    leader = after if changes["chrf"] > 0 else before
    real = {metric: change for metric, change in changes.items() if is_real(metric, change, p_values[metric])}
    return real, leader.name, checks.failing([leader.lines], leader.scores["chrf"]) if checks else ""


def verdict_on(
    step: str, before: Contender, after: Contender, p_values: Mapping[str, float], count: int, checks: References | None
) -> str:
    """Whether a `step`, such as training, helped: only if BLEU and chrF++ both show it beyond chance."""
    old, new = before.scores, after.scores
    changes = (
        f"On {count_of(count, 'held-out sentence')}, "
        f"BLEU went from {old['bleu']:.1f} to {new['bleu']:.1f} and chrF++ from {old['chrf']:.1f} to {new['chrf']:.1f}."
    )
    if why_no_verdict(count):
        return f"The test set is too small to tell whether {step} helped. {changes}"
    moved, leader, failing = judge(before, after, p_values, checks)
    if failing:
        return f"No verdict: even the better model, the {leader} one, {failing}. {changes}"
    if checks:
        spelling = (checks.spelling(m, change, [after.lines], [before.lines]) for m, change in moved.items())
        changes = " ".join([changes, *filter(None, spelling)])
    real, subject = {TITLES[metric]: change > 0 for metric, change in moved.items()}, step.capitalize()
    if not real:
        return f"{subject} made no clear difference. {changes} Both changes are within chance, or too small to show."
    if len(set(real.values())) > 1:
        return f"The scores disagree on whether {step} helped. {changes} Read the examples to judge."
    outcome = "helped" if all(real.values()) else "done harm" if len(real) == 1 else "did harm"
    if len(real) == 1:
        return f"{subject} may have {outcome}. {changes} Only the change in {next(iter(real))} is too large for chance."
    return f"{subject} {outcome}. {changes} Both changes are too large for chance."


def _variety(line: str) -> float:
    """The share of a line's runs of six characters that are distinct."""
    return len({line[at : at + 6] for at in range(len(line))}) / max(1, len(line))
