"""`tilmach clean`."""

from pathlib import Path
from typing import Annotated

import typer

from tilmach.cli.options import Encoding, Json, Source, Target, print_json, print_table


def clean(
    corpus: Annotated[
        list[str], typer.Argument(metavar="CORPUS", help="Files, folders, prefixes, or A,B for aligned files.")
    ],
    source: Source,
    target: Target,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write; the suffix picks the format.")],
    test: Annotated[list[str] | None, typer.Option(metavar="CORPUS", help="Drop overlap with this test set.")] = None,
    dev: Annotated[list[str] | None, typer.Option(metavar="CORPUS", help="Drop overlap with this dev set.")] = None,
    filters: Annotated[bool, typer.Option(help="With --no-filters, only convert.")] = True,
    semantic: Annotated[
        bool, typer.Option("--semantic", help="Also drop misaligned pairs, using a sentence encoder (slow).")
    ] = False,
    normalize_punctuation: Annotated[
        bool, typer.Option("--normalize-punctuation", help="Make quotes, dashes and spaces plain.")
    ] = False,
    lowercase: Annotated[bool, typer.Option("--lowercase", help="Lower-case both sides.")] = False,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Take settings from this file's cleaning table.")
    ] = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Drop bad pairs from a corpus, and list each with its file, line and reason."""
    from tilmach.cleaning import job
    from tilmach.corpus.settings import read_cleaning_settings

    switches = {"semantic": semantic, "normalize_punctuation": normalize_punctuation, "lowercase": lowercase}
    settings = read_cleaning_settings(config).model_copy(update={name: on for name, on in switches.items() if on})
    summary = job.clean(
        corpus,
        source=source,
        target=target,
        output=output,
        test=test,
        dev=dev,
        filters=filters,
        encoding=encoding,
        settings=settings,
    )
    if as_json:
        print_json(summary.to_json())
        return
    counts = {"read": summary.read, **summary.dropped, "kept": summary.kept}
    print_table(["", "rows", "share"], [[name, f"{n:,}", f"{n / summary.read:.1%}"] for name, n in counts.items()])
    print(f"Kept pairs: {summary.output}\nDropped rows: {summary.dropped_file}")
