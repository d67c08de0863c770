"""What LibreTranslate's clients send and expect back. The OpenAPI document is made from these."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

MOST_ALTERNATIVES = 10
MOST_TEXTS = 2000
Code = Annotated[str, Field(max_length=80)]


class Text(BaseModel):
    q: str | list[str] = Field(description="The text, or a list of texts.", examples=["Good morning."])
    api_key: str | None = Field(default=None, description="The server's key, if it has one.")

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class Question(Text):
    source: Code = Field(description="A language code, or `auto` to detect it.", examples=["en"])
    target: Code = Field(description="A language code.", examples=["de"])
    format: Annotated[Literal["text", "html"], BeforeValidator(lambda name: str(name).lower())] = Field(
        default="text", description="`html` leaves markup, scripts and code as they are."
    )
    alternatives: int = Field(default=0, le=MOST_ALTERNATIVES, description="The most other translations to add.")
    model: str | None = Field(
        default=None, max_length=300, description="A name from /models. By default, the first with this direction."
    )
    untuned: bool = Field(default=False, description="Ask the run's base model in its place.")
    review: bool = Field(default=False, description="Add each translation's origin, confidence and flags.")


class _Reply(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Detection(_Reply):
    language: str
    confidence: float = Field(description="From 0 to 100.")


class Assessment(_Reply):
    origin: Literal["model", "memory"]
    confidence: int = Field(description="The expected chrF++, from 0 to 100. For HTML, that of the worst part.")
    flags: list[str]
    suggestions: list[str] = Field(description="Near matches in the memory.")


class Answer(_Reply):
    """Each field is a list, with an entry for each text, if `q` was one."""

    translated_text: str | list[str]
    detected_language: Detection | list[Detection] | None = Field(default=None, description="If `source` was `auto`.")
    alternatives: list[str] | list[list[str]] | None = Field(default=None, description="If any were asked for.")
    warnings: list[str] | list[list[str]] | None = Field(default=None, description="Only if a guard found a fault.")
    review: Assessment | list[Assessment] | None = Field(default=None, description="If it was asked for.")


class Named(_Reply):
    code: str
    name: str


class Listed(Named):
    targets: list[str]


class Offered(_Reply):
    name: str
    directions: dict[str, list[str]] = Field(description="The targets of each source language.")
    untuned: "Offered | None" = Field(description="The base model that `untuned` asks.")


class Frontend(_Reply):
    char_limit: int
    key_required: bool
    language: dict[str, Named] = Field(description="The `source` and `target` to start with.")
    api_keys: bool
    frontend_timeout: int = Field(default=300, description="Milliseconds to wait after a keystroke.")
    suggestions: bool = False
    files_translation: bool = False
    supported_files_format: list[str] = []


class Health(_Reply):
    status: Literal["ok"] = "ok"
    requests: int = Field(description="Translations in hand.")


class Failure(_Reply):
    error: str
