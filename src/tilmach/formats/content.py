"""What a file is by its content. Names mislead: `.ts` is Qt, TypeScript or Tsonga, and `.pl` is Perl or Polish."""

import re
from contextlib import suppress
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

import regex

from tilmach.base.errors import CorpusError
from tilmach.formats.document import suffix_of
from tilmach.formats.keyed import KeyedFile, is_language_key, leaves
from tilmach.text.languages import recognise_language
from tilmach.text.lines import byte_blocks, text_blocks
from tilmach.text.placeholders import find_spans, masked

_XML_ROOT = re.compile(
    rb"(?s)[\xef\xbb\xbf\xfe\xff]*+(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*+(?:\[.*?]\s*)?>)*+<(?:\w+:)?(\w+)"
)
_SIGNATURES = {
    "a binary file, or text that needs `encoding`": r"\x00(?s:.){0,7}\x00|\A%PDF-",
    "a script": r"\A#! ?/|\A<\?php",
    "XML or HTML": r"(?i)\A\s*<(?:\?xml|!doctype|!--|html\b|svg\b|script\b)|\A\s*<(\w+)[^<>]*>\s*\n(?s:.*)^</\1>",
    "JSON": r'\A\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:',
    "subtitles": r"^[\d:.,]{9,} --> \d|^Dialogue: [^,\n]*,\d+:|\A\{\d+\}\{\d+\}",
    "a gettext catalogue": r'^msgid ".*\n(?:".*\n)*msgstr',
    "a typesetter's markup": r"\A\{\\rtf|^\\(?:documentclass|begin\{|section\{)|^\.\. [\w:-]+::|^\.TH |^\[source,",
}
_CODE_LINE = re.compile(
    r"""(?x) .*[{\[(]$ | [}\])]+[,;]?$ | .*(?:\w\(.*\)|\ =\ .*|[\w-]:\ ?[^\s;]+);$ | .*;\ ?\}  # blocks and statements
    | (?:[a-z]+\ )?[\w.$\[\]"-]+\ ?[:+?]?=\ ?(?:[^\s=]|$)                                    # key = value
    | \[\[?[\w."-]+\]\]?$ | (?:-\ )?[a-z_][\w.-]*:(?:\ \S+)?$ | "[^"]*"\ ?[:=]\                 # sections and keys
    | //|/\*|\#(?:[\s#]|$|include|define|if|endif) | \\[a-z]+[{\[] | </?[\w:-]+(?:\ [\w:-]+=[^<>]*)?/?>$
    | (?:import|package|using|use|require)\ (?:[\w.:]+;?$|.*["';]$) | from\ [\w.]+\ import\ | export\ (?:\*|default)
    | (?:def|class|function|fn|func|sub|module)\ [\w.]+(?:\ ?[(:<{]|$) | [\w.]+\(.*\)$ | (?:end|fi|done)$
    | ([=~^-])\1{3,}$ | (?:SELECT|INSERT\ INTO|CREATE\ TABLE|UPDATE\ \w+\ SET)\ .*[a-z;]"""
)
_CODE_SIGN = re.compile(r"^[#;]|\w_\w|\$\w|\s--?[A-Za-z]|[={}\\]|\w\(|\w[./][a-z]{2}|^\S+(?: \S+){0,2};$")
# A capitalised word first, or two words in a row.
_WORDING = regex.compile(
    r"^\W*(?:\p{Lu}[\p{Ll}\p{M}]+|[\p{Lo}\p{M}]+)(?![\w/@-]|\.\w)|(?<!\S)[\p{L}\p{M}]+\s[\p{L}\p{M}]+[,.!?]?(?!\S)"
)
_MESSAGES_NAME = re.compile(r"(?i:i18n|l10n|intl|locale|\blang|messages|strings|translations?\b)|Bundle|\.lproj")
_NOT_ONLY_DIGITS = re.compile(r"[^\d\s]")
_SAMPLE_LINES = 300


def first_mark(path: Path) -> str:
    """The name of an XML file's root element, or `{` if the file starts as a JSON object."""
    with suppress(CorpusError):  # Reading will say what is wrong.
        start = next(byte_blocks(path), b"").replace(b"\0", b"") if path.is_file() else b""
        if root := _XML_ROOT.match(start):
            return root[1].decode()
        return "{" if re.match(rb'[\xef\xbb\xbf\xfe\xff]*\s*\{\s*["}]', start) else ""
    return ""


def check_plain_text(path: Path, encoding: str) -> None:
    """Refuse a file that would break if each of its lines were translated."""
    start = next(text_blocks(path, encoding))
    kind = next((kind for kind, pattern in _SIGNATURES.items() if re.search(pattern, start, re.MULTILINE)), None)
    lines = [
        line[:500]
        for line in islice(filter(_NOT_ONLY_DIGITS.search, map(str.strip, start.splitlines())), _SAMPLE_LINES)
    ]
    code = sum(bool(_CODE_LINE.match(line)) for line in lines)
    signs = sum(bool(_CODE_LINE.match(line) or _CODE_SIGN.search(line)) for line in lines)
    # A name alone refuses nothing, but with it fewer and weaker signs are enough.
    weight = max(code / 0.15, signs / 0.5) if recognise_language(suffix_of(path)[1:]) else signs / 0.1
    # Code opens with comments and imports, though a table or long strings may follow.
    is_suspect = weight > len(lines) or sum(bool(_CODE_LINE.match(line)) for line in lines[:3]) >= 2
    if kind or code >= max(0.4 * len(lines), 2) or (is_suspect and _is_named_as_code(path)):
        raise CorpusError(
            f"{path} looks like {kind or 'code or settings'}, which translating line by line would break; "
            "if it is plain text, give it on standard input."
        )


def check_messages(file: KeyedFile) -> None:
    """Refuse settings and data, which are kept in the same formats as messages."""
    found = [(key, entry.text) for key, entry in islice(leaves(file.root), 2000) if entry.text]
    texts = [masked(text, find_spans(text), "x") for _, text in found]
    names = [file.path.parent.name, *re.split(r"[._]", file.path.stem)]
    if _MESSAGES_NAME.search("/".join(file.path.parts[-3:])) or any(map(is_language_key, names)):
        is_worded = 2 * sum(bool(_WORDING.search(text) or not _CODE_SIGN.search(text)) for text in texts) >= len(texts)
    else:
        has_records = any(isinstance(name, tuple) for key, _ in found for name in key[:-1])
        is_worded = not has_records and sum(bool(_WORDING.search(text)) for text in texts) > 0.7 * len(texts)
    if not (is_worded or file.language):
        raise CorpusError(
            f"{file.path} looks like settings or data, which translating would break; "
            f"if it holds messages, name it for its language, as in en{suffix_of(file.path)}."
        )


def _is_named_as_code(path: Path) -> bool:
    from pygments.lexers import get_all_lexers

    name = path.name.removesuffix(".gz")
    patterns = (pattern for _, _, patterns, _ in get_all_lexers(plugins=False) for pattern in patterns)
    is_common = re.search(r"\.(?:txt|in|raw|\d+)$", name)
    return not is_common and any(fnmatch(name, pattern) for pattern in ("*.conf", *patterns))
