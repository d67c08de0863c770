"""Quality on new languages and from scratch. Test sets are thinned to about 1,000 evenly spaced pairs.

Usage: python benchmarks/languages.py ROW... --minutes N [-o FOLDER]
"""

import argparse
import html
import json
import logging
import re
import tempfile
from pathlib import Path

import sacrebleu
from harness import DATA, T5_SMALL, lines

import tilmach
from tilmach.corpus.reading import open_corpus
from tilmach.text.languages import parse_language

SCRATCH = {"model": "scratch"}
ROWS = {
    "letters": ("tatoeba-tr-en", "en", "tr", {"model": T5_SMALL}),
    "no-letters": ("tatoeba-tr-en", "en", "tr", {"model": T5_SMALL, "add_letters": False}),
    "en-de": ("multi30k", "en", "de", SCRATCH),
    "kk-ru": ("software-kk-ru", "kk", "ru", SCRATCH),
    "ru-tt": ("mediawiki-ru-tt", "ru", "tt", SCRATCH),
    "en-gu": ("software-en-gu", "en", "gu", SCRATCH),
    "tr-en": ("tatoeba-tr-en", "tr", "en", SCRATCH),
}


def tokenised(text):
    """As Moses made Multi30k's lower-cased reference. It gives 999 of those 1,000 lines from the plain ones."""
    text = re.sub("[„“”]", '"', text.lower()).replace("\N{EN DASH}", "-")
    return " ".join(re.findall(r"\w+(?:[-.]\w+|(?<=\d),\d+)*-?(?:\.(?= \w))?|\S", text))


def run(row, minutes, folder):
    name, source, target, settings = ROWS[row]
    folder.mkdir(parents=True, exist_ok=True)
    dev, test = ("val", "test_2016_flickr") if name == "multi30k" else ("dev", "test")
    pairs = list(open_corpus(DATA / name / test, parse_language(source), parse_language(target)))
    records = ({"translation": {source: pair.source, target: pair.target}} for pair in pairs[:: -(-len(pairs) // 1000)])
    (folder / "test.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    summary = tilmach.train(
        DATA / name / "train", dev=DATA / name / dev, test=folder / "test.jsonl", output=folder / "run",
        source=source, target=target, minutes=minutes, **settings,
    )  # fmt: skip
    outputs, references = (
        (folder / "run" / f"test.{source}-{target}.{part}.txt").read_text(encoding="utf-8").splitlines()
        for part in ("tuned", "reference")
    )
    lower_cased = sacrebleu.corpus_bleu(outputs, [references], lowercase=True).score
    print(f"{row}: {summary.steps} steps, {summary.epochs:.1f} epochs, {len(outputs)} test pairs")
    print(f"  untuned {summary.scores.untuned}\n  tuned {summary.scores.tuned}; lower-cased BLEU {lower_cased:.2f}")
    if row == "en-de":
        published = list(map(html.unescape, lines(f"{name}/{test}.lc.norm.tok.de.gz")))
        bleu = sacrebleu.corpus_bleu(list(map(tokenised, outputs)), [published], tokenize="none", force=True)
        print(f"  against the tokenised, lower-cased reference: {bleu}")
    if target == "tr":
        counts = [sum(bool(re.search("[ığİ]", line)) for line in texts) for texts in (outputs, references)]
        print("  {} outputs and {} references have ı, ğ or İ".format(*counts))
    print(*(f"  {output}" for output in outputs[:: len(outputs) // 4]), sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", choices=ROWS)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("-o", "--output", type=Path, help="a folder for the runs; a repeated command resumes")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    for chosen in options.rows:
        with tempfile.TemporaryDirectory() as scratch:
            run(chosen, options.minutes, Path(options.output or scratch, chosen))
