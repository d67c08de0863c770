"""Text respelt as a model knows it: normalised like its training text, and without capitals that it lacks."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Self

import regex

from tilmach.text.placeholders import gaps, spliced
from tilmach.tokenizer.direction import Direction
from tilmach.translation.alphabet import normalised, unreadable_characters
from tilmach.translation.protection import STAND_IN

_WORD = regex.compile(r"[\p{L}\p{M}]+")


class RespellingDirection(Direction):
    """The direction that translates. Training takes the plain one, since cleaning has normalised its text."""

    @classmethod
    def of(cls, direction: Direction) -> Self:
        return cls(**{field.name: getattr(direction, field.name) for field in fields(direction)})

    def respelt(self, text: str, *, target: bool = False) -> str:
        alphabet = self.alphabet(target=target)
        if alphabet.lowercase or alphabet.normalize_punctuation:
            between = gaps(text, (found.span() for found in STAND_IN.finditer(text)))
            text = spliced(text, [(a, b, normalised(self, text[a:b], target=target)) for a, b in between])
        if target or self.source_subwords.by_character or not any(map(str.isupper, unreadable_characters(self, text))):
            return text
        return str(_WORD.sub(lambda word: self._in_known_case(word[0]), text))

    def _in_known_case(self, word: str) -> str:
        """Lower a word such as Ça if that makes it one that the vocabulary has. A name is better copied."""
        lower = word.lower()
        if not unreadable_characters(self, word) or unreadable_characters(self, lower):
            return word
        subwords = self.source_subwords
        pieces = sum(map(bool, subwords.decode([[token] for token in subwords.encode([lower])[0]])))
        # A vocabulary of many languages can spell most short names in two pieces.
        return lower if pieces <= (1 if subwords is self.target_subwords else 2) else word

    def encode_sources(self, texts: Sequence[str]) -> list[list[int]]:
        return super().encode_sources([self.respelt(text) for text in texts])

    def encode_targets(self, texts: Sequence[str]) -> list[list[int]]:
        return super().encode_targets([self.respelt(text, target=True) for text in texts])

    def decode(self, token_lists: Sequence[Sequence[int]]) -> list[str]:
        # The untuned model would otherwise lose to the tuned one merely for writing capitals.
        return [self.respelt(text, target=True) for text in super().decode(token_lists)]
