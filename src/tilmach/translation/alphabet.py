"""Which characters a model cannot be trusted with, and what it is shown in their place."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

import regex

from tilmach.corpus.corpus import Pair
from tilmach.corpus.normalising import between_placeholders, lower_case, normalize_punctuation

if TYPE_CHECKING:
    from tilmach.tokenizer.direction import Direction

EQUIVALENTS = {
    **dict.fromkeys("“”„‟«»″", '"'),
    **dict.fromkeys("‘’‚‛‹›′ʼ", "'"),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    **dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""),  # hints for line breaking
    "…": "...",
}
# A vocabulary may hold these and still lose them: models skip emoji, and tokenizers turn 10² into 102.
_FRAGILE = regex.compile(r"[\p{Extended_Pictographic}\p{Regional_Indicator}\p{No}\u20e3℠]")


def unsafe_characters(direction: "Direction", text: str, *, target: bool = False) -> set[str]:
    """Return the characters of `text` that the model would lose or change."""
    respelt = direction.respelt(text, target=target)
    unsafe = unreadable_characters(direction, respelt, target=target)
    if not respelt.isascii():
        unsafe |= set(_FRAGILE.findall(respelt)).difference(direction.alphabet(target=target).learned)
    if unsafe and respelt != text:
        return {c for c in set(text) if c in unsafe or not unsafe.isdisjoint(normalised(direction, c, target=target))}
    return unsafe


def unreadable_characters(direction: "Direction", text: str, *, target: bool = False) -> set[str]:
    """Return the characters of `text` for which the model has no token, or one that it hardly ever saw."""
    rare = _as_set(direction.alphabet(target=target).rare)
    unknown = direction.unknown_characters(text, target=target)
    return unknown | rare.intersection(text) if rare else unknown


@cache
def _as_set(characters: str) -> frozenset[str]:
    return frozenset(characters)


def normalised(direction: "Direction", text: str, *, target: bool = False) -> str:
    """Change `text` as cleaning changed the run's training text."""
    alphabet, language = direction.alphabet(target=target), direction.target if target else direction.source
    if alphabet.normalize_punctuation:
        text = between_placeholders(text, normalize_punctuation)
    return between_placeholders(text, lambda part: lower_case(part, language)) if alphabet.lowercase else text


def normalised_pairs(direction: "Direction", pairs: Iterable[Pair]) -> list[Pair]:
    return [
        pair._replace(source=normalised(direction, pair.source), target=normalised(direction, pair.target, target=True))
        for pair in pairs
    ]


def plain_punctuation(text: str, unsafe: set[str]) -> str:
    """Replace typographic punctuation that the vocabulary lacks with what a typewriter would give."""
    for character in unsafe:
        if character in EQUIVALENTS:
            text = text.replace(character, EQUIVALENTS[character])
    return text
