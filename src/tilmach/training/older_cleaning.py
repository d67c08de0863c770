"""Resuming a run or study that release 0.2.0 began. Today's cleaning would keep other pairs, and hold out others."""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

_FORMER_MAX_TOKENS = 256


def settings_to_resume(folder: Path, given: Collection[str]) -> dict[str, Any]:
    """The settings that give such a folder its own pairs again; none for any other. `given` names the user's."""
    # A damaged record is reported by its own reader.
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (folder / "study.json").is_file():
            study = json.loads((folder / "study.json").read_bytes())
            stored = study["identity"] | {"drops_from": study["settings"].get("drops_from")}
        else:
            stored = json.loads((folder / "run.json").read_bytes())["recipe"]
        # A study's record is rewritten at each start, and so is no longer in the old form after the first.
        if "undo_escapes" not in stored["cleaning"] or stored.get("drops_from"):
            is_default = "max_tokens" not in given and stored["max_tokens"] == _FORMER_MAX_TOKENS
            return {"drops_from": str(folder.absolute())} | ({"max_tokens": _FORMER_MAX_TOKENS} if is_default else {})
    return {}
