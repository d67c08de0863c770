"""What cleaning drops and changes. Each filter measures a pair, and a threshold here judges it."""

from pydantic import Field, field_validator

from tilmach.base.settings import Settings, TextSettings

REPAIRS = {"undo_escapes", "remove_unprintable", "check_encoding"}


class CleaningSettings(Settings, title="Cleaning"):
    undo_escapes: bool = Field(default=True, description="Undo escapes such as `&apos;` that only one side has.")
    remove_unprintable: bool = Field(default=True, description="Remove control characters and soft hyphens.")
    check_encoding: bool = Field(default=True, description="Drop a pair with mis-decoded text, such as `Ã©` for `é`.")
    drop_duplicates: bool = Field(default=True, description="Drop a pair that repeats an earlier one exactly.")
    drop_copies: bool = Field(default=True, description="Drop a sentence whose target merely repeats its source.")
    max_characters: int = Field(default=2000, ge=1, description="Drop a pair with a side longer than this.")
    max_length_ratio: float = Field(
        default=2.0,
        gt=1,
        description="Drop a pair with one side this many times the other, allowing for script and for glosses.",
    )
    min_script_share: float = Field(
        default=0.1,
        ge=0,
        le=1,
        description="Drop a sentence with a smaller share of letters in its language's script.",
    )
    check_language: bool = Field(default=True, description="Drop a sentence that is clearly in another language.")
    check_numbers: bool = Field(default=True, description="Drop a pair whose sides give different numbers.")
    check_placeholders: bool = Field(default=True, description="Drop a pair whose sides have different placeholders.")
    check_repetition: bool = Field(default=True, description="Drop a pair with a loop of words on one side only.")
    semantic: bool = Field(default=False, description="Drop misaligned pairs, using a sentence encoder (slow).")
    min_similarity: float | None = Field(
        default=None,
        ge=-1,
        le=1,
        description="With `semantic`, the lowest cosine between the sides. By default it follows the corpus.",
    )
    semantic_model: str = Field(
        default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        description="The multilingual sentence encoder for `semantic`: a hub name or a folder.",
    )
    normalize_punctuation: bool = Field(
        default=False, description="Rewrite typographic quotes, dashes, ellipses and spaces as plain ones."
    )
    lowercase: bool = Field(default=False, description="Lower-case both sides by each language's own rules.")


class CorpusSettings(TextSettings, title="Data"):
    columns: tuple[str, ...] = Field(
        default=(), description="A table's source column and then its target column, by name or number."
    )

    @field_validator("columns", mode="before")
    @classmethod
    def _both_sides(cls, given: object) -> list[str]:
        names = list(map(str, given)) if isinstance(given, list | tuple) else [str(given)]
        names = names[0].split(",") if len(names) == 1 else names
        if names and not len(names) == len(set(names)) == 2:
            raise ValueError("name two columns, the source's and then the target's")
        return names


class CleanJobSettings(CorpusSettings, title="Cleaning"):
    """What `clean` takes besides the `[cleaning]` table."""

    filters: bool = Field(default=True, description="With `filters=False`, only convert and drop overlap.")
