"""Two files with one sentence a line."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from tilmach.corpus.corpus import Row
from tilmach.corpus.formats.rows import Request, make_rows
from tilmach.errors import CorpusError
from tilmach.text.lines import line_batches


def read_aligned(source: Path, target: Path, request: Request) -> Iterator[Row]:
    return chain.from_iterable(_batches(source, target, request.encoding))


def _batches(source: Path, target: Path, encoding: str) -> Iterator[Iterable[Row]]:
    source_batches, target_batches = line_batches(source, encoding), line_batches(target, encoding)
    sources: list[str] = []
    targets: list[str] = []
    done = 0
    while True:
        sources, targets = sources or next(source_batches, []), targets or next(target_batches, [])
        size = min(len(sources), len(targets))
        if not size:
            break
        yield make_rows(sources[:size], targets[:size], str(source), range(done + 1, done + size + 1))
        sources, targets, done = sources[size:], targets[size:], done + size

    # Blank lines at the very end of one file shift nothing.
    counts, has_text = [done, done], False
    for side, rest in enumerate([chain([sources], source_batches), chain([targets], target_batches)]):
        for batch in rest:
            counts[side] += len(batch)
            has_text = has_text or any(map(str.strip, batch))
    if has_text:
        raise CorpusError(
            f"{source} has {counts[0]:,} lines but {target} has {counts[1]:,}; "
            "aligned files need one pair per line, so look for a missing line or a stray line break."
        )
