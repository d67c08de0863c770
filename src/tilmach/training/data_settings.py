"""How a corpus becomes training data."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from tilmach.corpus.corpus import Pair
from tilmach.corpus.settings import CleaningSettings


class Avoided(NamedTuple):
    """Pairs from elsewhere with which no training pair may share a sentence or, if `close`, nearly share one."""

    name: str
    pairs: list[Pair]
    close: bool = False


class HeldOut(BaseModel):
    """Sizes of the sets that are held out of the corpus when the user gives none."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    dev: int | None = Field(default=None, ge=1, description="Dev pairs; by default a tenth, up to 1,000.")
    test: int | None = Field(default=None, ge=1, description="Test pairs; by default a tenth, up to 1,000.")


class DataSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    cleaning: CleaningSettings = CleaningSettings()
    filters: bool = Field(default=True, description="Clean the corpus. Overlap with dev and test always goes.")
    drops_from: str | None = Field(
        default=None, description="Drop the rows that this run or study dropped, in place of the filters."
    )
    max_tokens: int = Field(
        default=1024,
        ge=4,
        description="Drop pairs with a side longer than this or the model's limit; none is ever cut.",
    )
    held_out: HeldOut = HeldOut()
    pairs: int | None = Field(
        default=None, ge=1, description="Train on a random subset of this many pairs; a larger one holds the smaller."
    )
