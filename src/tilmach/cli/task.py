"""`tilmach task`: labelled data across languages."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tilmach.cli.devices import Devices, spread
from tilmach.cli.options import Json, Source, Target, print_json
from tilmach.cli.task_learning import compare, predict, train
from tilmach.cli.task_options import Device, KindArgument, with_data_options
from tilmach.progress import log
from tilmach.search.settings import Precision, SearchSettings

if TYPE_CHECKING:
    from tilmach.tasks.carrying.outcome import CarrySummary
    from tilmach.tasks.data.options import DataOptions

app = typer.Typer(help="Carry labelled data between languages, and train and compare on it.", no_args_is_help=True)

_MODEL = "A run folder, a Hugging Face name or a checkpoint folder"
_LANGUAGE = "language: a code or an English name. A run remembers its own."
Encoder = Annotated[str | None, Option(metavar="NAME", help="The multilingual encoder that aligns words.")]
MinConfidence = Annotated[float, Option(help="From 0 to 1. Labels that are less sure count as not placed.")]
ExactPrecision = Annotated[Precision, Option(help="The translator's; float32 is the exact path.")]


@app.command()
@with_data_options
def translate(
    kind: KindArgument,
    data: Annotated[list[Path], Argument(help="A table, SQuAD, CoNLL or CoNLL-U file, several, or a folder.")],
    *,
    model: Annotated[str, Option("--model", metavar="MODEL", help=f"{_MODEL}.")],
    source: Annotated[str | None, Option("--from", metavar="L", help=f"The data's {_LANGUAGE}")] = None,
    target: Annotated[str | None, Option("--to", metavar="L", help=f"The new {_LANGUAGE}")] = None,
    output: Annotated[Path, Option("--output", "-o", help="A file for one file; otherwise a folder.")],
    encoder: Encoder = None,
    min_confidence: MinConfidence = 0.0,
    paper: Annotated[
        bool,
        Option("--paper", help="Label as the paper did: answers by DistilBERT, ner word by word, pos by spaCy."),
    ] = False,
    labeller: Annotated[
        str | None, Option(metavar="NAME", help="For --paper, another answering model or spaCy pipeline.")
    ] = None,
    word_punctuation: Annotated[
        str | None, Option(metavar="MARKS", help="Marks that are letters in the new language. Default: the run's.")
    ] = None,
    beam: Annotated[int, Option(help="Hypotheses kept per sentence; 1 is greedy.")] = SearchSettings.beam,
    precision: ExactPrecision = "auto",
    device: Device = "auto",
    devices: Devices = 1,
    as_json: Json = False,
    options: "DataOptions",
) -> None:
    """Translate a labelled data set, with its labels, in its own format."""
    spread(devices)
    from tilmach.tasks.carrying.translating import translate_task

    summary = translate_task(
        kind,
        data,
        model=model,
        source=source,
        target=target,
        output=output,
        options=options,
        encoder=encoder,
        min_confidence=min_confidence,
        paper=paper,
        labeller=labeller,
        word_punctuation=word_punctuation,
        beam=beam,
        precision=precision,
        device=device,
    )
    _show(summary, output, as_json)


@app.command()
@with_data_options
def project(
    kind: KindArgument,
    labelled: Annotated[Path, Argument(help="The file with the gold labels.")],
    *,
    onto: Annotated[
        Path,
        Option(
            metavar="TEXT",
            help="Its translation: a space-tokenised sentence a line for ner and pos; SQuAD JSON or lines for qa.",
        ),
    ],
    source: Source,
    target: Target,
    output: Annotated[Path, Option("--output", "-o", help="The translation, with labels.")],
    encoder: Encoder = None,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help=f"{_MODEL}, to translate each span as more evidence.")
    ] = None,
    min_confidence: MinConfidence = 0.0,
    precision: ExactPrecision = "auto",
    device: Device = "auto",
    devices: Devices = 1,
    as_json: Json = False,
    options: "DataOptions",
) -> None:
    """Put gold answers, entities or tags on a translation that you have."""
    spread(devices)
    from tilmach.tasks.carrying.projecting import project_task

    summary = project_task(
        kind,
        labelled,
        onto=onto,
        source=source,
        target=target,
        output=output,
        options=options,
        encoder=encoder,
        model=model,
        min_confidence=min_confidence,
        precision=precision,
        device=device,
    )
    _show(summary, output, as_json)


def _show(summary: "CarrySummary", output: Path, as_json: bool) -> None:
    if as_json:
        print_json(summary.to_json())
        return
    marked = f", model-labelled ({summary.labelled_by})" if summary.labelled_by else ""
    log.info(
        f"Wrote {summary.written:,} of {summary.examples:,} examples to {output}{marked} in {summary.seconds:.1f} s; "
        f"{summary.report} lists each one."
    )


app.command()(train)
app.command()(predict)
app.command()(compare)
