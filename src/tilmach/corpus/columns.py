"""Which columns of a table, or keys of a record, hold the two languages."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tilmach.text.languages import Language, best_tags, recognise_language, tag_of_foreign_name

_SOURCE_WORDS = {"source", "src", "original"}
_TARGET_WORDS = {"target", "tgt", "trg", "translation", "translated"}
_FILLERS = {"text", "sentence", "sentences", "string", "segment", "phrase", "term", "word"}
_LANGUAGE_WORDS = {"lang", "language", "locale"}


class SideColumns(NamedTuple):
    source: int
    target: int
    # Where the columns are called "source" and "target", two more may give each row's languages.
    languages: tuple[int, int] | None = None


def find_columns(names: Sequence[str], source: Language, target: Language, *, mixed: bool = True) -> SideColumns | None:
    """Find both sides among column names: by language, or else by words such as "source" and "target".

    With `mixed`, one side may go by its language and the other by such a word: "English, Translation".
    """
    sources, targets = columns_of(source, names), columns_of(target, names)
    if sources and targets and sources != targets:
        return SideColumns(sources[0], next((column for column in targets if column != sources[0]), targets[0]))
    words = [set(_words(name)) - _FILLERS for name in names]

    def called(role: set[str], *, language: bool = False) -> list[int]:
        rest = [found - _LANGUAGE_WORDS if language else found for found in words]
        return [i for i, found in enumerate(rest) if found and found <= role and (found != words[i]) == language]

    source_roles, target_roles = called(_SOURCE_WORDS), called(_TARGET_WORDS)
    if source_roles and target_roles:
        tags = called(_SOURCE_WORDS, language=True), called(_TARGET_WORDS, language=True)
        return SideColumns(source_roles[0], target_roles[0], (tags[0][0], tags[1][0]) if all(tags) else None)
    roles = source_roles + target_roles
    if mixed and len(roles) == 1 and bool(sources) != bool(targets) and len(languages_named(names)) == 1:
        return SideColumns((sources or roles)[0], (targets or roles)[0])
    return None


def columns_of(language: Language, names: Sequence[str]) -> list[int]:
    """The columns that name a language, best first."""
    tags = [_tag(name) for name in names]
    best = best_tags(language, tags)
    found = [column for column, tag in enumerate(tags) if tag in best]
    # Row numbers come first and go by "ID" or "No", which are also Indonesian and Norwegian.
    return sorted(found, key=lambda column: column == 0 and tags[column].lower() in ("id", "no"))


def languages_named(names: Sequence[str]) -> set[str]:
    """Codes of the well-known languages among column names. Nearly any three letters are some language."""
    found = (recognise_language(_tag(name)) for name in names if name.strip().lower() not in ("id", "no"))
    return {language.code for language in found if language and (len(language.code) == 2 or language.script_stated)}


def _tag(name: str) -> str:
    """The language part of `en`, `text_en`, `English sentence`, `Target (pt-BR)` or `Türkçe`."""
    name = name.strip(" \t\"'\ufeff\xa0")
    if len(name) > 60:
        return ""
    words = [word for word in _words(name) if word not in _FILLERS | _SOURCE_WORDS | _TARGET_WORDS]
    if not words or words == ["no"] != [name.lower()]:
        return ""
    spellings = name, "-".join(words), words[0] if len(words) == 2 and _same_language(*words) else ""
    return next(filter(recognise_language, spellings), None) or tag_of_foreign_name(name) or ""


def _same_language(name: str, code: str) -> bool:
    first, second = recognise_language(name), recognise_language(code)
    return bool(first and second and first.code == second.code)


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:80])
    return [word for word in re.split(r"[\s_\-.:()\[\]\"]+", spaced.lower()) if word]
