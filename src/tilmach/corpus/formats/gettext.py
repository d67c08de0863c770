"""Loading gettext catalogues, PO and MO."""

import re
import struct
from bisect import bisect_left
from gettext import c2py
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polib

from tilmach.corpus.formats.rows import check_document_size
from tilmach.errors import CorpusError
from tilmach.text.lines import byte_blocks, read_lines

Catalogue = Any  # polib ships no types

_STATEMENT = re.compile(r'(msgctxt|msgid|msgid_plural|msgstr(?:\[\d\])?)?\s*("(?:[^"\\]|\\.)*+")')


def load_po(path: Path, encoding: str = "utf-8") -> Catalogue:
    """A `polib.POFile` whose entries' `linenum` is the line of their msgid.

    The charset in the header is not consulted: editors change a file's encoding without updating it.
    """
    lines, msgid_lines, size, untranslated = [], [], 0, 0
    for number, line in enumerate(read_lines(path, encoding), 1):
        check_document_size(path, size := size + len(line) + 1)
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


def load_mo(path: Path, encoding: str = "utf-8") -> Catalogue:
    """A `polib.MOFile`. It has no lines, so `linenum` counts entries."""
    content = bytearray()
    for block in byte_blocks(path):
        content += block
        check_document_size(path, len(content))
    try:
        order = "<" if content.startswith(b"\xde\x12") else ">"
        count, *tables = struct.unpack_from(f"{order}3I", content, 8)
        spans = [span for at in tables for span in struct.iter_unpack(f"{order}2I", content[at : at + 8 * count])]
        # polib reads past the end of a cut-off file without complaint.
        if len(spans) != 2 * count or any(length + offset > len(content) for length, offset in spans):
            raise ValueError
        check_document_size(path, sum(length for length, _ in spans))
        catalogue = polib.mofile(bytes(content), encoding=encoding)
    except (UnicodeError, LookupError):
        raise CorpusError(f"{path} is not valid {encoding}; name its encoding with --encoding.") from None
    except (OSError, ValueError, struct.error):
        raise CorpusError(f"{path} is not a complete MO file; use the PO file it was compiled from.") from None
    for number, entry in enumerate(catalogue, 1):
        entry.linenum = number
    return catalogue


def plural_indices(catalogue: Catalogue) -> tuple[int, int]:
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
