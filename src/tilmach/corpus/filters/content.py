"""Comparing numbers and placeholders between sides, and finding look-alike letters."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import regex

from tilmach.corpus.characters import utf8_bytes
from tilmach.text.placeholders import Kind, Span, find_spans

_IS_UNUSUAL = np.isin(np.arange(256), [ord(mark) for mark in string.punctuation if mark not in ".,;:!?'\"()-"])
_NUMBER = re.compile(r"\d+(?:[.,:'’٫٬]\d+|\s\d{3}(?!\d)| [.,] \d+)*")
_DIGITS = re.compile(r"\d+")
_ARGUMENT_NUMBER = re.compile(r"^%\d+\$")
_TAG_NAME = re.compile(r"[<\[]/?\w+|\]\(")
_BRACKETED_WORDS = re.compile(r"<(\w+)[^=/<>]*>")
_NUMBERED = re.compile(r"[$%]\d")
_DATE_FIELD = re.compile(r"%[-_]?[ABHIMYbkmly]")
_WORD = regex.compile(r"[\p{L}\p{M}]+")
_LATIN = regex.compile(r"\p{Latin}")
_LATIN_TWINS = frozenset("AaBCcEeHhIiJjKkMOoPpSsTXxYyNZvƏəëËïÏăĂĕĔçÇÿöÖ")
_OTHER_TWINS = frozenset("АаВСсЕеНҺһІіЈјКМОоРрЅѕТХхУуҮӘәёЁїЇΑΒΕΖΗΙΚΜΝΟΡΤΥΧον")


def numbers_conflict(source: str, target: str, *, any_scale: bool) -> bool:
    """Whether each side has a number that the other lacks. One side alone may have spelt it out.

    `any_scale` is for languages that count in ten thousands or lakhs, where 1.5 million is 150万 or 15 लाख.
    """
    numbers = _NUMBER.findall(source), _NUMBER.findall(target)
    if numbers[0] == numbers[1]:
        return False
    first, second = ([_readings(number, any_scale) for number in side] for side in numbers)
    return _has_stranger(first, second) and _has_stranger(second, first)


def _has_stranger(numbers: list[frozenset[str]], others: list[frozenset[str]]) -> bool:
    return any(map(frozenset().union(*others).isdisjoint, numbers))


@lru_cache(maxsize=8192)
def _readings(number: str, any_scale: bool) -> frozenset[str]:
    """The digit strings under which a number may turn up in a translation."""
    parts = ["".join(str(int(digit)) for digit in part) for part in _DIGITS.findall(number)]
    whole = "".join(parts).lstrip("0")
    readings = {whole, *(part.lstrip("0") for part in parts if part.strip("0"))}  # dates and times come apart
    if any_scale or len(parts) > 1 or whole.endswith("000"):  # 20,000 or 20 thousand; 1.5 or 1.50
        readings.add(whole.rstrip("0"))
    if len(parts[0]) <= 2 and 12 < int(parts[0]) <= 24:  # 15:00 or 3 pm
        readings.add(str(int(parts[0]) - 12))
    if len(whole) == 4 and whole.startswith(("19", "20")):  # the 1980s, the 80s
        readings.add(whole[2:].lstrip("0"))
    return frozenset(readings)


def markup_spans(texts: Sequence[str]) -> dict[int, list[Span]]:
    """The placeholders of the texts that have any, less words in angle brackets (`<none>`)."""
    # Most sentences have no unusual mark, and one look at all the bytes is ten times as fast as asking each.
    units, starts = utf8_bytes(texts)
    unusual = _IS_UNUSUAL.take(units)
    unusual[1:] |= (units[1:] == ord(".")) & (units[:-1] == ord("w"))  # www.
    found = {}
    for i in np.unique(starts.searchsorted(np.flatnonzero(unusual), "right") - 1).tolist():
        if spans := [span for span in find_spans(texts[i]) if not _is_bracketed_words(texts[i], span)]:
            found[i] = spans
    return found


def _is_bracketed_words(text: str, span: Span) -> bool:
    words = _BRACKETED_WORDS.fullmatch(text, span.start, span.end)
    return span.kind is Kind.TAG and words is not None and f"</{words[1]}" not in text


def placeholder_mismatch(source: str, source_spans: list[Span], target: str, target_spans: list[Span]) -> str:
    """Say which placeholders are on one side only, or nothing if the sides agree."""
    first, second = _required(source, source_spans), _required(target, target_spans)
    if first == second:
        return ""
    has_arguments = "$1" in first + second

    def is_amount(found: str, other: str) -> bool:
        """$5 may be a price, and %1 is Turkish for one per cent."""
        if not _NUMBERED.fullmatch(found):
            return False
        return found[1] in _DIGITS.findall(other) or (found[0] == "$" and not has_arguments)

    return ", ".join(
        f"{found} only in the {side}"
        for side, extra, other in (("source", first - second, target), ("target", second - first, source))
        for found in extra
        if not is_amount(found, other)
    )


def _required(text: str, spans: list[Span]) -> Counter[str]:
    """The placeholders that both sides must have, in a form that ignores what translators rightly change."""
    if any(span.kind is Kind.BRANCH for span in spans):
        return Counter(["a choice of forms"])
    required = Counter[str]()
    for start, end, kind in spans:
        found = text[start:end]
        if _DATE_FIELD.fullmatch(found):  # each language has its own clock and calendar
            return Counter(["a date format"] + ["%s"] * text.count("%s"))
        if kind is Kind.POSITIONAL or _ARGUMENT_NUMBER.match(found):  # reordering turns %s into %2$s
            required[_ARGUMENT_NUMBER.sub("%", found)] += 1
        elif kind is Kind.TAG:  # attributes hold titles and links, which are localised
            required[name[0].lower() if (name := _TAG_NAME.match(found)) else found] = 1
        elif kind is Kind.VALUE and found[0] in "%{$#<":  # so are addresses and entities
            required["".join(found.split())] = 1
    return required


def lookalike_words(text: str) -> list[str]:
    """Words of one alphabet with letters of another that look the same, such as Latin `i` in `Бүгiн`."""
    return [word for word in _WORD.findall(text) if _hides_a_twin(word)]


def _hides_a_twin(word: str) -> bool:
    latin = set(_LATIN.findall(word))
    other = set(filter(str.isalpha, word)) - latin
    return bool(latin and other) and (latin <= _LATIN_TWINS or other <= _OTHER_TWINS)
