"""The `tilmach` command, and the one place that turns errors into exit codes."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from tilmach.cli import study, task
from tilmach.cli.backtranslate import backtranslate
from tilmach.cli.clean import clean
from tilmach.cli.command import Command
from tilmach.cli.export import export
from tilmach.cli.inspect import inspect
from tilmach.cli.score import score
from tilmach.cli.serve import serve
from tilmach.cli.train import train
from tilmach.cli.translate import translate
from tilmach.errors import InputError, TilmachError
from tilmach.progress import console

_YOUNG_COLLECTIONS_FOR_A_FULL_ONE = 300

app = typer.Typer(
    help="Turn a small parallel corpus into a measured, fast translator.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tilmach {version('tilmach')}")
        raise typer.Exit


@app.callback()
def _own_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


app.command()(train)
app.command()(clean)
app.command()(inspect)
app.command()(export)
app.command()(translate)
app.command()(score)
app.command()(backtranslate)
app.add_typer(study.app, name="study")
app.add_typer(task.app, name="task")
app.command()(serve)
for each in (*app.registered_commands, *study.app.registered_commands, *task.app.registered_commands):
    each.cls = Command


def _spare_the_collector() -> None:
    """PyTorch and Numba make half a million objects that stay, and each full collection walks through them all.

    Python would do that again and again while importing them. Young garbage is collected as ever.
    """
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS_FOR_A_FULL_ONE)
    # Frozen objects would outlive Triton, which then prints a list of leaks.
    atexit.register(gc.unfreeze)


def main() -> None:
    _spare_the_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except (TilmachError, OSError) as error:
        console.print(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
