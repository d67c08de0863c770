"""CPU time to index a large translation memory, to open it again, and to look a segment up.

python benchmarks/memory.py [ENTRIES]
"""

import os
import random
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import lines

from tilmach.formats.document import Unit
from tilmach.text.languages import parse_language
from tilmach.translation.memory import Memory


def timed(label, work, count=1):
    start = time.process_time()
    result = work()
    print(f"{label}: {(time.process_time() - start) / count * 1000:,.2f} ms", flush=True)
    return result


draw, size = random.Random(0), int(sys.argv[1]) if sys.argv[1:] else 1_000_000
real = [line.split() for line in lines("tatoeba-tr-en/train.en.gz") + lines("wmt-newstest/de-en/newstest2014.en.gz")]
# Half of one real sentence and half of another keep the frequencies of words.
halves = ((draw.choice(real), draw.choice(real)) for _ in range(size))
sources = [" ".join(a[: len(a) // 2 + 1] + b[len(b) // 2 :]) for a, b in halves]
with TemporaryDirectory() as folder:
    os.environ["TILMACH_CACHE"] = folder
    (file := Path(folder, "memory.tsv")).write_text(
        "en\tde\n" + "".join(f"{s}\t{s.upper()}\n" for s in sources), "utf-8"
    )
    empty = Memory(parse_language("en"), parse_language("de"))
    timed("first start", lambda: empty.with_corpus(file))
    memory = timed("second start", lambda: empty.with_corpus(file))
    print(f"index: {sum(f.stat().st_size for f in Path(folder).rglob('*.sqlite')) / 1e6:.0f} MB")
    exact = [Unit(text, 0) for text in draw.sample([text for text in sources if len(text) > 30], 200)]
    near = [Unit("Well " + unit.text.partition(" ")[2], 0) for unit in exact]
    timed("exact match", lambda: list(map(memory.recall, exact)), len(exact))
    found = timed("suggestion", lambda: list(map(memory.suggest, near)), len(near))
    print(f"{sum(map(bool, found))} of {len(near)} sentences with another first word got a suggestion")
