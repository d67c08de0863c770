"""What every command does alike: options from settings models, `--json`, `--devices`, and flags in messages."""

import gc
import inspect
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import typer
from typer.core import TyperCommand
from typer.main import get_command

from tilmach.base.errors import TilmachError, with_flags
from tilmach.cli.options import Option, all_options, flag_of
from tilmach.report.tables import Cell, in_terminal

Result = TypeVar("Result")


@dataclass
class Call:
    """One use of a command."""

    given: dict[str, Any]
    """What the user gave, by Python keyword, and nothing else."""
    as_json: bool
    flags: dict[str, list[str]]
    exit_code: int = 0

    def run(self, function: Callable[..., Result], code: Callable[[Result], int] = lambda _: 0, **more: Any) -> Result:
        """Call the library. With `--json`, print the summary and end the command."""
        gc.freeze()  # Jobs collect garbage between phases, and would walk through the libraries' objects each time.
        self.exit_code = code(summary := function(**self.given | more))
        if self.as_json:
            print_json(summary.to_json())  # type: ignore[attr-defined]
            raise typer.Exit(self.exit_code)
        return summary

    def note(self, message: str) -> None:
        logging.getLogger("tilmach").info("%s", message)


class Command(TyperCommand):
    """Its options are made only once it is chosen, since pydantic loads as slowly as all the rest together."""

    work: Callable[[Call], None]
    options: Callable[[], dict[str, Option]]

    def load(self) -> "Command":
        def callback(**values: Any) -> None:
            self._run({name: value for name, value in values.items() if value is not None})

        # Typer reads options from a function's signature.
        parameters = [option.parameter(name) for name, option in type(self).options().items()]
        callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        (app := group("")).command()(callback)
        made = get_command(app)
        self.params, self.callback = made.params, made.callback
        self._options: list[Any] = [each for each in self.params if each.param_type_name == "option"]
        self._flags = {each.name: [flag_of(each.name), *each.secondary_opts] for each in self._options}
        for option in self._options:
            option.help = with_flags(option.help, self._flags)
        return self

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Typer would keep the last of two values, and drop the other without a word.
        uses = Counter(self.load().make_parser(ctx).parse_args(list(args))[2])
        for option in self._options:
            if uses[option] > 1 and not (option.multiple or option.is_flag):
                ctx.fail(f"{flag_of(option.name)} takes one value, but was given {uses[option]} times.")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        parameter: Any
        for parameter in self.get_params(ctx):
            if parameter.param_type_name == "argument":
                sections["Arguments"].append((parameter.metavar, parameter.help))
            else:
                sections[parameter.rich_help_panel or "Options"].append(parameter.get_help_record(ctx))
        for title in sorted(sections, key=lambda title: title == "Hardware"):
            with formatter.section(title):
                formatter.write_dl(sections[title])

    def _run(self, given: dict[str, Any]) -> None:
        from tilmach.base.progress import console, log
        from tilmach.cli.devices import spread

        flags = self._flags

        class Notes(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                console.print(with_flags(record.getMessage(), flags))

        log.handlers, log.propagate = [Notes()], False
        log.setLevel(logging.INFO)
        try:
            if "devices" in flags:
                spread(given.pop("devices", 1))
            type(self).work(call := Call(given, given.pop("json", False), flags))
            raise typer.Exit(call.exit_code)
        except TilmachError as error:
            error.args = (with_flags(str(error), flags),)
            raise


def command(
    *models: str, only: Collection[str] = (), without: Collection[str] = (), **inputs: Option
) -> Callable[[Callable[[Call], None]], type[Command]]:
    """Make a function into a command that takes `inputs`, and the fields of `models`, named as "module:Class"."""
    options = partial(all_options, inputs, models, only, without)
    return lambda work: type(work.__name__, (Command,), {"work": work, "options": options, "__doc__": work.__doc__})


def group(meaning: str, *commands: type[Command]) -> typer.Typer:
    # Help is plain text: Rich would take as long to load and draw as pydantic takes to load.
    app = typer.Typer(
        help=meaning, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    for each in commands:
        app.command(each.__name__, cls=each, help=each.__doc__, short_help=each.__doc__)(lambda: None)
    return app


def print_json(summary: object) -> None:
    print(json.dumps(summary, indent=2, ensure_ascii=False), flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    """Print aligned columns: names on the left, figures on the right."""
    lines = [header, *([in_terminal(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *figures in lines:
        print("  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]).rstrip())
