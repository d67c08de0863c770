"""Reading numbers that are spelt out: in words, or in the numerals of Rome, China or Ethiopia."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cache
from pathlib import Path

import regex

from tilmach.text.sentences import SPACED_LETTER

SPELLINGS_FILE = Path(__file__).with_name("numerals.tsv")
MINUS = -1
"""The value under which that file lists the word for a minus sign."""

_MOST_TERMS = 8
_ROMAN = regex.compile(r"(?<!\p{Latin})(?=[IVX](?!\p{Ll}))(X{0,3})(IX|IV|V?I{0,3})(?!\p{Lu})")
_ROMAN_UNITS = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]


class Numerals:
    """Reads case-folded text. A word may have any ending, since so many languages inflect their numerals."""

    def __init__(self, words: Mapping[str, int]) -> None:
        self._words = words
        # A short word may join two terms: dreiundzwanzig, treinta y dos.
        joint = rf"[\s\u200b-]?(?:{SPACED_LETTER}{{1,3}}?[\s-]?)??"
        sign = r"[\p{No}\p{Nl}]"
        term = rf"(?(term){joint}|(?:(?<!{SPACED_LETTER})|(?={sign})))(?P<term>{any_of(words)}|{sign})"
        self._numeral = regex.compile(rf"(?:{term}){{1,{_MOST_TERMS}}}")

    def values_in(self, text: str) -> Iterator[Decimal]:
        """The value of every run of number words, and of each stretch of it, since two numerals may touch."""
        for numeral in self._numeral.finditer(text):
            terms = [
                Decimal(self._words[term] if term in self._words else unicodedata.numeric(term, 0))
                for term in numeral.captures("term")
            ]
            for start in range(len(terms)):
                yield from _running_totals(terms[start:])
            if len(terms) > 2 and all(term in range(10) for term in terms):  # a year, digit by digit: 二〇一八
                yield Decimal("".join(map(str, terms)))


def _running_totals(terms: Iterable[Decimal]) -> Iterator[Decimal]:
    """Terms add up, but a power of ten multiplies the smaller ones before it: two hundred and five thousand."""
    sums: list[Decimal] = []
    for term in terms:
        smaller = Decimal(0)
        while is_power_of_ten(term) and sums and sums[-1] <= term:
            smaller += sums.pop()
        sums.append((smaller or 1) * term)
        yield sum(sums, Decimal(0))


def is_power_of_ten(value: Decimal | int) -> bool:
    return value >= 10 and str(value).rstrip("0") == "1"


def roman_values(text: str) -> Iterator[int]:
    """Up to XXXIX, which is enough for centuries, monarchs and chapters."""
    return (10 * len(tens) + _ROMAN_UNITS.index(units) for tens, units in _ROMAN.findall(text) if tens or units)


def any_of(words: Iterable[str]) -> str:
    """A pattern for the longest of `words` that fits."""
    return "|".join(map(regex.escape, sorted(words, key=len, reverse=True))) or "(?!)"


@cache
def spellings(code: str) -> dict[str, int]:
    """The words from which a language builds its numerals. Empty if CLDR has none."""
    for line in SPELLINGS_FILE.read_text(encoding="utf-8").splitlines():
        if line.startswith(f"{code}\t"):
            entries = (entry.split("=") for entry in line.split("\t")[1:])
            return {word: int(value) for value, words in entries for word in words.split(",")}
    return {}
