"""Runs every benchmark that this machine can, one after another (`make bench`; over an hour on two cores).

Peers that need an environment of their own are included if a variable names them: OPUSFILTER (its command),
ADAPTERS_PYTHON and JOEY_PYTHON (their interpreters). TILMACH_DATA moves the data sets.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from harness import DATA


def commands(scratch):
    news, wmt22 = DATA / "wmt-newstest/de-en/newstest2014", DATA.parent / "system-outputs/wmt22"
    adapters = os.environ.get("ADAPTERS_PYTHON")
    yield ["training.py"]
    yield ["curves.py"]
    yield ["tuning.py", "--keep", scratch]
    yield ["forgetting.py"]
    yield ["decoding.py"]
    yield from (["threads.py", "--busy", programs] for programs in (0, 2))
    yield ["quality.py", "--run", scratch / "whole"]
    yield ["guards.py", f"{news}.en.gz", f"{news}.de.gz", "--to", "de"]
    yield from (["hard_texts.py", kind] for kind in ("long", "tags", "capitals"))
    yield ["false_flags.py"]
    yield ["terms.py", "--part", "test"]
    yield ["confidence.py"]
    yield ["memory.py"]
    yield ["rare_letters.py"]
    yield ["alignment.py", "textberg", "ntrex-tr", "ntrex-tt", "bribri"]
    yield ["encoders.py"]
    yield ["streaming.py"]
    yield ["preparation.py", 100_000, 1_000_000, 10_000_000]
    yield ["reading.py", DATA / "multi30k/train", "--from", "en", "--to", "de", "--pairs", 1_000_000]
    yield ["scoring.py", *wmt22.glob("*de-en.hyp.*"), "--ref", *wmt22.glob("*de-en.ref.A.*"), "--to", "en"]
    yield from (["cleaning.py", part] for part in ("drops", "noise", "noisy"))
    yield from (["serving.py", part] for part in ("load", "latency", "memory"))
    yield ["detection.py"]
    yield from (["backtranslation.py", part] for part in ("speed", "memory"))
    yield ["student_shapes.py"]
    yield ["distillation.py", "3000", "--minutes", 10]
    yield ["task_training.py"]
    yield ["commands.py"]
    if opusfilter := os.environ.get("OPUSFILTER"):
        yield ["cleaning.py", "speed", "--opusfilter", opusfilter]
    if joey := os.environ.get("JOEY_PYTHON"):
        yield ["scratch.py", joey]
    if adapters:
        yield ["against_adapters.py", adapters]
    if torch.cuda.is_available():
        rows = ["mbart:lora+bottleneck", "--adapters-python", adapters] if adapters else []
        yield ["training.py", "mbart:lora", "mbart:full", *rows, "--device", "cuda"]
        yield ["decoding.py", "mbart:5", "mbart:1", "--sentences", 2048, "--device", "cuda"]
        yield ["task_training.py", "--device", "cuda"]


if __name__ == "__main__":
    if not DATA.is_dir():
        sys.exit(f"The benchmarks need the data sets in {DATA.parent}; set TILMACH_DATA to their folder.")
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        for script, *arguments in commands(Path(folder)):
            print(f"\n== {script}", *arguments, flush=True)
            if subprocess.run([sys.executable, Path(__file__).with_name(script), *map(str, arguments)]).returncode:
                failed.append(script)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
