"""The loss curve, dev score and time of each arithmetic, on the same updates of t5-small with no dropout.

Usage: python benchmarks/curves.py [METHOD ...] [--steps 20]
"""

import argparse
import tempfile

from harness import DATA, T5_SMALL

import tilmach

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["lora+bottleneck", "full"])
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    for method in options.methods:
        for precision in ("float32", "bfloat16", "int8"):
            with tempfile.TemporaryDirectory() as run:
                summary = tilmach.train(
                    DATA / "multi30k/train", dev=DATA / "multi30k/val", output=run, source="en", target="de",
                    model=T5_SMALL, method=method, precision=precision, steps=options.steps, dropout=0,
                    validation_pairs=200, held_out={"test": 2}, beam=1,
                )  # fmt: skip
            losses, last = ", ".join(f"{loss:.3f}" for _, loss in summary.losses), summary.validations[-1]
            print(f"{method}, {precision}: loss {losses}; dev chrF++ {last['chrf']:.1f} after {last['seconds']:.1f} s")
