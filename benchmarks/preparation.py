"""Time and peak memory of preparing training data, and of starting again from the cache.

python benchmarks/preparation.py [PAIRS ...]     (10 million pairs need 12 GB of free disk space)
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from large_corpora import DATA, recombine, run_measured

PREPARE = """
import logging, sys
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.corpus.reading import open_corpus
from tilmach.text.languages import parse_language
from tilmach.training.data import prepare_data
from tilmach.training.data_settings import DataSettings

logging.disable()
languages = parse_language("en"), parse_language("de")
direction = open_checkpoint(sys.argv[2]).tokenizer().direction(*languages)
prepare_data(open_corpus(sys.argv[1], *languages), None, None, direction, DataSettings())
"""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--model", default="google-t5/t5-small")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        prefix, env = Path(folder, "corpus"), os.environ | {"TILMACH_CACHE": folder}
        command = [sys.executable, "-c", PREPARE, prefix, options.model]
        recombine(options.data, 100, prefix)
        run_measured(command, env)  # the first run after installing compiles the loops
        for count in options.pairs:
            recombine(options.data, count, prefix)
            (seconds, memory), (again, _) = run_measured(command, env), run_measured(command, env)
            print(f"{count:,} pairs: {seconds:.1f} s, peak {memory:,.0f} MiB; from the cache {again:.1f} s")
