"""What cleaning mends by default: escapes that only one side has, and unprintable characters."""

import html
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from html.entities import html5
from typing import NamedTuple

import regex

from tilmach.corpus.corpus import Pair
from tilmach.corpus.filters.measures import indices
from tilmach.corpus.filters.misdecoding import misdecoding, suspects
from tilmach.corpus.ledger import Verdict
from tilmach.corpus.settings import CleaningSettings
from tilmach.text.lines import tidy

ESCAPES, UNPRINTABLE, MISDECODED = "escapes undone", "unprintable characters removed", "mis-decoded"

_ESCAPE = re.compile(
    r"""&(?:\ ?amp\ ?;){0,4}
        (?: \ ?(?P<spaced>amp|apos|quot|lt|gt|nbsp|\#\ ?[0-9]{2,7})\ ?;    # tokenisers put spaces inside
          | (?P<name>[A-Za-z][A-Za-z0-9]{2,30}|\#[xX][0-9A-Fa-f]{1,6}|\#9); )
      | (?<!\\)\\(?: (?P<quote>['"]) | u[dD][89abAB][0-9A-Fa-f]{2}\\u[0-9A-Fa-f]{4} | u[0-9A-Fa-f]{4} )
      | (?<!\\)(?P<bytes>\\x[c-fC-F][0-9A-Fa-f](?:\\x[89abAB][0-9A-Fa-f]){1,3})  # one character of UTF-8
      | \ @(?P<moses>[-.,])@\ """,
    re.VERBOSE,
)
_TAG = re.compile(r"</[A-Za-z]|/>")
_PAIRS_FOR_A_HABIT = 10

# Joiners, direction marks and the other format characters are parts of spelling, and unassigned code points may be
# letters that are newer than our tables, so those to remove are listed.
_UNPRINTABLE = regex.compile(
    r"""(?!\t|\x1b\[)\p{Cc}                                                 # but for tabs and terminal colours
      | [\xad\ufeff\u2061-\u2064\u206a-\u206f\ufff9-\ufffb\p{Noncharacter_Code_Point}]
      | (?<!OTHER)\u200b(?!OTHER)                                           # it divides words in Khmer, Thai and more
      | (?<![\p{L}\p{M}\p{N}\p{Co}])(?P<private>\p{Co})(?![\p{L}\p{M}\p{N}\p{Co}])
    """.replace("OTHER", r"(?:(?![\p{Latin}\p{Cyrillic}\p{Greek}\p{Inherited}])[\p{L}\p{M}])"),
    regex.VERBOSE,
)
_SUSPECT_RANGES = (0, 8), (0xB, 0x1F), (0x7F, 0x9F), (0x2061, 0x206F), (0xE000, 0xF8FF), (0xFDD0, 0xFDEF)
_SUSPECTS = "&\\@\xad\u200b\ufeff\ufff9\ufffa\ufffb\ufffe\uffff" + "".join(
    chr(code) for first, last in _SUSPECT_RANGES for code in range(first, last + 1)
)
_PRIVATE = regex.compile(r"\p{Co}")
# Where these controls turn up, they are the quotes and dashes that every Windows code page has in their place.
_WINDOWS_PUNCTUATION = {chr(byte): bytes([byte]).decode("cp1252") for byte in (0x82, 0x84, *range(0x91, 0x98))}


class Repaired(NamedTuple):
    pairs: list[Pair]
    changes: dict[int, list[str]]
    verdicts: dict[int, Verdict]
    """The pairs that are mis-decoded. What their text was can only be guessed, so they are not mended."""


class Repairer:
    """Mends chunks of pairs, from any thread, after a look at a sample of the corpus."""

    def __init__(self, settings: CleaningSettings, sample: Sequence[Pair]) -> None:
        self._settings = settings
        sample = [sample[i] for i in _suspects(sample)]
        one_sided, shared = Counter[str](), Counter[str]()
        for pair in sample:
            source, target = _escapes(pair.source), _escapes(pair.target)
            for escape in source | target:
                (shared if source[escape] == target[escape] else one_sided)[escape] += 1
        # In a corpus that was escaped throughout, both sides often have an apostrophe by chance.
        self._habits = {each for each, count in one_sided.items() if count >= max(_PAIRS_FOR_A_HABIT, shared[each] / 3)}
        # A private-use character that only ever begins a line is a bullet from a symbol font.
        uses = Counter(each for pair in sample for text in pair[:2] for each in _PRIVATE.findall(text, 1))
        self._private_letters = {each for each, count in uses.items() if count > 1}

    def repair(self, pairs: list[Pair]) -> Repaired:
        settings, repaired = self._settings, Repaired(list(pairs), {}, {})
        for i in _suspects(pairs):
            pair = self._undo_escapes(pairs[i]) if settings.undo_escapes else pairs[i]
            changes = [ESCAPES] if pair != pairs[i] else []
            for name, text in (("target", pair.target), ("source", pair.source)) if settings.check_encoding else ():
                if found := misdecoding(text):
                    repaired.verdicts[i] = Verdict(MISDECODED, f"in the {name}, {found}")
            if settings.remove_unprintable and not (pair.source + pair.target).isprintable():
                source, target = self._printable(*pair[:2]), self._printable(pair.target, pair.source)
                changes += [UNPRINTABLE] if (source, target) != pair[:2] else []
                pair = pair._replace(source=source, target=target)
            if changes:
                repaired.pairs[i], repaired.changes[i] = pair, changes
        return repaired

    def _undo_escapes(self, pair: Pair) -> Pair:
        """An escape that both sides have equally often belongs to the message's format, and stays."""
        source, target = _escapes(pair.source), _escapes(pair.target)
        undone = {each for each in source | target if source[each] != target[each] or each in self._habits}
        if not undone:
            return pair
        return pair._replace(source=_unescaped(pair.source, undone), target=_unescaped(pair.target, undone))

    def _printable(self, text: str, other_side: str) -> str:
        def replacement(found: "regex.Match[str]") -> str:
            character: str = found[0]
            if found["private"] and (character in self._private_letters or character in other_side):
                return character
            return " " if character.isspace() else _WINDOWS_PUNCTUATION.get(character, "")

        mended = _UNPRINTABLE.sub(replacement, text)
        if mended == text:
            return text
        return tidy(mended if "  " in text else re.sub("  +", " ", mended))


def _suspects(pairs: Sequence[Pair]) -> list[int]:
    """Most pairs have no character that calls for a closer look."""
    sides = [pair.source for pair in pairs], [pair.target for pair in pairs]
    return indices(suspects(sides[0], _SUSPECTS) | suspects(sides[1], _SUSPECTS))


def _escapes(text: str) -> Counter[str]:
    return Counter(found[0] for found in _ESCAPE.finditer(text))


def _unescaped(text: str, escapes: set[str]) -> str:
    needed = ("<", ">", "&") if _TAG.search(text) else ()

    def replacement(found: re.Match[str]) -> str:
        meaning = _meaning(found) if found[0] in escapes else found[0]
        return found[0] if meaning in needed else meaning  # Beside real tags, markup needs these escaped.

    return tidy(_ESCAPE.sub(replacement, text))


def _meaning(escape: re.Match[str]) -> str:
    if name := (escape["spaced"] or escape["name"] or "").replace(" ", ""):
        return html.unescape(f"&{name};") if name[0] == "#" else html5.get(f"{name};", escape[0])
    if mark := escape["quote"] or escape["moses"]:
        return mark
    with suppress(UnicodeError):  # half of a surrogate pair, or bytes that are no UTF-8
        if escape["bytes"]:
            return bytes.fromhex(escape[0].replace("\\x", "")).decode()
        return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be")
    return escape[0]
