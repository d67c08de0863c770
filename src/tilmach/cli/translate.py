"""`tilmach translate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from tilmach.cli.devices import Devices, spread
from tilmach.cli.options import Encoding, Json, print_json
from tilmach.errors import InputError
from tilmach.progress import log
from tilmach.search.settings import Precision, SearchSettings

_LANGUAGE = "language: a code or an English name. A run remembers its own."


def translate(
    model: Annotated[str, typer.Argument(help="A run folder, a Hugging Face name or a checkpoint folder.")],
    file: Annotated[
        Path | None,
        typer.Argument(help="Lines, PO, XLIFF, SRT, a table, or a folder of PO files. Default: standard input."),
    ] = None,
    source: Annotated[str | None, Option("--from", metavar="L", help=f"Source {_LANGUAGE}")] = None,
    target: Annotated[str | None, Option("--to", metavar="L", help=f"Target {_LANGUAGE}")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: standard output.")] = None,
    in_place: Annotated[
        bool, Option("--in-place", help="Fill a PO file, or a folder's catalogues, where they are.")
    ] = False,
    column: Annotated[
        list[str] | None, Option(metavar="NAME", help="A table's column, by name or number. Repeat for more.")
    ] = None,
    encoding: Encoding = "utf-8",
    protect: Annotated[
        list[str] | None, Option(metavar="REGEX", help="Keep whatever this matches as it is. Repeat for more.")
    ] = None,
    beam: Annotated[int, Option(help="Hypotheses kept per sentence; 1 is greedy.")] = SearchSettings.beam,
    n_best: Annotated[int, Option(help="Give this many translations a line, as JSON with scores.")] = 1,
    length_penalty: Annotated[
        float, Option(help="Higher values favour longer translations.")
    ] = SearchSettings.length_penalty,
    sample: Annotated[bool, Option("--sample", help="Draw translations at random.")] = False,
    temperature: Annotated[float, Option(help="Higher values give more varied samples.")] = 1.0,
    top_k: Annotated[int, Option(help="Sample among this many likeliest tokens; 0 means all.")] = 0,
    top_p: Annotated[float, Option(help="Sample among the tokens that hold this much probability.")] = 1.0,
    seed: Annotated[int, Option(help="The same seed gives the same samples.")] = 0,
    score: Annotated[
        Path | None, Option(metavar="FILE", help="Score this file's lines as translations of the input's.")
    ] = None,
    precision: Annotated[Precision, Option(help="float32 is the exact path.")] = "auto",
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    devices: Devices = 1,
    as_json: Json = False,
) -> None:
    """Translate lines of text, or a file in its own format."""
    spread(devices)
    from tilmach.translation import job

    to_file = in_place or output not in (None, Path("-"))
    if as_json and not to_file:
        raise InputError("--json prints a summary on standard output, so name a file for the results with -o.")
    summary = job.translate(
        model,
        file,
        source=source,
        target=target,
        output=output,
        in_place=in_place,
        columns=column or (),
        encoding=encoding,
        protect=protect or (),
        beam=beam,
        n_best=n_best,
        length_penalty=length_penalty,
        sample=sample,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=seed,
        score=score,
        precision=precision,
        device=device,
    )
    if as_json:
        print_json(summary.to_json())
    elif to_file:
        log.info(
            f"Wrote {summary.segments:,} segments to {file if in_place else output} in {summary.seconds:.1f} s "
            f"(after {summary.load_seconds:.1f} s of loading); {summary.flagged:,} flagged."
        )
