"""`tilmach train` and `tilmach distill`."""

from functools import partial
from pathlib import Path

import tilmach
from tilmach.base.wording import count_of
from tilmach.cli.command import Call, command, print_table
from tilmach.cli.options import ANY_MODEL, CONFIG, CORPUS, DEVICES, RUNS_SOURCE, RUNS_TARGET, Argument, Option
from tilmach.report import REPORT

_HELD_OUT = Option("Default: held out of the corpus.", list[str])
_RUN = Option("The run folder to fill or resume.", Path, "RUN", required=True)
training_command = partial(command, corpus=CORPUS, dev=_HELD_OUT, test=_HELD_OUT, config=CONFIG, devices=DEVICES)


@training_command("training.recipe:Recipe", output=_RUN)
def train(call: Call) -> None:
    """Tune a pretrained model on a parallel corpus, and measure what that gained."""
    from tilmach import pipeline

    summary, output = call.run(pipeline.train), call.given["output"]
    from tilmach.metrics.verdicts import why_no_verdict
    from tilmach.report.rounds import rounds_table
    from tilmach.report.run import score_rows

    for direction in summary.directions:
        title = f"{direction.name}, {count_of(direction.test_pairs, 'test pair')}"
        print_table([title, "BLEU", "chrF++", "TER"], score_rows(direction, summary.start))
        if reason := why_no_verdict(direction.test_pairs):
            print(f"There are no p-values, since {reason}.")
    if outcome := summary.backtranslation:
        rounds = rounds_table(outcome, summary.directions[0].test_pairs)
        print("\nRound 0 has the real pairs only.")
        print_table(rounds.header, rounds.rows)
        print(outcome.verdict)
    for note in summary.notes:
        print(note)
    if not summary.best_step:
        print(
            f"No tuned model beat the {summary.start} one on the dev set, so the run keeps the {summary.start} model."
        )
        print("Try a longer schedule or more data, in a new folder.")
    print(f"Saved in {output}; the report is {output / REPORT}.")


@command(
    "distillation.settings:DistillSettings",
    "training.recipe:Recipe",
    only=("teacher_beam", "translations", "copying", "steps", "seed", "encoding", "columns", "device", "precision"),
    teacher=Argument(f"{ANY_MODEL} Or a corpus that another system translated.", required=True),
    corpus=Argument("Real pairs, to mix in and to finish on.", list[str]),
    text=Option("Text in the source language, for the teacher to translate.", list[str], "FILE"),
    output=_RUN,
    source=RUNS_SOURCE,
    target=RUNS_TARGET,
    size=Option("student, student-large, or any size that train has. Default: student."),
    minutes=Option("For the whole job. Default: all the text, and training until the dev score stalls.", float),
    glossary=Option("Terms that the teacher uses, and that the student keeps."),
    dev=Option("Default: the teacher's own, or else held out.", list[str]),
    test=Option("Likewise. Each is scored on its own, so add one of another kind of text.", list[str]),
    config=CONFIG,
    devices=DEVICES,
)
def distill(call: Call) -> None:
    """Teach a small, fast model with a teacher's translations, and compare the two."""
    summary, output = call.run(tilmach.distill), call.given["output"]
    speeds = summary.sentences_per_second
    rows = [(name, row.bleu, row.chrf, row.ter, speeds[name]) for name, row in summary.scores.items() if row]
    print_table(["", "BLEU", "chrF++", "TER", "sentences/s"], rows)
    print(f"{summary.verdict}\nSaved in {output}; the report is {output / REPORT}.".lstrip())
