"""Every setting of a training run, declared once."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from tilmach.adapters.settings import DEFAULT_METHOD, AdapterSettings, Method
from tilmach.base.errors import InputError
from tilmach.base.extras import import_extra
from tilmach.base.settings import HardwareSettings, Settings, WordPunctuation, read_toml, stated, validate
from tilmach.corpus.settings import CorpusSettings
from tilmach.model.spec import SCRATCH, Size
from tilmach.search.settings import Beam, SearchSettings
from tilmach.training.data_settings import DataSettings
from tilmach.training.synthetic_settings import BacktranslationSettings

DEFAULT_MODEL = "facebook/nllb-200-distilled-600M"

MONO_SETTINGS = ("mono", "source_mono", "reverse", "rounds", "backtranslation")
MIXING_SETTINGS = ("synthetic_ratio", "synthetic_only", "tag_synthetic", "real_weight", "real_finish")
NOT_IDENTITY = {
    # How a run is carried out, which may change when it resumes.
    *("device", "precision", "micro_batch_tokens", "recompute", "compile", "checkpoint_seconds", "tensorboard"),
    # A model or corpus may be moved or named otherwise, so runs compare its fingerprint, and the adapters' design.
    *("model", "source", "target", "corpora", "adapters", "synthetic", "keep", "drops_from"),
    # Only translating uses it.
    "glossary",
    # These make the synthetic pairs, whose fingerprint is compared instead.
    *MONO_SETTINGS,
}
"""Settings that are not compared when a command finds an earlier run in its folder."""
UNRECORDED = {"fixed_defaults": True, "stable_split": False, "optimiser": None, "epochs": None, "train_on_all": False}
"""What a run or study began with, if its release did not yet have these settings."""


class ExtraCorpus(Settings):
    corpus: str | list[str] = Field(description="As on the command line.")
    source: str = Field(description="Its source language.")
    target: str = Field(description="Its target language.")
    dev: str | list[str] | None = Field(default=None, description="By default held out of the corpus.")
    test: str | list[str] | None = Field(default=None, description="By default held out of the corpus.")


class ModelSettings(Settings, title="Languages and model"):
    source: str = Field(description="The corpus's source language.")
    target: str = Field(description="The corpus's target language.")
    model: str = Field(
        default=DEFAULT_MODEL,
        description="A Hugging Face name, a checkpoint folder, a run to train further, or scratch.",
    )
    method: Method = Field(default=DEFAULT_METHOD, description="Which weights learn.")
    adapters: AdapterSettings = AdapterSettings()
    seed: int = Field(default=0, ge=0, lt=1 << 32, description="Seeds the adapters, the data order and dropout.")
    trim: bool = Field(default=False, description="Cut the output vocabulary to what the target language needs.")
    glossary: str | None = Field(
        default=None, description="Terms that the run keeps and translates with: TSV, CSV, XLSX or TBX."
    )

    train_on_parents_sets: bool = Field(
        default=False, description="If `model` is a run, allow training on its and its ancestors' dev and test pairs."
    )

    like: str | None = Field(
        default=None, description="The known language that a new code starts from; by default the closest."
    )
    add_letters: bool = Field(default=True, description="Add the letters and subwords that the tokenizer lacks.")
    word_punctuation: WordPunctuation = Field(
        default=None, description="Marks that are letters in the target language; by default learned from the corpus."
    )
    source_word_punctuation: WordPunctuation = Field(default=None, description="Likewise for the source language.")
    both_ways: bool = Field(default=False, description="Also train every corpus from target to source.")
    corpora: tuple[ExtraCorpus, ...] = ()
    sampling_temperature: float = Field(
        default=5, ge=1, description="1 draws directions by their size; higher values even them out."
    )
    size: Size = Field(default="tiny", description="For a model from scratch.")
    vocabulary_size: int | None = Field(default=None, ge=1, description="From scratch: by default to suit the corpus.")


class KeepSettings(Settings, title="Other kinds of text"):
    keep: str | list[str] | None = Field(
        default=None,
        description="General source-language text, whose untuned translations are mixed in against forgetting.",
    )
    keep_share: float = Field(default=0.1, gt=0, le=0.9, description="That text's share of an update's tokens.")
    keep_sentences: int = Field(default=2000, ge=2, description="The most sentences of it to translate.")


class MixingSettings(Settings, title="Back-translation"):
    mono: str | list[str] | None = Field(
        default=None, description="Target-language text to back-translate. Each model gets the whole `minutes`."
    )
    reverse: str | None = Field(
        default=None, description="A model that translates target to source; by default one is trained."
    )
    rounds: int = Field(default=1, ge=1, le=20, description="Rounds of back-translation.")
    source_mono: str | list[str] | None = Field(
        default=None, description="Text in the source language, which improves the reverse model from round 2."
    )
    backtranslation: BacktranslationSettings = BacktranslationSettings()
    synthetic: str | list[str] | None = Field(default=None, description="A corpus of back-translated pairs to mix in.")
    synthetic_ratio: float | None = Field(
        default=None, ge=0, allow_inf_nan=False, description="Synthetic pairs for each real pair; by default all."
    )
    synthetic_only: bool = Field(default=False, description="Use the real pairs for dev, test and vocabulary only.")
    tag_synthetic: bool = Field(default=True, description="Mark synthetic sources with a token that no text gives.")
    real_weight: float | None = Field(
        default=None,
        gt=0,
        le=1e6,
        description="How much more often a real pair is drawn; by default the root of the ratio, and at least 2.",
    )
    real_finish: float = Field(
        default=0.1, ge=0, le=0.9, description="The closing share of the schedule, which has real pairs only."
    )


class ScheduleSettings(Settings, title="Schedule"):
    minutes: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        description="Fit the whole schedule into this many minutes.",
    )
    steps: int | None = Field(
        default=None,
        ge=1,
        description="Fit the schedule into this many updates. A study chooses by corpus size.",
    )
    epochs: float | None = Field(
        default=None, gt=0, le=1e6, description="Fit the schedule into this many passes over the corpus."
    )
    train_on_all: bool = Field(
        default=False,
        description="After the scores, train a quarter longer on the whole corpus, dev and test included.",
    )
    patience: int = Field(
        default=3,
        ge=1,
        description="With no set length, stop after this many validations in a row bring no gain.",
    )
    validate_every: int | None = Field(
        default=None,
        ge=1,
        description="Updates between validations; by default they take under a tenth of the time.",
    )
    validation_pairs: int = Field(default=500, ge=1, description="How many dev pairs each validation translates.")
    average: int | None = Field(
        default=None,
        ge=1,
        description="Also try the mean weights of this many last validations; by default 5 from scratch.",
    )
    beam: Beam = Field(default=SearchSettings.beam, description="Beam size for the test scores.")


class OptimiserSettings(Settings, title="Optimiser"):
    optimiser: Literal["adamw", "muon"] | None = Field(
        default=None, description="By default Muon for `foldable` and from scratch, and otherwise AdamW."
    )
    learning_rate: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        description="The peak rate; by default chosen by the method and the size of the weights.",
    )
    warmup: float = Field(default=0.05, ge=0, le=1, description="The share of the schedule in which the rate rises.")
    batch_tokens: int | None = Field(
        default=None,
        ge=1,
        description="Target tokens an update; by default 1,024 on a CPU (2,048 from scratch) and up to 8,192 on a GPU.",
    )
    label_smoothing: float | None = Field(
        default=None, ge=0, lt=1, description="Probability spread over all tokens; by default 0.1 once pairs repeat."
    )
    dropout: float | None = Field(
        default=None, ge=0, lt=1, description="A fixed rate; by default it grows to the model's own as pairs repeat."
    )
    clip_norm: float = Field(default=1.0, gt=0, description="Gradients longer than this are scaled down to it.")
    weight_decay: float = Field(default=0.0, ge=0, description="The decay of matrices but not embeddings.")
    fixed_defaults: bool = Field(
        default=False, description="Train as release 0.2.0 did, whose runs and studies go on that way by themselves."
    )


class RunningSettings(HardwareSettings):
    micro_batch_tokens: int | None = Field(
        default=None,
        ge=1,
        description="Tokens, both sides together, in one pass; halved whenever memory runs out.",
    )
    recompute: bool = Field(
        default=False,
        description="Recompute activations to save memory; turned on when small passes do not fit.",
    )
    compile: bool = Field(
        default=False, description="Compile the layers with torch.compile, in place of the GPU kernels and graphs."
    )
    checkpoint_seconds: float = Field(default=60, ge=0, description="The least time between checkpoints.")
    tensorboard: bool = Field(default=False, description="Log the curves to the run's tensorboard folder.")


class Recipe(
    RunningSettings,
    OptimiserSettings,
    MixingSettings,
    KeepSettings,
    DataSettings,
    CorpusSettings,
    ScheduleSettings,
    ModelSettings,
):
    """The last base's fields come first."""

    @model_validator(mode="before")
    @classmethod
    def _scratch_learns_fully(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("model") != SCRATCH:
            if unused := sorted({"size", "vocabulary_size"} & given.keys()):
                raise InputError(f'`{unused[0]}` is only for `model="scratch"`; leave it out.')
            return given
        if given.get("method", "full") != "full":
            raise InputError("A model from scratch has nothing to adapt; leave out `method`.")
        return given | {"method": "full"}

    @model_validator(mode="after")
    def _adapters_fit_the_method(self) -> Self:
        self.adapters.applied_to(self.method)
        return self

    @model_validator(mode="after")
    def _settings_have_their_text(self) -> Self:
        if not self.mono and (self.rounds > 1 or self.reverse or self.source_mono):
            raise InputError("`rounds`, `reverse` and `source_mono` need text in the target language; give `mono`.")
        if not self.keep and (unused := sorted({"keep_share", "keep_sentences"} & self.model_fields_set)):
            raise InputError(f"`{unused[0]}` needs general text in the source language; give `keep`.")
        if self.mono and self.train_on_all:
            raise InputError("Rounds of `mono` are compared on dev; use `train_on_all` after, with the run as `model`.")
        if self.source_mono and self.rounds == 1:
            raise InputError("`source_mono` is used from the second round on; give `rounds=2`, or leave it out.")
        return self

    @property
    def design(self) -> AdapterSettings:
        return self.adapters.applied_to(self.method, self.fixed_defaults)

    @property
    def data(self) -> DataSettings:
        return DataSettings(**{name: getattr(self, name) for name in DataSettings.model_fields})


def read_recipe(settings: Mapping[str, Any], config: str | Path | None = None) -> Recipe:
    """`settings` override the TOML file `config`; None stands for not given."""
    given = read_toml(config) | stated(settings)
    if not {"source", "target"} <= given.keys():
        raise InputError("Name the corpus's two languages with `source` and `target`.")
    recipe = validate(Recipe, given, config)
    if recipe.tensorboard:
        import_extra("tensorboard", "tensorboard")
    return recipe


def note_default_model(recipe: Recipe) -> None:
    from tilmach.base.progress import log  # Rich would slow `--help`.

    if "model" not in recipe.model_fields_set:
        log.info("Starting from the default model, %s; `model` names another.", recipe.model)
