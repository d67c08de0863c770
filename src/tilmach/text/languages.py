"""Languages as people type them, and matching them to a checkpoint's tags or a file's column names."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, lru_cache
from typing import Any

import langcodes
from langcodes import data_dicts as cldr

from tilmach.base.errors import LanguageError

UNKNOWN_SCRIPT = "Zyyy"

_TAG = re.compile(
    r"(?P<code>[a-z]{2,3})(?:[-_](?P<script>[a-z]{4}))?(?:[-_](?P<territory>[a-z]{2}|\d{3}))?"
    r"(?:\.utf-?8)?(?:(?:@|-x-|-(?=valencia|tarask|\d{4}))(?P<variant>[a-z0-9]+))?",
    re.ASCII,
)
_NOT_LANGUAGES = {"und", "mul", "mis", "zxx"}
_GETTEXT_SCRIPTS = {"latin": "Latn", "latn": "Latn", "iqtelif": "Latn", "cyrillic": "Cyrl", "devanagari": "Deva"}
# CLDR rewrites the first three to another language's code. `ns` is M2M100's own invention.
_SHORTEST = {"tl": "tl", "tgl": "tl", "hbs": "sh", "ns": "nso"}
# The variety that a macrolanguage's code means in practice: CLDR's table, and the choices of NLLB.
_MACROLANGUAGE = cldr.NORMALIZED_MACROLANGUAGES | {
    "nb": "no", "fil": "tl", "pbt": "ps", "quy": "qu", "fuv": "ff", "zlm": "ms", "prs": "fa",
}  # fmt: skip
_VARIETY_BY_SCRIPT = {("az", "Arab"): "azb", ("ku", "Arab"): "ckb"}
_SCRIPT_PARTS = {"Hans": "Hani", "Hant": "Hani", "Jpan": "Hani Hira Kana", "Kore": "Hang Hani", "Aran": "Arab"}
_RIGHT_TO_LEFT = {"Adlm", "Arab", "Aran", "Hebr", "Mand", "Nkoo", "Rohg", "Samr", "Syrc", "Thaa"}
_SAME_SCRIPT = ({"Kore", "Hang"}, {"Hani", "Hans"}, {"Hani", "Hant"})


@dataclass(frozen=True)
class Language:
    given: str  # as the user typed it
    code: str  # the shortest ISO 639 code
    script: str  # ISO 15924, stated, or a run's own, or else likely; UNKNOWN_SCRIPT where there is no data
    _: KW_ONLY
    script_stated: bool = False
    territory: str = ""
    variant: str = ""
    word_punctuation: str = ""  # marks that are letters in it, as a run learned from its corpus

    @property
    def name(self) -> str:
        """The English name. The first call loads the name tables."""
        return _english_name(self.code)

    @property
    def unicode_scripts(self) -> list[str]:
        return _SCRIPT_PARTS.get(self.script, self.script).split()

    @property
    def is_right_to_left(self) -> bool:
        return self.script in _RIGHT_TO_LEFT

    @property
    def tag(self) -> str:
        """A BCP 47 tag, the same however the language was typed: `tr`, `pt-BR`, `sr-Latn`."""
        script = self.script if self.script_stated and self.script != _likely_script(self.code) else ""
        variant = self.variant and f"x-{self.variant}"
        return "-".join(filter(None, [self.code, script, self.territory, variant]))

    @property
    def locale(self) -> str:
        """As gettext spells it: `pt_BR`, `zh_TW`, `sr@latin`."""
        by_script = self.code == "zh" and self.script_stated and {"Hans": "CN", "Hant": "TW"}.get(self.script)
        territory = self.territory or by_script or ""
        modifier = self.variant
        if self.script_stated and _likely_script(self.code, territory) not in (self.script, UNKNOWN_SCRIPT):
            names = [name for name, script in _GETTEXT_SCRIPTS.items() if script == self.script]
            if modifier or not names:
                return self.tag.replace("-x-", "@").replace("-", "_")
            modifier = next((name for name in names if self.given.endswith(f"@{name}")), names[0])
        return self.code + (territory and f"_{territory}") + (modifier and f"@{modifier}")

    @property
    def label(self) -> str:
        """What to call it in files that we write: the code as the user gave it, or the tag for a name."""
        return self.given if _from_tag(self.given) else self.tag


Languages = tuple[Language, Language]
"""A source and a target."""


def parse_language(text: str) -> Language:
    """Understand a code (`tr`, `tur`, `tr_TR`, `tur_Latn`, `sr@latin`) or an English name, in any case."""
    language = recognise_language(text)
    if language is None:
        guesses = " or ".join(f"{code} ({_english_name(code)})" for code in _suggestions(text))
        advice = f"did you mean {guesses}?" if guesses else "use a code such as tr or an English name."
        raise LanguageError(f"{text!r} names no language (qaa to qtz are for those without a code); {advice}")
    return language


@lru_cache(maxsize=4096)
def recognise_language(text: str) -> Language | None:
    """Like `parse_language`, with None for text that names no language."""
    text = text.strip()
    return (_from_tag(text) or _from_name(text)) if len(text) < 80 else None


def tag_of_foreign_name(name: str) -> str | None:
    """The tag for a language's name in any language: `Türkçe`, `Englisch`. Short words prove too little."""
    return _look_up("language", name.casefold(), written_in="und") if len(name) > 4 or not name.isascii() else None


def find_tag(language: Language, tags: Iterable[str]) -> str | None:
    """The tag that means `language` best (the first of equals), or None if none means it."""
    return next(iter(best_tags(language, tags)), None)


def best_tags(language: Language, tags: Iterable[str]) -> list[str]:
    """All the tags that tie for the best match, in their order."""
    ranked = [(fit, tag) for tag in tags if (other := recognise_language(tag)) and (fit := _fit(language, other))]
    best = max((fit for fit, _ in ranked), default=None)
    return [tag for fit, tag in ranked if fit == best]


def fold_case(text: str, language: Language) -> str:
    """Fold case for comparing. In Turkic Latin alphabets, I pairs with ı and İ with i."""
    if language.code in {"tr", "az", "azj", "crh", "gag", "tt"}:
        text = unicodedata.normalize("NFC", text).replace("I", "ı")
    return text.replace("İ", "i").casefold()


def cldr_locale(*names: str) -> Any:
    """Babel's locale for the first of `names` that it has, or None."""
    from babel import Locale, UnknownLocaleError

    for name in names:
        with suppress(UnknownLocaleError, ValueError):
            return Locale.parse(name)
    return None


def _fit(wanted: Language, other: Language) -> tuple[bool, ...] | None:
    """How well `other` stands for `wanted`; greater is better, and None is another language or script."""
    same_script = wanted.script == other.script or {wanted.script, other.script} in _SAME_SCRIPT
    related = (
        other.code in (wanted.code, _MACROLANGUAGE.get(wanted.code))
        or _MACROLANGUAGE.get(other.code) == wanted.code
        or _VARIETY_BY_SCRIPT.get((wanted.code, wanted.script)) == other.code
    )
    if not related or (wanted.script_stated and other.script_stated and not same_script):
        return None
    return (
        same_script,
        other.code == wanted.code,
        other.script == wanted.script,
        other.variant == wanted.variant,
        other.territory == wanted.territory,
        not other.territory,
        other.territory == _likely(wanted.code).territory,
    )


def _from_tag(text: str) -> Language | None:
    parts = _TAG.fullmatch(text.lower())
    if not parts or parts["code"] in _NOT_LANGUAGES:
        return None
    code, _, implied = cldr.LANGUAGE_REPLACEMENTS.get(parts["code"], parts["code"]).partition("-")
    code = _SHORTEST.get(parts["code"], parts["code"] if implied else code)
    variant = parts["variant"] or ""
    script = (parts["script"] or "").title() or _GETTEXT_SCRIPTS.get(variant, "")
    if not langcodes.tag_is_valid(code) or (script and script not in cldr.ALL_SCRIPTS):
        return None
    # mBART writes XX for "no country"; Dari (`prs`) is the Persian of one country.
    territory = (parts["territory"] or "").upper().replace("XX", "") or (implied if len(implied) == 2 else "")
    if territory and not script:
        local = _likely_script(code, territory)
        script = local if code in ("zh", "cmn") or local != _likely_script(code) else ""
    variant = "" if variant in _GETTEXT_SCRIPTS else variant
    likely = script or _likely_script(code)
    return Language(text, code, likely, script_stated=bool(script), territory=territory, variant=variant)


def _from_name(text: str) -> Language | None:
    name = " ".join(re.sub(r"[-_(),]", " ", text.casefold().replace("’", "'")).split())
    tag = _look_up("language", name)
    if tag is None and (qualified := re.fullmatch(r"([^(]+)\((.+)\)", text.casefold())):
        # "Portuguese (Brazil)", "Serbian (Latin)", "English (US)"
        base, detail = _look_up("language", qualified[1].rstrip()), qualified[2]
        subtag = _look_up("script", detail) or _look_up("territory", detail) or detail
        tag = base and f"{base}-{subtag}"
    language = _from_tag(tag) if tag else None
    return language and replace(language, given=text)


@cache
def _names(category: str, written_in: str = "en") -> Any:
    # The library's own look-up also accepts any text that merely starts with a name.
    from language_data.names import load_trie
    from language_data.util import data_filename

    return load_trie(data_filename(f"trie/{written_in}/name_to_{category}.marisa"))


def _look_up(category: str, name: str, written_in: str = "en") -> str | None:
    found = _names(category, written_in).get(name) if name.isprintable() else None
    return str(found[0].decode()) if found else None


@cache
def _english_name(code: str) -> str:
    name = langcodes.Language.make(code).language_name().removesuffix(" (individual language)")
    return code if name.startswith("Unknown language") else name


@cache
def _likely(code: str, territory: str = "") -> langcodes.Language:
    # Language.maximize() would answer "Latin, United States" for every language it has no data on.
    macrolanguage = cldr.MACROLANGUAGES.get(code, "")
    keys = f"{code}-{territory}", f"{_MACROLANGUAGE.get(code)}-{territory}", code, macrolanguage
    tag = next(filter(None, map(cldr.LIKELY_SUBTAGS.get, keys)), "sr-Latn" if code == "sh" else "und")
    return langcodes.Language.get(tag)


def _likely_script(code: str, territory: str = "") -> str:
    return _likely(code, territory).script or UNKNOWN_SCRIPT


def _suggestions(text: str) -> list[str]:
    from rapidfuzz import fuzz, process

    typed = text.strip().casefold()
    first = re.split(r"[-_@ ]", typed)[0]
    # People type countries (jp, kz, cz), and names in their own language.
    at_home = [code for code, tag in cldr.LIKELY_SUBTAGS.items() if len(code) == 2 and tag[-3:] == f"-{first.upper()}"]
    tags = [first, tag_of_foreign_name(typed) or "", *at_home]
    close = process.extract(typed, _names("language").keys(), scorer=fuzz.ratio, score_cutoff=75, limit=20)
    by_name = [(_look_up("language", name) or "", similarity) for name, similarity, _ in close]
    # Among thousands of small languages, a widely used one is the likelier intention.
    tags += [tag for tag, _ in sorted(by_name, key=lambda hit: -hit[1] - 10 * (len(hit[0]) == 2))]
    return list(dict.fromkeys(found.code for tag in tags if (found := recognise_language(tag))))[:3]
