"""A tokenizer set to one pair of languages: the one place where text meets a family's token layout."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import xxhash

from tilmach.text.languages import Language
from tilmach.tokenizer.alphabet import Alphabet
from tilmach.tokenizer.subwords import Subwords


class Frame(NamedTuple):
    """The ids that go before and after a sentence's pieces."""

    head: tuple[int, ...]
    tail: tuple[int, ...]

    def around(self, encoded: list[list[int]]) -> list[list[int]]:
        head, tail = self
        return [[*head, *tokens, *tail] for tokens in encoded]


@dataclass(frozen=True, eq=False)
class Direction:
    source: Language
    target: Language
    source_subwords: Subwords = field(repr=False)
    target_subwords: Subwords = field(repr=False)
    source_frame: Frame
    target_frame: Frame
    eos: int
    max_tokens: int
    """The most ids that the encoder or the decoder can take."""
    alphabets: tuple[Alphabet, Alphabet]

    def alphabet(self, *, target: bool = False) -> Alphabet:
        return self.alphabets[target]

    def respelt(self, text: str, *, target: bool = False) -> str:
        """Return what is encoded in place of `text`. Only a translator's direction changes anything."""
        return text

    def encode_sources(self, texts: Sequence[str]) -> list[list[int]]:
        """Return whole encoder inputs. Nothing is cut: compare lengths with `max_tokens`."""
        return self.source_frame.around(self.source_subwords.encode(texts))

    def encode_targets(self, texts: Sequence[str]) -> list[list[int]]:
        """Return whole decoder sequences: the decoder reads `ids[:-1]` and is scored on `ids[1:]`."""
        return self.target_frame.around(self.target_subwords.encode(texts))

    def decode(self, token_lists: Sequence[Sequence[int]]) -> list[str]:
        """Turn generated ids, without the prefix and the end token, into text."""
        return self.target_subwords.decode(token_lists)

    def unknown_characters(self, text: str, *, target: bool = False) -> set[str]:
        """Return the characters of `text` that the source (or target) vocabulary lacks."""
        return (self.target_subwords if target else self.source_subwords).unknown_characters(text)

    def target_pieces(self) -> list[str]:
        """Return each output id's text: "▁" is a space, U+FFFD part of a character, "" a row with no text."""
        return self.target_subwords.pieces()

    @property
    def prefix(self) -> tuple[int, ...]:
        """What the decoder starts from: the start token and any forced language code."""
        return self.target_frame.head

    @property
    def source_overhead(self) -> int:
        """How many ids of an encoder input are not the sentence's own."""
        return sum(map(len, self.source_frame))

    @cached_property
    def banned(self) -> tuple[int, ...]:
        """Ids never to generate: every row with no text, but for the end token."""
        return tuple(row for row, name in enumerate(self.target_subwords.names) if not name and row != self.eos)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two directions only if they turn text into the same ids."""
        sides = self.source_subwords.fingerprint, self.target_subwords.fingerprint
        alphabets = [alphabet.model_dump(exclude={"words"}) for alphabet in self.alphabets if alphabet.language]
        return xxhash.xxh3_64_hexdigest(repr((sides, self.source_frame, self.target_frame, *alphabets)).encode())
