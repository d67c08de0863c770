"""Flat lists of `key = value`: Java's `.properties` and Apple's `.strings`."""

import codecs
import re
from pathlib import Path

from tilmach.formats.keyed import Entry, KeyedFile, flat, unescaped, unicode_escaped
from tilmach.text.lines import byte_blocks

_CONTINUED = r"\\(?:\r\n?|\n|\Z)[ \t\f]*+"
_SPACE = rf"(?:[ \t\f]|{_CONTINUED})*+"
_PROPERTY = re.compile(
    rf"[#!][^\r\n]*+|(?=[^ \t\f\r\n])(?P<key>(?:{_CONTINUED}|\\.|[^ \t\f\r\n=:\\])*+){_SPACE}[=:]?{_SPACE}"
    rf"(?P<value>(?:{_CONTINUED}|\\.|[^\r\n\\])*+)"
)
_GAP = r"(?:\s|/\*.*?\*/|//[^\r\n]*+)*+"
_STRING = r'"(?:\\.|[^"\\])*+"|[\w$:./-]++'
_APPLE_GAP = re.compile(_GAP, re.DOTALL)
_APPLE_ENTRY = re.compile(rf"(?P<key>{_STRING}){_GAP}(?:={_GAP}(?P<value>{_STRING}){_GAP})?;", re.DOTALL)
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}
_ESCAPES = {"\\": r"\\"} | {character: f"\\{letter}" for letter, character in _LETTERS.items()}
# Neither format has a mark of its own, so projects and their tools use a comment.
_KEEP = re.compile(r"(?i)\bNOI18N\b|\b(?:do not|don't|dont) (?:translate|locali[sz]e)(?: this\b[\w ]*)?\W*\Z")


class Properties(KeyedFile):
    keeps_encoding = True

    def parse(self, text: str) -> Entry:
        def decoded(raw: str) -> str:
            return unescaped(re.sub(rf"(\\\\)|{_CONTINUED}", r"\1", raw), _LETTERS | {"U": "U"})

        entries, comment = [], ""
        for found in _PROPERTY.finditer(text):
            if found["key"] is not None:
                value = None if _KEEP.search(comment) else decoded(found["value"])
                entries.append(Entry(decoded(found["key"]), found.span(), found.span("value"), value))
            comment = found[0] if found["key"] is None else ""
        return flat(text, entries)

    def message_flags(self, text: str) -> tuple[str, ...]:
        return ("java-format",) if re.search(r"\{\d", text) else ()

    def spell(self, text: str, entry: Entry) -> str:
        return re.sub(r"[\\\n\r\t\f]|\A[ =:]", lambda mark: _ESCAPES.get(mark[0], f"\\{mark[0]}"), text)

    def save(self, text: str, output: Path) -> None:
        """Java may read the file as Latin-1, so escape other letters unless the file shows that it is UTF-8."""
        if not self.text.isascii() and codecs.lookup(self.encoding).name.startswith("utf"):
            self.write_text([text], output)
            return
        own = set(self.text)
        text = re.sub(r"[^\0-\x7f]", lambda found: found[0] if found[0] in own else unicode_escaped(found[0]), text)
        self.write_text([text], output, encoding=self.encoding)


class AppleStrings(KeyedFile):
    def read(self) -> str:
        start = next(byte_blocks(self.path), b"")[:2]
        self._wide = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(start)
        self.encoding = self._wide or self.encoding
        return super().read()

    def parse(self, text: str) -> Entry:
        entries, at = [], 0
        while (gap := _APPLE_GAP.match(text, at)) and gap.end() < len(text):
            if not (found := _APPLE_ENTRY.match(text, gap.end())):
                raise self.damaged(text, gap.end(), 'is not of the form "key" = "text";')
            key, value = (
                part and unescaped(re.sub(r'\A"|"\Z', "", part), _LETTERS) for part in found.group("key", "value")
            )
            entries.append(Entry(key, found.span(), found.span("value"), None if _KEEP.search(gap[0]) else value))
            at = found.end()
        return flat(text, entries)

    def spell(self, text: str, entry: Entry) -> str:
        return '"' + re.sub(r'[\\\n\r\t"]', lambda mark: _ESCAPES.get(mark[0], r"\""), text) + '"'

    def save(self, text: str, output: Path) -> None:
        self.write_text(["\ufeff" if self._wide else "", text], output, encoding=self._wide)
