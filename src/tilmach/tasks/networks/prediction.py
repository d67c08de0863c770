"""What a model says about one example."""

from dataclasses import dataclass, field
from typing import Any, Self

from tilmach.tasks.data.notes import some_of
from tilmach.tasks.examples import Span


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

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """From what JSON makes of `dataclasses.asdict`."""
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
        }
        fields["spans"] = tuple(Span(**span) for span in stored["spans"])
        return cls(**fields)


class Troubles:
    """The examples whose translation was doubted, and those that lost a span on the way back."""

    def __init__(self) -> None:
        self._flagged: list[str] = []
        self._unplaced: list[str] = []

    def add(self, name: str, prediction: Prediction) -> None:
        self._flagged += [name] if prediction.flags else []
        self._unplaced += [name] if prediction.unplaced else []

    def notes(self) -> list[str]:
        kinds = {
            "Predicted from a translation that failed one of the translator's guards": self._flagged,
            "A predicted span found no place in the original text": self._unplaced,
        }
        return [f"{trouble} ({len(names):,}): {some_of(names)}." for trouble, names in kinds.items() if names]
