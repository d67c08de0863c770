"""Characters that a message's format makes special, such as `%` in a printf string, and how they are written."""

import html
import re
from collections.abc import Collection

from tilmach.text.placeholders import KeptSpan, find_spans, masked, spliced

_PRINTF = re.compile(r"%%|%(?:\(|\d+\$|[-+#0']*[\d.*]*l{0,2}[sdiuf@]$).*")
_PRINTF_FORMATS = re.compile(
    r"(?:c|objc|python|php|perl|awk|ruby|lua|tcl|boost|javascript|java-printf|go|d|elisp|librep|ocaml|gcc-internal"
    r"|gfc-internal|object-pascal|smalltalk|ycp)-format"
)
_ICU = re.compile(r"\{\s*+[\w.-]++\s*+,")
_BEFORE_ICU_SYNTAX = re.compile(r"(?<!')'(?=[{}#])")
_MARKUP_SIGNS = set("\"'<>&")
_MAY_HAVE_ESCAPES = re.compile(r"[%&\\{]")


def unescaped(source: str) -> str:
    """Write out the letters and apostrophes that are escaped in words, as in `caf&eacute;` and `don\\'t`."""
    if not _MAY_HAVE_ESCAPES.search(source):
        return source
    letters = [(s.start, s.end, letter) for s in find_spans(source) if (letter := _escaped_letter(source, s))]
    text = spliced(source, letters)
    return re.sub(r"(?<=\w)''(?=\w)", "'", text) if _doubles_apostrophes(source) else text


def escaped(translation: str, source: str, formats: Collection[str] = ()) -> str:
    """Escape what the model wrote, as `source` shows that it must be, or as its gettext `formats` say."""
    if not (formats or _MAY_HAVE_ESCAPES.search(source)):
        return translation
    spans = find_spans(source)
    placeholders = {source[start:end] for start, end, _ in spans}
    escapes = {_decoded(each): each for each in sorted(placeholders) if _decoded(each) in _MARKUP_SIGNS}
    escapes |= {letter: source[s.start : s.end] for s in spans if (letter := _escaped_letter(source, s))}
    if any(map(_PRINTF.fullmatch, placeholders)) or any(map(_PRINTF_FORMATS.fullmatch, formats)):
        escapes["%"] = "%%"
    if "markup" in formats or any(each.startswith("&") for each in placeholders):
        escapes.setdefault("&", "&amp;")
    elif "accelerator" in formats or "&&" in source:
        escapes["&"] = "&&"
    if "java-format" in formats or _doubles_apostrophes(source):
        escapes["'"] = "''"

    # What the source itself leaves bare needs no escape.
    bare = _without_doubled(masked(source, spans, " "))
    escapes = {mark: escape for mark, escape in escapes.items() if mark not in bare}
    own = {span: translation[span.start : span.end] for span in find_spans(translation)}
    done = [s for s, each in own.items() if each in placeholders or each == "%%" or _decoded(each) != each]
    outline = _without_doubled(masked(translation, done, "\0"))
    written = [escapes.get(mark, each) for mark, each in zip(outline, translation, strict=True)]
    if _ICU.search(source):  # In `l'{name}` the apostrophe would quote the placeholder.
        for found in _BEFORE_ICU_SYNTAX.finditer(translation):
            if outline[found.start()] == written[found.start()] == "'" and found[0] + "{" not in source:
                written[found.start()] = "''"
    return "".join(written)


def _without_doubled(text: str) -> str:
    return text.replace("&&", "\0\0").replace("''", "\0\0")


def _doubles_apostrophes(source: str) -> bool:
    """Whether it is written for Java's MessageFormat."""
    return "''" in source and "{0" in source


def _escaped_letter(text: str, span: KeptSpan) -> str | None:
    letter = _decoded(text[span.start : span.end])
    is_inner_apostrophe = letter in ("'", "’") and text[span.start - 1 : span.start].isalpha()
    return letter if letter.isalpha() or (is_inner_apostrophe and text[span.end : span.end + 1].isalpha()) else None


def _decoded(placeholder: str) -> str:
    if re.fullmatch(r"\\u[0-9A-Fa-f]{4}", placeholder):
        return chr(int(placeholder[2:], 16))
    if placeholder in ("\\'", '\\"'):
        return placeholder[1]
    return html.unescape(placeholder) if placeholder.startswith("&") else placeholder
