"""Every setting of a task model's training, declared once."""

from pydantic import BaseModel, ConfigDict, Field

from tilmach.search.settings import MAX_BEAM, Precision, SearchSettings

ENGLISH_ENCODER = "google-bert/bert-base-cased"
MULTILINGUAL_ENCODER = "FacebookAI/xlm-roberta-base"
NATIVE_ENCODERS = {
    "bg": "usmiva/bert-web-bg",
    "de": "google-bert/bert-base-german-cased",
    "en": ENGLISH_ENCODER,
    "fr": "almanach/camembert-base",
    "it": "dbmdz/bert-base-italian-cased",
    "nl": "GroNLP/bert-base-dutch-cased",
    "ru": "DeepPavlov/rubert-base-cased",
    "zh": "google-bert/bert-base-chinese",
}

SEARCHED = ("learning_rate", "batch_size", "epochs", "weight_decay")
NOT_IDENTITY = {"trials", "beam", "device", "precision", "checkpoint_seconds"}
"""What may change when a run resumes. The beam counts as part of the translator."""


class TaskSettings(BaseModel):
    """The first four defaults are those of the translate-train paper."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    learning_rate: float = Field(default=5e-5, gt=0)
    batch_size: int = Field(default=16, ge=1)
    epochs: int = Field(default=3, ge=1)
    weight_decay: float = Field(default=0.01, ge=0)
    warmup: float = Field(default=0.1, ge=0, le=1)
    """The share of the updates in which the rate rises."""
    trials: int = Field(default=1, ge=1)
    """The first trial has the settings above; later ones search those of the first four that were not given."""
    class_weights: bool | None = None
    """By default, used when the largest class is to the smallest as 60 to 40, or more."""
    max_tokens: int = Field(default=384, ge=16)
    """Longer texts are read in overlapping windows."""
    max_train: int | None = Field(default=None, ge=1)
    max_dev: int | None = Field(default=None, ge=1)
    max_test: int | None = Field(default=None, ge=1)
    """Use a random sample of a split that has more examples."""
    beam: int = Field(default=SearchSettings.beam, ge=1, le=MAX_BEAM)
    seed: int = Field(default=0, ge=0, lt=1 << 32)

    device: str = "auto"
    precision: Precision = "auto"
    checkpoint_seconds: float = Field(default=60, ge=0)
