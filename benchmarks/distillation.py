"""Distilling from end to end: the share of the teacher's BLEU, speed, exported size, and what the student copies.

Usage: python benchmarks/distillation.py [3000 all turkish] [--minutes 60] [--teacher 3000=RUN ...] [--keep FOLDER]

`3000` and `all` are Multi30k en-de with that many real pairs; `turkish` is Tatoeba tr-en with 10,000, a language that
t5-small never saw. A case with no teacher tunes t5-small first, within --minutes. With --dev, the
dev set takes the test set's place, as it should for any choice. Speeds are on one core, and against the teacher also on
all of them.
"""

import argparse
import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness import DATA, T5_SMALL, TILMACH, lines, measure
from student_shapes import copied

import tilmach
from tilmach.search.settings import Request, SearchSettings


class Case(NamedTuple):
    languages: tuple[str, str]
    files: tuple[str, str, str]
    """Train, dev and test."""
    text: str
    pairs: int | None
    tuning: float
    """The share of the minutes in which a teacher is tuned."""


MULTI30K = ("en", "de"), ("multi30k/train", "multi30k/val", "multi30k/test_2016_flickr"), "multi30k-descriptions.en.gz"
TATOEBA = ("tr", "en"), ("tatoeba-tr-en/train", "tatoeba-tr-en/dev", "tatoeba-tr-en/test"), "tatoeba.tr.gz"
CASES = {
    "3000": Case(*MULTI30K, 3000, 0.04),
    "all": Case(*MULTI30K, None, 0.08),
    "turkish": Case(*TATOEBA, 10_000, 0.4),
}
NEWS = {"en": "src.eng", "de": "ref.deu", "tr": "ref.tur"}


def write_inputs(case, options, folder):
    """Each part is evenly spaced in its file. The other kind of text is NTREX's news."""
    train, dev, test = case.files
    parts = {"train": (train, case.pairs), "dev": (dev, None), "test": (dev if options.dev else test, options.lines)}
    for language in case.languages:
        files = {part: (next(DATA.glob(f"{name}.{language}*")), most) for part, (name, most) in parts.items()}
        files["news"] = f"ntrex128/newstest2019-{NEWS[language]}.txt.gz", options.lines // 5
        for part, (file, most) in files.items():
            texts = lines(file)
            texts = texts[:: max(len(texts) // most, 1)][:most] if most else texts
            (folder / f"{part}.{language}").write_text("\n".join(texts) + "\n", encoding="utf-8")


def best_rate(count, work, repeats):
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return count / min(seconds)


def speeds(teacher, student, sources, export=None):
    """Runs in a process of its own. CTranslate2 is given tokens, and its best batch size."""
    import ctranslate2

    texts = Path(sources).read_text("utf-8").splitlines()
    fast = tilmach.load_translator(student, device="cpu")
    slow = tilmach.load_translator(teacher, fast.direction.source.given, fast.direction.target.given, device="cpu")
    # In turns, since a shared machine's speed drifts, and a student's turn is over in a second.
    turns = [[best_rate(len(texts), partial(each.translate, texts), 1) for each in (slow, fast)] for _ in range(5)]
    rates = dict(zip(("teacher", "student"), map(median, zip(*turns, strict=True)), strict=True))
    if not export:
        return rates
    ids = fast.direction.encode_sources(texts)
    requests = [Request(source, 3 * len(source)) for source in ids]
    rates["search"] = best_rate(len(texts), lambda: fast.searcher.search(requests, SearchSettings(beam=1)), 3)
    names = json.loads(next(Path(export).rglob("shared_vocabulary.json")).read_bytes())
    peer = ctranslate2.Translator(
        str(next(Path(export).rglob("model.bin")).parent), compute_type="int8", intra_threads=1
    )
    tokens, prefix = (
        [[names[n] for n in row] for row in ids],
        [[names[n] for n in fast.direction.prefix[1:]]] * len(ids),
    )
    how = {"beam_size": 1, "max_decoding_length": max(request.max_tokens for request in requests)}
    for name, scores in ("ctranslate2", False), ("scoring", True):
        run = partial(peer.translate_batch, tokens, prefix, return_scores=scores, **how)
        rates[name] = max(best_rate(len(texts), partial(run, max_batch_size=size), 3) for size in (32, 64, 128, 512))
    return rates | {"copied": copied(fast) if fast.direction.source.code == "en" else "not measured"}


def run(name, options, folder):
    case, minutes, spent = CASES[name], options.minutes, 0
    folder.mkdir(parents=True, exist_ok=True)
    write_inputs(case, options, folder)
    source, target = case.languages
    data = [folder / "train", "--from", source, "--to", target, "--dev", folder / "dev", "--test", folder / "test"]
    if not (teacher := dict(given.split("=", 1) for given in options.teacher).get(name)):
        teacher, tuning = folder / "teacher", case.tuning * minutes
        spent = measure([*TILMACH, "train", *data, "--model", T5_SMALL, "--minutes", tuning, "-o", teacher, "--json"])[
            "wall"
        ]
        minutes = round(minutes - tuning - 0.04 * minutes, 2)  # The rest is for the teacher's scores.
    student, export = folder / "student", folder / "export"
    more = [
        "--test",
        folder / "news",
        "--text",
        DATA.parent / "mono" / case.text,
        "--minutes",
        minutes,
        *options.options.split(),
    ]
    made = measure([*TILMACH, "distill", teacher, *data, *more, "-o", student, "--json"])
    print(
        f"{name}: {spent / 60:.1f} min for the teacher, {made['wall'] / 60:.1f} of {minutes} to distil; {made['pairs']}"
    )
    for kind, test in zip(("in domain", "news"), made["tests"], strict=True):
        first, second = test["systems"][:2]
        scores = ", ".join(
            f"{m} {second[m]:.1f} of {first[m]:.1f} ({second[m] / max(first[m], 1e-9):.1%})" for m in ("bleu", "chrf")
        )
        print(f"  {kind}: {scores}", flush=True)
    if not export.exists():
        tilmach.export(student, format="ctranslate2", output=export)
    size = sum(file.stat().st_size for file in export.rglob("*") if file.is_file())
    print(f"  {made['parameters']:,} parameters; exported, {size / 1e6:.1f} MB")
    inside = [sys.executable, __file__, "--inside", teacher, student, folder / f"test.{source}"]
    rates = measure([*inside, export], OMP_NUM_THREADS="1", NUMBA_NUM_THREADS="1")
    rates |= {f"{name} on all": rate for name, rate in measure(inside).items()}
    rates["peer"] = max(rates["ctranslate2"], rates["scoring"])
    for title, ours, theirs in (
        ("against the teacher, both with their defaults", "student", "teacher"),
        ("the same on all cores", "student on all", "teacher on all"),
        ("against CTranslate2, both from tokens to tokens", "search", "peer"),
        ("against CTranslate2, ours from text to text with the guards", "student", "peer"),
    ):
        print(f"  {title}: {rates[ours]:,.0f}/s to {rates[theirs]:,.0f}/s, {rates[ours] / rates[theirs]:.2f}x")
    print(f"  copied without the guards: {rates['copied']}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--teacher", action="append", default=[], metavar="CASE=RUN")
    parser.add_argument("--keep", type=Path, help="a folder for the runs, from which a repeated command resumes")
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--lines", type=int, default=1000, help="of the test set")
    parser.add_argument("--options", default="", help="more for distill, as in --options='--size small'")
    parser.add_argument("--inside", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        print(json.dumps(speeds(*arguments.inside)))
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        for each in arguments.cases:
            run(each, arguments, Path(arguments.keep or scratch, each))
