"""Comparing what a translation should leave alone, numbers and placeholders, and finding look-alike letters."""

import re
from functools import lru_cache

import regex

from tilmach.text.placeholders import Kind, Span

_NUMBER = re.compile(r"\d+(?:[.,:'’٫٬]\d+|\s\d{3}(?!\d)| [.,] \d+)*")
_DIGITS = re.compile(r"\d+")
_ARGUMENT_NUMBER = re.compile(r"^%\d+\$")
_TAG_NAME = re.compile(r"[<\[]/?\w+|\]\(")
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


def placeholder_set(text: str, spans: list[Span]) -> list[str]:
    """The placeholders that both sides must have, in a form that ignores what translators rightly change."""
    if any(span.kind is Kind.BRANCH for span in spans):
        return ["a choice"]
    named, positional = set(), []
    for start, end, kind in spans:
        found = text[start:end]
        if kind is Kind.POSITIONAL or _ARGUMENT_NUMBER.match(found):  # reordering turns %s into %2$s
            positional.append(_ARGUMENT_NUMBER.sub("%", found))
        elif kind is Kind.TAG:  # attributes hold titles and links, which are localised
            named.add(name[0].lower() if (name := _TAG_NAME.match(found)) else found)
        elif kind is Kind.VALUE and found[0] in "%{$#<":  # so are addresses and entities
            named.add("".join(found.split()))
    return sorted([*named, *positional])


def lookalike_words(text: str) -> list[str]:
    """Words of one alphabet with letters of another that look the same, such as Latin `i` in `Бүгiн`."""
    return [word for word in _WORD.findall(text) if _hides_a_twin(word)]


def _hides_a_twin(word: str) -> bool:
    latin = set(_LATIN.findall(word))
    other = set(filter(str.isalpha, word)) - latin
    return bool(latin and other) and (latin <= _LATIN_TWINS or other <= _OTHER_TWINS)
