"""What a run's tuning did to other kinds of text."""

from tilmach.report.page import Block
from tilmach.report.sentences import mark_differences
from tilmach.report.tables import Table, TextCell
from tilmach.text.languages import Languages
from tilmach.training.summary import TrainSummary

_ADVICE = (
    "To score both models on other text for which you have references, use tilmach evaluate. To hold the model closer "
    "to where it began, set keep to general text in the source language, or raise keep_share."
)


def forgetting(summary: TrainSummary, languages: Languages) -> list[Block]:
    if not (drift := summary.drift):
        return [f"The scores hold only for text like the test set, and tuning often harms other kinds. {_ADVICE}"]
    source, target = languages
    rows = [[TextCell(text, source.tag), *mark_differences(old, new, "", target)] for text, old, new in drift.examples]
    origin = "were held out of the text to keep" if drift.from_keep else "come with Tilmach, and are model-written"
    return [
        f"{drift.note(summary.start)} The 95% interval is {drift.interval[0]:.1f} to {drift.interval[1]:.1f}. "
        f"The sentences {origin}. They have no references, so this measures change, which is not all harm; but "
        f"tuning on one kind of text usually costs quality on others. {_ADVICE}",
        *([Table("Most changed", ["Source", summary.start, "tuned"], rows)] if rows else []),
    ]
