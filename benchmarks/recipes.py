"""Ways to train from scratch, at equal cost, scored on dev alone. Those that Tilmach lacks are patched in here.

Usage: python benchmarks/recipes.py [ARM...] [--corpus en-de es-bzd] [--seeds 3] (--minutes N | --steps N) [--jobs N]

An arm is one of `ARMS`, several joined by `+`, or a line of TOML. With --steps, `consistency` gets half as many.
"""

import argparse
import json
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np
from defaults import CORPORA
from harness import DATA, measure

SETTINGS = {
    "default": {},
    "fixed-dropout": {"dropout": 0.3, "label_smoothing": 0.1},
    "adamw": {"optimiser": "adamw"},
}
ARMS = [*SETTINGS, "subwords", "consistency", "both-first"]
SPLIT_RATE, CUT_RATE, PAD = 0.1, 0.05, 1


def sample_subwords(run):
    """BPE-dropout at its last two merges: a subword is sometimes given as the two that it was made of."""
    from tilmach.training.batches import Batches, Update
    from tilmach.training.token_cache import TokenStore

    halves, draw = {}, Batches.update

    def split(store, random):
        table = halves["table"]
        chosen = (table[store.tokens, 0] > 0) & (random.random(len(store.tokens)) < SPLIT_RATE)
        pairs = np.where(chosen[:, None], table[store.tokens], store.tokens[:, None])
        tokens = pairs[np.stack([np.ones_like(chosen), chosen], 1)].astype(store.tokens.dtype)
        return TokenStore(tokens, store.lengths + np.add.reduceat(chosen.astype(np.int64), store.offsets[: len(store)]))

    def update(batches, step):
        if not halves:
            model = json.loads(next(run.rglob("tokenizer.json")).read_bytes())["model"]
            rows, halves["table"] = model["vocab"], np.zeros((len(model["vocab"]) + 100, 2), np.int64)
            for left, right in model["merges"][::-1]:
                halves["table"][rows[left + right]] = rows[left], rows[right]
        random = np.random.default_rng(step)
        return Update(*(split(split(store, random), random) for store in draw(batches, step)))

    Batches.update = update


def add_consistency():
    """SimCut: a second pass, with some tokens blanked, is drawn towards the first, as a mixture's routes are."""
    import torch

    from tilmach.model.seq2seq import Seq2Seq
    from tilmach.training.learner import Learner

    backward, forward, passes = Learner._backward, Seq2Seq.forward, [0]

    def cut(packed):
        blanked = torch.rand(len(packed.tokens), device=packed.tokens.device) < CUT_RATE
        return replace(packed, tokens=packed.tokens.masked_fill(blanked, PAD))

    def twice(learner, batch, share):
        learner.routes = 2
        return backward(learner, batch, share)

    def second_is_cut(model, ops, batch):
        passes[0] += model.training
        if model.training and passes[0] % 2 == 0:
            batch = replace(batch, source=cut(batch.source), target=cut(batch.target))
        return forward(model, ops, batch)

    Learner._backward, Seq2Seq.forward = twice, second_is_cut


def train(arm, corpus, seed, budget, more, folder):
    """Runs in a process of its own, for the patches' sake."""
    import tilmach
    from tilmach.checkpoints.run_folder import RunFolder

    (pairs, dev, _), (source, target), parts = CORPORA[corpus], corpus.split("-"), arm.split("+")
    settings = {
        "model": "scratch",
        "source": source,
        "target": target,
        "seed": seed,
        "beam": 1,
        "held_out": {"test": 2},
    }
    settings |= {"dev": DATA / dev} if dev else {}
    for part in *more, *parts:
        settings |= tomllib.loads(part) if "=" in part else SETTINGS.get(part, {})
    halved, run = (
        {unit: amount / 2 if unit == "minutes" else amount // 2 for unit, amount in budget.items()},
        folder / "a",
    )
    if "subwords" in parts:
        sample_subwords(run)
    if "consistency" in parts:
        add_consistency()
        budget = halved if "steps" in budget else budget
    if "both-first" in parts:
        tilmach.train(DATA / pairs, output=run, both_ways=True, **settings, **halved)
        settings["model"], run, budget = str(run), folder / "b", halved
    summary = tilmach.train(DATA / pairs, output=run, **settings, **budget)
    best, unaveraged = RunFolder(run).read_weights()[1]["chrf"], max(each["chrf"] for each in summary.validations)
    print(json.dumps({"chrf": best, "averaging": best - unaveraged, "epochs": summary.epochs}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("arms", nargs="*", default=ARMS)
    parser.add_argument("--corpus", nargs="+", choices=CORPORA, default=["en-de", "es-bzd"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--set", action="append", default=[], help="a line of TOML for every arm")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, of one thread each")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(train(*json.loads(options.inside), Path(scratch)))

    def score(seed, corpus, arm):
        budget = {"steps": options.steps} if options.steps else {"minutes": options.minutes}
        job = json.dumps([arm, corpus, seed, budget, options.set])
        found = measure([sys.executable, __file__, "--inside", job], OMP_NUM_THREADS="1")
        print(f"{corpus} {arm}, seed {seed}: {found['chrf']:.2f} after {found['epochs']:.1f} epochs", flush=True)
        return found["chrf"], found["averaging"]

    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = {job: pool.submit(score, *job) for job in product(range(options.seeds), options.corpus, options.arms)}
    for corpus, arm in product(options.corpus, options.arms):
        scores, gains = zip(*(jobs[seed, corpus, arm].result() for seed in range(options.seeds)), strict=True)
        spread = f"{fmean(scores):.1f} ({min(scores):.1f} to {max(scores):.1f})"
        print(f"{corpus} {arm}: dev chrF++ {spread}, of which {fmean(gains):.2f} from averaging")
