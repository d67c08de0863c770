"""Optional libraries. A job asks for those it will need before its long work starts."""

from importlib import import_module
from types import ModuleType

from tilmach.base.errors import InputError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f'This needs the {extra} extra; run `pip install ".[{extra}]"` in your clone of Tilmach.'
        ) from None
