"""`tilmach train`, and its options, which the studies take too."""

import gc
import inspect
from collections.abc import Callable, Mapping
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from tilmach.cli.devices import Devices, spread
from tilmach.cli.options import Config, Json, Method, OptionalSource, OptionalTarget, print_json, print_table
from tilmach.report import REPORT

if TYPE_CHECKING:
    from tilmach.training.summary import BacktranslationOutcome, DirectionSummary

CorpusArgument = Annotated[
    list[str], typer.Argument(metavar="CORPUS", help="Files, folders, prefixes, or A,B for aligned files.")
]
_HeldOut = Annotated[list[str] | None, Option(metavar="CORPUS", help="Default: held out of the corpus.")]

TRAIN_OPTIONS: dict[str, Any] = {
    "source": OptionalSource,
    "target": OptionalTarget,
    "model": Annotated[
        str | None, Option(metavar="NAME", help="Hugging Face name, folder or scratch. Default: NLLB-600M.")
    ],
    "method": Method,
    "dev": _HeldOut,
    "test": _HeldOut,
    "minutes": Annotated[
        float | None, Option(help="Fit the schedule into this time. Default: until dev stops improving.")
    ],
    "steps": Annotated[int | None, Option(help="Fit the schedule into this many updates.")],
    "learning_rate": Annotated[float | None, Option(help="Default: chosen by method and model.")],
    "seed": Annotated[int | None, Option(help="Seeds the adapters, the data order and dropout.")],
    "both_ways": Annotated[bool | None, Option("--both-ways", help="Also train the opposite direction.")],
    "like": Annotated[str | None, Option(metavar="L", help="Start a new language's code from this one.")],
    "add_letters": Annotated[bool | None, Option(help="Add letters that the tokenizer lacks, as by default.")],
    "word_punctuation": Annotated[
        str | None, Option(metavar="MARKS", help="Marks that are letters in the target. Default: from the corpus.")
    ],
    "size": Annotated[str | None, Option(help="From scratch: tiny (the default), small, medium or base.")],
    "trim": Annotated[bool | None, Option(help="Cut the output vocabulary to the target language.")],
    "filters": Annotated[bool | None, Option(help="Clean the corpus first, as by default.")],
    "precision": Annotated[str | None, Option(help="auto, float32, bfloat16, float16 or int8.")],
    "device": Annotated[str | None, Option(help="auto, cpu, cuda, cuda:N or mps.")],
    "encoding": Annotated[str | None, Option(help="Encoding of the corpus files. Default: utf-8.")],
    "tensorboard": Annotated[bool | None, Option("--tensorboard", help="Log the curves for TensorBoard.")],
    "config": Config,
}


def with_options(options: Mapping[str, Any], command: Callable[..., None]) -> Callable[..., None]:
    """Put `options` in the place of a command's `settings` parameter, and hand them over in it.

    The dict has None for those not given. An option that the command declares itself, under the same parameter
    name, stays the command's own.
    """
    own = inspect.signature(command).parameters
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in options.items()
        if name not in own
    ]
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, declared in own.items()
        for parameter in (shared if name == "settings" else [declared])
    ]

    @wraps(command)
    def wrapped(**arguments: Any) -> None:
        settings = {option.name: arguments.pop(option.name) for option in shared}
        command(**arguments, settings=settings)

    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped


@partial(with_options, TRAIN_OPTIONS)
def train(
    corpus: CorpusArgument,
    output: Annotated[Path, Option("--output", "-o", metavar="RUN", help="The run folder to fill or resume.")],
    settings: dict[str, Any],
    pairs: Annotated[int | None, Option(metavar="N", help="Train on a random subset of this many pairs.")] = None,
    mono: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Target-language text to back-translate. Each model gets the whole --minutes."),
    ] = None,
    rounds: Annotated[int | None, Option(metavar="N", help="Rounds of back-translation. Default: 1.")] = None,
    reverse: Annotated[
        str | None, Option(metavar="MODEL", help="Back-translate with this model. Default: train one.")
    ] = None,
    source_mono: Annotated[
        list[str] | None, Option(metavar="FILE", help="Source-language text, for the reverse model of later rounds.")
    ] = None,
    synthetic: Annotated[list[str] | None, Option(metavar="CORPUS", help="Back-translated pairs to mix in.")] = None,
    synthetic_ratio: Annotated[float | None, Option(help="Synthetic pairs for each real pair. Default: all.")] = None,
    devices: Devices = 1,
    as_json: Json = False,
) -> None:
    """Tune a pretrained model on a parallel corpus, and measure what that gained."""
    spread(devices)
    from tilmach import pipeline

    gc.freeze()  # A run collects garbage between its phases, and would walk through the libraries' objects each time.
    settings |= {"pairs": pairs, "synthetic": synthetic, "synthetic_ratio": synthetic_ratio}
    settings |= {"mono": mono, "rounds": rounds, "reverse": reverse, "source_mono": source_mono}
    summary = pipeline.train(corpus, output=output, **settings)
    if as_json:
        print_json(summary.to_json())
        return
    for direction in summary.directions:
        _print_gain(direction)
    if summary.backtranslation:
        _print_rounds(summary.backtranslation)
    if not summary.best_step:
        print("No tuned model beat the untuned one on the dev set, so the run keeps the untuned model.")
        print("Try a longer schedule or more data, in a new folder.")
    print(f"Saved in {output}; the report is {output / REPORT}.")


def _print_rounds(outcome: "BacktranslationOutcome") -> None:
    rows = [
        [
            f"round {each.round}" if each.round else "parallel only",
            f"{each.synthetic_pairs:,}",
            *(f"{value:.1f}" for value in (each.dev_chrf, *each.scores.model_dump().values())),
            f"{each.p_values.bleu:.3f}" if each.p_values else "",
        ]
        for each in outcome.rounds
    ]
    print()
    print_table(["", "synthetic pairs", "dev chrF++", "test BLEU", "chrF++", "TER", "p (BLEU)"], rows)
    print(outcome.verdict)


def _print_gain(direction: "DirectionSummary") -> None:
    rows = direction.scores.untuned, direction.scores.tuned, direction.p_values
    untuned, tuned, chances = (row.model_dump().values() for row in rows)
    print_table(
        [f"{direction.name}, {direction.test_pairs:,} test pairs", "BLEU", "chrF++", "TER"],
        [
            ["untuned", *(f"{value:.1f}" for value in untuned)],
            ["tuned", *(f"{value:.1f}" for value in tuned)],
            ["change", *(f"{after - before:+z.1f}" for before, after in zip(untuned, tuned, strict=True))],
            ["p-value", *(f"{value:.3f}" for value in chances)],
        ],
    )
