"""What cleaning drops and changes. Each filter measures a pair, and a threshold here judges it."""

from pydantic import BaseModel, ConfigDict, Field


class CleaningSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    drop_duplicates: bool = Field(
        True, description="Drop a pair that repeats an earlier one, ignoring case and spacing."
    )
    drop_copies: bool = Field(True, description="Drop a sentence whose target merely repeats its source.")
    max_characters: int = Field(2000, ge=1, description="Drop a pair with a side longer than this.")
    max_length_ratio: float = Field(
        2.5, gt=1, description="Drop a pair with one side this many times the other, allowing for script."
    )
    min_script_share: float = Field(
        0.1, ge=0, le=1, description="Drop a sentence with a smaller share of letters in its language's script."
    )
    check_language: bool = Field(True, description="Drop a sentence that is clearly in another language.")
    check_numbers: bool = Field(True, description="Drop a pair whose sides give different numbers.")
    check_placeholders: bool = Field(True, description="Drop a pair whose sides have different placeholders.")
    check_repetition: bool = Field(True, description="Drop a pair with a loop of words on one side only.")
    min_similarity: float | None = Field(
        None,
        ge=-1,
        le=1,
        description="Drop a pair whose sides' sentence embeddings have a lower cosine. Off unless set.",
    )
    semantic_model: str = Field(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        description="The multilingual sentence encoder behind min_similarity: a hub name or a folder.",
    )
    normalize_punctuation: bool = Field(
        False, description="Rewrite typographic quotes, dashes, ellipses and spaces as plain ones."
    )
    lowercase: bool = Field(False, description="Lower-case both sides by each language's own rules.")
