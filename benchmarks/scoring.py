"""Time `tilmach score` beside the `sacrebleu` command, and check that their scores and intervals are equal.

python benchmarks/scoring.py SYSTEM SYSTEM... --ref FILE [--ref FILE] --to en
"""

import argparse
import json
import re
import subprocess
import sys
import time


def timed(*arguments: str) -> tuple[float, str]:
    start = time.perf_counter()
    output = subprocess.run([sys.executable, "-m", *arguments], check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - start, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="+", help="two or more files of translations")
    parser.add_argument("--ref", action="append", required=True)
    parser.add_argument("--to", default="en", help="zh, or a language written with spaces")
    parser.add_argument("--jobs", default="1", help="sacreBLEU's worker processes; 1 is its default")
    options = parser.parse_args()

    references = [f"--ref={name}" for name in options.ref]
    our_seconds, ours = timed("tilmach", "score", *options.systems, *references, "--to", options.to, "--json")
    chinese = ["-tok", "zh", "--ter-normalized", "--ter-asian-support"] if options.to == "zh" else []
    their_seconds, theirs = timed(
        *["sacrebleu", *options.ref, "-i", *options.systems, "-m", "bleu", "chrf", "ter", *chinese],
        *["--chrf-word-order", "2", "--paired-bs", "--paired-jobs", options.jobs, "-f", "text", "-w", "4"],
    )

    # sacreBLEU 2.6 cannot print a paired test as JSON beside NumPy 2, so its table is read.
    scores = iter(re.findall(r"([\d.]+) \([\d.]+ ± ([\d.]+)\)", theirs))
    gaps = {"score": 0.0, "interval": 0.0}
    print("     ", *(f"{key + ' (ours/theirs)':>23}" for key in gaps))
    for system in json.loads(ours)["systems"]:
        for metric, (low, high) in system["interval"].items():
            mine = system[metric], (high - low) / 2
            sides = list(zip(mine, map(float, next(scores)), strict=True))
            print(f"{metric:5}", *(f"{a:13.4f} /{b:8.4f}" for a, b in sides), system["name"])
            gaps = {key: max(gaps[key], abs(a - b)) for key, (a, b) in zip(gaps, sides, strict=True)}
    ratio = their_seconds / our_seconds
    print("Largest differences:", ", ".join(f"{key} {gap:.5f}" for key, gap in gaps.items()))
    print(f"tilmach {our_seconds:.2f} s, sacrebleu {their_seconds:.2f} s: {ratio:.1f} times")


if __name__ == "__main__":
    main()
