"""The `tilmach` command, and the one place that turns errors into exit codes."""

import io
import sys
from typing import Annotated

import typer

from tilmach.base.errors import InputError, TilmachError
from tilmach.base.process import whole_process
from tilmach.cli import study, task
from tilmach.cli.command import group
from tilmach.cli.corpora import align, backtranslate, clean
from tilmach.cli.models import export, inspect, serve, translate
from tilmach.cli.score import evaluate, score
from tilmach.cli.train import distill, train

app = group(
    "Turn a small parallel corpus into a measured, fast translator.",
    *(train, distill, align, clean, inspect, export, translate, evaluate, score, backtranslate, serve),
)
app.add_typer(study.app, name="study", short_help=study.app.info.help)
app.add_typer(task.app, name="task", short_help=task.app.info.help)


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
    """Typer finds the options of `tilmach` itself in a callback."""


@whole_process()
def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except (TilmachError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
