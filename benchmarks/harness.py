"""What the benchmarks share: data, full-size stand-ins, and measured subprocesses."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from tilmach.base.files import cache_folder
from tilmach.text.lines import read_lines

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("TILMACH_DATA", ROOT.parent / "shared" / "data")) / "parallel"
WORK = cache_folder() / "benchmarks"
T5_SMALL = "google-t5/t5-small"
TILMACH = [sys.executable, "-m", "tilmach"]


def lines(name):
    return list(read_lines(DATA / name))


def parallel_text_parser(description, lines):
    """The arguments of a benchmark that translates the first `lines` of a file and scores the result."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sources", type=Path)
    parser.add_argument("references", type=Path)
    parser.add_argument("--model", default=T5_SMALL)
    parser.add_argument("--from", dest="source", default="en")
    parser.add_argument("--to", dest="target", default="de")
    parser.add_argument("--lines", type=int, default=lines)
    return parser


def full_size(family):
    """A checkpoint with the real model's shape and random weights."""
    folder = WORK / family
    if not folder.exists():
        # In a process of its own, or its memory would count towards every later child's peak.
        script = f"import standins; standins.build({family!r}, {f'{folder}.partial'!r}, full_size=True)"
        subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests", check=True)
        Path(f"{folder}.partial").rename(folder)
    return str(folder)


def measure(command, **environment):
    """Run a command that prints JSON, and return that with its wall time and peak resident memory."""
    started = time.perf_counter()
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=os.environ | environment)
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command} failed.")
    return json.loads(output) | {"wall": time.perf_counter() - started, "gib": usage.ru_maxrss / 2**20}


def peer(script, python=sys.executable, environment=None, **job):
    return measure([python, ROOT / "benchmarks" / "peers" / script, json.dumps(job)], **(environment or {}))
