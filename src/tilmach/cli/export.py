"""`tilmach export`."""

from pathlib import Path
from typing import Annotated

import typer


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run from scratch, or by full, lora or foldable.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to make.")],
    kind: Annotated[str, typer.Option("--format", help="hf: a checkpoint for transformers.")] = "hf",
) -> None:
    """Write a run as a stock checkpoint that loads without Tilmach."""
    from tilmach.exporting import job

    print(f"Saved in {job.export(run, output=output, format=kind)}.")
