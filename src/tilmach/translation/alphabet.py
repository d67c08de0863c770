"""Which characters a model cannot be trusted with, and what it is shown in their place."""

from typing import TYPE_CHECKING

import regex

if TYPE_CHECKING:
    from tilmach.checkpoints.direction import Direction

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
    unknown = direction.unknown_characters(text, target=target)
    return unknown if text.isascii() else unknown | set(_FRAGILE.findall(text))


def plain_punctuation(text: str, unsafe: set[str]) -> str:
    """Replace typographic punctuation that the vocabulary lacks with what a typewriter would give."""
    for character in unsafe:
        if character in EQUIVALENTS:
            text = text.replace(character, EQUIVALENTS[character])
    return text
