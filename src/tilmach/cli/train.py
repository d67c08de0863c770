"""`tilmach train`."""

from pathlib import Path
from typing import Annotated

import typer

from tilmach.cli.options import Config, Json, Method, OptionalSource, OptionalTarget, print_json, print_table


def train(
    corpus: Annotated[
        list[str], typer.Argument(metavar="CORPUS", help="Files, folders, prefixes, or A,B for aligned files.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="RUN", help="The run folder to fill or resume.")],
    source: OptionalSource = None,
    target: OptionalTarget = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Hugging Face name, folder or scratch. Default: NLLB-600M."),
    ] = None,
    method: Method = None,
    dev: Annotated[list[str] | None, typer.Option(metavar="CORPUS", help="Default: held out of the corpus.")] = None,
    test: Annotated[list[str] | None, typer.Option(metavar="CORPUS", help="Default: held out of the corpus.")] = None,
    minutes: Annotated[
        float | None,
        typer.Option(help="Fit the schedule into this time. Default: until dev stops improving."),
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Fit the schedule into this many updates.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="Default: chosen by method and model.")] = None,
    seed: Annotated[int | None, typer.Option(help="Seeds the adapters, the data order and dropout.")] = None,
    both_ways: Annotated[bool | None, typer.Option("--both-ways", help="Also train the opposite direction.")] = None,
    like: Annotated[str | None, typer.Option(metavar="L", help="Start a new language's code from this one.")] = None,
    add_letters: Annotated[
        bool | None, typer.Option(help="Add letters that the tokenizer lacks, as by default.")
    ] = None,
    size: Annotated[str | None, typer.Option(help="From scratch: tiny (the default), small, medium or base.")] = None,
    trim: Annotated[bool | None, typer.Option(help="Cut the output vocabulary to the target language.")] = None,
    filters: Annotated[bool | None, typer.Option(help="Clean the corpus first, as by default.")] = None,
    precision: Annotated[str | None, typer.Option(help="auto, float32, bfloat16, float16 or int8.")] = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Encoding of the corpus files. Default: utf-8.")] = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Tune a pretrained model on a parallel corpus, and measure what that gained."""
    arguments = {name: value for name, value in locals().items() if name != "as_json"}
    from tilmach.training import job

    summary = job.train(**arguments)
    if as_json:
        print_json(summary.to_json())
        return
    for direction in summary.directions:
        rows = direction.scores.untuned, direction.scores.tuned, direction.p_values
        untuned, tuned, chances = (row.model_dump().values() for row in rows)
        print_table(
            [f"{direction.name}, {direction.test_pairs:,} test pairs", "BLEU", "chrF++", "TER"],
            [
                ["untuned", *(f"{value:.1f}" for value in untuned)],
                ["tuned", *(f"{value:.1f}" for value in tuned)],
                ["change", *(f"{after - before:+.1f}" for before, after in zip(untuned, tuned, strict=True))],
                ["p-value", *(f"{value:.3f}" for value in chances)],
            ],
        )
    if not summary.best_step:
        print("No tuned model beat the untuned one on the dev set, so the run keeps the untuned model.")
        print("Try a longer schedule or more data, in a new folder.")
    print(f"Saved in {output}.")
