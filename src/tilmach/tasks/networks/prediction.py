"""What a model says about one example."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from tilmach.tasks.data.notes import note_about
from tilmach.tasks.examples import Example, Span


@dataclass(frozen=True)
class Prediction:
    label: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    """Of every label."""
    spans: tuple[Span, ...] = ()
    """For qa, the answer in the context, if there is one."""
    tags: tuple[str, ...] = ()
    confidences: tuple[float, ...] = ()
    """Of each word's tag."""
    unplaced: tuple[str, ...] = ()
    """Answers or entities that were found in a translation, but could not be placed in the original."""
    translation: tuple[str, ...] = ()
    """The texts as the model read them, if they were translated."""
    flags: tuple[str, ...] = ()
    """What the translator doubted about its own output."""


read_prediction = TypeAdapter(Prediction).validate_python
"""From what JSON makes of `dataclasses.asdict`."""


def trouble_notes(predicted: Sequence[tuple[Example, Prediction]]) -> list[str]:
    """Name the examples whose translation was flagged, and those that lost a span on the way back."""
    flagged = [example.id for example, prediction in predicted if prediction.flags]
    unplaced = [example.id for example, prediction in predicted if prediction.unplaced]
    notes = note_about("Predicted from a translation that failed one of the translator's guards", flagged)
    return notes + note_about("A predicted span found no place in the original text", unplaced)
