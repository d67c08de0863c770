"""How far a run has come, how fast it should learn now, and when it is done."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

_OPEN_ENDED_STEPS = 1000
"""What `warmup` is a share of when the schedule has no end."""
_LEAST_WARMUP_STEPS = 5
_LEAST_GAIN = 0.05


class Schedule(NamedTuple):
    """The settings that the loop reads. `Recipe` says what each means."""

    seed: int
    steps: int | None
    warmup: float
    checkpoint_seconds: float
    minutes: float | None = None
    patience: int = 0


@dataclass
class Progress:
    """Saved with every checkpoint."""

    step: int = 0
    seconds: float = 0
    """On the schedule's clock, which includes validation and checkpoints but not start-up."""
    timed_tokens: int = 0
    """Or examples, for a task model."""
    timed_seconds: float = 0
    """Spent in updates, leaving out each start's first, which also packs weights and loads kernels."""
    setbacks: int = 0
    setbacks_in_a_row: int = 0
    stalled_at: int | None = None
    """The step at which patience ran out, in a run that then closes on real data."""
    validations: list[dict[str, Any]] = field(default_factory=list)
    losses: list[tuple[int, float]] = field(default_factory=list)

    @property
    def tokens_per_second(self) -> float:
        return self.timed_tokens / self.timed_seconds if self.timed_seconds else 0.0

    def add_validation(self, score: float, key: str = "chrf") -> None:
        # The untuned score does not count here, since a model may first get worse on its way to better.
        earlier = [validation[key] for validation in self.validations if validation["step"]]
        setback = bool(earlier) and score < max(earlier) + _LEAST_GAIN
        self.setbacks += setback
        self.setbacks_in_a_row = self.setbacks_in_a_row + 1 if setback else 0
        self.validations.append({"step": self.step, "seconds": self.seconds, key: score})


def share_done(schedule: Schedule, progress: Progress) -> float | None:
    """None if the schedule has no set end."""
    shares = [progress.step / schedule.steps] if schedule.steps else []
    shares += [progress.seconds / (60 * schedule.minutes)] if schedule.minutes else []
    return min(1.0, max(shares)) if shares else None


def is_done(schedule: Schedule, progress: Progress) -> bool:
    share = share_done(schedule, progress)
    return progress.setbacks_in_a_row >= schedule.patience if share is None else share >= 1


def rate_factor(schedule: Schedule, progress: Progress) -> float:
    """A linear rise, then a linear fall to zero or, with no set end, a halving at each setback."""
    share = share_done(schedule, progress)
    position = progress.step / _OPEN_ENDED_STEPS if share is None else share
    # On a clock the first steps all stand at zero, so they get a small rate that goes by their number.
    least = min(progress.step + 1, _LEAST_WARMUP_STEPS) / _LEAST_WARMUP_STEPS**2
    rise = min(1.0, max(least, position / schedule.warmup)) if schedule.warmup else 1.0
    # Adam's first steps are all of full length, so even the shortest schedule rises over a few.
    rise = min(rise, (progress.step + 1) / _LEAST_WARMUP_STEPS) if schedule.warmup else rise
    return rise * (0.5**progress.setbacks if share is None else min(1, (1 - share) / max(1 - schedule.warmup, 1e-9)))
