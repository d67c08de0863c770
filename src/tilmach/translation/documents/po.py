"""gettext catalogues. Only the lines of the entries that get a translation are written anew."""

import codecs
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polib

from tilmach.corpus.formats.catalogues import catalogue_language
from tilmach.corpus.formats.gettext import load_po
from tilmach.corpus.formats.rows import format_of
from tilmach.errors import InputError
from tilmach.files import atomic_path
from tilmach.text.languages import Language, find_tag
from tilmach.translation.documents.document import (
    Document,
    Unit,
    is_other_language,
    split_end,
    wrong_language,
)
from tilmach.translation.documents.messages import (
    PluralRule,
    finish_message,
    parse_plural_rule,
    plural_rule_of,
    without_accelerator,
)

_KEYWORD = re.compile(r'\s*(#[~,|]?|msgctxt|msgid_plural|msgid|msgstr|"|)')
_C_ESCAPES = re.compile(r"""(?:\\(?:[0-7]{1,3}|x[0-9A-Fa-f]{2}|[abfnrtv"'\\]))+""")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_WIDTH = 76


class PoFile(Document):
    records_review = True

    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path, encoding)
        self._state = _state_of(path)
        catalogue = load_po(path, encoding)
        self._entries = [entry for entry in catalogue if not entry.obsolete and entry.msgid]
        self._entry_lines = {entry.linenum for entry in catalogue if not entry.obsolete}
        self._open_entries = [entry for entry in self._entries if not all(_forms(entry))]
        if escaped := [entry for entry in self._open_entries if "\\" in entry.msgid + entry.msgid_plural]:
            editor = _Editor(list(self.raw_lines()))
            for entry in escaped:
                entry.msgid, entry.msgid_plural = editor.sources(entry.linenum - 1)
        self._old_header: dict[str, str] = dict(catalogue.metadata)
        self._header = self._old_header
        self._rule = PluralRule("", 2, 0, False)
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
            raise InputError(f"{self.path} is not a catalogue for {target.label}; name a new file with -o.")
        self._header = dict(self._old_header)
        # A catalogue's own rule comes first, since its existing translations follow it.
        fits = find_tag(target, [stated])
        own = parse_plural_rule(self._header.get("Plural-Forms", "")) if fits or self.has_translations else None
        self._rule = own or plural_rule_of(target)
        self._header["Plural-Forms"] = self._rule.header
        if not fits:
            self._header["Language"] = target.tag.replace("-", "_")
        if "charset=utf-8" not in self._header.get("Content-Type", "").lower():
            self._header["Content-Type"] = "text/plain; charset=UTF-8"

    def finished(self) -> set[str]:
        return {form for entry in self._entries if not entry.fuzzy for form in _forms(entry) if form}

    def units(self) -> Iterator[Unit]:
        for entry in self._open_entries:
            yield from (Unit(without_accelerator(text), entry.linenum) for text in _sources(entry))

    def check_unchanged(self) -> None:
        """Entries are found again by their line numbers, which an edit in the meantime may have moved."""
        if _state_of(self.path) != self._state:
            raise InputError(f"{self.path} changed while it was being translated; repeat the command.")

    def write(self, translations: Iterator[str], output: Path) -> None:
        if self.in_place and not self._open_entries:
            return
        self.check_unchanged()
        editor = _Editor(list(self.raw_lines()))
        for entry in self._open_entries:
            sources = _sources(entry)
            texts = [finish_message(next(translations), source, entry.flags) for source in sources]
            if entry.msgid_plural:
                forms = [
                    entry.msgstr_plural.get(index) or texts[0 if self._rule.takes_singular(index, *sources) else 1]
                    for index in range(self._rule.forms)
                ]
                lines = [line for index, form in enumerate(forms) for line in _field(f"msgstr[{index}]", form)]
            else:
                lines = _field("msgstr", texts[0])
            editor.set_translation(entry.linenum - 1, lines)
            if not entry.fuzzy:
                editor.mark_fuzzy(entry.linenum - 1)
        if self._header != self._old_header:
            header = [f'"{polib.escape(f"{name}: {value}")}\\n"' for name, value in self._header.items()]
            editor.set_header(['msgstr ""', *header], self._entry_lines)
        if not self.in_place:
            self.write_text(editor.lines, output, allow_bom=False)  # msgfmt refuses a BOM
            return
        with atomic_path(self.path.resolve()) as scratch:  # a link stays a link
            self.write_text(editor.lines, scratch, allow_bom=False)
            shutil.copymode(self.path, scratch)


def is_template(path: Path) -> bool:
    return format_of(path) == ".pot"


def _state_of(path: Path) -> tuple[int, int]:
    return (state := path.stat()).st_mtime_ns, state.st_size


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

    def mark_fuzzy(self, msgid: int) -> None:
        start = msgid
        while start and self._keywords[start - 1] in ("msgctxt", "#|"):
            start -= 1
        for index in range(start - 1, -1, -1):
            if self._keywords[index] == "#,":
                self.lines[index] = self.lines[index].replace("#,", "#, fuzzy,", 1)
                return
            if self._keywords[index] not in ("#", ""):
                break
        self.lines[start] = self._joined(["#, fuzzy"]) + self.lines[start]

    def set_header(self, lines: list[str], entry_lines: set[int]) -> None:
        for index, keyword in enumerate(self._keywords):
            if keyword == "msgid" and self.lines[index].lstrip().startswith("msgid") and index + 1 not in entry_lines:
                self.set_translation(index, lines)
                return
        self.lines.insert(0, self._joined(['msgid ""', *lines, ""]))

    def _joined(self, lines: list[str]) -> str:
        return "".join(line + self._end for line in lines)


def _sources(entry: Any) -> list[str]:
    return [entry.msgid, entry.msgid_plural] if entry.msgid_plural else [entry.msgid]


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
