"""Where a text may be cut: between sentences, inside an over-long one, and into lines."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

import regex
import sentencex

UNSPACED_LETTERS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
"""The inside of a character class: scripts that put no spaces between words."""
UNSPACED = regex.compile(f"[{UNSPACED_LETTERS}]")
SPACED_LETTER = rf"(?:(?![{UNSPACED_LETTERS}])[\p{{L}}\p{{M}}])"
GRAPHEME = r"(?:\p{Regional_Indicator}{1,2}+\p{M}*+|\X)"
"""One visible character. `\\X` alone counts back through a whole run of flags at each one."""

_STOP = regex.compile(r"\p{Sentence_Terminal}")
_LETTER = regex.compile(r"\p{L}")
_QUOTES_AS_SPACES = str.maketrans(dict.fromkeys('"“”„«»', " "))
# From the place where a cut hurts least to the last resort, which still keeps marks on their letters.
_CUTS = [
    regex.compile(cut)
    for cut in (
        r"[;:؛፤]\s+|[。！？；：]|\p{Sentence_Terminal}\s++(?![\p{Ll}\d])(?<=\w{4}.\s+)",
        r"[,،፣]\s++(?![^()]{0,100}+\))|[，、]|\s[-–—]\s+|(?<=\))\s++(?=\w)",
        r"\s+",
        GRAPHEME,
    )
]
# A wrong cut does more harm than a missed one: "Why?" Tom asked; Ms. Lee; 5 p.m. Eastern time.
_FALSE_END = re.compile(r"""(?:[?!]["'”’“»]|\b[B-DF-HJ-NP-TV-Z][b-df-hj-np-tv-xz]{1,2}\.|\b[ap]\.m\.)\s+$""")
_WIDE_SPACE = re.compile(r"[^\S\0-\x7f]")
_SPACE = re.compile(" +")
# sentencex takes quadratic time on some texts, so it is given this many characters at once.
_WINDOW = 4000


def has_letters(text: str) -> bool:
    return _LETTER.search(text) is not None


def sentence_starts(text: str, language: str) -> list[int]:
    """Return the offset of every sentence after the first."""
    if not (stop := _STOP.search(text)) or not _LETTER.search(text, stop.end()):
        return []
    if text.isupper() and len(titled := text.title()) == len(text):  # MR. is known as Mr.
        text = titled
    text = _WIDE_SPACE.sub(" ", text)  # sentencex panics at one before an initial
    ends = set(_sentence_ends(text, language))
    # sentencex keeps a quotation whole however long it is, but models drop sentences when given several.
    unquoted = text.translate(_QUOTES_AS_SPACES)
    if unquoted != text:
        for end in _sentence_ends(unquoted, language):
            if unquoted[max(end - 2, 0) : end] == text[max(end - 2, 0) : end]:
                ends.add(end)

    has_capitals = text != text.lower()
    starts: list[int] = []
    for end in sorted(ends):
        following = _LETTER.search(text, end, end + 40)
        inside_word = not text[end - 1].isspace() and text[end - 1].isascii()  # notes.Txt
        goes_on = following is None or (has_capitals and following[0].islower())  # Turkish "3. sınıf"
        if not (inside_word or goes_on or _FALSE_END.search(text, max(end - 8, 0), end)):
            starts.append(end)
    return starts


def _sentence_ends(text: str, language: str) -> Iterator[int]:
    start = 0
    while True:
        lengths = map(len, sentencex.segment(language, text[start : start + _WINDOW]))
        ends = [start + end for end in accumulate(lengths)]
        if start + _WINDOW >= len(text):
            yield from ends
            return
        # Ends near the window's edge are judged again, with the text that follows them.
        sure = start + _WINDOW * 3 // 4
        yield from (ends := [end for end in ends if end <= sure])
        start = max([start + _WINDOW // 2, *ends[-1:]])


def clause_starts(text: str, longest: int) -> list[int]:
    """Return offsets that cut `text` into parts of at most `longest` characters, at clauses if possible."""
    if len(text) <= max(longest, 1):
        return []
    middle, margin = len(text) // 2, len(text) // 4
    places: list[int] = []
    for cut in _CUTS:
        places = places or [found.end() for found in cut.finditer(text, margin, len(text) - margin)]
    at = min((place for place in places if place < len(text)), key=lambda p: abs(p - middle), default=middle)
    later = clause_starts(text[at:], longest)
    return [*clause_starts(text[:at], longest), at, *(at + start for start in later)]


def rewrap(text: str, breaks: Sequence[str]) -> str:
    """Put `breaks` in place of spaces so that the lines are about equally long. Spare breaks are left out."""
    lines = []
    for done, line_break in enumerate(breaks):
        ideal = len(text) / (len(breaks) - done + 1)
        _, start, end = min(((abs(s.start() - ideal), *s.span()) for s in _SPACE.finditer(text)), default=(0, 0, 0))
        if not start:
            break
        lines += [text[:start], line_break]
        text = text[end:]
    return "".join([*lines, text])
