"""How well and how fast `align` links sentences.

python benchmarks/alignment.py SET... [--encoder none] [--model RUN] [--bertalign PYTHON]

Sets: textberg-dev, textberg, ntrex-tr, ntrex-tt, bribri, and a number of lines of news (repeated), such as 20000.
"""

import argparse
import json
import os
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import harness

sys.path.insert(0, str(harness.ROOT / "tests"))
from alignment_tools import damaged, read_links, strict_f1

TEXTBERG = harness.DATA.parent / "documents" / "textberg"
NTREX = "ntrex128/newstest2019-"


def pairs(first, second):
    return [(a.strip(), b.strip()) for a, b in zip(harness.lines(first), harness.lines(second), strict=True)]


def documents(name):
    """The two languages, and each document's sources, targets and links."""
    if name.startswith("textberg"):
        stems = [TEXTBERG / each for each in (["dev"] if name.endswith("dev") else [f"test{n}" for n in range(7)])]
        texts = [[harness.lines(f"{stem}.{code}") for code in ("de", "fr")] for stem in stems]
        return "de", "fr", [(*two, read_links(Path(f"{stem}.defr"))) for two, stem in zip(texts, stems, strict=True)]
    if name == "bribri":
        return "es", "bzd", [damaged(pairs("americasnlp-es-bzd/dev.es.gz", "americasnlp-es-bzd/dev.bzd.gz"))]
    if name.startswith("ntrex"):
        code = {"tr": "tur", "tt": "tat"}[name[-2:]]
        return "en", name[-2:], [damaged(pairs(f"{NTREX}src.eng.txt.gz", f"{NTREX}ref.{code}.txt.gz"))]
    found = pairs("wmt-newstest/de-en/newstest2014.en.gz", "wmt-newstest/de-en/newstest2014.de.gz")
    return "en", "de", [damaged(islice(cycle(found), int(name)))]


def run(name, options, folder):
    source, target, texts = documents(name)
    first, second, links = (folder / each for each in ("a.txt", "b.txt", "links"))
    command = [*harness.TILMACH, "align", first, second, "--from", source, "--to", target, "-o", folder / "out.tsv"]
    command += ["--lines", "--links", links, "--json", "--encoder", options.encoder]
    command += ["--model", options.model] if options.model else []
    if options.bertalign:
        command = [options.bertalign, harness.ROOT / "benchmarks/peers/bertalign_links.py", first, second, links]
    found, gold, kept, peak, started = [], [], [], 0, os.times()
    for number, (sources, targets, right) in enumerate(texts):
        for file, lines in (first, sources), (second, targets):
            file.write_text("\n".join(lines) + "\n", encoding="utf-8")
        summary = harness.measure(command)
        peak = max(peak, summary["gib"])
        found += [(number, *link) for link in read_links(links)]
        gold += [(number, *link) for link in right]
        if "links_file" in summary:
            for row in map(json.loads, harness.lines(summary["links_file"])):
                kept.append((number, *(tuple(n - 1 for n in row[f"{side}_lines"]) for side in ("source", "target"))))
    seconds = sum(os.times()[2:4]) - sum(started[2:4])
    right = f", {len(set(kept) & set(gold)) / len(kept):.1%} of {len(kept):,} written pairs right" if kept else ""
    print(f"{name}: strict F1 {strict_f1(found, gold):.3f}{right}; {seconds:.1f} CPU s, {peak:.2f} GiB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--encoder", default="auto")
    parser.add_argument("--model")
    parser.add_argument("--bertalign", metavar="PYTHON", help="Run this peer instead, in a Python that has it.")
    options = parser.parse_args()
    for name in options.sets:
        with tempfile.TemporaryDirectory() as folder:
            run(name, options, Path(folder))
