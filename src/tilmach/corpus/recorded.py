"""Dropping again what an earlier cleaning dropped, since a run must resume on the pairs that it began with."""

import json
from collections.abc import Sequence
from pathlib import Path

from tilmach.base.errors import InputError
from tilmach.corpus.corpus import Pair
from tilmach.corpus.ledger import DUPLICATE, SKIPPED, TOO_MANY_TOKENS, Verdict
from tilmach.corpus.overlap import OVERLAP

# These follow from the other pairs, and some come after the split, which would move if they came before it.
_FOUND_AGAIN = SKIPPED, DUPLICATE, OVERLAP, TOO_MANY_TOKENS


class RecordedVerdicts:
    """The filters' verdicts in a file of dropped rows. They go by text, so the corpus may have moved."""

    def __init__(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                self._verdicts = {
                    (row["source"], row["target"]): Verdict(row["reason"], row["detail"])
                    for row in map(json.loads, file)
                    if not row["reason"].startswith(_FOUND_AGAIN)
                }
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged; restore it from a copy, or start again in a new folder.") from None

    def of(self, pairs: Sequence[Pair]) -> dict[int, Verdict]:
        return {i: verdict for i, pair in enumerate(pairs) if (verdict := self._verdicts.get(pair[:2]))}
