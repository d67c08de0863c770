"""What cleaning drops from clean corpora, what it finds in noisy ones, and how fast it is.

python benchmarks/cleaning.py drops | noise [--semantic] | noisy [--semantic] | speed --opusfilter PATH
"""

import argparse
import json
import logging
import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from large_corpora import DATA, recombine, run_measured

import tilmach
from tilmach.cli.command import print_table
from tilmach.corpus.reading import open_corpus
from tilmach.corpus.settings import CleaningSettings
from tilmach.text.languages import parse_language
from tilmach.text.placeholders import find_placeholders

CLEAN_SETS = [
    "multi30k/train en de",
    "multi30k/train en fr",
    "tatoeba-tr-en/train tr en",
    "tatoeba-tr-en/test tr en",
    "tatoeba-en-ro/train en ro",
    "tatoeba-kk-ru/test kk ru",
    "tatoeba-ru-tt/test ru tt",
    "xwmt-kk-ru/kk-ru kk ru",
    "mlqe-pe-ro-en/train ro en",
    "wmt-newstest/de-en/newstest2014 de en",
    "wmt-newstest/tr-en/newstest2016 tr en",
    "wmt-newstest/kk-en/newstest2019 kk en",
    "wmt-newstest/gu-en/newstest2019 gu en",
    "samanantar-en-gu/train en gu",
    "software-en-gu/train en gu",
    "software-kk-ru/train kk ru",
    "mediawiki-ru-tt/train ru tt",
    "americasnlp-es-bzd/train es bzd",
]
NOISE_SETS = [
    "wmt-newstest/tr-en/newstest2017 en tr",
    "wmt-newstest/en-gu/newstest2019 en gu",
    "tatoeba-en-ro/test en ro",
    "multi30k/test_2016_flickr en de",
    "software-kk-ru/test kk ru",
]
Texts = tuple[str, str]

OPUSFILTER_CONFIG = """\
common: {{output_directory: {folder}, default_n_jobs: 2}}
steps:
  - type: remove_duplicates
    parameters: {{inputs: [big.en, big.de], outputs: [unique.en, unique.de]}}
  - type: filter
    parameters:
      inputs: [unique.en, unique.de]
      outputs: [peer.en, peer.de]
      filters:
        - LengthFilter: {{unit: char, min_length: 1, max_length: 2000}}
        - LengthRatioFilter: {{unit: char, threshold: 2}}
        - NonZeroNumeralsFilter: {{threshold: 0.5}}
        - CharacterScoreFilter: {{scripts: [Latin, Latin], thresholds: [0.1, 0.1]}}
        - {identifier}: {{languages: [en, de], thresholds: [0, 0]}}
"""
# The peer's repetition filter is its slowest and CLD2 its fastest identifier, so it also runs at its best.
OPUSFILTER_SETUPS = {
    "OpusFilter, equivalent filters": (
        "LangidFilter",
        "        - RepetitionFilter: {threshold: 3, max_length: 30}\n",
    ),
    "OpusFilter, no repetition filter": ("LangidFilter", ""),
    "OpusFilter, no repetition filter, CLD2": ("Cld2Filter", ""),
}


def cleaned(corpus: str | Path, source: str, target: str, folder: Path, semantic: bool = False):
    """The summary, and each dropped row by line."""
    settings = CleaningSettings(semantic=semantic)
    summary = tilmach.clean(corpus, source=source, target=target, output=folder / "out.jsonl", settings=settings)
    with summary.dropped_file.open(encoding="utf-8") as side_file:
        return summary, {row["line"]: row for row in map(json.loads, side_file)}


def read_pairs(data: Path, stem: str, source: str, target: str) -> list[Texts]:
    corpus = open_corpus(data / "parallel" / stem, parse_language(source), parse_language(target))
    return [(pair.source, pair.target) for pair in corpus]


def clean_sets(data: Path) -> Iterator[tuple[str, str | Path, str, str]]:
    for stem, source, target in map(str.split, CLEAN_SETS):
        yield stem, data / "parallel" / stem, source, target
    english = data / "parallel/ntrex128/newstest2019-src.eng.txt.gz"
    for path in sorted(english.parent.glob("*-ref.*")):
        yield "ntrex128", f"{english},{path}", "en", path.name.split(".")[1]


def drops(options: argparse.Namespace, folder: Path) -> None:
    for name, corpus, source, target in clean_sets(options.data):
        summary, _ = cleaned(corpus, source, target, folder)
        reasons = {reason: count for reason, count in summary.dropped.items() if reason != "duplicate"}
        share = sum(reasons.values()) / summary.read
        print(f"{name} {source}-{target}: {share:.2%} of {summary.read:,} {reasons}")


def damages(
    pairs: list[Texts], foreign: list[str], draw: random.Random
) -> dict[str, Callable[[str, str], Texts | None]]:
    """Each kind of noise. None means that it does not apply to the pair."""

    def other_number(source: str, target: str) -> Texts | None:
        changed = re.sub(r"(?<![%$])\b\d+\b", lambda n: str(int(n[0]) + draw.randint(1, 9)), target, count=1)
        return (source, changed) if changed != target else None

    def lose_placeholder(source: str, target: str) -> Texts | None:
        found = find_placeholders(target)
        return (source, target.replace(found[0], "", 1)) if found else None

    return {
        "number changed": other_number,
        "placeholder lost": lose_placeholder,
        "copy": lambda source, target: (source, source),
        "swapped": lambda source, target: (target, source),
        "French target": lambda source, target: (
            source,
            min(draw.sample(foreign, 50), key=lambda text: abs(len(text) - len(target))),
        ),
        "cut to a quarter": lambda source, target: (source, target[: max(1, len(target) // 4)]),
        "loop": lambda source, target: (source, " ".join([target, *target.split()[-2:] * 4])),
        "misaligned": lambda source, target: (source, draw.choice(pairs)[1]),
    }


def noise(options: argparse.Namespace, folder: Path) -> None:
    """Damage up to 2.5% of each set in each way, and see what cleaning finds."""
    foreign = [french for _, french in read_pairs(options.data, "wmt-newstest/fr-en/newstest2014", "en", "fr")]
    injected, found, wrongly_dropped, intact = Counter[str](), Counter[str](), 0, 0
    for stem, source, target in map(str.split, NOISE_SETS):
        draw, pairs = random.Random(0), read_pairs(options.data, stem, source, target)
        rows, kinds = list(pairs), dict[int, str]()
        for kind, damage in damages(pairs, foreign, draw).items():
            places = [i for i in draw.sample(range(len(pairs)), len(pairs)) if i + 1 not in kinds]
            damaged = ((i, texts) for i in places if (texts := damage(*pairs[i])))
            for _, (i, texts) in zip(range(len(pairs) // 40), damaged, strict=False):
                rows[i], kinds[i + 1] = texts, kind
        path = folder / "noisy.jsonl"
        path.write_text("".join(json.dumps({source: s, target: t}) + "\n" for s, t in rows))
        _, dropped = cleaned(path, source, target, folder, options.semantic)
        lines = {line for line, row in dropped.items() if row["reason"] != "duplicate"}
        injected.update(kinds.values())
        found.update(kinds[line] for line in lines & kinds.keys())
        wrongly_dropped, intact = wrongly_dropped + len(lines - kinds.keys()), intact + len(rows) - len(kinds)
        print(f"{stem}: {len(lines - kinds.keys())} of {len(rows) - len(kinds):,} intact pairs dropped")
    print_table(["noise", "pairs", "recall"], [[k, str(n), f"{found[k] / n:.1%}"] for k, n in injected.items()])
    recall = found.total() / injected.total()
    precision = found.total() / (found.total() + wrongly_dropped)
    print(f"Precision {precision:.1%}, recall {recall:.1%}, among {intact:,} intact pairs")


def noisy(options: argparse.Namespace, folder: Path) -> None:
    path = options.data / "parallel/kaznu-kk-en-noisy/primeminister_kz_corpus.tsv.gz"
    summary, _ = cleaned(path, "kk", "en", folder, options.semantic)
    print(f"Kept {summary.kept:,} of {summary.read:,}; dropped {summary.dropped}")


def speed(options: argparse.Namespace, folder: Path) -> None:
    arguments = ["clean", folder / "big", "--from", "en", "--to", "de", "-o", folder / "ours"]
    commands = {"tilmach": [sys.executable, "-m", "tilmach", *arguments]}
    recombine(options.data, 100, folder / "big")
    run_measured(commands["tilmach"])  # the first run after installing compiles the loops
    recombine(options.data, options.pairs, folder / "big")
    setups = list(OPUSFILTER_SETUPS.items()) if options.opusfilter else []
    for name, (identifier, more) in setups[-1:] if options.fastest_only else setups:
        config = folder / f"{name}.yaml"
        config.write_text(OPUSFILTER_CONFIG.format(folder=folder, identifier=identifier) + more)
        commands[name] = ["env", "OMP_NUM_THREADS=1", options.opusfilter, "--overwrite", config]
    for name, command in commands.items():
        seconds, memory = run_measured(command)
        print(f"{name}: {seconds:.1f} s, {options.pairs / seconds:,.0f} pairs/s, peak {memory:,.0f} MiB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (drops, noise, noisy, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--semantic", action="store_true")
    parser.add_argument("--pairs", type=int, default=200_000)
    parser.add_argument("--opusfilter", help="the opusfilter command, from an environment of its own")
    parser.add_argument("--fastest-only", action="store_true", help="skip the peer's slower set-ups")
    logging.disable()
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[chosen.part](chosen, Path(scratch))
