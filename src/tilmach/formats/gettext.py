"""gettext catalogues, PO and MO. Only the lines of the entries that get a translation are written anew."""

import codecs
import re
import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from gettext import c2py
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import polib
from rapidfuzz import fuzz

from tilmach.base.errors import CorpusError, InputError
from tilmach.formats.document import (
    Document,
    Unit,
    check_document_size,
    is_gzipped,
    is_other_language,
    split_end,
    suffix_of,
    within_limit,
    wrong_language,
)
from tilmach.formats.drafts import NOTE_MARK, Approved, is_unedited, needs_no_review, note_line, note_lines
from tilmach.formats.pairs import NotThisCorpus, PairRequest, Row, make_row, pair_by_key
from tilmach.text.languages import Language, best_tags, find_tag, parse_language, recognise_language
from tilmach.text.lines import byte_blocks, read_lines
from tilmach.text.plurals import PluralForm, forms_of_rule, sampled_pair, source_of_form

Catalogue = Any  # polib ships no types
_Texts = dict[tuple[str | None, str], str]  # by context and msgid

_STATEMENT = re.compile(r'(msgctxt|msgid|msgid_plural|msgstr(?:\[\d\])?)?\s*("(?:[^"\\]|\\.)*+")')
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=\s*([^;]+)")
_KEYWORD = re.compile(r'\s*(#[~,|]?|msgctxt|msgid_plural|msgid|msgstr|"|)')
_C_ESCAPES = re.compile(r"""(?:\\(?:[0-7]{1,3}|x[0-9A-Fa-f]{2}|[abfnrtv"'\\]))+""")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_COMMENT_MARK = re.compile(r"\A#(~\||[~,:.|]?)\s*")
_TAG_IN_PATH = re.compile(r"(?<![a-zA-Z])[a-z]{2,3}(?:[-_][A-Z][a-zA-Z]{1,3})*(?:@[a-z]+)?(?![a-zA-Z])")
_WIDTH = 76


class PluralRule(NamedTuple):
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


_ENGLISH_PLURALS = PluralRule("nplurals=2; plural=(n != 1);", forms_of_rule(lambda n: int(n != 1)), 0, 1)


def plural_rule_of(language: Language) -> PluralRule:
    """The language's rule in CLDR, or the English one for a language that is not there."""
    from babel import UnknownLocaleError
    from babel.messages.plurals import get_plural

    for name in (f"{language.code}_{language.territory}".rstrip("_"), language.code):
        with suppress(UnknownLocaleError, ValueError):
            header = get_plural(name).plural_forms
            # CLDR gives round millions a form in French and its kin. gettext's own tables, as msginit's, do not.
            if "1000000" in header and get_plural(name).num_plurals == 3:
                is_zero_singular = c2py(get_plural(name).plural_expr)(0) == 0
                header = f"nplurals=2; plural=(n {'>' if is_zero_singular else '!='} 1);"
            if rule := parse_plural_rule(header):
                return rule
    return _ENGLISH_PLURALS


class PoFile(Document):
    records_review = allows_in_place = True

    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path, encoding)
        catalogue = _load_po(path, encoding)
        self._entries = [entry for entry in catalogue if not entry.obsolete and entry.msgid]
        self._entry_lines = {entry.linenum for entry in catalogue if not entry.obsolete}
        self._obsolete = [entry for entry in catalogue if entry.obsolete and entry.msgid]
        if escaped := [entry for entry in self._entries if "\\" in entry.msgid + entry.msgid_plural]:
            editor = _Editor(list(self.raw_lines()))
            for entry in escaped:
                entry.msgid, entry.msgid_plural = editor.sources(entry.linenum - 1)
        self._outdated: set[int] = set()
        """The lines of the fuzzy entries whose source changed, if they are to be redone."""
        self._english = _english_beside(path, catalogue, encoding, only_keys=True)
        self._old_header: dict[str, str] = dict(catalogue.metadata)
        self._header = self._old_header
        self._rule = _ENGLISH_PLURALS
        self.messages = {(entry.msgctxt, entry.msgid) for entry in self._entries}
        self.has_translations = any(any(_forms(entry)) for entry in self._entries)

    def aim_at(self, target: Language) -> None:
        # The header alone will not do: Django's tools, for one, leave its language empty.
        language = None if is_template(self.path) else catalogue_language(self.path, self.encoding, target)
        stated = self._old_header.get("Language", "")
        other = is_other_language(language or stated, target)
        if other and self.has_translations:
            raise wrong_language(self.path, language or stated, target)
        if self.in_place and (other or is_template(self.path)):
            raise InputError(f"{self.path} is not a catalogue for {target.label}; name a new file with `output`.")
        self._header = dict(self._old_header)
        # A catalogue's own rule comes first, since its existing translations follow it.
        fits = find_tag(target, [stated])
        own = parse_plural_rule(self._header.get("Plural-Forms", "")) if fits or self.has_translations else None
        self._rule = own or plural_rule_of(target)
        self._header["Plural-Forms"] = self._rule.header
        if not fits:
            self._header["Language"] = target.locale
        if "charset=utf-8" not in self._header.get("Content-Type", "").lower():
            self._header["Content-Type"] = "text/plain; charset=UTF-8"
        if self.redo:
            editor = _Editor(list(self.raw_lines()))
            self._outdated = {e.linenum for e in self._entries if e.fuzzy and editor.has_earlier_source(e.linenum - 1)}

    def approved(self) -> Iterator[Approved]:
        for entry in [*self._entries, *self._obsolete]:
            for index, form in enumerate([] if entry.fuzzy else self._written(entry)):
                texts = self._texts(entry)
                pair = (texts[0], form)
                if entry.msgid_plural:
                    pair = sampled_pair(self._rule.forms[index], texts[0], texts[1], form)
                yield from [Approved(*pair, _context(entry, index))] if form else []

    def work(self) -> set[tuple[str, bool]]:
        filled = ((entry, form) for entry in self._entries for form in _forms(entry) if form)
        forms = {(f"{entry.msgid}\0{form}" if entry.fuzzy else form, entry.fuzzy) for entry, form in filled}
        return forms | {(f"{entry.msgid}\0# {entry.tcomment}", True) for entry in self._entries if entry.tcomment}

    def units(self) -> Iterator[Unit]:
        for entry, indices in self._gaps():
            texts, flags = self._texts(entry), tuple(entry.flags)
            for index in indices:
                text, count = (
                    source_of_form(self._rule.forms[index], *texts) if entry.msgid_plural else (texts[0], None)
                )
                key, context = (entry.msgctxt, entry.msgid, index), _context(entry, index)
                yield Unit(text, entry.linenum, key=key, message_flags=flags, count=count, context=context)

    def _written(self, entry: Any) -> list[str]:
        """An entry's translation for each of the language's forms."""
        if entry.msgid_plural:
            return [entry.msgstr_plural.get(index, "") for index in range(len(self._rule.forms))]
        return [entry.msgstr]

    def _gaps(self) -> list[tuple[Any, list[int]]]:
        """The entries to translate, each with the indices of its forms that need it."""

        def is_open(entry: Any, index: int, form: str) -> bool:
            is_own_draft = self.redo and entry.fuzzy and is_unedited(entry.tcomment, form, index)
            return not form or is_own_draft or entry.linenum in self._outdated

        entries = (entry for entry in self._entries if not all(_forms(entry)) or (self.redo and entry.fuzzy))
        gaps = [(e, [index for index, form in enumerate(self._written(e)) if is_open(e, index, form)]) for e in entries]
        return [gap for gap in gaps if gap[1]]

    def _texts(self, entry: Any) -> list[str]:
        """What to translate: the msgids, unless they are keys to an English catalogue."""
        msgids = filter(None, (entry.msgid, entry.msgid_plural))
        return [self._english.get((entry.msgctxt, msgid), msgid) for msgid in msgids]

    def write(self, translations: Iterator[str], output: Path) -> None:
        gaps = self._gaps()
        if self.in_place and not gaps:
            return
        self.check_unchanged()
        editor = _Editor(list(self.raw_lines()))
        for entry, indices in gaps:
            old, new = self._written(entry), {index: next(translations) for index in indices}
            forms = [new.get(index, form) for index, form in enumerate(old)]
            if entry.msgid_plural:
                lines = [line for index, form in enumerate(forms) for line in _field(f"msgstr[{index}]", form)]
            else:
                lines = _field("msgstr", forms[0])
            editor.set_translation(entry.linenum - 1, lines)
            notes = note_lines(new.values(), new)
            # An outdated translation was a person's work, and is often the best start for the new one.
            notes += [line for line in entry.tcomment.splitlines() if line.startswith(note_line("was:"))]
            if is_outdated := entry.linenum in self._outdated:
                notes += [note_line(f"was: {form}") for form in dict.fromkeys(old) if form]
            mark_fuzzy = not entry.fuzzy and not needs_no_review(new.values())
            editor.annotate(entry.linenum - 1, notes, mark_fuzzy=mark_fuzzy, drop_earlier_source=is_outdated)
        if self._header != self._old_header:
            header = [f'"{polib.escape(f"{name}: {value}")}\\n"' for name, value in self._header.items()]
            editor.set_header(['msgstr ""', *header], self._entry_lines)
        self.write_text(editor.lines, self.path if self.in_place else output, encoding="utf-8")  # msgfmt refuses a BOM
        self.leave_receipt(output)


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
    wants_english = (request.target if backwards else request.source).code == "en"
    english = _english_beside(path, catalogue, request.encoding) if wants_english else {}
    for context, source, target, line, skip in _messages(catalogue, with_samples=not english):
        source = english.get((context, source), "") if english else source
        yield make_row(*((target, source) if backwards else (source, target)), str(path), line, skip)


def read_catalogue_pair(source: Path, target: Path, request: PairRequest) -> Iterator[Row]:
    """Pair two translations of the same messages."""

    def units(path: Path, language: Language) -> Iterator[Unit]:
        catalogue = _load(path, request.encoding)
        # English catalogues are usually left empty, since the msgid says it already.
        in_msgids = language.code == "en" and not _reworded(catalogue, catalogue)
        for context, original, text, line, skip in _messages(catalogue):
            yield Unit(text or (original if in_msgids else ""), line, fault=skip, key=(context, original))

    return pair_by_key(source, units(source, request.source), target, units(target, request.target))


def catalogue_files(path: Path, request: PairRequest) -> tuple[Path, ...]:
    """All that a catalogue's pairs come from."""
    sibling = _english_sibling(path) if "en" in (request.source.code, request.target.code) else None
    with suppress(CorpusError):  # reading reports it
        if sibling and _english_beside(path, _load(path, request.encoding), request.encoding):
            return path, sibling
    return (path,)


def _english_sibling(path: Path) -> Path | None:
    name = str(path.absolute())
    found = _TAG_IN_PATH.finditer(name, len(str(path.absolute().parent.parent.parent)))
    tags = [tag for tag in found if recognise_language(tag[0])][::-1]
    siblings = [Path(name[: tag.start()] + en + name[tag.end() :]) for tag in tags for en in ("en", "en_US", "en-US")]
    files = filter(Path.is_file, [*siblings, path.with_name("en.po")])
    return next((file for file in files if suffix_of(file) in (".po", ".mo") and not file.samefile(path)), None)


def _english_beside(path: Path, catalogue: Catalogue, encoding: str, *, only_keys: bool = False) -> _Texts:
    """The English for each msgid, where a sibling such as `en.po` shows that the msgids themselves are not."""
    with suppress(CorpusError):  # It was not asked for, so its damage must not stop the job.
        if sibling := _english_sibling(path):
            return _reworded(catalogue, _load(sibling, encoding), only_keys=only_keys)
    return {}


def _reworded(catalogue: Catalogue, english: Catalogue, *, only_keys: bool = False) -> _Texts:
    """The texts of `english`, if most differ from the catalogue's msgids by more than spelling."""
    texts = {(context, msgid): text for context, msgid, text, _, skip in _messages(english) if text and not skip}
    keys = {(context, msgid) for context, msgid, *_ in _messages(catalogue)}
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


def _load_po(path: Path, encoding: str = "utf-8") -> Catalogue:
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
    return _load_mo(path, encoding) if suffix_of(path) == ".mo" else _load_po(path, encoding)


def _messages(catalogue: Catalogue, *, with_samples: bool = False) -> Iterator[tuple[str | None, str, str, int, str]]:
    """The context, original, translation and line of each, and any reason to skip it."""
    # The msgid goes with the form for one thing, and the msgid_plural with that for three.
    rule = parse_plural_rule(catalogue.metadata.get("Plural-Forms", "")) or _ENGLISH_PLURALS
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


class _Editor:
    """Changes a catalogue's lines in place, so that their indices stay valid."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self._end = (split_end(lines[0])[1] if lines else "") or "\n"
        self._keywords: list[str] = []
        latest = ""
        for line in lines:
            keyword = found[1] if (found := _KEYWORD.match(line)) else ""
            self._keywords.append(latest if keyword == '"' else keyword)
            latest = self._keywords[-1] or latest

    def sources(self, msgid: int) -> tuple[str, str]:
        """Read an entry's msgid and msgid_plural with all of C's escapes. polib takes `\\033` for `\\\\033`."""
        written = {"msgid": "", "msgid_plural": ""}
        for index in range(msgid, self._keywords.index("msgstr", msgid)):
            if (keyword := self._keywords[index]) in written:
                written[keyword] += _C_ESCAPES.sub(_unescape, self.lines[index].strip().partition('"')[2][:-1])
        return written["msgid"], written["msgid_plural"]

    def set_translation(self, msgid: int, lines: list[str]) -> None:
        first = last = index = self._keywords.index("msgstr", msgid)
        while index < len(self.lines) and self._keywords[index] in ("msgstr", ""):
            last, index = index if self._keywords[index] else last, index + 1
        self.lines[first : last + 1] = [self._joined(lines), *[""] * (last - first)]

    def has_earlier_source(self, msgid: int) -> bool:
        return any(self._keywords[index] == "#|" for index in self._head(msgid))

    def annotate(self, msgid: int, notes: list[str], *, mark_fuzzy: bool, drop_earlier_source: bool) -> None:
        """Put `notes` in place of Tilmach's earlier ones, as translator's comments, which msgmerge keeps."""
        head, keywords = self._head(msgid), self._keywords
        for index in head:
            if self.lines[index].startswith(f"# {NOTE_MARK}") or (drop_earlier_source and keywords[index] == "#|"):
                self.lines[index] = ""
        if mark_fuzzy and (flags := [index for index in head if keywords[index] == "#,"]):
            self.lines[flags[-1]] = self.lines[flags[-1]].replace("#,", "#, fuzzy,", 1)
        elif mark_fuzzy:
            start = next(index for index in head if keywords[index] not in ("#", ""))
            self.lines[start] = self._joined(["#, fuzzy"]) + self.lines[start]
        first = next(index for index in head if keywords[index])
        self.lines[first] = self._joined([f"# {note}" for note in notes]) + self.lines[first]

    def _head(self, msgid: int) -> range:
        """An entry's lines up to its msgid."""
        start = msgid
        while start and self._keywords[start - 1] in ("msgctxt", "#|", "#,", "#", ""):
            start -= 1
        return range(start, msgid + 1)

    def set_header(self, lines: list[str], entry_lines: set[int]) -> None:
        for index, keyword in enumerate(self._keywords):
            if keyword == "msgid" and self.lines[index].lstrip().startswith("msgid") and index + 1 not in entry_lines:
                self.set_translation(index, lines)
                return
        self.lines.insert(0, self._joined(['msgid ""', *lines, ""]))

    def _joined(self, lines: list[str]) -> str:
        return "".join(line + self._end for line in lines)


def _context(entry: Any, index: int) -> str:
    return f"{entry.msgctxt or ''}[{index}]" if entry.msgid_plural else entry.msgctxt or ""


def _unescape(escapes: re.Match[str]) -> str:
    """They stand for bytes, of which a letter may take several."""
    return codecs.decode(escapes[0], "unicode_escape").encode("latin-1", "replace").decode(errors="replace")


def _escape(text: str) -> str:
    return _CONTROL.sub(lambda c: "\\a" if c[0] == "\a" else f"\\{ord(c[0]):03o}", polib.escape(text))


def _forms(entry: Any) -> list[str]:
    return list(entry.msgstr_plural.values()) if entry.msgid_plural and entry.msgstr_plural else [entry.msgstr]


def _field(keyword: str, text: str) -> list[str]:
    """Lay a string out as gettext's tools do: on one line if it fits, otherwise broken after spaces."""
    paragraphs = [_escape(part) for part in re.findall(r"[^\n]*\n|[^\n]+", text)]
    if len(paragraphs) == 1 and len(keyword) + len(paragraphs[0]) <= _WIDTH:
        return [f'{keyword} "{paragraphs[0]}"']
    rows = [row for part in paragraphs for row in re.findall(rf".{{1,{_WIDTH}}}(?: |$)|[^ ]+ ?| ", part)]
    return [f'{keyword} ""', *(f'"{row}"' for row in rows)]
