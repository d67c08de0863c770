"""Errors that users can act on. Each message is one sentence: what was found, where, and what to do.

Errors and notes name a setting by its Python keyword in backticks, alone or with a value: `source`, `method="lora"`,
`filters=False`. The command line shows its own flags in their place.
"""

import re
from collections.abc import Mapping, Sequence

_SETTING = re.compile(r'`(\w+)(?:="?([^`]*?)"?)?`')


class TilmachError(Exception):
    """A job could not finish, for a reason that is not a bug. The command exits with 1."""


class InputError(TilmachError):
    """A file, name or setting from the user is wrong. The command exits with 2."""


class CorpusError(InputError):
    """A text file or corpus cannot be read or used."""


class LanguageError(InputError):
    """A language is unknown, or unknown to the model."""


class ModelError(InputError):
    """A model or run folder cannot be found, loaded or used this way."""


def with_flags(message: str, flags: Mapping[str, Sequence[str]]) -> str:
    """`flags` has each keyword's flag, and then its negative one if any. Other words in backticks stay as they are."""

    def spell(setting: re.Match[str]) -> str:
        keyword, value = setting.groups()
        if keyword not in flags:
            return setting[0]
        if value == "False":
            return flags[keyword][-1]
        return flags[keyword][0] if value in (None, "True") else f"{flags[keyword][0]} {value}"

    return _SETTING.sub(spell, message)
