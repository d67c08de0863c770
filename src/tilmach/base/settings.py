"""What all settings models share, and how they are read from keywords and TOML files.

Every command's `--help` imports its models, so their modules import nothing heavy.
"""

import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from tilmach.base.errors import InputError

T = TypeVar("T")
Precision = Literal["auto", "float32", "bfloat16", "float16", "int8"]


def _distinct(value: Any) -> list[Any]:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [each for place, each in enumerate(values) if each not in values[:place]]


Many = Annotated[tuple[T, ...], BeforeValidator(_distinct)]
"""One value will do, and a repeated value counts once."""


def _only_marks(given: str) -> str:
    if wrong := [mark for mark in given if not mark.isspace() and unicodedata.category(mark)[0] not in "PS"]:
        raise ValueError(f"{wrong[0]!r} is no punctuation; give only the marks, such as '+")
    return "".join(sorted(set("".join(given.split()))))


WordPunctuation = Annotated[str, AfterValidator(_only_marks)] | None
"""As a setting. None leaves it to the corpus, and "" means that no mark is a letter."""


class Settings(BaseModel):
    """Each field is a keyword in Python and an option of the command line, listed under its class's `title`."""

    # Validators are built on first use, which `--help` never reaches.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class HardwareSettings(Settings, title="Hardware"):
    device: str = Field(default="auto", description="cpu, cuda, cuda:N or mps; auto takes the best present.")
    precision: Precision = Field(default="auto", description="float32 is the exact path, and auto the fastest.")

    @property
    def hardware(self) -> dict[str, Any]:
        """As keywords, for whatever loads a model."""
        return {"device": self.device, "precision": self.precision}


class TextSettings(Settings, title="Data"):
    encoding: str = Field(default="utf-8", description="Encoding of the input text files.")


def read_toml(path: Path | str | None, table: str | None = None) -> dict[str, Any]:
    """The whole file or one of its tables. With no file, there are no settings."""
    if not path:
        return {}
    try:
        stored = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    if table and not isinstance(stored.get(table), dict):
        raise InputError(f"{path} has no [{table}] table; put the settings under that heading.")
    return stored[table] if table else stored


def stated(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """None stands for not given. It never reaches a model, so `model_fields_set` holds only what the user chose."""
    return {name: _plain(value) for name, value in keywords.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, Path) else value


def read(
    kind: type[T],
    keywords: Mapping[str, Any],
    base: BaseModel | None = None,
    config: Path | str | None = None,
    table: str | None = None,
) -> T:
    """`keywords` override what was set in `base`, which overrides the TOML file `config` or its `table`."""
    chosen = base.model_dump(exclude_unset=True) if base else {}
    return validate(kind, read_toml(config, table) | chosen | stated(keywords), config)


def take(kind: type[T], keywords: dict[str, Any], base: BaseModel | None = None) -> T:
    """Read the keywords that are fields of `kind` and remove them, leaving the rest to another model."""
    own = keywords.keys() & kind.__pydantic_fields__.keys()  # type: ignore[attr-defined]
    return read(kind, {name: keywords.pop(name) for name in own}, base)


def validate(kind: type[T], values: Mapping[str, Any], origin: Path | str | None = None) -> T:
    """`origin` is the file that the values came from, if any."""
    try:
        return kind(**values)
    except ValidationError as errors:
        raise refusal(errors, origin) from None


def refusal(errors: ValidationError, origin: Path | str | None = None) -> InputError:
    error = errors.errors()[0]
    key, place = ".".join(part for part in error["loc"] if isinstance(part, str)), f" (in {origin})" if origin else ""
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return InputError(f"There is no setting {key!r}{place}; docs/python.md and docs/settings.md list them all.")
    if error["type"] == "missing":
        return InputError(f"The setting {key!r} is missing{place}; give it a value.")
    return InputError(f"The setting `{key}` cannot be {error['input']!r}: {error['msg']}.")
