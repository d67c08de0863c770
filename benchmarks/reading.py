"""Time reading a large corpus in each streaming format, and report the memory it takes.

python benchmarks/reading.py CORPUS --from en --to de --pairs 1000000 [--format tsv ...]

The corpus is repeated up to the wanted size. Each format is read in a process of its own.
"""

import argparse
import multiprocessing
import resource
import time
from collections import deque
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from tilmach.corpus.reading import open_corpus
from tilmach.corpus.writing import corpus_writer
from tilmach.text.languages import Language, parse_language


def read(path: Path, source: Language, target: Language, pairs: int) -> None:
    start = time.perf_counter()
    deque(open_corpus(path, source, target).rows(), maxlen=0)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts KiB
    print(f"{path.suffix[1:]:8}{seconds:7.2f} s{pairs / seconds:12,.0f} pairs/s{peak:6.0f} MiB", flush=True)


def write(corpus: str, path: Path, source: Language, target: Language, pairs: int) -> None:
    with corpus_writer(path, source, target) as add:
        for pair in islice(cycle(open_corpus(corpus, source, target)), pairs):
            add(pair.source, pair.target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--from", dest="source", type=parse_language, required=True)
    parser.add_argument("--to", dest="target", type=parse_language, required=True)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    parser.add_argument("--format", action="append")
    options = parser.parse_args()
    for kind in options.format or ["lines", "tsv", "csv", "jsonl", "json", "parquet", "tmx"]:
        with TemporaryDirectory() as folder:
            job = Path(folder, f"corpus.{kind}"), options.source, options.target, options.pairs
            for step, arguments in (write, (options.corpus, *job)), (read, job):
                process = multiprocessing.get_context("spawn").Process(target=step, args=arguments)
                process.start()
                process.join()


if __name__ == "__main__":
    main()
