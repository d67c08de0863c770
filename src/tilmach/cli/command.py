"""What every command does alike."""

import logging
from typing import Any

from typer.core import TyperCommand

from tilmach.errors import TilmachError, with_flags
from tilmach.progress import console, log


class _Notes(logging.Handler):
    def __init__(self, flags: dict[str, list[str]]) -> None:
        super().__init__()
        self.flags = flags

    def emit(self, record: logging.LogRecord) -> None:
        console.print(with_flags(record.getMessage(), self.flags))


class Command(TyperCommand):
    """Shows the library's notes and errors with this command's flags in place of Python's keywords."""

    def invoke(self, ctx: Any) -> Any:
        options = [each for each in self.params if each.param_type_name == "option"]
        flags = {str(each.name): [max(each.opts, key=len), *each.secondary_opts] for each in options}
        log.handlers, log.propagate = [_Notes(flags)], False
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except TilmachError as error:
            error.args = (with_flags(str(error), flags),)
            raise
