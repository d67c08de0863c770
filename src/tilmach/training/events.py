"""A run's curves as TensorBoard events, in its `tensorboard` folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tilmach.base.extras import import_extra
from tilmach.training.schedule import Progress
from tilmach.training.summary import TrainSummary

_SECONDS_BETWEEN_WRITES = 5


class EventLog:
    """Call it with a run's curves whenever they may have grown. It writes what is new."""

    def __init__(self, writer: Any) -> None:
        self.writer, self._losses, self._validations = writer, 0, 0

    def __call__(self, curves: Progress | TrainSummary) -> None:
        for step, loss in curves.losses[self._losses :]:
            self.writer.add_scalar("train/loss", loss, step)
        for validation in curves.validations[self._validations :]:
            for name in validation.keys() - {"step", "seconds"}:
                self.writer.add_scalar(f"dev/{name}", validation[name], validation["step"])
        self._losses, self._validations = len(curves.losses), len(curves.validations)


@contextmanager
def event_log(folder: Path) -> Iterator[EventLog]:
    """Start the events of the run in `folder` afresh: a resumed run brings its whole curves with it."""
    writer_type = import_extra("torch.utils.tensorboard", "tensorboard").SummaryWriter
    events = Path(folder, "tensorboard")
    for old in events.glob("events.out.tfevents.*"):
        old.unlink()
    with writer_type(str(events), flush_secs=_SECONDS_BETWEEN_WRITES) as writer:
        yield EventLog(writer)


def write_events(folder: Path) -> Path:
    """Write a finished run's curves and test scores, and return the folder to give `tensorboard --logdir`."""
    summary = TrainSummary.read(Path(folder, "summary.json"))
    with event_log(folder) as log:
        log(summary)
        for direction in summary.directions:
            for step, scores in ((0, direction.scores.untuned), (summary.steps, direction.scores.tuned)):
                for metric, value in scores:
                    log.writer.add_scalar(f"test/{direction.name}/{metric}", value, step)
    return Path(folder, "tensorboard")
