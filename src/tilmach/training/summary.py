"""What a finished run reports, and keeps as summary.json."""

from typing import Any

from pydantic import BaseModel


class Scores(BaseModel):
    bleu: float
    chrf: float
    ter: float


class Comparison(BaseModel):
    untuned: Scores
    tuned: Scores


class TrainSummary(BaseModel):
    scores: Comparison
    """On the test set."""
    p_values: Scores
    """The chance of such a difference between equally good models, by paired bootstrap."""
    signatures: dict[str, str]
    test_pairs: int
    beam: int
    parameters: int
    trainable_parameters: int
    output_vocabulary: int
    steps: int
    best_step: int
    """0 if no tuned model beat the untuned one on dev, which the run then stands for."""
    epochs: float
    training_seconds: float
    seconds_to_first_step: float | None
    target_tokens_per_second: float
    device: str
    precision: str
    data: dict[str, Any]
    validations: list[dict[str, Any]]
    losses: list[tuple[int, float]]

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
