"""Turn a small parallel corpus into a measured, fast translator."""

import ast
from importlib import import_module
from pathlib import Path

# Imported on first use, so that `--help` and text-only work never wait for PyTorch.
_IMPORTS = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
_HOMES = {alias.name: line.module for line in _IMPORTS for alias in line.names}
__all__ = sorted(_HOMES, key=str.lower)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tilmach' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
