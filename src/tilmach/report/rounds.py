"""The back-translation section of a run's report."""

import json
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tilmach.base.errors import InputError
from tilmach.corpus.origin import is_side_file
from tilmach.metrics.names import METRICS, TITLES
from tilmach.metrics.verdicts import FEWEST_TO_JUDGE
from tilmach.report import figures
from tilmach.report.page import Block
from tilmach.report.tables import Cell, Table, TextCell
from tilmach.text.languages import Languages
from tilmach.training.summary import BacktranslationOutcome, TrainSummary

_EXAMPLES = 5


def rounds_table(outcome: BacktranslationOutcome, pairs: int) -> Table:
    """`pairs` is the size of the test set."""
    rows: list[list[Cell]] = []
    for each in outcome.rounds:
        name = f"{each.round}{' (kept)' if each.round == outcome.kept_round else ''}"
        tested = each.p_values if pairs >= FEWEST_TO_JUDGE else None
        p_values = map(figures.p_figure, (tested.bleu, tested.chrf)) if tested else (None, None)
        rows.append([name, each.synthetic_pairs, each.dev_chrf, *dict(each.scores).values(), *p_values])
    header = ["Round", "Synthetic pairs", "Dev chrF++", *(TITLES[m] for m in METRICS), "p, BLEU", "p, chrF++"]
    return Table("Rounds", header, rows)


def rounds(outcome: BacktranslationOutcome, run: Path, languages: Languages, pairs: int) -> list[Block]:
    # The stages' folders may have been deleted, and a reverse model that the user named has none.
    stage = run / "backtranslation" / f"round-{outcome.kept_round or outcome.rounds[-1].round}"
    return [
        "A model for the opposite direction translated the monolingual text, which gave synthetic pairs to train on. "
        "Round 0 has the real pairs only, and the p-values are against it. The dev score alone chose the round to "
        "keep, which the rest of this page describes.",
        rounds_table(outcome, pairs),
        *_reverse_model(stage),
        *_synthetic_pairs(stage, languages),
    ]


def _reverse_model(stage: Path) -> list[Block]:
    try:
        scores = TrainSummary.read(stage / "reverse" / "summary.json").directions[0].scores.tuned
    except InputError:
        return []
    return [
        f"The reverse model of {stage.name.replace('-', ' ')} scored BLEU {scores.bleu:.1f} and chrF++ "
        f"{scores.chrf:.1f} on the test set. The worse it translates, the less its pairs can teach."
    ]


def _synthetic_pairs(stage: Path, languages: Languages) -> list[Block]:
    source, target = languages
    files = stage.glob(f"synthetic.{source.tag}-{target.tag}.*.jsonl")
    rows: list[list[Cell]] = []
    if file := next((file for file in sorted(files) if not is_side_file(file)), None):
        with file.open(encoding="utf-8") as lines, suppress(ValueError, KeyError, TypeError, AttributeError):
            for line in islice(lines, _EXAMPLES):
                sides = zip(json.loads(line)["translation"].values(), languages, strict=True)
                rows.append([TextCell(text, language.tag) for text, language in sides])
    return [Table("The first synthetic pairs", ["Back-translation", "Your text"], rows)] if rows else []
