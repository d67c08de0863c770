"""Translations that a file's people approved, and what a file is told about the drafts that go into it."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import xxhash

NOTE_MARK = "tilmach:"
_DIGESTS = re.compile(rf"(?m)^{NOTE_MARK} (?:model|memory), confidence .*\[([0-9a-f ]+)\]$")


class Approved(NamedTuple):
    source: str
    target: str
    context: str = ""


class Suggestion(NamedTuple):
    """A memory's entry that is close to a segment, or that disagrees with the one that was used."""

    source: str
    translation: str
    similarity: int
    """Of the two sources, from 0 to 100."""

    def __str__(self) -> str:
        return f"{self.similarity}%: {self.source} → {self.translation}"


class Draft(str):
    """A translation with what its reviewer needs to know. To a format that has no comments it is only the text."""

    origin: str
    confidence: int
    flags: list[str]
    suggestion: Suggestion | None

    def __new__(cls, text: str, origin: str, confidence: int, flags: list[str], suggestion: Suggestion | None) -> Self:
        self = super().__new__(cls, text)
        self.origin, self.confidence, self.flags = origin, confidence, flags
        self.suggestion = suggestion and Suggestion(*suggestion)  # a list, after a trip through JSON
        return self


def is_from_memory(texts: Iterable[str]) -> bool:
    return all(isinstance(text, Draft) and text.origin == "memory" for text in texts)


def needs_no_review(texts: Iterable[str]) -> bool:
    """Whether each was approved before, for the same source in the same context."""
    return all(isinstance(t, Draft) and (t.origin, t.confidence, t.flags) == ("memory", 100, []) for t in texts)


def note_lines(texts: Iterable[str], written: Mapping[int, str]) -> list[str]:
    """The comment on one entry. It ends in digests of the `written` forms, by which a person's edit will show."""
    if not (drafts := [text for text in texts if isinstance(text, Draft)]):
        return []
    origin, confidence = "memory" if is_from_memory(drafts) else "model", min(draft.confidence for draft in drafts)
    flags = ", ".join(sorted({flag for draft in drafts for flag in draft.flags}))
    digests = " ".join(_digest(*form) for form in written.items())
    lines = [f"{origin}, confidence {confidence}{flags and f', flags: {flags}'}{digests and f' [{digests}]'}"]
    lines += dict.fromkeys(f"suggestion, {draft.suggestion}" for draft in drafts if draft.suggestion)
    return list(map(note_line, lines))


def note_line(text: str) -> str:
    return " ".join([NOTE_MARK, *"".join(c if c.isprintable() else " " for c in text).split()])


def is_unedited(note: str, text: str, form: int = 0) -> bool:
    """Whether `text` is still what Tilmach wrote when it left `note`."""
    return any(_digest(form, text) in digests for digests in _DIGESTS.findall(note))


def _digest(form: int, text: str) -> str:
    return xxhash.xxh32_hexdigest(f"{form} {text}".encode(errors="replace"))
