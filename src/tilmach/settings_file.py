"""Settings from TOML files and from arguments, with mistakes turned into one sentence."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from tilmach.errors import InputError

Settings = TypeVar("Settings", bound=BaseModel)


def read_toml(path: Path | str) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None


def validate(kind: type[Settings], values: Mapping[str, Any], origin: Path | str | None = None) -> Settings:
    """`origin` is the file that the values came from, if any."""
    try:
        return kind.model_validate(values)
    except ValidationError as errors:
        error = errors.errors()[0]
        key, place = ".".join(map(str, error["loc"])), f" (in {origin})" if origin else ""
        if error["type"] == "extra_forbidden":
            raise InputError(f"There is no setting {key!r}{place}; docs/settings.md lists them all.") from None
        if error["type"] == "missing":
            raise InputError(f"The setting {key!r} is missing{place}; give it a value.") from None
        raise InputError(f"The setting {key!r} cannot be {error['input']!r}: {error['msg']}.") from None
