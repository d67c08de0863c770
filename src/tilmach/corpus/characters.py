"""Texts as arrays, and a table of what each character is, for compiled loops that run outside the GIL."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

# Kinds of character. Those from SYMBOL up carry meaning; punctuation and invisible ones are IGNORED.
IGNORED, SPACE, SYMBOL, DIGIT, MARK, LETTER, CAPITAL, IDEOGRAPH = range(8)
# The columns of `character_table()`.
KIND, SCRIPT, WIDTH, FOLDED = range(4)

# The first stands for every script not listed.
SCRIPTS = (
    "Zzzz", "Latn", "Cyrl", "Grek", "Armn", "Geor", "Hebr", "Arab", "Deva", "Beng", "Guru", "Gujr", "Orya",
    "Taml", "Telu", "Knda", "Mlym", "Sinh", "Thai", "Laoo", "Tibt", "Mymr", "Khmr", "Ethi", "Hani", "Hira",
    "Kana", "Hang",
)  # fmt: skip
# How much a character says, in tenths of a Latin letter.
LETTER_WIDTH = 10
_WIDTHS = {"Hani": 32, "Hang": 24, "Hira": 15, "Kana": 15, "Ethi": 17, "Hebr": 13, "Arab": 12}
_KINDS = {"Lu": CAPITAL, "Lt": CAPITAL, "Nd": DIGIT, "Co": SYMBOL, "Cn": SYMBOL}
_GENERAL_KINDS = {"L": LETTER, "M": MARK, "N": SYMBOL, "S": SYMBOL, "Z": SPACE}
# Above this there are only tags and private use, which share the table's last row.
LAST_CHARACTER = 0x33FFF


class Texts(NamedTuple):
    """Texts end to end: text `i` is `units[starts[i] : starts[i + 1] - 1]`."""

    units: NDArray[Any]
    starts: NDArray[np.int64]


def code_points(texts: Sequence[str]) -> Texts:
    return _pack(texts, "utf-32-le", np.uint32)


def utf8_bytes(texts: Sequence[str]) -> Texts:
    return _pack(texts, "utf-8", np.uint8)


def _pack(texts: Sequence[str], encoding: str, unit: type[np.unsignedinteger[Any]]) -> Texts:
    units = np.frombuffer("\n".join(["", *texts, ""]).encode(encoding, "surrogatepass"), unit)
    starts = np.flatnonzero(units == ord("\n")) + 1
    if len(starts) != len(texts) + 1:
        return _pack([text.replace("\n", " ") for text in texts], encoding, unit)
    return Texts(units, starts)


@cache
def character_table() -> NDArray[np.int32]:
    """[code point, 4]: each character's KIND, SCRIPT, WIDTH and FOLDED (lower-case) form."""
    characters = np.arange(LAST_CHARACTER + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    table = np.zeros((len(characters), 4), np.int32)
    categories = list(map(unicodedata.category, characters))
    kinds = {name: _KINDS.get(name, _GENERAL_KINDS.get(name[0], IGNORED)) for name in set(categories)}
    table[:, KIND] = list(map(kinds.__getitem__, categories))
    table[:, WIDTH] = LETTER_WIDTH
    for run in regex.finditer("|".join(rf"(\p{{Script={name}}}+)" for name in SCRIPTS[1:]), characters):
        rows = table[run.start() : run.end()]
        rows[:, SCRIPT] = run.lastindex
        rows[:, WIDTH] = _WIDTHS.get(SCRIPTS[run.lastindex], LETTER_WIDTH)
    table[(table[:, SCRIPT] == SCRIPTS.index("Hani")) & (table[:, KIND] == LETTER), KIND] = IDEOGRAPH
    table[[ord("\t"), ord("\u200b"), ord("་")], KIND] = SPACE
    table[:, FOLDED] = np.arange(len(characters))
    capitals = np.flatnonzero(table[:, KIND] == CAPITAL)
    table[capitals, FOLDED] = [ord(chr(capital).lower()[0]) for capital in capitals]
    return table
