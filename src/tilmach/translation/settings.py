"""What `translate` is asked besides the search."""

import re

from pydantic import Field

from tilmach.base.settings import HardwareSettings, Many, TextSettings


class TranslateSettings(HardwareSettings, TextSettings, title="Options", coerce_numbers_to_str=True):
    in_place: bool = Field(default=False, description="Fill a PO file, or a folder's catalogues, where they are.")
    columns: Many[str] = Field(default=(), description="A table's column, by name or number.")
    protect: Many[str | re.Pattern[str]] = Field(default=(), description="Keep whatever this matches as it is.")
    score: str | None = Field(default=None, description="Score this file's lines as translations of the input's.")
    seed: int = Field(default=0, description="The same seed gives the same samples.")
