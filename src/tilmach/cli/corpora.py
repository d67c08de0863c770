"""The commands that write a corpus: `align`, `clean` and `backtranslate`."""

from pathlib import Path

import tilmach
from tilmach.cli.command import Call, command, print_table
from tilmach.cli.options import CONFIG, CORPUS, DEVICES, SOURCE, TARGET, Argument, Option


@command(
    "alignment.settings:AlignmentSettings",
    first=Argument("A document in the --from language, or a folder of them.", Path, "A", required=True),
    second=Argument("Its translation, or a folder of them.", Path, "B", required=True),
    source=SOURCE,
    target=TARGET,
    output=Option("The corpus to write; its suffix picks the format.", Path, required=True),
    links=Option("Also write every link's sentence numbers, from 0, as in [0, 1]:[0].", Path, "FILE"),
    model=Option("A run that translates between the languages, either way; its translations help."),
)
def align(call: Call) -> None:
    """Pair the sentences of a document and its translation, and list what is left out."""
    summary = call.run(tilmach.align)
    counts = {"source sentences": summary.source_sentences, "target sentences": summary.target_sentences}
    counts |= {**summary.dropped, "pairs": summary.pairs}
    print_table(["", "count"], [*counts.items()])
    print(f"Pairs: {summary.output}\nConfidences: {summary.links_file}\nLeft out: {summary.dropped_file}")


@command(
    "corpus.settings:CleanJobSettings",
    "corpus.settings:CleaningSettings",
    corpus=CORPUS,
    source=SOURCE,
    target=TARGET,
    output=Option("Where to write; the suffix picks the format.", Path, required=True),
    test=Option("Drop overlap with this test set.", list[str]),
    dev=Option("Drop overlap with this dev set.", list[str]),
    config=CONFIG,
)
def clean(call: Call) -> None:
    """Drop bad pairs from a corpus, and list each with its file, line and reason."""
    from tilmach.corpus.ledger import by_real_reason

    summary = call.run(tilmach.clean)
    counts = {"read": summary.read, **by_real_reason(summary.dropped, summary.skipped), "kept": summary.kept}
    print_table(["", "rows", "share"], [(name, n, f"{n / summary.read:.1%}") for name, n in counts.items()])
    print(f"Kept pairs: {summary.output}\nDropped rows: {summary.dropped_file}")


@command(
    "training.synthetic_settings:BacktranslationSettings",
    "training.synthetic_settings:BacktranslateJobSettings",
    model=Argument("A model that translates the --to language into the --from language.", required=True),
    file=Argument("Text in the --to language: a sentence or paragraph a line.", list[Path], required=True),
    source=Option("Source language of the model to be trained.", required=True),
    target=Option("Its target language, which the text is in.", required=True),
    output=Option("The corpus to write; its suffix picks the format.", Path, required=True),
    corpus=Option("The real corpus, whose sentences are left out.", list[str]),
    dev=Option("Leave out this dev set's sentences.", list[str]),
    test=Option("Leave out this test set's sentences.", list[str]),
    forward=Option("The model for the round trip. Default: the same one."),
    config=CONFIG,
    devices=DEVICES,
)
def backtranslate(call: Call) -> None:
    """Turn text in the target language into filtered synthetic training pairs."""
    summary = call.run(tilmach.backtranslate)
    counts = {"read": summary.read, **summary.dropped, "unused": summary.unused, "kept": summary.kept}
    print_table(["", "sentences"], [(name, count) for name, count in counts.items() if count or name == "kept"])
    print(f"Saved in {summary.output}, with the rest in {summary.dropped_file}.")
