"""bertalign with its defaults, on two files with a sentence a line. Arguments: source, target, links to write."""

import sys
from pathlib import Path

from bertalign import Bertalign

source, target, links = map(Path, sys.argv[1:])
aligner = Bertalign(source.read_text("utf-8"), target.read_text("utf-8"), is_split=True)
aligner.align_sents()
links.write_text("".join(f"{list(map(int, a))}:{list(map(int, b))}\n" for a, b in aligner.result))
print("{}")
