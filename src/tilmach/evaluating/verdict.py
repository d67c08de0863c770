"""An evaluation's answer in words."""

from collections.abc import Mapping, Sequence

from tilmach.metrics.names import TITLES
from tilmach.metrics.scoring import ScoreSummary
from tilmach.metrics.statistics import holm
from tilmach.metrics.verdicts import Contender, References, judge, no_better_than_copy, why_no_verdict


def verdict_on(summary: ScoreSummary, outputs: Mapping[str, Sequence[str]], references: References) -> str:
    """The last system is the copied source. The rule is that of a run's report."""
    first, *later, copied = (
        Contender(each.name, {m: each.scores[m].value for m in ("bleu", "chrf")}, outputs[each.name])
        for each in summary.systems
    )
    said = ["{} scores BLEU {bleu:.1f} and chrF++ {chrf:.1f}.".format(first.name, **first.scores)]
    if reason := why_no_verdict(len(references)):
        return f"{said[0]} No verdict: {reason}."
    chances = {metric: holm([each.p_values[metric] for each in summary.systems[1:-1]]) for metric in first.scores}
    for place, other in enumerate(later):
        real, leader, failing = judge(first, other, {m: own[place] for m, own in chances.items()}, references)
        outcome = f"gets no verdict, since {leader} {failing}" if failing else "is not clearly different"
        if not failing and len(ways := {"better" if change > 0 else "worse" for change in real.values()}) == 1:
            outcome = f"{'is' if len(real) > 1 else 'may be'} {ways.pop()}"
        amounts = ", ".join(f"{value - first.scores[m]:+z.1f} {TITLES[m]}" for m, value in other.scores.items())
        said.append(f"Against it, {other.name} {outcome} ({amounts}).")
    said += [no_better_than_copy(each.name, each.scores["chrf"], copied.scores["chrf"]) for each in (first, *later)]
    return " ".join(filter(None, said))
