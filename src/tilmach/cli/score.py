"""`tilmach score`."""

from typing import Annotated

import typer

from tilmach.cli.options import Encoding, Json, Target, print_json, print_table

_TITLES = {"bleu": "BLEU", "chrf": "chrF++", "ter": "TER"}


def score(
    hypotheses: Annotated[
        list[str], typer.Argument(help="A file of translations for each system; the first is the baseline.")
    ],
    ref: Annotated[list[str], typer.Option(metavar="FILE", help="Reference translations. May be repeated.")],
    to: Target,
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="M", help="bleu, chrf or ter. May be repeated; all by default."),
    ] = None,
    encoding: Encoding = "utf-8",
    json: Json = False,
) -> None:
    """Score translations with BLEU, chrF++ and TER, with intervals and significance."""
    from tilmach.metrics import scoring

    summary = scoring.score(hypotheses, ref=ref, to=to, encoding=encoding, metrics=metric or list(_TITLES))
    if json:
        print_json(summary.to_json())
        return
    rows = []
    for system in summary.systems:
        cells = (f"{s.value:.2f} ± {(s.interval[1] - s.interval[0]) / 2:.2f}" for s in system.scores.values())
        rows.append([system.name, *cells])
        if system.p_values:
            rows.append(["  against the first", *(f"p = {p:.3f}" for p in system.p_values.values())])
    print_table(["System", *(_TITLES[name] for name in summary.signatures)], rows)
    print(f"\n{summary.segments:,} segments; ± spans the 95% interval. For TER, lower is better.")
    for name, signature in summary.signatures.items():
        print(f"{_TITLES[name]}: {signature}")
