"""Choosing the old rows that a new row starts from."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import count

import xxhash
from anyascii import anyascii

from tilmach.tokenizer.extension import Start
from tilmach.tokenizer.subwords import JOINERS, SPACE

# The share of two unrelated rows, which sets ş apart from s. A code should act as its relative does.
_PIECE_NOISE, _CODE_NOISE = 0.3, 0.02
_SIMILAR_CHARACTERS = 8


class FirstRows:
    """For one table, whose rows have these `names`."""

    def __init__(self, names: Sequence[str]) -> None:
        self.rows = {name: row for row, name in enumerate(names) if name}
        self._text_rows = list(self.rows.values())
        self._given: set[Start] = set()
        self._spelling = cache(self._spelling_of)

    def for_code(self, token: str, relative: int) -> Start:
        return self._with_noise([relative], _CODE_NOISE, token, token)

    def for_piece(self, text: str) -> Start:
        new = "".join(sorted(set(text) - self.rows.keys()))
        spelt = "".join(map(self._spelling, text))
        rows = list(self._cut(spelt)) if spelt.strip(SPACE) or text in JOINERS else []
        return self._with_noise(rows or self._similar(text[-1]), _PIECE_NOISE, new, text)

    def _with_noise(self, rows: list[int], noise: float, new_letters: str, name: str) -> Start:
        """Pieces with the same new letters share one of the two unrelated rows."""
        for attempt in count():
            shares: defaultdict[int, float] = defaultdict(float)
            for row in rows:
                shares[row] += (1 - noise) / len(rows)
            for key in (f"{attempt} {new_letters}", f"{name} {attempt}"):
                pick = xxhash.xxh3_64_intdigest(key.encode()) % len(self._text_rows)
                shares[self._text_rows[pick]] += noise / 2
            start = tuple(sorted((row, round(share, 6)) for row, share in shares.items()))
            if len(start) > 1 and start not in self._given:
                break
        self._given.add(start)
        return start

    def _spelling_of(self, character: str) -> str:
        return next((form for form in _look_alikes(character) if form and all(c in self.rows for c in form)), "")

    def _cut(self, text: str) -> Iterator[int]:
        while text:
            length = next(n for n in range(len(text), 0, -1) if text[:n] in self.rows)
            yield self.rows[text[:length]]
            text = text[length:]

    @cached_property
    def _characters(self) -> list[tuple[str, str]]:
        return [(name, unicodedata.category(name)) for name in self.rows if len(name) == 1]

    def _similar(self, character: str) -> list[int]:
        """The nearest in Unicode of the same kind, which are mostly of the same script."""
        kind = unicodedata.category(character)
        ranked = sorted(
            (other[0] != kind[0], other != kind, abs(ord(name) - ord(character)), self.rows[name])
            for name, other in self._characters
        )
        return [row for *_, row in ranked[:_SIMILAR_CHARACTERS]]


def _look_alikes(character: str) -> Iterator[str]:
    """The best first: җ for Җ, s for ş, к for ҡ, k for ક."""
    yield SPACE if character in JOINERS else character  # The model has only ever seen a space there.
    yield character.swapcase() if character.isupper() else ""
    yield "".join(c for c in unicodedata.normalize("NFKD", character) if not unicodedata.combining(c))
    script, letter, name = unicodedata.name(character, "").partition(" WITH ")[0].partition(" LETTER ")
    if letter:
        with suppress(KeyError):
            yield unicodedata.lookup(f"{script}{letter}{name.split()[-1]}")
    yield anyascii(character)
    yield anyascii(character).lower()
