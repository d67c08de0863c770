"""All that is protected in a text to translate. A token is protected whole or not at all."""

import html
import re
import unicodedata
from collections.abc import Iterable, Sequence

import regex

from tilmach.base.errors import InputError
from tilmach.text.identifiers import find_identifiers, is_escape
from tilmach.text.placeholders import KeptSpan, Kind, find_spans, masked, spliced
from tilmach.text.sentences import has_letters
from tilmach.text.tags import role, tag_pairs
from tilmach.translation.glossary import Glossary
from tilmach.translation.protection import IN_SPACED_WORD, STAND_IN, closes, protected_spans

Patterns = tuple[re.Pattern[str] | Glossary, ...]
"""A glossary matches its names."""

# In the outline that these search, \1 is a sign, \2 a placeholder of printf's, and \3 any other value.
_W = IN_SPACED_WORD.pattern
_TOKEN = regex.compile(rf"(?V1)(?:[{_W}\x01-\x03]|(?<=\d)[.,:](?=\d)|(?<=\d) (?=\x01++ \d)|(?<=\d \x01+) (?=\d))++")
_FORMULA = regex.compile(rf"(?V1){_W} ?\x01++ ?{_W}|[\x02\x03]{_W}{{1,2}}[\x02\x03]|\d[\x02\x03]|[\x02\x03]\d")
_WORD = regex.compile(r"[\p{Ll}\p{Lo}\p{M}]{3}")
_BETWEEN_WORDS = regex.compile(r"[\p{L}\p{M}]\s\s\p{L}")
_JOINING_SIGN = regex.compile(r"(?!#)[\p{P}\p{Sm}]")  # In an ICU message, # is a number.
_PRINTF_WITH_ENDING = re.compile(r"\x02[a-z]")
_PRINTF_AS_CLOSING_TAG = re.compile(r"[\w.!?]\x02")


def compile_patterns(protect: Iterable[str | re.Pattern[str]]) -> tuple[re.Pattern[str], ...]:
    """Compile the user's own expressions for what must stay as it is."""
    if isinstance(protect, str):
        raise InputError('Give protect as a list of expressions, such as protect=["SKU-[0-9]+"].')
    try:
        return tuple(map(re.compile, protect))
    except re.error as error:
        raise InputError(f"'{error.pattern!s}' in `protect` is not a regular expression: {error}.") from None


def spans_to_keep(
    text: str, unknown: set[str], patterns: Patterns = (), letters: str = "", names: Sequence[KeptSpan] = ()
) -> list[KeptSpan]:
    """Locate, in order and without overlap, what needs a stand-in and the identifiers, which may do without."""
    spans = protected_spans(text, unknown)
    identifiers = [*find_identifiers(text, find_spans(text) if spans else [], letters), *names]
    whole = [found.span() for pattern in patterns for found in pattern.finditer(text)]
    if STAND_IN.search(outline := masked(text, spans, " ")):
        whole += [token.span() for token in _TOKEN.finditer(outline) if STAND_IN.search(token[0])]
    if spans:
        whole += _raised_and_lowered(text, spans)
        spans = _covering(text, spans, whole)
        whole = _torn_tokens(text, spans)
    spans = _covering(text, spans, whole)
    if not identifiers:
        return spans
    outline = masked(text, spans, "\0")
    spans = _covering(text, spans, [(start, end) for start, end, _ in identifiers if "\0" in outline[start:end]])
    return _covering(text, spans, [span[:2] for span in identifiers], Kind.IDENTIFIER)


def is_sign(text: str, span: KeptSpan) -> bool:
    """Whether a span is a symbol such as `¥`, `<`, `&reg;` or an emoji."""
    if span.kind is not Kind.VALUE:
        return False
    shown = html.unescape(text[span.start : span.end])
    is_symbol = unicodedata.category(shown[:1] or " ")[0] == "S" or shown in ("%%", "‰", "†", "‡", "§", "¶")
    return is_symbol and not any(map(str.isalnum, shown))


def has_dangling_sign(source: str, spans: Sequence[KeptSpan], translation: str) -> bool:
    """Whether a sign that joins two words, as `&amp;` or `+` may, has come to an edge. `€` and emoji rightly can."""
    for start, end, _ in spans:
        sign, around = source[start:end], source[max(start - 2, 0) : start] + source[end : end + 2]
        is_joining = _BETWEEN_WORDS.fullmatch(around) and _JOINING_SIGN.fullmatch(html.unescape(sign))
        if is_joining and _edges_with(sign, translation) > _edges_with(sign, source):
            return True
    return False


def _edges_with(sign: str, text: str) -> int:
    words = text.rstrip(" .,:!?。").split()
    return (words[:1] + words[-1:]).count(sign)


def _raised_and_lowered(text: str, spans: Sequence[KeptSpan]) -> Iterable[tuple[int, int]]:
    """Locate the indices and footnote marks that touch a word, as in `H<sub>2</sub>O`. They are no words."""
    for opener, closer in tag_pairs(text, spans):
        touches = IN_SPACED_WORD.match(text[opener.start - 1 : opener.start])
        if touches and closer.start - opener.end <= 8:
            is_raised = role(text[opener.start : opener.end])[0] in ("sub", "sup")
            if is_raised or not has_letters(text[opener.end : closer.start]):
                yield opener.end, closer.start


def _torn_tokens(text: str, spans: Sequence[KeptSpan]) -> list[tuple[int, int]]:
    """Locate the tokens of which `spans` hold only a part, and whose rest is no word: `%dx%d`, `2^10`, `%count`."""
    marks = {span: "\1" for span in spans if is_sign(text, span)}
    # A tag that is never closed may be two signs, as in `a<b && c>d`.
    openers = {opener for opener, _ in tag_pairs(text, spans)}
    marks |= {span: "\1" for span in spans if closes(text, span) is False and span not in openers}
    for opener, value, closer in zip(spans, spans[1:], spans[2:], strict=False):
        touch = opener.end == value.start and value.end == closer.start
        if touch and opener.kind is closer.kind is Kind.TAG and value.kind is Kind.VALUE:
            marks |= dict.fromkeys((opener, value, closer), "\1")
    for span in spans:
        is_printf = span.kind is Kind.POSITIONAL and text[span.start] == "%"
        marks.setdefault(span, "\2" if is_printf else "\3" if span.kind in (Kind.VALUE, Kind.POSITIONAL) else "\4")
    outline = spliced(text, [(span.start, span.end, marks[span] * (span.end - span.start)) for span in spans])
    # In `%sread this%s` the placeholders are tags, and the letters are a word.
    has_endings = not _PRINTF_AS_CLOSING_TAG.search(outline)
    return [
        token.span()
        for token in _TOKEN.finditer(outline)
        if (_FORMULA.search(token[0]) and not _WORD.search(token[0]))
        or (has_endings and _PRINTF_WITH_ENDING.search(token[0]))
    ]


def _covering(
    text: str, spans: list[KeptSpan], places: Sequence[tuple[int, int]], kind: Kind = Kind.VALUE
) -> list[KeptSpan]:
    """Add spans for whatever of `places` is not yet in one. Those that exist keep their kind, and so their rules."""
    if not places:
        return spans
    is_open = bytearray(len(text))
    for start, end in places:
        is_open[start:end] = b"\1" * (end - start)
    # The `\n` of `C:\new` breaks no line.
    kept = [s for s in spans if not (is_open[s.start] and is_escape(text, s))]
    for start, end, _ in kept:
        is_open[start:end] = bytes(end - start)
    added = [KeptSpan(*run.span(), kind) for run in re.finditer(b"\1+", is_open)]
    return sorted(kept + added, key=lambda span: span.start)
