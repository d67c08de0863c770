"""Every setting of a training run, declared once."""

from typing import NamedTuple

from pydantic import Field

from tilmach.adapters.settings import DEFAULT_METHOD, AdapterSettings, Method
from tilmach.model.spec import ModelSpec
from tilmach.search.settings import MAX_BEAM, Precision, SearchSettings
from tilmach.training.data_settings import DataSettings

DEFAULT_MODEL = "facebook/nllb-200-distilled-600M"

EXECUTION_SETTINGS = {
    "device",
    "precision",
    "micro_batch_tokens",
    "recompute",
    "compile",
    "checkpoint_seconds",
}
"""These say how a run is carried out and not which run it is, so they may change when it resumes."""


class Recipe(DataSettings):
    source: str = Field(description="The source language (`--from`).")
    target: str = Field(description="The target language (`--to`).")
    model: str = Field(
        DEFAULT_MODEL, description="The base model: a Hugging Face name or a checkpoint folder."
    )
    method: Method = Field(DEFAULT_METHOD, description="What learns: `lora+bottleneck`, `lora` or `full`.")
    adapters: AdapterSettings = AdapterSettings()
    encoding: str = Field("utf-8", description="Encoding of the corpus files.")
    seed: int = Field(0, ge=0, lt=1 << 32, description="Seeds the adapters, the data order and dropout.")
    trim: bool = Field(False, description="Cut the output vocabulary to what the target language needs.")

    minutes: float | None = Field(
        None, gt=0, allow_inf_nan=False, description="Fit the whole schedule into this many minutes."
    )
    steps: int | None = Field(None, ge=1, description="Fit the whole schedule into this many updates.")
    patience: int = Field(
        3, ge=1, description="With neither of those, stop after this many validations in a row bring no gain."
    )
    validate_every: int | None = Field(
        None, ge=1, description="Updates between validations; by default they take under a tenth of the time."
    )
    validation_pairs: int = Field(500, ge=1, description="How many dev pairs each validation translates.")
    beam: int = Field(SearchSettings.beam, ge=1, le=MAX_BEAM, description="Beam size for the test scores.")

    learning_rate: float | None = Field(
        None, gt=0, allow_inf_nan=False, description="The peak rate; by default chosen by method and family."
    )
    warmup: float = Field(0.05, ge=0, le=1, description="The share of the schedule in which the rate rises.")
    batch_tokens: int | None = Field(
        None, ge=1, description="Target tokens an update; by default 1,024 on a CPU and up to 8,192 on a GPU."
    )
    label_smoothing: float = Field(0.1, ge=0, lt=1, description="Probability spread evenly over all tokens.")
    dropout: float | None = Field(
        None, ge=0, lt=1, description="Replaces every dropout rate that the model uses."
    )
    clip_norm: float = Field(1.0, gt=0, description="Gradients longer than this are scaled down to it.")
    weight_decay: float = Field(0.0, ge=0, description="AdamW's decay, on matrices only.")

    device: str = Field("auto", description="`cpu`, `cuda`, `cuda:N` or `mps`; by default the best present.")
    precision: Precision = Field("auto", description="`float32` is the exact path; by default the fastest.")
    micro_batch_tokens: int | None = Field(
        None, ge=1, description="Tokens, both sides together, in one pass; halved whenever memory runs out."
    )
    recompute: bool = Field(
        False, description="Recompute activations to save memory; turned on when small passes do not fit."
    )
    compile: bool = Field(False, description="Compile the layers with torch.compile, for long runs on a GPU.")
    checkpoint_seconds: float = Field(60, ge=0, description="The least time between checkpoints.")


class Chosen(NamedTuple):
    """The recipe's open settings, filled in."""

    learning_rate: float
    batch_tokens: int
    validate_every: int


# T5's weights are tens of times larger than the other families', and so are the steps that suit them.
_T5_RATES: dict[Method, float] = {"lora+bottleneck": 1e-3, "lora": 3e-3, "full": 1e-3}
_OTHER_RATES: dict[Method, float] = {"lora+bottleneck": 2e-4, "lora": 5e-4, "full": 5e-5}


def choose_settings(recipe: Recipe, spec: ModelSpec, on_cpu: bool, pairs: int, target_tokens: int) -> Chosen:
    rates = _T5_RATES if spec.rms_norm else _OTHER_RATES
    # A GPU wants large batches, but a small corpus still needs many updates an epoch.
    batch_tokens = recipe.batch_tokens or (1024 if on_cpu else max(1024, min(8192, target_tokens // 100)))
    validation_tokens = min(recipe.validation_pairs, pairs) * target_tokens // pairs
    return Chosen(
        recipe.learning_rate or rates[recipe.method],
        batch_tokens,
        recipe.validate_every or max(50, 15 * validation_tokens // batch_tokens),
    )
