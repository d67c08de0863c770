"""Peak memory of a file job as its input grows. The search only copies, so no model's memory hides a leak.

python benchmarks/streaming.py
"""

import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tilmach import translate
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.search.settings import Hypothesis
from tilmach.text.languages import parse_language
from tilmach.translation.translator import Translator


class Copier:
    def __init__(self, direction):
        self.own = slice(len(direction.source_frame.head), -len(direction.source_frame.tail))

    def search(self, requests, settings):
        return [[Hypothesis(request.source[self.own], 0.0, False)] for request in requests]


def main():
    direction = open_checkpoint("google-t5/t5-small").tokenizer().direction(*map(parse_language, ("en", "de")))
    translator = Translator(Copier(direction), direction, "copier")
    with TemporaryDirectory() as folder:
        file = Path(folder, "in.txt")
        for lines in 1_000, 10_000, 100_000, 1_000_000:
            with file.open("w") as text:
                text.writelines(f"The river at gauge {n} rose slowly during the night.\n" for n in range(lines))
            start = time.process_time()
            translate(translator, file, output=Path(folder, "out.txt"))
            each = 1e6 * (time.process_time() - start) / lines
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in KiB
            print(f"{lines:>9,} lines: peak {peak:.0f} MiB, {each:.0f} µs of processor time a line", flush=True)


if __name__ == "__main__":
    main()
