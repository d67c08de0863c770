"""The one path from a corpus to its clean pairs, which `clean` writes and `train` tokenises."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import xxhash

from tilmach.corpus.chunks import chunked, map_in_order
from tilmach.corpus.corpus import Corpus, Pair, Skipped
from tilmach.corpus.filters.judge import Judge
from tilmach.corpus.hashes import Hashes, HashSet
from tilmach.corpus.ledger import DUPLICATE, SKIPPED, Ledger, Lookalike, Verdict
from tilmach.corpus.normalising import normalise
from tilmach.corpus.origin import marks_among
from tilmach.corpus.overlap import Overlap, overlap_verdicts
from tilmach.corpus.settings import CleaningSettings
from tilmach.errors import CorpusError
from tilmach.progress import progress_bar

SecondOpinion = Callable[[Sequence[Pair]], dict[int, Verdict]]
"""A slow filter, which sees only the pairs that all the others pass."""


class _Examined(NamedTuple):
    pairs: list[Pair]
    skipped: list[Skipped]
    verdicts: dict[int, Verdict]
    lookalikes: dict[int, Lookalike]
    hashes: Hashes


def read_held_out(given: Mapping[str, Corpus | None], ledger: Ledger) -> tuple[dict[str, list[Pair]], list[Overlap]]:
    """Read the dev and test sets that the user gave, as they are."""
    sets, overlaps = {}, []
    for name, corpus in given.items():
        if corpus is not None:
            sets[name] = ledger.read_given(name, corpus.rows())
            if not sets[name]:
                raise CorpusError(f"{corpus.name} holds no sentence pairs; give another --{name} set, or none.")
            overlaps.append(Overlap(name, sets[name], (corpus.source, corpus.target)))
    return sets, overlaps


def clean_chunks(
    corpus: Corpus,
    settings: CleaningSettings,
    ledger: Ledger,
    *,
    filters: bool = True,
    held_out: Sequence[Overlap] = (),
    second_opinion: SecondOpinion | None = None,
) -> Iterator[list[Pair]]:
    """Yield the pairs to keep, in order, and enter all other rows in the ledger.

    Without `filters`, only unreadable rows and pairs that overlap `held_out` are dropped.
    """
    chunks = chunked(corpus.rows())
    first = next(chunks, [])
    synthetic = any(marks_among(part.files) for part in corpus.parts)
    judge = Judge(corpus.source, corpus.target, settings, _sort_rows(first)[0], synthetic) if filters else None
    ledger.notes += judge.notes if judge else []
    seen = HashSet() if filters and settings.drop_duplicates else None

    def examine(rows: list[Pair | Skipped]) -> _Examined:
        pairs, skipped = _sort_rows(rows)
        verdicts, lookalikes = judge.judge(pairs) if judge else ({}, {})
        verdicts |= overlap_verdicts(held_out, pairs)
        # The side file shows dropped pairs as the user wrote them.
        rewritten = normalise(pairs, corpus.source, corpus.target, settings)
        if rewritten is not pairs:
            pairs = [pairs[i] if i in verdicts else pair for i, pair in enumerate(rewritten)]
        return _Examined(pairs, skipped, verdicts, lookalikes, _hash_pairs(pairs if seen else []))

    with progress_bar("Cleaning") as update:
        for pairs, skipped, verdicts, lookalikes, hashes in map_in_order(examine, chain([first], chunks)):
            ledger.read += len(pairs) + len(skipped)
            for row in skipped:
                ledger.drop(row, Verdict(SKIPPED, row.reason))
            if seen:
                passed = np.delete(np.arange(len(pairs)), list(verdicts))
                verdicts |= dict.fromkeys(passed[~seen.add(hashes[passed])].tolist(), Verdict(DUPLICATE))
            if second_opinion and (rest := [i for i in range(len(pairs)) if i not in verdicts]):
                verdicts |= {rest[i]: found for i, found in second_opinion([pairs[i] for i in rest]).items()}
            ledger.note_lookalikes([found for i, found in lookalikes.items() if i not in verdicts])
            update(None, f"{ledger.read:,} rows")
            if kept := ledger.keep(pairs, verdicts):
                yield kept
    if ledger.read == ledger.dropped[SKIPPED]:
        raise CorpusError(f"{corpus.name} holds no sentence pairs; give a corpus with text on both sides.")
    if ledger.read == ledger.dropped.total():
        raise CorpusError(
            f"Every pair of {corpus.name} would be dropped ({ledger.reasons()}); "
            "check the languages and the dev and test sets, or use `filters=False`."
        )


def _sort_rows(rows: list[Pair | Skipped]) -> tuple[list[Pair], list[Skipped]]:
    pairs = [row for row in rows if isinstance(row, Pair)]
    return pairs, [row for row in rows if isinstance(row, Skipped)] if len(pairs) < len(rows) else []


def _hash_pairs(pairs: list[Pair]) -> Hashes:
    digest = xxhash.xxh3_64_digest
    return np.frombuffer(b"".join([digest(f"{pair.source}\n{pair.target}".encode()) for pair in pairs]), np.int64)
