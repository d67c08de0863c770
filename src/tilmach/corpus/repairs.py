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
from tilmach.corpus.filters.misdecoding import misdecoded_texts
from tilmach.corpus.ledger import Verdict
from tilmach.corpus.settings import CleaningSettings
from tilmach.text.lines import tidy

ESCAPES, UNPRINTABLE, MISDECODED = "escapes undone", "unprintable characters removed", "mis-decoded"

_ESCAPE = re.compile(
    r"""&(?:\ ?amp\ ?;){0,4}
        (?: \ ?(?P<spaced>amp|apos|quot|lt|gt|nbsp|\#\ ?[0-9]{2,7})\ ?;    # tokenisers put spaces inside
          | (?P<name>[A-Za-z][A-Za-z0-9]{2,30}|\#[xX][0-9A-Fa-f]{1,6}|\#9); )
      | (?<!\\)\\(?: (?P<quote>['"]) | u[dD][89abAB][0-9A-Fa-f]{2}\\u[0-9A-Fa-f]{4} | u[0-9A-Fa-f]{4} )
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
        one_sided, shared = Counter[str](), Counter[str]()
        for pair in filter(_may_have_escapes, sample):
            source, target = _escapes(pair.source), _escapes(pair.target)
            for escape in source | target:
                (shared if source[escape] == target[escape] else one_sided)[escape] += 1
        # In a corpus that was escaped throughout, both sides often have an apostrophe by chance.
        self._habits = {each for each, count in one_sided.items() if count >= max(_PAIRS_FOR_A_HABIT, shared[each] / 3)}
        # A private-use character that only ever begins a line is a bullet from a symbol font.
        texts = (text for pair in sample for text in pair[:2] if not str(text).isprintable())
        uses = Counter(each for text in texts for each in _PRIVATE.findall(text, 1))
        self._private_letters = {each for each, count in uses.items() if count > 1}

    def repair(self, pairs: list[Pair]) -> Repaired:
        pairs, changes, verdicts = list(pairs), dict[int, list[str]](), dict[int, Verdict]()
        if self._settings.undo_escapes:
            for i, pair in enumerate(pairs):
                if _may_have_escapes(pair) and (undone := self.undo_escapes(pair)) != pair:
                    pairs[i], changes[i] = undone, [ESCAPES]
        if self._settings.check_encoding:
            for name, texts in ("target", [pair.target for pair in pairs]), ("source", [pair.source for pair in pairs]):
                found = misdecoded_texts(texts)
                verdicts |= {i: Verdict(MISDECODED, f"in the {name}, {what}") for i, what in found.items()}
        if self._settings.remove_unprintable:
            for i, pair in enumerate(pairs):
                if not (pair.source.isprintable() and pair.target.isprintable()):
                    source, target = self._printable(*pair[:2]), self._printable(pair.target, pair.source)
                    if (source, target) != pair[:2]:
                        pairs[i] = pair._replace(source=source, target=target)
                        changes.setdefault(i, []).append(UNPRINTABLE)
        return Repaired(pairs, changes, verdicts)

    def undo_escapes(self, pair: Pair) -> Pair:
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
        if mended != text and "  " not in text:
            mended = re.sub("  +", " ", mended)
        return tidy(mended)


def _may_have_escapes(pair: Pair) -> bool:
    both = pair.source + pair.target
    return "&" in both or "\\" in both or "@" in both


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
    with suppress(UnicodeError):  # half of a surrogate pair
        return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be")
    return escape[0]
