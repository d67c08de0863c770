"""How monolingual text becomes synthetic pairs. Declared here so that a recipe can hold it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tilmach.base.errors import InputError
from tilmach.base.settings import HardwareSettings, Settings, TextSettings
from tilmach.search.settings import Beam, SearchSettings, Temperature, TopK, TopP

Decoding = Literal["beam", "sample", "noised"]


class BacktranslationSettings(Settings, title="Back-translation", allow_inf_nan=False):
    sentences: int | None = Field(
        default=None, ge=1, description="Translate only this many of the usable sentences, drawn at random."
    )
    decoding: Decoding = Field(default="beam", description="noised is beam search, with noise added afterwards.")
    beam: Beam = SearchSettings.beam
    temperature: Temperature = SearchSettings.temperature
    top_k: TopK = SearchSettings.top_k
    top_p: TopP = SearchSettings.top_p
    noise: float = Field(
        default=0.1, ge=0, le=0.5, description="For noised: the chance that a word goes, and that it is blanked."
    )

    filters: bool = Field(default=True, description="Filter text and pairs. Overlap with the given sets always goes.")
    check_language: bool = Field(default=True, description="Drop text or output that is clearly in another language.")
    max_characters: int = Field(default=1000, ge=1, description="Drop a sentence longer than this.")
    min_words: int = Field(default=3, ge=0, description="Drop a pair with fewer words than this on both sides.")
    max_length_ratio: float = Field(
        default=3.0, gt=1, description="Drop a pair with one side this many times the other, allowing for script."
    )
    max_jaccard: float = Field(
        default=0.6, ge=0, le=1, description="Drop a pair whose sides have more than this share of words in common."
    )
    drop_near_duplicates: bool = Field(default=True, description="Drop a pair that nearly repeats an earlier one.")
    min_score: float | None = Field(
        default=None, le=0, description="Drop a translation with a lower mean log-probability per token, such as -1."
    )
    min_round_trip: float | None = Field(
        default=None, ge=0, le=100, description="Translate back again, and drop a pair with a lower chrF++, such as 30."
    )

    @model_validator(mode="after")
    def _sampling_is_asked_for(self) -> Self:
        if self.decoding != "sample" and (self.temperature, self.top_k, self.top_p) != (1, 0, 1):
            raise InputError('`temperature`, `top_k` and `top_p` need `decoding="sample"`.')
        return self

    @property
    def search(self) -> SearchSettings:
        if self.decoding != "sample":
            return SearchSettings(self.beam)
        return SearchSettings(sample=True, temperature=self.temperature, top_k=self.top_k, top_p=self.top_p)


class BacktranslateJobSettings(HardwareSettings, TextSettings, title="Back-translation"):
    """What `backtranslate` takes besides the `[backtranslation]` table. In training, the recipe has these."""

    seed: int = Field(default=0, description="The same seed gives the same samples and noise.")
