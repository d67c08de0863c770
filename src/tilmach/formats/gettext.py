"""gettext catalogues, PO and MO: their messages, their language and their pairs."""

import re
import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from gettext import c2py
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polib

from tilmach.errors import CorpusError
from tilmach.formats.document import Unit, check_document_size, is_gzipped, suffix_of, within_limit
from tilmach.formats.pairs import NotThisCorpus, PairRequest, Row, make_row, pair_by_key
from tilmach.text.languages import Language, best_tags, find_tag, parse_language, recognise_language
from tilmach.text.lines import byte_blocks, read_lines

Catalogue = Any  # polib ships no types

_STATEMENT = re.compile(r'(msgctxt|msgid|msgid_plural|msgstr(?:\[\d\])?)?\s*("(?:[^"\\]|\\.)*+")')


def read_catalogue(path: Path, request: PairRequest) -> Iterator[Row]:
    """Pair originals with translations, in whichever direction is wanted."""
    catalogue = _load(path, request.encoding)
    tag = catalogue_language(path, request.encoding, request.source, request.target)
    original = catalogue.metadata.get("X-Source-Language")
    if not original and (request.is_reversed("en", tag) is not None or _looks_english(catalogue)):
        original = "en"
    backwards = request.is_reversed(original, tag)
    if backwards is None:
        found = f"{original or 'msgids'} to {tag or 'another language'}"
        raise NotThisCorpus(f"{path} holds {found}, not {request}; check `source` and `target`.")
    for _, source, target, line, skip in _messages(catalogue):
        yield make_row(*((target, source) if backwards else (source, target)), str(path), line, skip)


def read_catalogue_pair(source: Path, target: Path, request: PairRequest) -> Iterator[Row]:
    """Pair two translations of the same messages."""

    def units(path: Path, language: Language) -> Iterator[Unit]:
        for context, original, text, line, skip in _messages(_load(path, request.encoding)):
            # English catalogues are usually left empty, since the msgid says it already.
            yield Unit(text or (original if language.code == "en" else ""), line, fault=skip, key=(context, original))

    return pair_by_key(source, units(source, request.source), target, units(target, request.target))


def closest_catalogues(language: Language, tags: dict[Path, str | None]) -> dict[str, Path]:
    """For each set of sibling catalogues, the one closest to `language`: `pt` and not also `pt_BR`."""
    best = find_tag(language, filter(None, tags.values()))
    siblings: dict[str, dict[str, Path]] = defaultdict(dict)
    for file, tag in tags.items():
        if best and tag and find_tag(language, [tag]) and parse_language(tag).script == parse_language(best).script:
            domain = re.sub(rf"(.*)(?<![a-zA-Z]){re.escape(tag)}(?![a-zA-Z])", r"\1*", str(without_format(file)))
            siblings[domain if tag not in siblings[domain] else str(file)][tag] = file
    return {domain: files[best_tags(language, files)[0]] for domain, files in siblings.items()}


def catalogue_language(path: Path, encoding: str, *expected: Language) -> str | None:
    """As gettext itself does, trust a `LANGUAGE/LC_MESSAGES` folder; then the header; then the name."""
    folder = path.absolute().parent
    if folder.name == "LC_MESSAGES" and recognise_language(folder.parent.name):
        return folder.parent.name
    # Tags are ASCII, and a catalogue of some other language need not be in the wanted encoding.
    if suffix_of(path) == ".mo":
        declared = _load_mo(path, "latin-1").metadata.get("Language", "")
    else:
        encoding = encoding if "16" in encoding or "32" in encoding else "latin-1"
        header = re.search(r'"Language: *([\w@-]+)', "\n".join(islice(read_lines(path, encoding), 1000)))
        declared = header[1] if header else ""
    if recognise_language(declared):
        return str(declared)
    stem = without_format(path).name
    for name in stem.rpartition(".")[2], stem.rpartition("-")[2], folder.name:
        language = recognise_language(name)
        # "app" and "po" are likelier to be words than languages.
        if language and (len(language.code) == 2 or any(language.code == each.code for each in expected)):
            return name
    return None


def load_po(path: Path, encoding: str = "utf-8") -> Catalogue:
    """A `polib.POFile` whose entries' `linenum` is the line of their msgid.

    The charset in the header is not consulted: editors change a file's encoding without updating it.
    """
    lines, msgid_lines, untranslated = [], [], 0
    for number, line in enumerate(within_limit(path, read_lines(path, encoding)), 1):
        line = line.strip()
        if line and not line.startswith("#"):
            # polib would take a string with no closing quotation mark, and cut its last letter off.
            statement = _STATEMENT.fullmatch(line)
            if not statement:
                raise _damaged(path, number)
            keyword = statement[1] or ""
            if keyword == "msgid":
                if untranslated:
                    raise _damaged(path, untranslated)
                msgid_lines.append(untranslated := number)
            elif keyword.startswith("msgstr"):
                untranslated = 0
            line = f"{keyword} {statement[2]}".lstrip()
        lines.append(line.replace("\r", "\\r"))
    if untranslated:
        raise _damaged(path, untranslated)
    # Given a string, polib would also break lines at U+2028 and its like.
    with TemporaryDirectory() as folder:
        copy = Path(folder, "copy.po")
        copy.write_text("\n".join(lines), encoding="utf-8")
        try:
            catalogue = polib.pofile(str(copy), encoding="utf-8")
        except OSError as error:
            place = re.search(r"\(line (\d+)\)", str(error))
            raise _damaged(path, int(place[1]) if place else 1) from None
    catalogue.fpath = None
    for entry in catalogue:
        if not entry.obsolete and (index := bisect_left(msgid_lines, entry.linenum)) < len(msgid_lines):
            entry.linenum = msgid_lines[index]
    return catalogue


def _load_mo(path: Path, encoding: str = "utf-8") -> Catalogue:
    """A `polib.MOFile`. It has no lines, so `linenum` counts entries."""
    content = b"".join(within_limit(path, byte_blocks(path)))
    try:
        order = "<" if content.startswith(b"\xde\x12") else ">"
        count, *tables = struct.unpack_from(f"{order}3I", content, 8)
        spans = [span for at in tables for span in struct.iter_unpack(f"{order}2I", content[at : at + 8 * count])]
        # polib reads past the end of a cut-off file without complaint.
        if len(spans) != 2 * count or any(length + offset > len(content) for length, offset in spans):
            raise ValueError
        check_document_size(path, sum(length for length, _ in spans))
        catalogue = polib.mofile(content, encoding=encoding)
    except (UnicodeError, LookupError):
        raise CorpusError(f"{path} is not valid {encoding}; name its encoding with `encoding`.") from None
    except (OSError, ValueError, struct.error):
        raise CorpusError(f"{path} is not a complete MO file; use the PO file it was compiled from.") from None
    for number, entry in enumerate(catalogue, 1):
        entry.linenum = number
    return catalogue


def _plural_indices(catalogue: Catalogue) -> tuple[int, int]:
    """Which msgstr translates msgid, and which msgid_plural: the forms for one thing and for three."""
    rule = re.search(r"plural\s*=\s*([^;]+)", catalogue.metadata.get("Plural-Forms", ""))
    try:
        form = c2py(rule[1] if rule else "n != 1")
        return form(1), form(3)
    except (ValueError, ArithmeticError):  # a template's rule is the word EXPRESSION
        return 0, 1


def _damaged(path: Path, line: int) -> CorpusError:
    return CorpusError(
        f"{path}, line {line}, is not valid PO; look for a missing or unescaped quotation mark, "
        "or a msgid with no msgstr."
    )


def _looks_english(catalogue: Catalogue) -> bool:
    """Catalogues seldom say what language their msgids are in."""
    import py3langid

    return bool(py3langid.classify(" ".join(entry.msgid for entry in catalogue[:500]))[0] == "en")


def without_format(path: Path) -> Path:
    return (path.with_suffix("") if is_gzipped(path) else path).with_suffix("")


def _load(path: Path, encoding: str) -> Catalogue:
    return _load_mo(path, encoding) if suffix_of(path) == ".mo" else load_po(path, encoding)


def _messages(catalogue: Catalogue) -> Iterator[tuple[str | None, str, str, int, str]]:
    """The context, original, translation and line of each, and any reason to skip it."""
    singular, plural = _plural_indices(catalogue)
    for entry in catalogue:
        if entry.obsolete or not entry.msgid:
            continue
        skip = "fuzzy" if "fuzzy" in getattr(entry, "flags", ()) else ""
        if not entry.msgid_plural:
            yield entry.msgctxt, entry.msgid, entry.msgstr, entry.linenum, skip
            continue
        yield entry.msgctxt, entry.msgid, entry.msgstr_plural.get(singular, ""), entry.linenum, skip
        yield entry.msgctxt, entry.msgid_plural, entry.msgstr_plural.get(plural, ""), entry.linenum, skip
        for index, form in entry.msgstr_plural.items():
            if index not in (singular, plural):
                yield entry.msgctxt, entry.msgid_plural, form, entry.linenum, skip or "further plural form"
