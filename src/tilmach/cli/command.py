"""What every command does alike: options from settings models, `--json`, `--devices`, and flags in messages."""

import inspect
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, TypeVar

import typer
from typer.core import TyperCommand
from typer.main import get_command

from tilmach.cli.options import JSON, Option, flag_of, options_of
from tilmach.errors import TilmachError, with_flags

Summary = TypeVar("Summary")


@dataclass
class Call:
    """One use of a command."""

    given: dict[str, Any]
    """What the user gave, by Python keyword, and nothing else."""
    as_json: bool
    flags: dict[str, list[str]]

    def run(self, function: Callable[..., Summary], **more: Any) -> Summary:
        """Call the library. With `--json`, print the summary and end the command."""
        summary = function(**self.given | more)
        if self.as_json:
            print_json(summary.to_json())  # type: ignore[attr-defined]
            raise typer.Exit
        return summary

    def note(self, message: str) -> None:
        logging.getLogger("tilmach").info("%s", message)


def command(
    *models: str, only: Collection[str] = (), without: Collection[str] = (), **inputs: Option
) -> Callable[[Callable[[Call], None]], type[TyperCommand]]:
    """Make a command that takes `inputs`, and the fields of `models`, which are named as "module:Class".

    The models are imported only once the command is chosen, since pydantic loads as slowly as the rest together.
    """

    def defer(function: Callable[[Call], None]) -> type[TyperCommand]:
        class Deferred(TyperCommand):
            def load(self) -> Any:
                options = inputs | {"json": JSON}
                for model in models:
                    taken = set(map(flag_of, options))
                    for name, option in options_of(resolve_name(f"tilmach.{model}"), inputs):
                        if name not in without and flag_of(name) not in taken and (name in only or not only):
                            options[name] = option
                return _build(function, options)

            def make_context(self, *arguments: Any, **keywords: Any) -> Any:
                return self.load().make_context(*arguments, **keywords)

        Deferred.__name__, Deferred.__doc__ = function.__name__, function.__doc__
        return Deferred

    return defer


def group(meaning: str, *commands: type[TyperCommand]) -> typer.Typer:
    # Help is plain text: Rich would take as long to load and draw as pydantic takes to load.
    app = typer.Typer(
        help=meaning, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    for each in commands:
        app.command(each.__name__, cls=each, short_help=each.__doc__)(lambda: None)
    return app


def _build(function: Callable[[Call], None], options: dict[str, Option]) -> Any:
    def callback(**values: Any) -> None:
        from tilmach.cli.devices import spread
        from tilmach.progress import log

        given = {name: value for name, value in values.items() if value is not None}
        log.handlers, log.propagate = [_Notes(built.flags)], False
        log.setLevel(logging.INFO)
        try:
            if "devices" in options:
                spread(given.pop("devices", 1))
            function(Call(given, given.pop("json", False), built.flags))
        except TilmachError as error:
            error.args = (with_flags(str(error), built.flags),)
            raise

    parameters = [option.parameter(name) for name, option in options.items()]
    callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    alone = group("")
    alone.command(function.__name__, cls=_Command, help=function.__doc__)(callback)
    built: Any = get_command(alone)
    return built


class _Command(TyperCommand):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._options: list[Any] = [each for each in self.params if each.param_type_name == "option"]
        self.flags = {each.name: [flag_of(each.name), *each.secondary_opts] for each in self._options}
        for option in self._options:
            option.help = with_flags(option.help, self.flags)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer would keep the last of two values, and drop the other without a word."""
        uses = Counter(self.make_parser(ctx).parse_args(list(args))[2])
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


class _Notes(logging.Handler):
    def __init__(self, flags: dict[str, list[str]]) -> None:
        super().__init__()
        self.flags = flags

    def emit(self, record: logging.LogRecord) -> None:
        from tilmach.progress import console

        console.print(with_flags(record.getMessage(), self.flags))


def print_json(summary: object) -> None:
    print(json.dumps(summary, indent=2, ensure_ascii=False), flush=True)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """Print aligned columns: names on the left, figures on the right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for name, *figures in [header, *rows]:
        print("  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]).rstrip())
