"""What `translate` is asked besides the search."""

import re

from pydantic import Field

from tilmach.base.settings import HardwareSettings, Many, TextSettings


class TranslateSettings(HardwareSettings, TextSettings, title="Options", coerce_numbers_to_str=True):
    in_place: bool = Field(default=False, description="Fill a PO, XLIFF, TMX or Qt file, or a PO folder, where it is.")
    columns: Many[str] = Field(default=(), description="A table's column, by name or number.")
    protect: Many[str | re.Pattern[str]] = Field(default=(), description="Keep whatever this matches as it is.")
    glossary: str | None = Field(default=None, description="Terms and their translations: TSV, CSV, XLSX or TBX.")
    memory: Many[str] = Field(default=(), description="A corpus of approved translations, used where they match.")
    review: str | None = Field(default=None, description="List origins, confidence and flags: JSONL, XLSX, CSV or TSV.")
    redo: bool = Field(
        default=False, description="Also redo fuzzy entries whose source changed, and Tilmach's own unedited drafts."
    )
    score: str | None = Field(default=None, description="Score this file's lines as translations of the input's.")
    seed: int = Field(default=0, description="The same seed gives the same samples.")
