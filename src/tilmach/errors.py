"""Errors that users can act on. Each message is one sentence: what was found, where, and what to do."""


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
