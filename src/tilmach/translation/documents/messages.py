"""What a program's messages need beyond translation: plural forms, accelerators and format strings."""

import re
from contextlib import suppress
from gettext import c2py
from typing import NamedTuple

from tilmach.text.languages import Language
from tilmach.text.placeholders import find_placeholders, find_spans, masked
from tilmach.text.tags import tag_pairs
from tilmach.translation.escapes import escaped
from tilmach.translation.spans import spans_to_keep

_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=\s*([^;]+)")
# `_Open`, `E&xit` and `~Print` underline a key. In `user_name` and `AT&T` the mark is text.
_ACCELERATOR = re.compile(r"(?:(?<![\w&~])|\b[A-Z][a-z]*(?=.[a-z])|(?<=[a-z])(?=&))([_&~])(?=[^\W\d_])")
_MOST_WORDS_IN_A_LABEL = 12


class PluralRule(NamedTuple):
    header: str
    forms: int
    form_for_one: int
    serves_more: bool
    """Whether the form for one also serves larger numbers, as in Russian (21) and Chinese (all)."""

    def takes_singular(self, form: int, singular: str, plural: str) -> bool:
        if form != self.form_for_one or self.forms == 1:
            return False
        # "One file" cannot stand for 21 files.
        return not self.serves_more or sorted(find_placeholders(singular)) == sorted(find_placeholders(plural))


def parse_plural_rule(header: str) -> PluralRule | None:
    with suppress(ValueError, ArithmeticError):
        if found := _PLURAL_FORMS.search(header):
            form = c2py(found[2])
            return PluralRule(header, int(found[1]), form(1), any(form(n) == form(1) for n in range(2, 202)))
    return None


def plural_rule_of(language: Language) -> PluralRule:
    """The language's rule in CLDR, or the English one for a language that is not there."""
    from babel import UnknownLocaleError
    from babel.messages.plurals import get_plural

    for name in (f"{language.code}_{language.territory}".rstrip("_"), language.code):
        with suppress(UnknownLocaleError, ValueError):
            if rule := parse_plural_rule(get_plural(name).plural_forms):
                return rule
    return PluralRule("nplurals=2; plural=(n != 1);", 2, 0, serves_more=False)


def without_accelerator(source: str) -> str:
    at = _accelerator(source)
    return source if at is None else source[:at] + source[at + 1 :]


def finish_message(translation: str, source: str, flags: list[str]) -> str:
    """Escape what the model wrote as the message's format needs, and give it its source's accelerator."""
    at, formats = _accelerator(source), [flag for flag in flags if flag.endswith("-format")]
    if tag_pairs(source, find_spans(source)):
        formats.append("markup")
    if at is not None and source[at] == "&":
        formats.append("accelerator")
    translation = escaped(translation, without_accelerator(source), formats)
    if at is None:
        return translation
    outline = masked(translation, spans_to_keep(translation, set()), " ")
    keys = rf"\b{source[at + 1]}", source[at + 1], r"[^\W\d_]"  # the same key if possible
    place = next((found.start() for key in keys if (found := re.search(key, outline, re.IGNORECASE))), 0)
    return translation[:place] + source[at] + translation[place:]


def _accelerator(source: str) -> int | None:
    outline = masked(source, find_spans(source), " ").replace("&&", "  ")
    found = _ACCELERATOR.search(outline)
    is_label = found and outline.count(found[1]) == 1 and len(source.split()) <= _MOST_WORDS_IN_A_LABEL
    return found.start(1) if found and is_label else None
