"""Options and output that several commands share."""

import json
from pathlib import Path
from typing import Annotated

import typer

Source = Annotated[str, typer.Option("--from", metavar="L", help="Source language: a code or an English name.")]
Target = Annotated[str, typer.Option("--to", metavar="L", help="Target language: a code or an English name.")]
OptionalSource = Annotated[str | None, typer.Option("--from", metavar="L", help="The corpus's source language.")]
OptionalTarget = Annotated[str | None, typer.Option("--to", metavar="L", help="The corpus's target language.")]
Encoding = Annotated[str, typer.Option(help="Encoding of the input text files.")]
Method = Annotated[
    str | None,
    typer.Option(
        metavar="M",
        help="lora+bottleneck (the default), lora, full, foldable, bottleneck, serial, parallel, prefix, "
        "mam, unipelt or adamix.",
    ),
]
Config = Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Settings; options override them.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the table.")]


def print_json(summary: object) -> None:
    print(json.dumps(summary, indent=2, ensure_ascii=False))


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """Print aligned columns: names on the left, figures on the right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for name, *figures in [header, *rows]:
        print("  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]).rstrip())
