"""`tilmach task`: labelled data across languages."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import tilmach
from tilmach.base.errors import InputError
from tilmach.base.wording import count_of
from tilmach.cli.command import Call, command, group, print_table
from tilmach.cli.options import ANY_MODEL, DEVICES, RUNS_SOURCE, RUNS_TARGET, SOURCE, TARGET, Argument, Option
from tilmach.report import REPORT
from tilmach.report.tables import Cell

if TYPE_CHECKING:
    from tilmach.tasks.carrying.outcome import CarrySummary

_COLUMNS = "tasks.data.options:DataOptions"
_KIND = Argument(
    "sentiment, hate, nli, qa, ner or pos.", Literal["sentiment", "hate", "nli", "qa", "ner", "pos"], required=True
)
_DATA = Argument("A table, SQuAD, CoNLL or CoNLL-U file, several, or a folder.", list[Path], required=True)
_ALIGNER = Option("The multilingual encoder that aligns words, to carry spans and tags.")
_HELD_OUT = Option("Default: DATA's own split, or a tenth held out.", Path, "FILE")
_training = partial(
    command,
    "tasks.learning.settings:TaskSettings",
    _COLUMNS,
    kind=_KIND,
    data=_DATA,
    dev=_HELD_OUT,
    test=_HELD_OUT,
    translator=Option(f"{ANY_MODEL} Default: OPUS-MT."),
    aligner=_ALIGNER,
)


@command(
    "tasks.carrying.settings:CarrySettings",
    _COLUMNS,
    kind=_KIND,
    data=_DATA,
    model=Option(ANY_MODEL, required=True),
    source=RUNS_SOURCE,
    target=RUNS_TARGET,
    output=Option("A file for one file; otherwise a folder.", Path, required=True),
    encoder=_ALIGNER,
    devices=DEVICES,
)
def translate(call: Call) -> None:
    """Translate a labelled data set, with its labels, in its own format."""
    _note_carried(call, call.run(tilmach.translate_task))


@command(
    "tasks.carrying.settings:ProjectionSettings",
    _COLUMNS,
    kind=_KIND,
    labelled=Argument("The file with the gold labels.", Path, required=True),
    onto=Option(
        "Its translation: a space-tokenised sentence a line for ner and pos; SQuAD JSON or lines for qa.",
        Path,
        required=True,
    ),
    source=SOURCE,
    target=TARGET,
    output=Option("The translation, with labels.", Path, required=True),
    encoder=_ALIGNER,
    model=Option(f"{ANY_MODEL} It translates each span, as more evidence."),
    devices=DEVICES,
)
def project(call: Call) -> None:
    """Put gold answers, entities or tags on a translation that you have."""
    _note_carried(call, call.run(tilmach.project_task))


@_training(
    output=Option("The model folder to fill or resume.", Path, "DIR", required=True),
    model=Option("A Hugging Face encoder or its folder. Default: by language.", metavar="NAME"),
    source=Option("The data's language."),
    target=Option("Translate the data into this language, and train on that."),
)
def train(call: Call) -> None:
    """Tune an encoder on labelled data, or on its translation, and score it."""
    summary = call.run(tilmach.train_task)
    if len(summary.trials) > 1:
        names = [name.replace("_", " ") for name in summary.trials[0].settings]
        rows: list[list[Cell]] = []
        for number, trial in enumerate(summary.trials):
            label = f"{number + 1}{' (kept)' if number == summary.best_trial else ''}"
            rows.append([label, *(f"{value:.3g}" for value in trial.settings.values()), trial.dev_score])
        print_table(["Trial", *names, "dev score"], rows)
    _print_scores(summary.examples["test"], {"model": summary.scores, "trivial": summary.baseline.scores})
    print(f"The trivial baseline is {summary.baseline.name}. Saved in {call.given['output']}.")


@command(
    "tasks.learning.settings:PredictSettings",
    _COLUMNS,
    model=Argument("A folder that `task train` wrote.", Path, required=True),
    file=Argument(
        "A text a line, with a tab between the two of nli and qa, or a data file. Default: standard input.", Path
    ),
    output=Option("Default: standard output.", Path, "FILE.jsonl"),
    source=Option("The text's language. Default: the data's."),
    translator=Option("Default: the one used in training. Or none."),
    aligner=_ALIGNER,
)
def predict(call: Call) -> None:
    """Label raw text. It is translated if the model needs that, and spans are given on the original."""
    file, output, score = call.given.pop("file", None), call.given.get("output"), call.given.get("score")
    if call.as_json and not (output or score):
        raise InputError("The predictions are JSON already; for a summary with --json, send them to a file with -o.")
    texts = None if str(file) == "-" else file
    result = call.run(tilmach.predict_task, texts=texts, output=output or (None if score else "-"))
    if result.scores:
        _print_scores(result.examples, {"model": result.scores})
    elif output:
        call.note(f"Wrote {count_of(result.examples, 'prediction')} to {output} in {result.seconds:.1f} s.")


def _arm(meaning: str) -> Option:
    return Option(f"{meaning} With none, the arm is left out.", section="Arms")


@_training(
    "tasks.learning.settings:CompareSettings",
    source=Option("The data's language.", required=True),
    output=Option("Data sets that share a folder share its report and grid.", Path, "DIR", required=True),
    target=Option("The translated arm's language. Default: en."),
    name=Option("Tells apart two data sets of one language and task."),
    native=_arm("An encoder of the data's language. Default: by language."),
    translated=_arm("The encoder for the translation. Default: BERT-base."),
    multilingual=_arm("Default: XLM-R base."),
)
def compare(call: Call) -> None:
    """Find out whether to translate your data, or to use a native or a multilingual encoder."""
    from tilmach.tasks.comparing.grid import sentence

    comparison = call.run(tilmach.compare_task)
    rows = {arm.name: arm.scores | {"seconds": sum(arm.seconds.values())} for arm in comparison.arms}
    _print_scores(comparison.examples["test"], rows | {"trivial": comparison.baseline.scores})
    print(*map(sentence, comparison.differences), f"The report is {call.given['output'] / REPORT}.", sep="\n")


app = group(
    "Carry labelled data between languages, and train and compare on it.", translate, project, train, predict, compare
)


def _note_carried(call: Call, summary: "CarrySummary") -> None:
    from tilmach.tasks.carrying.outcome import labels_text

    marked = f", model-labelled ({summary.labelled_by})" if summary.labelled_by else ""
    call.note(
        f"Wrote {summary.written:,} of {count_of(summary.examples, 'example')} to {call.given['output']}{marked} "
        f"in {summary.seconds:.1f} s; {summary.report} lists each one."
    )
    if summary.labels:
        call.note(f"Labels written: {labels_text(summary.labels)}.")


def _print_scores(examples: int, rows: dict[str, dict[str, float]]) -> None:
    from tilmach.tasks.learning.scores import SCORE_NAMES

    keys = list(next(iter(rows.values())))
    header = [count_of(examples, "example"), *(SCORE_NAMES.get(key, key.capitalize()) for key in keys)]
    print_table(header, [(name, *map(row.get, keys)) for name, row in rows.items()])
