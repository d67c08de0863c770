"""Plural forms. A model inflects for a number and not for `%d`, so each form is translated with a sample number."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from gettext import c2py
from os.path import commonprefix
from typing import Any, NamedTuple, cast

from tilmach.base.batched import grouped
from tilmach.text.languages import Language, cldr_locale
from tilmach.text.placeholders import Kind, find_placeholders, find_spans, spliced

CATEGORIES = ("zero", "one", "two", "few", "many", "other")
# Two and ten are often written as words. Some forms are only for fractions (Russian) or millions (French).
_WHOLE_SAMPLES = (1, *range(3, 10), *range(12, 20), *range(21, 200), 2, 0, 11, 10, 20, 1_000_000)
_FRACTIONS = (Decimal("2.5"), Decimal("3.5"), Decimal("2.1"))
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=\s*([^;]+)")
_COUNT_NAME = re.compile(r"(?i)\b(?:count|counter|num|number|n)\b")
_WHOLE_NUMBER_FORMAT = re.compile(r"%.*[diu]")
_NUMBER = re.compile(r"\d{1,3}(?:[ ,.\u00a0\u202f]000)+(?!\d)|\d+(?:[.,]\d+)?")


class PluralForm(NamedTuple):
    name: str
    """CLDR's category, or the index in a gettext catalogue."""
    samples: tuple[str, ...]
    """Numbers that take this form, the best first."""


class Count(NamedTuple):
    """A sample number, to stand in a text in place of the placeholder that counts."""

    placeholder: str
    sample: str
    occurrence: int = 0
    """How many times the same placeholder comes before it, as in `%d of %d files`."""


def plural_forms(language: Language) -> list[PluralForm]:
    """The language's forms in CLDR's order, or the English ones for a language that is not there."""
    forms = forms_of_rule(category_rule(language), (*_WHOLE_SAMPLES, *_FRACTIONS))
    return sorted(forms, key=lambda form: CATEGORIES.index(form.name))


@cache
def category_rule(language: Language) -> Callable[[int | Decimal], str]:
    return cast(Callable[[int | Decimal], str], _locale_of(language).plural_form)


def _locale_of(language: Language) -> Any:
    return cldr_locale(f"{language.code}_{language.territory}".rstrip("_"), language.code, "en")


def forms_of_rule(rule: Callable[..., object], numbers: Sequence[int | Decimal] = _WHOLE_SAMPLES) -> list[PluralForm]:
    samples = grouped((str(rule(number)), str(number)) for number in numbers)
    return [PluralForm(name, tuple(found[:4])) for name, found in samples.items()]


class PluralRule(NamedTuple):
    """A gettext catalogue's Plural-Forms."""

    header: str
    forms: list[PluralForm]
    form_for_one: int
    form_for_three: int


def parse_plural_rule(header: str) -> PluralRule | None:
    with suppress(ValueError, ArithmeticError):
        if found := _PLURAL_FORMS.search(header):
            index_of = c2py(found[2])
            reached = {form.name: form for form in forms_of_rule(index_of)}
            # Transifex adds a form for fractions, which gettext never chooses.
            forms = [reached.get(str(index), reached[str(index_of(5))]) for index in range(int(found[1]))]
            return PluralRule(header, forms, index_of(1), index_of(3))
    return None


ENGLISH_PLURALS = PluralRule("nplurals=2; plural=(n != 1);", forms_of_rule(lambda n: int(n != 1)), 0, 1)


def plural_rule_of(language: Language) -> PluralRule:
    """The language's rule in CLDR, or the English one for a language that is not there."""
    from babel.messages.plurals import get_plural

    rule = parse_plural_rule(get_plural(_locale_of(language)).plural_forms) or ENGLISH_PLURALS
    # CLDR gives round millions a form in French and its kin. gettext's own tables, as msginit's, do not.
    if "1000000" in rule.header and len(rule.forms) == 3:
        is_zero_singular = "0" in rule.forms[0].samples
        return parse_plural_rule(f"nplurals=2; plural=(n {'>' if is_zero_singular else '!='} 1);") or rule
    return rule


def source_of_form(form: PluralForm, singular: str, plural: str, placeholder: str = "") -> tuple[str, Count | None]:
    """Choose the text to translate for one of the target's forms, and its count: a `Unit`'s `text` and `count`.

    `placeholder` is the one that counts, in a format that fixes it. Otherwise it is found from the two texts.
    """
    # "One file" cannot stand for 21 files, and a language with one form has no singular.
    alike = sorted(find_placeholders(singular)) == sorted(find_placeholders(plural))
    alike &= (placeholder in singular) == (placeholder in plural)
    takes_singular = form.samples == ("1",) or (form.samples[0] == "1" and "3" not in form.samples and alike)
    takes_singular |= form.samples[:2] == ("1", "0")
    text = singular if takes_singular else plural
    found = (placeholder, 0) if placeholder else _counting_placeholder(text, plural if takes_singular else singular)
    taken = _NUMBER.findall(re.sub(r"%\d+\$", "", text))
    samples = [sample for sample in form.samples if (sample == "1") == takes_singular and sample not in taken]
    return text, Count(found[0], samples[0], found[1]) if found and samples and found[0] in text else None


def sampled_pair(form: PluralForm, singular: str, plural: str, translation: str) -> tuple[str, str]:
    """A form's source and translation as a model meets them, with the sample number on both sides."""
    text, count = source_of_form(form, singular, plural)
    counts = [count] if count else []
    return with_samples(text, counts), with_samples(translation, counts)


def _counting_placeholder(text: str, other: str) -> tuple[str, int] | None:
    """Prefer one that is named as a count, then an integer, then the last before the word that inflects."""
    differs = len(commonprefix([text, other]))  # noqa: RUF071  these are no paths

    def rank(start: int, end: int) -> tuple[bool, bool, bool, int]:
        named, whole = _COUNT_NAME.search(text[start:end]), _WHOLE_NUMBER_FORMAT.fullmatch(text[start:end])
        return bool(named), bool(whole), start <= differs, -abs(differs - start)

    values = (Kind.VALUE, Kind.POSITIONAL)
    spans = [(a, b) for a, b, kind in find_spans(text) if kind in values and text[a] in "%{$" and text[a:b] != "%%"]
    if not spans:
        return None
    start, end = max(spans, key=lambda span: rank(*span))
    return text[start:end], text.count(text[start:end], 0, start)


def with_samples(text: str, counts: Sequence[Count]) -> str:
    """Put the sample numbers in. A placeholder that is not there is passed over."""
    for placeholder, sample, occurrence in sorted(counts, key=lambda count: -count.occurrence):
        parts = text.split(placeholder, occurrence + 1)
        if len(parts) == occurrence + 2:
            text = placeholder.join(parts[:-1]) + sample + parts[-1]
    return text


def without_samples(translation: str, counts: Sequence[Count]) -> tuple[str, list[Count]]:
    """Put the placeholders back. Also return the counts whose numbers were lost, repeated or written as words."""
    spans = find_spans(translation)
    places = defaultdict(list)
    for found in _NUMBER.finditer(translation):
        if not any(start < found.end() and found.start() < end for start, end, _ in spans):
            places[_digits(found[0])].append(found.span())
    edits, lost = list[tuple[tuple[int, int], Count]](), list[Count]()
    for sample, same in grouped((count.sample, count) for count in counts).items():
        if len(places[sample]) == len(same):
            edits += zip(places[sample], same, strict=True)
        else:
            lost += same
    return spliced(translation, [(*place, count.placeholder) for place, count in sorted(edits)]), lost


def _digits(number: str) -> str:
    """Write a number as the samples are written, whatever its script and separators."""
    plain = "".join(str(unicodedata.digit(c)) if c.isdigit() else "." for c in number)
    return plain.replace(".000", "000")
