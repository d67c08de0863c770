"""What a study reports, and keeps as summary.json.

Scores are keyed by metric: always `bleu`, `chrf` (chrF++) and `ter` (lower is better), then any others asked for.
Paths are relative to the study's folder, with forward slashes, so that the folder can be moved.
"""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from tilmach.base.owned_folder import read_record
from tilmach.base.summary import Summary
from tilmach.report.tables import Interval

FORMAT_VERSION = 1
SUMMARY_FILE = "summary.json"
UNTUNED = "untuned"

Kind = Literal["methods", "size", "backtranslation"]
ByMetric = dict[str, float]


class Measured(BaseModel):
    """How an arm did on one test set. All of it is empty for an arm that failed."""

    scores: ByMetric = {}
    """The mean over the seeds."""
    intervals: dict[str, Interval] = {}
    """95% intervals, over the sentences and, if there are several, the seeds."""
    p_values: ByMetric = {}
    """Against the arm's `baseline`, corrected together with the metric's other tests (Holm). Empty without one."""
    seed_scores: list[ByMetric] = []
    """In the order of the arm's `seeds`."""
    translations: list[str] = []
    """For each seed, a text file with one line for each line of the test set's `source`."""


class Arm(Measured):
    """One row of the table. The inherited fields are those of the main test set."""

    name: str
    baseline: str | None = None
    """The name of the arm that `p_values` compare this one with."""
    failure: str | None = None
    """Why a run of this arm failed. If other seeds finished, the figures are theirs; otherwise `scores` is empty."""
    seeds: list[int] = []
    """Those that finished."""
    runs: list[str] = []
    """An ordinary run folder for each of `seeds`; its summary.json has the training curves. Empty for `untuned`."""
    second_test: Measured | None = None

    series: str | None = None
    """Arms of one series lie on one curve: against `pairs` in a size study, and against `ratio` in a
    back-translation study, where each curve starts at the `baseline` of its arms. None for `untuned`,
    for the arms of a methods study, and for parallel-only arms (ratio 0), which several curves may share."""
    method: str | None = None
    pairs: int | None = None
    """Real training pairs. It is 0 for a synthetic-only arm, which has no `ratio` and so lies off its curve."""
    synthetic_pairs: int | None = None
    ratio: float | None = None
    """Synthetic pairs for each real pair."""

    # Means over the seeds, except that memory is the largest.
    trainable_parameters: int = 0
    parameters: int | None = None
    learning_rate: float | None = None
    steps: int | None = None
    dev_chrf: float | None = None
    """Of the weights that were kept. Arms are chosen by this, never by a test score."""
    dev_by_rate: list[tuple[float, float]] = []
    """If several learning rates were tried, each with its dev chrF++. All else is about the best of them."""
    loss: float | None = None
    """The training loss over the last tenth of the updates."""
    seconds: float | None = None
    """Training time, validation included. With `StudySummary.jobs` above 1, arms shared a device."""
    peak_memory_bytes: int | None = None
    """The GPU's if the arm ran on one, and otherwise the process's."""


class Finding(BaseModel):
    """One test on which the verdict rests."""

    arm: str
    against: str
    metric: str
    difference: float
    """The score of `arm` less that of `against`."""
    interval: Interval
    """95%, not corrected."""
    p_value: float
    """Corrected together with the other findings on its test set, and the arms' `p_values` (Holm)."""


class TestSet(BaseModel):
    name: str
    """The direction, such as `en-de`, or for a second test set the name it was given by."""
    pairs: int
    source: str
    """A text file, as is `reference`."""
    reference: str


class StudySummary(BaseModel, Summary):
    format_version: int = FORMAT_VERSION
    kind: Kind
    verdict: str
    """The answer, in plain sentences."""
    arms: list[Arm]
    """`untuned` comes first; in a study from scratch it is a model with random weights."""
    findings: list[Finding] = []
    second_test_findings: list[Finding] = []
    notes: list[str] = []
    """What a reader should know beside the verdict: the budget, failures, what the tests cover."""
    metric: str = "bleu"
    """The one that the verdict goes by."""
    source: str
    """A language tag, as is `target`."""
    target: str
    model: str
    """The base model's name, or `scratch`."""
    test: TestSet
    second_test: TestSet | None = None
    signatures: dict[str, str] = {}
    """By metric."""
    settings: dict[str, Any] = {}
    """What all arms share, the budget included."""
    fingerprints: dict[str, str] = {}
    """Of the corpus, the dev and test sets, the base model and any monolingual text."""
    data: dict[str, Any] = {}
    """What cleaning read, dropped and held out, as in a run's summary."""
    device: str = "cpu"
    jobs: int = 1
    """How many arms trained at once on each device."""

    @classmethod
    def read(cls, folder: Path | str) -> Self:
        return read_record(cls, Path(folder, SUMMARY_FILE))
