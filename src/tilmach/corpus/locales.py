"""Pairing the files of keyed messages in a project's tree: `values-de/`, `de.lproj/`, `locales/de/`, `app_de.arb`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tilmach.formats.keyed import is_language_key
from tilmach.formats.pairs import PairRequest
from tilmach.formats.registry import format_of
from tilmach.text.languages import Language, find_tag, recognise_language

_Place = tuple[str, ...]
"""A file's path with its language left out."""
_LEVELS = 4


def keyed_sides(files: list[Path], request: PairRequest) -> Iterator[tuple[Path | None, Path | None]]:
    """For each set of messages that has one of the languages, its source file and its target file."""
    named = [_named_for(files, language) for language in (request.source, request.target)]
    defaults = {(*(part for part in file.parent.parts if part != "Base.lproj"), *_name(file)): file for file in files}
    for place in named[0] | named[1]:
        source, target = (
            _choose(language, by_place.get(place, {}), defaults.get(place), request.encoding)
            for language, by_place in zip((request.source, request.target), named, strict=True)
        )
        yield source, target if target != source else None


def _choose(language: Language, by_tag: dict[str, Path], default: Path | None, encoding: str) -> Path | None:
    """The file that names no language is taken for English. `en-GB` beside it has only what differs."""
    tag = find_tag(language, by_tag)
    if default and language.code == "en":
        is_exact = tag and (found := recognise_language(tag)) and found.territory == language.territory
        document = format_of(default).document
        if not (tag and is_exact and document and any(document(by_tag[tag], encoding).units())):
            return default
    return by_tag[tag] if tag else None


def _named_for(files: list[Path], language: Language) -> dict[_Place, dict[str, Path]]:
    found: dict[_Place, dict[str, Path]] = defaultdict(dict)
    for file in files:
        parts = (*file.parent.parts, *_name(file))
        for at in reversed(range(len(parts) - 1)[-_LEVELS:]):
            if reading := next(_readings(parts[at], language), None):
                rest, tag = reading
                found[*parts[:at], *filter(None, [rest]), *parts[at + 1 :]].setdefault(tag, file)
                break
    return found


def _readings(part: str, language: Language) -> Iterator[tuple[str, str]]:
    """What is left of a name that ends in the language, and the tag."""
    part = re.sub(r"-r([A-Z]{2})$", r"-\1", part.removesuffix(".lproj")).replace("-b+", "-").replace("+", "-")
    for start in 0, *(mark.end() for mark in re.finditer(r"[._-]", part)):
        if find_tag(language, [part[start:]]):
            yield part[:start].rstrip("._-"), part[start:]
        if is_language_key(part[start:]):  # The AR of es_AR is not Arabic.
            return
    first, _, rest = part.partition(".")
    if find_tag(language, [first]):
        yield rest, first


def _name(file: Path) -> tuple[str, str]:
    unpacked = Path(file.name.removesuffix(".gz"))
    return unpacked.stem, unpacked.suffix
