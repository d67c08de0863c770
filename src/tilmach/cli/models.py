"""The commands that use a model as it is: `translate`, `serve`, `inspect` and `export`."""

from pathlib import Path

import typer

import tilmach
from tilmach.base.errors import InputError
from tilmach.base.wording import count_of
from tilmach.cli.command import Call, command, print_json, print_table
from tilmach.cli.options import ANY_MODEL, CONFIG, DEVICES, RUNS_SOURCE, RUNS_TARGET, Argument, Option


@command(
    "translation.settings:TranslateSettings",
    "search.settings:SearchSettings",
    model=Argument(ANY_MODEL, required=True),
    file=Argument(
        "Lines, a document, PO, XLIFF, subtitles, a table, or a folder of PO files. Default: standard input.", Path
    ),
    source=RUNS_SOURCE,
    target=RUNS_TARGET,
    output=Option("Default: standard output.", Path),
    strict=Option("Write the output, then exit with 3 if any segment is flagged.", bool),
    devices=DEVICES,
)
def translate(call: Call) -> None:
    """Translate lines of text, or a file in its own format."""
    written = call.given.get("file" if "in_place" in call.given else "output", "-")
    if call.as_json and str(written) == "-":
        raise InputError("--json prints a summary on standard output, so name a file for the results with -o.")
    strict = call.given.pop("strict", False)
    summary = tilmach.translate(**call.given)
    if call.as_json:
        print_json(summary.to_json())
    elif str(written) != "-":
        call.note(
            f"Wrote {count_of(summary.segments, 'segment')} to {written} in {summary.seconds:.1f} s "
            f"(after {summary.load_seconds:.1f} s of loading); {summary.flagged:,} flagged"
            + (f", {summary.from_memory:,} from memory." if summary.from_memory else ".")
        )
    if strict and summary.flagged:
        raise typer.Exit(3)


@command("server.settings:ServerSettings", models=Argument(ANY_MODEL, list[str], "MODEL", required=True))
def serve(call: Call) -> None:
    """Serve translators through LibreTranslate's API and a web page."""
    tilmach.serve(*call.given.pop("models"), on_ready=print_json if call.as_json else None, **call.given)


@command(
    "training.recipe:Recipe",
    only=("source", "target", "method"),
    model=Argument(ANY_MODEL, required=True),
    corpus=Option("Use its sentence lengths, and show the letters that it needs.", list[str]),
    config=CONFIG,
)
def inspect(call: Call) -> None:
    """Show a model's parameters, arithmetic and memory under a method. No weights are downloaded."""
    found = call.run(tilmach.inspect)
    counts = {"base model": found.parameters, f"trained by {found.method}": found.trainable_parameters}
    print_table(["Parameters", "", ""], [(name, n, f"{n / found.parameters:.2%}") for name, n in counts.items()])
    print()
    flops = [{**part, "total": sum(part.values())} for part in (found.forward_flops, found.backward_flops)]
    print_table(
        ["GFLOP for {} + {} tokens".format(*found.tokens), "forward", "backward"],
        [[name, *(f"{part[name] / 1e9:.3f}" for part in flops)] for name in flops[0]],
    )
    print()
    memory = {**found.training_bytes, "total": sum(found.training_bytes.values())}
    print_table(["Estimated GPU memory to train", "GiB"], [[name, f"{n / 2**30:.2f}"] for name, n in memory.items()])
    print("\nIn training:" if found.added and "corpus" in call.given else "", *found.added, sep="\n")
    print(f"The tuned model {'folds' if found.exportable else 'does not fold'} into a stock checkpoint's layout.")


@command(
    "exporting.settings:ExportSettings",
    run=Argument("A run from scratch, or by full, lora or foldable.", Path, required=True),
    output=Option("The folder to make, or for argos a file NAME.argosmodel.", Path, "PATH", required=True),
)
def export(call: Call) -> None:
    """Write a run as a stock model that loads without Tilmach, with its tokenizer and a model card."""
    folder = tilmach.export(**call.given)
    if call.as_json:
        print_json({"output": str(folder)})
    else:
        print(f"Saved in {folder}." + " Its README.md shows how to call it." * folder.is_dir())
