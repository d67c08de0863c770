"""What is added to a pretrained model for a new language. A run keeps this, so it leaves nothing implied."""

import unicodedata
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict

from tilmach.text.languages import parse_language

SideName = Literal["source", "target", "both"]
PieceKind = Literal["character", "joiner", "subword"]
Start = tuple[tuple[int, float], ...]
"""Old rows and their shares, which sum to 1. So a new token's logit never exceeds every old token's."""

_MOST_LISTED = 40


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class AddedCode(_Record):
    language: str
    token: str
    like: str
    """The model's code for the language that this one starts from."""
    row: int
    start: Start


class AddedPiece(_Record):
    text: str
    kind: PieceKind
    side: SideName
    """Which subword model gets it. Only OPUS-MT has two."""
    score: float
    count: int
    """How often the corpus has it; 0 for the other case of a letter."""
    row: int
    start: Start
    """Empty if the row exists: OPUS-MT's joint table may hold a piece that one side's model lacks."""


class Extension(_Record):
    codes: tuple[AddedCode, ...] = ()
    """Their rows come first among the new ones."""
    pieces: tuple[AddedPiece, ...] = ()
    sources: tuple[str, ...] = ()
    """Languages that a model made for one source language now reads too; likewise `targets`."""
    targets: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.codes or self.pieces or self.sources or self.targets)

    def codes_only(self) -> "Extension":
        """The least that lets the untuned model be asked for these languages."""
        return self.model_copy(update={"pieces": ()})

    def pieces_of(self, side: SideName) -> list[AddedPiece]:
        return [piece for piece in self.pieces if piece.side in (side, "both")]

    def new_rows(self, table: SideName) -> list[Start]:
        """Return how each new row of one side's own table, or of a shared one, starts, in row order."""
        codes = () if table == "target" else self.codes
        pieces = self.pieces if table == "both" else self.pieces_of(table)
        starts = {code.row: code.start for code in codes} | {p.row: p.start for p in pieces if p.start}
        return [starts[row] for row in sorted(starts)]

    def notes(self) -> list[str]:
        notes = [
            f"Added the code {code.token} for {parse_language(code.language).name}, started from {code.like}."
            for code in self.codes
        ]
        for verb, tags in (("read", self.sources), ("write", self.targets)):
            notes += [f"The model was not made to {verb} {parse_language(t).name}, and learns to." for t in tags]
        for side, vocabulary in (("both", "the"), ("source", "the source"), ("target", "the target")):
            characters, joiners, subwords = (
                [piece for piece in self.pieces if (piece.side, piece.kind) == (side, kind)]
                for kind in ("character", "joiner", "subword")
            )
            if characters:
                notes.append(f"Added characters that {vocabulary} vocabulary lacks: {_listed(characters)}.")
            if joiners:
                notes.append(f"Kept zero-width joiners that {vocabulary} tokenizer loses: {_listed(joiners)}.")
            if subwords:
                examples = " ".join(piece.text for piece in subwords[:5])
                notes.append(f"Learned subwords for the added letters, {len(subwords):,} in all: {examples}")
        return notes


def _listed(pieces: Iterable[AddedPiece]) -> str:
    ranked = sorted(pieces, key=lambda piece: -piece.count)
    listed = ", ".join(f"{_visible(piece.text)} ({piece.count:,})" for piece in ranked[:_MOST_LISTED])
    return listed + (f" and {len(ranked) - _MOST_LISTED:,} more" if ranked[_MOST_LISTED:] else "")


def _visible(character: str) -> str:
    kind = unicodedata.category(character)[0]
    return f"U+{ord(character):04X}" if kind in "CZ" else f"◌{character}" if kind == "M" else character
