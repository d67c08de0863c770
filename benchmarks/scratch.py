"""`tilmach train --model scratch` beside Joey NMT on the same network and tokens, in target tokens a second.

Usage: python benchmarks/scratch.py PYTHON [--device cuda] [--seconds 20], where PYTHON has `joeynmt` 2.3
"""

import argparse
import json
import tempfile
from pathlib import Path

from harness import TILMACH, lines, measure, peer
from training import KEEP_MEMORY

from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.text.languages import parse_language

PEER_BATCHES = {"cpu": (512, 1024, 2048, 4096), "cuda": (8192, 16384, 32768)}
# The filters are off so that both sides see the same pairs.
SETTINGS = "validate_every = 100000\nbeam = 1\nfilters = false\n[held_out]\ndev = 2\ntest = 2\n"


def compare(options, folder):
    texts = {language: lines(f"multi30k/train.{language}.gz") for language in ("en", "de")}
    for language, text in texts.items():
        (folder / f"corpus.{language}").write_text("\n".join(text) + "\n", encoding="utf-8")
    (folder / "settings.toml").write_text(SETTINGS)
    ours = measure(
        [
            *(*TILMACH, "train", folder / "corpus", "--from", "en", "--to", "de", "-o", folder / "run"),
            *("--model", "scratch", "--size", "tiny", "--minutes", options.seconds / 60, "--json"),
            *("--device", options.device, "--config", folder / "settings.toml"),
        ]
    )
    speed = ours["target_tokens_per_second"]
    print(f"Tilmach: {speed:,.0f} tokens/s, {ours['gib']:.1f} GiB", flush=True)

    base = RunFolder(folder / "run").scratch_base
    checkpoint = open_checkpoint(base)
    direction = checkpoint.tokenizer().direction(*map(parse_language, texts))
    encoded = zip(direction.encode_sources(texts["en"]), direction.encode_targets(texts["de"]), strict=True)
    (folder / "pairs.json").write_text(json.dumps(list(encoded)))
    job = {"config": str(base / "config.json"), "pairs": str(folder / "pairs.json")}
    job |= {"device": options.device, "seconds": options.seconds}
    tried = {}

    def attempt(batch, bf16, keep_memory):
        environment = KEEP_MEMORY if keep_memory else {}
        found = peer("joey.py", options.python, environment, **job, batch_tokens=batch, bf16=bf16)
        tried[batch, bf16, keep_memory] = found["target_tokens_per_second"]
        first, last = found["losses"]
        print(
            f"  Joey NMT, batch {batch}{', bf16' * bf16}{', allocator tuned' * keep_memory}: "
            f"{found['target_tokens_per_second']:,.0f} tokens/s, {found['gib']:.1f} GiB, "
            f"loss {first:.1f} to {last:.1f}",
            flush=True,
        )
        return found["parameters"]

    for batch in options.peer_batch or PEER_BATCHES[options.device]:
        attempt(batch, True, True)
    attempt(max(tried, key=tried.get)[0], False, True)
    theirs = attempt(*max(tried, key=tried.get)[:2], False)
    print(f"  ratio to the best: {speed / max(tried.values()):.2f}")
    # Only now, since a child's peak memory is never less than its parent's.
    count = sum(weight.numel() for weight in checkpoint.load_model().parameters())
    if count != theirs:
        raise SystemExit(f"The networks differ: {count:,} parameters against Joey NMT's {theirs:,}.")
    print(f"  both have {count:,} parameters")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--peer-batch", type=int, action="append")
    with tempfile.TemporaryDirectory() as scratch:
        compare(parser.parse_args(), Path(scratch))
