"""Large corpora made from real sentences, and the time and memory of a command that works on them."""

import gzip
import random
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def read_lines(path: Path) -> list[str]:
    with gzip.open(path, "rt", encoding="utf-8", newline="\n") as file:
        return [line.strip() for line in file]


def recombine(data: Path, count: int, prefix: Path) -> None:
    """Write `count` English-German pairs, each two Multi30k or news pairs joined: 27 words a side."""
    stems = data / "parallel/multi30k/train", data / "parallel/wmt-newstest/de-en/newstest2014"
    for code in "en", "de":
        lines = [line for stem in stems for line in read_lines(Path(f"{stem}.{code}.gz"))]
        draw = random.Random(0).randrange
        with Path(f"{prefix}.{code}").open("w", encoding="utf-8") as file:
            file.writelines(f"{lines[draw(len(lines))]} {lines[draw(len(lines))]}\n" for _ in range(count))


def run_measured(command: Sequence[str | Path], env: dict[str, str] | None = None) -> tuple[float, float]:
    """Seconds from start to exit, and the peak resident MiB of the command and its children together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, env=env, stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
        with suppress(psutil.TimeoutExpired):
            if status := process.wait(0.05):
                raise subprocess.CalledProcessError(status, command)
            return time.perf_counter() - start, peak / 2**20
