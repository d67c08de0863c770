"""What a job returns."""

from typing import Any

from pydantic_core import to_jsonable_python


class Summary:
    """A base for dataclasses and pydantic models alike."""

    def to_json(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return dict(to_jsonable_python(self))
