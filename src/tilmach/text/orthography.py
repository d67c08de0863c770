"""What a corpus shows about how a language is written: its script, and the marks that are letters in it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache

import regex
from langcodes.data_dicts import ALL_SCRIPTS

from tilmach.text.languages import UNKNOWN_SCRIPT, Language
from tilmach.text.placeholders import find_spans, gaps
from tilmach.text.sentences import SPACED_LETTER

# Names and terms in Latin letters can outnumber the letters of a dense script.
_USUAL_SCRIPT_SHARE = 0.1

_LETTER = regex.compile(SPACED_LETTER)
# What orthographies have made letters of. Brackets, dashes, stops and the like never are.
_MARK = regex.compile(r"(?V1)[[\p{Sk}\p{Sm}\p{WB=ALetter}\p{WB=MidLetter}'’‘′!?#/@*&%°]--[\w<>]]")
_APOSTROPHES, _CLAUSE_ENDS = "'’‘", "!?:"
_QUOTED = regex.compile(r"(?<!\w)['’‘‚](?=\w)((?:[^'’‘‚]|(?<=\w)['’](?=\w))*+)['’‘](?!\w)")
_LEAST_USES, _LEAST_SHARE_OF_SENTENCES = 5, 0.01


def prose_of(text: str) -> str:
    """Return `text` with a space for each placeholder, since no model is shown those when it translates."""
    return " ".join(text[start:end] for start, end in gaps(text, spans)) if (spans := find_spans(text)) else text


def script_of(language: Language, characters: Mapping[str, int]) -> str:
    """Return the script of a text in `language`, given how often it has each character."""
    counts: Counter[str] = Counter()
    for character, count in characters.items():
        if character.isalpha() and (found := _any_script().match(character)):
            counts[found.lastgroup] += count
    usual = sum(counts[part] for part in language.unicode_scripts)
    if language.script_stated or usual >= _USUAL_SCRIPT_SHARE * counts.total():
        return language.script
    return counts.most_common(1)[0][0]


@cache
def _any_script() -> "regex.Pattern[str]":
    choices = []
    for script in sorted(ALL_SCRIPTS - {UNKNOWN_SCRIPT}):
        with suppress(regex.error):  # Some scripts with an ISO code are not in Unicode.
            choices.append(regex.compile(rf"(?P<{script}>\p{{sc={script}}})").pattern)
    return regex.compile("|".join(choices))


def word_punctuation(pairs: Sequence[tuple[str, str]]) -> str:
    """Return the marks that the first side of `pairs` uses as letters.

    Such a mark is common, mostly stands where punctuation would not, and is no part of the translation.
    """
    uses: Counter[str] = Counter()
    as_letter: Counter[str] = Counter()
    in_use = _MARK.findall("".join(set("".join(text for text, _ in pairs))))
    for text, translation in pairs:
        if marks := {mark: text.count(mark) for mark in in_use if mark in text}:
            uses.update(marks)
            as_letter.update(mark for mark in _letter_like(text) if translation.count(mark) != marks[mark])
    least = max(_LEAST_USES, _LEAST_SHARE_OF_SENTENCES * len(pairs))
    # Apostrophes inside words were not counted, and in some languages most are there.
    shares = {mark: 0.1 if mark in _APOSTROPHES else 0.4 for mark in uses}
    return "".join(sorted(mark for mark, count in as_letter.items() if count >= max(least, shares[mark] * uses[mark])))


def _letter_like(text: str) -> Iterator[str]:
    text = _QUOTED.sub(r"\1", text)
    for found in _MARK.finditer(text):
        mark, at = found[0], found.start()
        after_letter, before_letter = bool(at and _LETTER.match(text, at - 1)), bool(_LETTER.match(text, at + 1))
        if mark in _APOSTROPHES:
            # Inside a word it proves nothing (don't, Ankara'da), and before a capital it may open a long quotation.
            is_letter = after_letter != before_letter and not text[at + 1 : at + 2].isupper()
        else:
            is_letter = before_letter or (after_letter and mark not in _CLAUSE_ENDS)
        if is_letter:
            yield mark
