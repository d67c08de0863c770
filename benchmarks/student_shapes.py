"""Candidate students on Multi30k en-de, one core: search speed on random weights, then dev BLEU at equal CPU time.

Usage: python benchmarks/student_shapes.py [4+1:128:512:4000 ...] [--seconds 100] [--copying 0.1]
A shape is encoder+decoder layers, width, FFN width and subwords. With --seconds 0, nothing is trained.
"""

import argparse
import math
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import torch
from harness import lines

import tilmach
from tilmach.checkpoints import scratch
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.corpus.corpus import Pair
from tilmach.distillation.copying import copying_examples
from tilmach.model.hardware import choose_hardware
from tilmach.search.settings import Request, SearchSettings
from tilmach.text.languages import parse_language
from tilmach.training.job import train_recipe
from tilmach.training.recipe import Recipe
from tilmach.translation.loading import Translators

SHAPES = "4+1:128:512:4000 4+2:128:512:4000 4+1:192:768:4000 4+2:192:768:4000 6+2:256:1024:8000"
LANGUAGES = parse_language("en"), parse_language("de")
# Model-written, and in no training text.
UNSEEN = {
    "names": "Kowalczyk Nguyen Okonkwo Yilmaz Fitzgerald Bhattacharya Sigrid Tremblay Quispe Abernathy Zhukov Imogen",
    "numbers": "47 308 1984 7261 90210 553 86 41007 2719 664 123456 9035",
    "stand-ins": "X1 X2 X3 X4 X5 X7",
}
FRAMES = {
    "names": ["{} is sitting on a bench.", "A woman talks to {} in the park.", "Two dogs are running after {}."],
    "numbers": ["A man with the number {} is running.", "{} people are standing in a street.", "A bus from {} stops."],
}
FRAMES["stand-ins"] = FRAMES["names"] + FRAMES["numbers"] + ["X1 gives {} to a child.", "A boy and {} look at X1."]


def copied(translator, beam=1):
    """The share of unseen strings that the bare model writes out. The guards would mend or flag the others."""
    shares, direction = {}, translator.direction
    for kind, strings in UNSEEN.items():
        cases = [(frame.format(each), each) for frame in FRAMES[kind] for each in strings.split()]
        requests = [Request(source, 60) for source in direction.encode_sources([text for text, _ in cases])]
        found = direction.decode([row[0].tokens for row in translator.searcher.search(requests, SearchSettings(beam))])
        kept = [
            each in text.replace(".", " ").replace(",", " ").split()
            for (_, each), text in zip(cases, found, strict=True)
        ]
        shares[kind] = f"{sum(kept)}/{len(kept)}"
    return shares


def search_speed(pairs, dev, folder):
    scratch.write_scratch_checkpoint(folder, LANGUAGES, (text for pair in pairs for text in pair), "student", None, 0)
    base = open_checkpoint(folder)
    parameters = sum(weight.numel() for weight in base.load_model().parameters())
    translator = Translators.of_base(base, choose_hardware(base.spec, device="cpu")).between(*LANGUAGES)
    direction, seconds = translator.direction, []
    lengths = [len(target) - len(direction.prefix) for target in direction.encode_targets(dev[1])]
    requests = [Request(source, n, n) for source, n in zip(direction.encode_sources(dev[0]), lengths, strict=True)]
    for _ in range(2):
        started = time.process_time()
        translator.searcher.search(requests, SearchSettings(beam=1))
        seconds.append(time.process_time() - started)
    return f"{parameters / 1e6:.1f}M parameters, {len(requests) / min(seconds):,.0f} sentences/s"


def trained(pairs, dev, options, folder):
    sample = [Pair(*pair, "", 0) for pair in pairs[:20_000]]
    pairs = [*pairs, *copying_examples(sample, math.ceil(options.copying * len(pairs)), LANGUAGES, 0)]
    for name, columns in (("train", zip(*pairs, strict=True)), ("dev", dev), ("few", [side[:20] for side in dev])):
        for code, column in zip(("en", "de"), columns, strict=True):
            (folder / f"{name}.{code}").write_text("\n".join(column) + "\n", encoding="utf-8")
    how = {"minutes": options.seconds / 60, "beam": 1, "validate_every": 10**6, "filters": False, "device": "cpu"}
    recipe = Recipe(source="en", target="de", model="scratch", size="student", **how)
    with patch("tilmach.training.loop.time", monotonic=time.process_time):
        summary = train_recipe(recipe, str(folder / "train"), *[str(folder / "few")] * 2, folder / "run")
    translator = tilmach.load_translator(folder / "run", device="cpu")
    bleu = tilmach.score_texts(translator.translate(dev[0], beam=1), [dev[1]], LANGUAGES[1], ["bleu"])["bleu"].value
    return f"{summary.steps} updates, dev BLEU {bleu:.1f}, copied {copied(translator)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES.split())
    parser.add_argument("--seconds", type=float, default=100)
    parser.add_argument("--copying", type=float, default=0.1)
    options = parser.parse_args()
    torch.set_num_threads(1)
    pairs = list(zip(lines("multi30k/train.en.gz"), lines("multi30k/train.de.gz"), strict=True))
    dev = lines("multi30k/val.en.gz"), lines("multi30k/val.de.gz")
    for shape in options.shapes:
        layers, decoder, width, ffn, subwords = map(int, shape.replace("+", ":").split(":"))
        changed = {"layers": layers, "decoder_layers": decoder, "width": width, "ffn_width": ffn}
        changed["heads"] = 6 if width == 192 else 4
        scratch.SIZES["student"] = scratch.SIZES["student"]._replace(**changed, most_subwords=subwords)
        with tempfile.TemporaryDirectory() as folder:
            print(shape, search_speed(pairs, dev, Path(folder, "base")), flush=True)
            if options.seconds:
                print(shape, trained(pairs, dev, options, Path(folder)), flush=True)
