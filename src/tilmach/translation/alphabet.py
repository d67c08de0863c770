"""Which characters a model cannot be trusted with, and what it is shown in their place."""

import unicodedata
from collections.abc import Iterable
from functools import cache

import regex

from tilmach.corpus.normalising import PLAIN_MARKS, normalised_text
from tilmach.formats.pairs import Pair
from tilmach.tokenizer.direction import Direction

_BREAK_HINTS = "\u00ad\u200b\u2060\ufeff"  # hints for line breaking
EQUIVALENTS = PLAIN_MARKS | {"″": '"', "′": "'", "ʼ": "'"} | dict.fromkeys(_BREAK_HINTS, "")
# A vocabulary may hold these and still lose them: models skip emoji, and tokenizers turn 10² into 102.
_FRAGILE = regex.compile(r"[\p{Extended_Pictographic}\p{Regional_Indicator}\p{No}\u20e3℠]")
# Tokenizers give these a plain form: Ⅳ, ʷ, ⁺, ℝ, ㎡. Without a number before it, ª or º may stand for a real word.
_STYLED = r"[\p{Nl}\p{dt=super}\p{dt=sub}\p{dt=font}\p{dt=circle}\p{dt=square}]"
_STYLED_WORD = regex.compile(rf"(?<!\w)(?:\d++\.?[ªº]|(?=\w*?(?![ªº]){_STYLED}))(?:\w|{_STYLED})*+")
_as_set = cache(frozenset[str])


def unsafe_characters(direction: Direction, text: str, *, target: bool = False) -> set[str]:
    """Return the characters of `text` that the model would lose or change."""
    respelt = direction.respelt(text, target=target)
    unsafe = unreadable_characters(direction, respelt, target=target)
    if not respelt.isascii():
        unsafe |= set(_FRAGILE.findall(respelt)).difference(direction.alphabet(target=target).learned)
    if unsafe and respelt != text:
        return {c for c in set(text) if c in unsafe or not unsafe.isdisjoint(normalised(direction, c, target=target))}
    return unsafe


def unreadable_characters(direction: Direction, text: str, *, target: bool = False) -> set[str]:
    """Return the characters of `text` for which the model has no token, or one that it hardly ever saw."""
    rare = _as_set(direction.alphabet(target=target).rare)
    unknown = direction.unknown_characters(text, target=target)
    return unknown | rare.intersection(text) if rare else unknown


def normalised(direction: Direction, text: str, *, target: bool = False) -> str:
    """Change `text` as cleaning changed the run's training text."""
    alphabet, language = direction.alphabet(target=target), direction.target if target else direction.source
    return normalised_text(text, language, alphabet.normalize_punctuation, alphabet.lowercase)


def normalised_pairs(direction: Direction, pairs: Iterable[Pair]) -> list[Pair]:
    return [
        pair._replace(source=normalised(direction, pair.source), target=normalised(direction, pair.target, target=True))
        for pair in pairs
    ]


def plain_punctuation(text: str, unsafe: set[str]) -> str:
    """Replace typographic punctuation that the vocabulary lacks with what a typewriter would give."""
    return text.translate({ord(c): EQUIVALENTS[c] for c in unsafe if c in EQUIVALENTS}) if unsafe else text


def with_own_signs(output: str, source: str) -> str:
    """Give a word that the model copied the signs that it has in `source`. A translated `1ª` stays `1st`."""
    for word in dict.fromkeys(words := [] if source.isascii() else _STYLED_WORD.findall(source)):
        plain = regex.compile(rf"(?<!\w){regex.escape(unicodedata.normalize('NFKC', word))}(?!\w)")
        if not plain.search(source) and len(plain.findall(output)) == words.count(word):
            output = plain.sub(word, output)
    return output
