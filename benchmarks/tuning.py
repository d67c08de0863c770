"""Two minutes of t5-small on Multi30k, with and without `--trim`: gain, speed and the cost out of domain.

Usage: python benchmarks/tuning.py [--minutes 2] [--keep FOLDER]
"""

import argparse
import tempfile
import time
from pathlib import Path

from harness import DATA, T5_SMALL, TILMACH, lines, measure

from tilmach import load_translator
from tilmach.metrics.scores import score_texts


def decode(model, source, reference, count):
    """Sentences a second, BLEU and chrF++."""
    translator, texts = load_translator(model, "en", "de"), lines(source)[:count]
    translator.translate(texts[:8])
    started = time.perf_counter()
    outputs = translator.translate(texts)
    speed = len(texts) / (time.perf_counter() - started)
    scores = score_texts(outputs, [lines(reference)[:count]], translator.direction.target, ["bleu", "chrf"])
    return f"{speed:.0f}/s, BLEU {scores['bleu'].value:.2f}, chrF++ {scores['chrf'].value:.2f}"


def report(name, model):
    print(f"  {name}, test 2016: {decode(model, *(f'multi30k/test_2016_flickr.{c}.gz' for c in ('en', 'de')), 1000)}")
    ntrex = (f"ntrex128/newstest2019-{part}.txt.gz" for part in ("src.eng", "ref.deu"))
    print(f"  {name}, NTREX: {decode(model, *ntrex, 1000)}", flush=True)


def train(run, *options):
    corpora = [DATA / "multi30k" / name for name in ("train", "val", "test_2016_flickr")]
    command = [*TILMACH, "train", corpora[0], "--dev", corpora[1], "--test", corpora[2], "--from", "en", "--to", "de"]
    found = measure([*command, "--model", T5_SMALL, "-o", run, "--json", *options])
    curve = ", ".join(f"{point['chrf']:.1f} at {point['seconds']:.0f} s" for point in found["validations"])
    print(
        f"{' '.join(map(str, options))}: BLEU {found['scores']['untuned']['bleu']:.2f} to "
        f"{found['scores']['tuned']['bleu']:.2f}, {found['target_tokens_per_second']:,.0f} tokens/s, "
        f"{found['steps']} steps, {found['output_vocabulary']:,} output tokens; dev chrF++ {curve}"
    )
    return found["steps"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        steps = train(folder / "whole", "--minutes", arguments.minutes)
        report("base model", T5_SMALL)
        report("run", folder / "whole")
        train(folder / "trimmed", "--trim", "--steps", steps)
        report("trimmed run", folder / "trimmed")
