"""Texts as an encoder's inputs: framed by its special tokens, and cut into overlapping windows if too long."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilmach.base.batched import batched
from tilmach.base.errors import CorpusError
from tilmach.tasks.examples import Example, split_words

Ints = NDArray[np.int32]
NOTHING: Ints = np.zeros(0, np.int32)
_TEXTS_AT_ONCE = 1000
LONGEST_OTHER_TEXT = 2000
"""Tokens of a question, or of the shorter text of a pair. The work grows with the product of the two lengths."""


class Window(NamedTuple):
    example: int
    tokens: Ints
    types: Ints
    """Which text of a pair each token belongs to, as the tokenizer numbers them."""
    read: Ints
    """The positions whose states the head reads."""
    targets: Ints = NOTHING
    places: Ints = NOTHING
    """Where each state that is read lies in the example: a word's number, or a start and an end in the text."""


class InputWindow(NamedTuple):
    """One window onto the long text of an input."""

    tokens: Ints
    types: Ints
    shown: range
    """The long text's tokens that are in it."""
    shift: int
    """Add this to the number of such a token to get its position."""
    own: range
    """Those that no other window shows further from an edge."""


class Cutter:
    def __init__(self, tokenizer: Any, max_tokens: int, language: str) -> None:
        self._tokenizer, self._max_tokens, self._language = tokenizer, max_tokens, language
        self._frames = {count: self._find_frame(count) for count in (1, 2)}

    def _find_frame(self, count: int) -> list[tuple[int | None, int]]:
        """The tokens and types around `count` texts, with None in the place of each text."""
        letter = self._encode(["a"])["input_ids"][0]
        probe = self._tokenizer(*["a"] * count, return_special_tokens_mask=True, return_token_type_ids=True)
        rows = iter(zip(probe["input_ids"], probe["token_type_ids"], probe["special_tokens_mask"], strict=True))
        frame: list[tuple[int | None, int]] = []
        for token, kind, special in rows:
            frame.append((token if special else None, kind))
            list(islice(rows, 0 if special else len(letter) - 1))
        return frame

    def _encode(self, texts: list[str], **options: bool) -> Any:
        # A "[SEP]" or "<pad>" that a user wrote is text like any other.
        return self._tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False, **options)

    def tokens(self, texts: Iterable[str]) -> Iterator[Ints]:
        for some in batched(texts, _TEXTS_AT_ONCE):
            yield from (np.array(tokens, np.int32) for tokens in self._encode(some)["input_ids"])

    def words(self, words: Iterable[str]) -> dict[str, Ints]:
        """Each word's tokens as they are after a space. An invisible word still gets one, to carry its tag."""
        distinct = list(dict.fromkeys(words))
        unknown = np.array([self._tokenizer.unk_token_id or 0], np.int32)
        encoded = self.tokens(f" {word}" for word in distinct)
        return {word: tokens if len(tokens) else unknown for word, tokens in zip(distinct, encoded, strict=True)}

    def pieces(self, texts: Iterable[str]) -> Iterator[tuple[Ints, Ints]]:
        """Each text's tokens, and their (tokens, 2) characters."""
        if not self._tokenizer.is_fast:
            yield from map(self._pieces_by_word, texts)
            return
        for some in batched(texts, _TEXTS_AT_ONCE):
            found = self._encode(some, return_offsets_mapping=True)
            for tokens, offsets in zip(found["input_ids"], found["offset_mapping"], strict=True):
                yield np.array(tokens, np.int32), np.array(offsets, np.int32).reshape(-1, 2)

    def _pieces_by_word(self, text: str) -> tuple[Ints, Ints]:
        """Tokenizers that are written in Python give no offsets, so each token gets those of its word."""
        offsets = split_words(text, self._language)
        words = [text[start:end] for start, end in offsets]
        tokens = list(map(self.words(words).__getitem__, words))
        repeated = np.array(offsets, np.int32).reshape(-1, 2).repeat(list(map(len, tokens)), 0)
        return np.concatenate([NOTHING, *tokens]), repeated

    def frame(self, example: Example, texts: Sequence[Ints], long: int) -> list[InputWindow]:
        """Windows that slide along the text numbered `long`, each with the other text of the pair.

        If the pair does not fit and the other text would fill most of a window, that one is read in pieces too.
        """
        frame = self._frames[len(texts)]
        room = self._max_tokens - (len(frame) - len(texts))
        other, size = texts[1 - long] if len(texts) == 2 else NOTHING, len(texts[long])
        if len(other) > LONGEST_OTHER_TEXT:
            place = f"{example.file}, line {example.line}," if example.line else f"Example {example.id}"
            raise CorpusError(
                f"{place} has {len(other):,} tokens in its question or the shorter of its two texts, "
                f"and the limit is {LONGEST_OTHER_TEXT:,}; check the order of the columns, or shorten it."
            )
        framed = []
        for piece, _ in slide(len(other), max(room - size, room // 2)):
            for shown, own in slide(size, room - len(piece)):
                parts = [other[piece.start : piece.stop]] * len(texts)
                parts[long] = texts[long][shown.start : shown.stop]
                remaining = iter(parts)
                runs = [next(remaining) if token is None else np.array([token], np.int32) for token, _ in frame]
                types = np.repeat(np.array([kind for _, kind in frame], np.int32), list(map(len, runs)))
                slot = [n for n, (token, _) in enumerate(frame) if token is None][long]
                framed.append(
                    InputWindow(np.concatenate(runs), types, shown, sum(map(len, runs[:slot])) - shown.start, own)
                )
        return framed


def slide(size: int, room: int) -> list[tuple[range, range]]:
    """Evenly spread windows that overlap by a third or more, and the part of each that is nearest its middle."""
    if size <= room:
        return [(range(size), range(size))]
    steps = -(-(size - room) // (room - room // 3))
    starts = [(size - room) * n // steps for n in range(steps + 1)]
    edges = [0, *((before + room + after) // 2 for before, after in pairwise(starts)), size]
    return [(range(start, start + room), range(*own)) for start, own in zip(starts, pairwise(edges), strict=True)]
