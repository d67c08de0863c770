"""Loading gettext catalogues, and finding the one for a language or the English one beside another."""

import re
import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polib

from tilmach.base.errors import CorpusError
from tilmach.formats.document import check_document_size, is_gzipped, suffix_of, within_limit
from tilmach.formats.pairs import PairRequest
from tilmach.text.languages import Language, best_tags, find_tag, parse_language, recognise_language
from tilmach.text.lines import byte_blocks, read_lines
from tilmach.text.plurals import ENGLISH_PLURALS, parse_plural_rule, sampled_pair

Catalogue = Any  # polib ships no types
_Texts = dict[tuple[str | None, str], str]  # by context and msgid

_STATEMENT = re.compile(r'(msgctxt|msgid|msgid_plural|msgstr(?:\[\d\])?)?\s*("(?:[^"\\]|\\.)*+")')
_COMMENT_MARK = re.compile(r"\A#(~\||[~,:.|]?)\s*")
_TAG_IN_PATH = re.compile(r"(?<![a-zA-Z])[a-z]{2,3}(?:[-_][A-Z][a-zA-Z]{1,3})*(?:@[a-z]+)?(?![a-zA-Z])")


def catalogue_files(path: Path, request: PairRequest) -> tuple[Path, ...]:
    """All that a catalogue's pairs come from."""
    sibling = _english_sibling(path) if "en" in (request.source.code, request.target.code) else None
    with suppress(CorpusError):  # reading reports it
        if sibling and english_beside(path, load_catalogue(path, request.encoding), request.encoding):
            return path, sibling
    return (path,)


def _english_sibling(path: Path) -> Path | None:
    name = str(path.absolute())
    found = _TAG_IN_PATH.finditer(name, len(str(path.absolute().parent.parent.parent)))
    tags = [tag for tag in found if recognise_language(tag[0])][::-1]
    siblings = [Path(name[: tag.start()] + en + name[tag.end() :]) for tag in tags for en in ("en", "en_US", "en-US")]
    files = filter(Path.is_file, [*siblings, path.with_name("en.po")])
    return next((file for file in files if suffix_of(file) in (".po", ".mo") and not file.samefile(path)), None)


def english_beside(path: Path, catalogue: Catalogue, encoding: str, *, only_keys: bool = False) -> _Texts:
    """The English for each msgid, where a sibling such as `en.po` shows that the msgids themselves are not."""
    with suppress(CorpusError):  # It was not asked for, so its damage must not stop the job.
        if sibling := _english_sibling(path):
            return reworded(catalogue, load_catalogue(sibling, encoding), only_keys=only_keys)
    return {}


def reworded(catalogue: Catalogue, english: Catalogue, *, only_keys: bool = False) -> _Texts:
    """The texts of `english`, if most differ from the catalogue's msgids by more than spelling."""
    from rapidfuzz import fuzz

    texts = {(context, msgid): text for context, msgid, text, _, skip in messages_of(english) if text and not skip}
    keys = {(context, msgid) for context, msgid, *_ in messages_of(catalogue)}
    unlike = [key[1] for key in keys & texts.keys() if fuzz.ratio(key[1], texts[key]) < 80]
    count = sum(not only_keys or (msgid.isascii() and " " not in msgid) for msgid in unlike)
    return texts if 2 * count > len(keys) else {}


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


def _load_po(path: Path, encoding: str) -> Catalogue:
    """A `polib.POFile` whose entries' `linenum` is the line of their msgid.

    The charset in the header is not consulted: editors change a file's encoding without updating it.
    """
    lines, msgid_lines, untranslated = [], [], 0
    for number, line in enumerate(within_limit(path, read_lines(path, encoding)), 1):
        line = line.strip()
        if line.startswith("#"):
            # polib wants a space after the mark. Earlier msgids are of no use here, and it is strict about them.
            line = "" if line == "#~" or line.startswith("#|") else _COMMENT_MARK.sub(r"#\1 ", line)
        elif line:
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
    for entry in catalogue:
        if not entry.obsolete and (index := bisect_left(msgid_lines, entry.linenum)) < len(msgid_lines):
            entry.linenum = msgid_lines[index]
    return catalogue


def _load_mo(path: Path, encoding: str) -> Catalogue:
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


def _damaged(path: Path, line: int) -> CorpusError:
    return CorpusError(
        f"{path}, line {line}, is not valid PO; look for a missing or unescaped quotation mark, "
        "or a msgid with no msgstr."
    )


def without_format(path: Path) -> Path:
    return (path.with_suffix("") if is_gzipped(path) else path).with_suffix("")


def load_catalogue(path: Path, encoding: str) -> Catalogue:
    return _load_mo(path, encoding) if suffix_of(path) == ".mo" else _load_po(path, encoding)


def messages_of(catalogue: Catalogue, *, with_samples: bool = False) -> Iterator[tuple[str | None, str, str, int, str]]:
    """The context, original, translation and line of each, and any reason to skip it."""
    # The msgid goes with the form for one thing, and the msgid_plural with that for three.
    rule = parse_plural_rule(catalogue.metadata.get("Plural-Forms", "")) or ENGLISH_PLURALS
    singular, plural = rule.form_for_one, rule.form_for_three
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
            # Only a number in the source tells further forms apart.
            if with_samples and len(rule.forms) > max(2, index) and rule.forms[index].name == str(index):
                pair = sampled_pair(rule.forms[index], entry.msgid, entry.msgid_plural, form)
                if pair[0] not in (entry.msgid, entry.msgid_plural):
                    yield entry.msgctxt, *pair, entry.linenum, skip
                    continue
            if index not in (singular, plural):
                yield entry.msgctxt, entry.msgid_plural, form, entry.linenum, skip or "further plural form"


def is_template(path: Path) -> bool:
    return suffix_of(path) == ".pot"
