"""`tilmach train` beside transformers and PEFT, in target tokens a second and peak memory.

Usage: python benchmarks/training.py [t5:lora t5:full mbart:lora ...] [--device cuda] [--seconds 20]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from harness import T5_SMALL, TILMACH, full_size, lines, measure, peer

from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.kernels.cpu.processor import HAS_BFLOAT16
from tilmach.text.languages import parse_language

# The peer gets the same allocator settings that Tilmach gives itself, and is also tried without them.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str((1 << 31) - 1)}
CORPORA = {"t5": "multi30k/train.{}.gz", "mbart": "wmt-newstest/de-en/newstest2014.{}.gz"}
# Dropout as the peer has it. By default a first epoch has none, which is faster.
SETTINGS = "dropout = 0.1\nlabel_smoothing = 0.1\nvalidate_every = 100000\nbeam = 1\n[held_out]\ndev = 2\ntest = 2\n"
PEER_BATCHES = {"cpu": (512, 1024, 2048), "cuda": (8192, 16384)}


def compare(shape, method, options, folder):
    model = T5_SMALL if shape == "t5" else full_size("mbart-50-mmt")
    sources, targets = (lines(CORPORA[shape].format(language)) for language in ("en", "de"))
    direction = open_checkpoint(model).tokenizer().direction(parse_language("en"), parse_language("de"))
    encoded = zip(direction.encode_sources(sources), direction.encode_targets(targets), strict=True)
    (folder / "pairs.json").write_text(json.dumps(list(encoded)))
    for language, texts in (("en", sources), ("de", targets)):
        (folder / f"corpus.{language}").write_text("\n".join(texts) + "\n", encoding="utf-8")
    # On a GPU, the batch that a corpus of usual size gets; this one is so small that it would get less.
    batch = "batch_tokens = 8192\n" * (options.device == "cuda")
    (folder / "settings.toml").write_text(batch + SETTINGS)

    ours = measure(
        [
            *(*TILMACH, "train", folder / "corpus", "--from", "en", "--to", "de", "-o", folder / "run"),
            *("--model", model, "--method", method, "--minutes", options.seconds / 60, "--json"),
            *("--device", options.device, "--config", folder / "settings.toml"),
        ]
    )
    speed = ours["target_tokens_per_second"]
    if options.device == "cuda":
        ours["gib"] = ours["peak_gpu_bytes"] / 2**30
    print(f"{shape} {method}: Tilmach {speed:,.0f} tokens/s, {ours['gib']:.1f} GiB", end=", ")
    print(f"first step after {ours['seconds_to_first_step']:.1f} s", flush=True)

    python = options.adapters_python if method == "lora+bottleneck" else sys.executable
    peer_method = "lora" if method == "foldable" else method  # PEFT has no adapters that widen the FFN.
    job = {"model": model, "method": peer_method, "device": options.device, "seconds": options.seconds}
    job["bf16"] = options.device == "cuda" or HAS_BFLOAT16  # Emulated, it is many times slower than float32.
    tried = {}

    def attempt(batch, keep_memory):
        environment = KEEP_MEMORY if keep_memory else {}
        found = peer("train.py", python, environment, **job, pairs=str(folder / "pairs.json"), batch_tokens=batch)
        tried[batch, keep_memory] = found["target_tokens_per_second"]
        found["gib"] = found["gpu_gib"] or found["gib"]
        label = f"batch {batch}{', allocator tuned' * keep_memory}"
        print(f"  peer, {label}: {tried[batch, keep_memory]:,.0f} tokens/s, {found['gib']:.1f} GiB", flush=True)

    for batch in options.peer_batch or PEER_BATCHES[options.device]:
        attempt(batch, options.device == "cpu")
    if options.device == "cpu":
        attempt(max(tried, key=tried.get)[0], False)
    print(f"  ratio to the best: {speed / max(tried.values()):.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=["t5:lora", "t5:full", "mbart:lora"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--peer-batch", type=int, action="append")
    parser.add_argument("--adapters-python", help="an interpreter with `adapters`, for lora+bottleneck")
    arguments = parser.parse_args()
    for row in arguments.rows:
        with tempfile.TemporaryDirectory() as scratch:
            compare(*row.split(":"), arguments, Path(scratch))
