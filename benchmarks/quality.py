"""What the default decoding costs in chrF++ against plain float32 beam search, on real weights.

Usage: python benchmarks/quality.py [--run RUN] [--sentences 400]      (RUN: an English to German run)
"""

import argparse
import functools

from harness import DATA, T5_SMALL, lines

from tilmach import load_translator
from tilmach.corpus.reading import open_corpus
from tilmach.metrics.scores import score_texts
from tilmach.text.languages import parse_language

NEWS = {"de": "wmt-newstest/de-en/newstest2014.{}.gz", "ro": "wmt-newstest/ro-en/newstest2016.{}.gz"}


def test_sets(source, target, count):
    other = target if source == "en" else source
    news = list(zip(*(lines(NEWS[other].format(code)) for code in (source, target)), strict=True))
    catalogue = DATA.parent / "formats" / "po" / f"django.{other}.po"
    interface = [pair[:2] for pair in open_corpus(catalogue, parse_language(source), parse_language(target))]
    return {"news": news[:: len(news) // count][:count], "interface strings": interface}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run")
    parser.add_argument("--sentences", type=int, default=400, help="of news; flan-t5-base gets half as many")
    options = parser.parse_args()
    rows = [(T5_SMALL, "en", "de", 1), (T5_SMALL, "en", "ro", 1), ("google/flan-t5-base", "de", "en", 2)]
    for model, source, target, divisor in rows + [(options.run, "en", "de", 1)] * bool(options.run):
        load = functools.partial(load_translator, model, source, target)
        translators = load(precision="float32"), load()
        for name, pairs in test_sets(source, target, options.sentences // divisor).items():
            texts, references = zip(*pairs, strict=True)
            outputs = [translator.translate(texts) for translator in translators]
            exact, fast = (
                score_texts(o, [references], parse_language(target), ["chrf"])["chrf"].value for o in outputs
            )
            same = sum(a == b for a, b in zip(*outputs, strict=True)) / len(pairs)
            print(
                f"{model} {source}-{target}, {len(pairs)} {name}: float32 {exact:.2f}, default {fast:.2f} "
                f"({fast - exact:+.2f}), {same:.0%} identical",
                flush=True,
            )
