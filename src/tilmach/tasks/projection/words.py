"""A text as the aligner sees it: words, each with a vector and a spelling in Latin letters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import regex
from anyascii import anyascii
from numpy.typing import NDArray

from tilmach.text.sentences import GRAPHEME, UNSPACED_LETTERS

Floats = NDArray[np.float32]
Ints = NDArray[np.intp]
Offsets = Sequence[tuple[int, int]]

# Finer than anyone's words, since a span may end at a hyphen or an apostrophe: EU-Kommission, Ankara'da.
_PIECE = regex.compile(rf"(?:[[\w\u200c\u200d]--[{UNSPACED_LETTERS}]]|(?<=\d)[.,](?=\d))+|(?=\S){GRAPHEME}", regex.V1)
_NOT_SPELLING = re.compile(r"[^a-z0-9]+")
_SOUNDS = {"dzh": "i", "ph": "f", "kh": "h", "th": "t", "x": "ks"} | dict(zip("cqwyjz", "kkviis", strict=True))
_SOUND = re.compile("|".join(_SOUNDS))
_DOUBLED = re.compile(r"([a-z])(?=\1)")
_LONGEST_SPELLING = 64


@dataclass(frozen=True)
class Tokens:
    offsets: Ints
    """[token, 2] characters."""
    vectors: Floats
    """[token, width]"""


@dataclass(frozen=True)
class Words:
    text: str
    offsets: Ints
    """[word, 2] characters."""
    vectors: Floats
    """[word, width], of length 1, or 0 where the tokenizer skips the word."""
    spellings: list[str]

    @classmethod
    def of(cls, text: str, words: Offsets, tokens: Tokens) -> "Words":
        offsets = as_ranges(words)
        vectors = np.zeros((len(words), tokens.vectors.shape[1]), np.float32)
        for vector, (first, last) in zip(vectors, overlapping(tokens.offsets, offsets).tolist(), strict=True):
            tokens.vectors[first:last].sum(0, out=vector)
        return cls(text, offsets, unit(vectors), [spelling(text[a:b][:_LONGEST_SPELLING]) for a, b in words])

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> "Words":
        return Words(self.text, self.offsets[part], self.vectors[part], self.spellings[part])


def cut_pieces(text: str, words: Offsets | None = None) -> list[tuple[int, int]]:
    """Cut at every punctuation mark, at every letter of a script without spaces, and at the edges of `words`."""
    edges = {edge for word in words or () for edge in word}
    pieces: list[tuple[int, int]] = []
    for found in _PIECE.finditer(text):
        start, end = found.span()
        pieces += pairwise([start, *sorted(edges.intersection(range(start + 1, end))), end])
    return pieces


def as_ranges(pairs: Offsets) -> Ints:
    return np.array(pairs, np.intp).reshape(-1, 2)


def overlapping(offsets: Ints, ranges: Ints) -> Ints:
    """For each of the [range, 2] characters, the half-open range of the rows of `offsets` that it touches."""
    return np.stack([offsets[:, 1].searchsorted(ranges[:, 0], "right"), offsets[:, 0].searchsorted(ranges[:, 1])], 1)


def spelling(text: str) -> str:
    """In Latin letters, with one for each rough sound, since names cross scripts by ear: Felix, Феликс."""
    letters = _NOT_SPELLING.sub("", anyascii(text).lower())
    return _DOUBLED.sub("", _SOUND.sub(lambda found: _SOUNDS[found[0]], letters))


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)
    return scaled
