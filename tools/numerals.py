"""Rewrite `text/numerals.tsv` from CLDR's rules for spelling numbers out.

pip install unicode-rbnf && python tools/numerals.py
"""

from collections import defaultdict
from contextlib import suppress
from importlib.metadata import version

from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import RbnfError

from tilmach.text.languages import fold_case, parse_language
from tilmach.text.numerals import MINUS, SPELLINGS_FILE, Numerals

VALUES = [*range(101), *range(200, 1000, 100), 1000, 2000, 10**4, 10**5, 10**6, 10**7, 10**8, 10**9]
HEADER = f"""\
# Written by tools/numerals.py, with unicode-rbnf {version("unicode-rbnf")}. A language a line, then VALUE=WORD,WORD.
# From the Unicode CLDR. Copyright © 1991-2021 Unicode, Inc., under the Unicode License in numerals.LICENSE.
"""


def spelt(engine: RbnfEngine, value: int) -> set[str]:
    """In every gender and case; also as an ordinal, if it can be a day of the month."""
    rules = [name for name, each in engine.rulesets.items() if name.startswith("spellout") and not each.is_private]
    rules = [name for name in rules if value <= 31 or "ordinal" not in name]
    try:
        texts = engine.format_number(value, ruleset_names=rules).text_by_ruleset.values()
    except RbnfError:
        return set()
    words = {text.replace("\u200b", "") for text in texts}
    # "hundred" for "one hundred", so that others can precede it
    if value in (100, 1000, 10**4, 10**5, 10**6, 10**8, 10**9):
        for one in {*spelt(engine, 1), *(["o"] if engine.language == "ro" else [])}:
            words |= {word.removeprefix(one).removesuffix(f" {one}").strip() for word in words}
    # CLDR writes Romanian's commas below as cedillas, and people write either.
    return words | {word.replace("ş", "ș") for word in words if engine.language == "ro"}


def add_words(words: dict[str, int], locale: str) -> None:
    """Add only what cannot be read already, as a compound or with an ending."""
    engine, language = RbnfEngine.for_language(locale), parse_language(locale)
    numerals = Numerals(words)
    for value in VALUES:
        new: list[str] = []
        for word in sorted({fold_case(word, language) for word in spelt(engine, value)}, key=lambda w: (len(w), w)):
            is_known = word in words or any(map(word.startswith, new)) or value in numerals.values_in(word)
            if word and not is_known and not any(map(str.isdecimal, word)):
                new.append(word)
        if new:
            words |= dict.fromkeys(new, value)
            numerals = Numerals(words)
    with suppress(RbnfError):
        minus = engine.format_number(-3).text.replace(engine.format_number(3).text, "").strip(" \u200b")
        if minus and "-" not in minus:
            words.setdefault(fold_case(minus, language), MINUS)


def line_of(code: str, words: dict[str, int]) -> str:
    by_value = defaultdict(list)
    for word, value in words.items():
        by_value[value].append(word)
    return "\t".join([code, *(f"{value}={','.join(by_value[value])}" for value in sorted(by_value))]) + "\n"


if __name__ == "__main__":
    languages = defaultdict(dict)
    for locale in RbnfEngine.get_supported_languages():
        add_words(languages[parse_language(locale).code], locale)
    SPELLINGS_FILE.write_text(HEADER + "".join(line_of(*each) for each in languages.items()), encoding="utf-8")
