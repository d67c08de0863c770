"""What can go wrong with a translation, and how to see it without a reference."""

import re
from collections.abc import Sequence
from enum import StrEnum
from itertools import pairwise

import regex


class Flag(StrEnum):
    LOOP = "loop"
    LIMIT = "limit"
    EMPTY = "empty"
    SHORT = "short"
    PLACEHOLDERS = "placeholders"
    UNREADABLE = "unreadable"
    RAGGED = "ragged"

    @property
    def meaning(self) -> str:
        return {
            Flag.LOOP: "the translation repeats itself",
            Flag.LIMIT: "the translation hit its length limit",
            Flag.EMPTY: "the model gave nothing usable, so the source was kept",
            Flag.SHORT: "the translation is far shorter than its source",
            Flag.PLACEHOLDERS: "the model lost a placeholder, so the text around it was translated in pieces",
            Flag.UNREADABLE: "most words have letters that the model lacks, and were copied",
            Flag.RAGGED: "the row has another number of cells than most, so it was left as it is",
        }[self]


# Three times a phrase, or five times anything shorter. Digits and rules such as ----- repeat by nature.
_LOOP = re.compile(r"([^\W\d].{9,120}?)(?:\s?\1){2}|([^\W\d].{1,8}?)(?:\s?\2){4}")
_DENSE = regex.compile(r"[\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}\p{Ethiopic}]")
_WORD_CHARACTER = re.compile(r"\w")
_SHORTEST_JUDGED = 30
_LEAST_SHARE = 0.35


def find_fault(source: str, output: str, tokens: Sequence[int], hit_limit: bool) -> Flag | None:
    """Judge the model's `output`, made of `tokens`, against the `source` that it saw."""
    # Searching text for repeats is slow, and no loop is possible without repeated pairs of tokens.
    may_loop = len(tokens) - len(set(pairwise(tokens))) > 3
    if may_loop and _LOOP.search(output) and not _LOOP.search(source.lower()):
        return Flag.LOOP
    if hit_limit:
        return Flag.LIMIT
    if not _WORD_CHARACTER.search(output):
        return Flag.EMPTY
    if len(output) < len(source) or not source.isascii():
        length = _length(source)
        if length >= _SHORTEST_JUDGED and _length(output) < _LEAST_SHARE * length:
            return Flag.SHORT
    return None


def _length(text: str) -> int:
    """Length in Latin letters: a syllable or an ideograph says about as much as two or three."""
    return len(text) if text.isascii() else len(text) + 3 * len(_DENSE.findall(text)) // 2
