"""What can go wrong with a translation, and how to see it without a reference."""

import re
from collections.abc import Sequence
from enum import StrEnum
from itertools import pairwise
from typing import Self

import regex


class Flag(StrEnum):
    LOOP = "loop", "the translation repeats itself"
    LIMIT = "limit", "the translation hit its length limit"
    EMPTY = "empty", "the model gave nothing usable, so the source was kept"
    SHORT = "short", "the translation is far shorter than its source"
    UNFINISHED = "unfinished", "the translation breaks off before the end"
    PLACEHOLDERS = "placeholders", "the model lost a placeholder, so the text around it was translated in pieces"
    TAGS = "tags", "a tag or a sign may not be with its words"
    NUMBERS = "numbers", "a number changed or is missing"
    TERMS = "terms", "a term of the glossary is missing"
    LANGUAGE = "language", "the translation is in another language or script"
    UNTRANSLATED = "untranslated", "the model returned the source's words"
    UNREADABLE = "unreadable", "most words have letters that the model lacks, and were copied"
    UNSEEN = "unseen", "a sentence's first word is new to the student, and was copied in case it is a name"
    RAGGED = "ragged", "the row has a stray quotation mark or another number of cells than most, so it stays"
    CONFLICT = "conflict", "the memory has several translations of this source"
    MISMATCH = "mismatch", "the memory's translation has other placeholders than its source"
    PLURAL = "plural", "the model lost the sample number, so a plural form may not agree with its count"

    meaning: str

    def __new__(cls, name: str, meaning: str = "") -> Self:
        flag = str.__new__(cls, name)
        flag._value_, flag.meaning = name, meaning
        return flag


# Three times a phrase, or five times anything shorter. Digits and rules such as ----- repeat by nature.
_LOOP = re.compile(r"([^\W\d].{9,120}?)(?:\s?\1){2}|([^\W\d].{1,8}?)(?:\s?\2){4}")
DENSE = regex.compile(r"[\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}\p{Ethiopic}]")
_WORD_CHARACTER = re.compile(r"\w")
_FINAL_PUNCTUATION = regex.compile(r"(?r)[^\p{L}\p{M}\p{N}]*+")
_STOP = regex.compile(r"[\p{Sentence_Terminal}…།]")
_PAUSE = regex.compile(r"[\p{Terminal_Punctuation}…]")
_SCRIPTS_WITHOUT_STOPS = {"Thai", "Laoo"}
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
    return Flag.SHORT if is_far_shorter(output, source) else None


def is_far_shorter(output: str, source: str) -> bool:
    return (length := length_of(source)) >= _SHORTEST_JUDGED and length_of(output) < _LEAST_SHARE * length


def ends_as_its_source(source: str, output: str, script: str) -> bool | None:
    """Whether an output closes with punctuation, as its source does. None if its lack proves nothing."""
    ending, own = final_punctuation(source), final_punctuation(output)
    if _STOP.search(ending) and script not in _SCRIPTS_WITHOUT_STOPS:
        return bool(_STOP.search(own)) or ";" in own  # the Greek question mark
    return True if _PAUSE.search(ending) and _PAUSE.search(own) else None


def final_punctuation(text: str) -> str:
    ending: str = _FINAL_PUNCTUATION.match(text)[0]
    return ending


def length_of(text: str) -> int:
    """Length in Latin letters: a syllable or an ideograph says about as much as two or three."""
    return len(text) if text.isascii() else len(text) + 3 * len(DENSE.findall(text)) // 2
