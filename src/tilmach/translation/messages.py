"""What a program's messages need beyond translation: accelerators and format strings."""

import re

from tilmach.text.placeholders import find_spans, masked

# `_Open`, `E&xit` and `~Print` underline a key. In `user_name` and `AT&T` the mark is text.
_ACCELERATOR = re.compile(r"(?:(?<![\w&~])|\b[A-Z][a-z]*(?=.[a-z])|(?<=[a-z])(?=&))([_&~])(?=[^\W\d_])")
_MOST_WORDS_IN_A_LABEL = 12


def without_accelerator(source: str) -> str:
    at = _accelerator(source)
    return source if at is None else source[:at] + source[at + 1 :]


def finish_message(translation: str, source: str, flags: list[str]) -> str:
    """Give a translation its source's accelerator, and escape a per cent sign that the model wrote."""
    if (at := _accelerator(source)) is not None:
        outline = masked(translation, find_spans(translation), " ")
        keys = rf"\b{source[at + 1]}", source[at + 1], r"[^\W\d_]"  # the same key if possible
        place = next((found.start() for key in keys if (found := re.search(key, outline, re.IGNORECASE))), 0)
        translation = translation[:place] + source[at] + translation[place:]
    if {"c-format", "python-format"} & set(flags) and "%" not in masked(source, find_spans(source), " "):
        outline = masked(translation, find_spans(translation), " ")
        translation = "".join(own * (1 + (mark == "%")) for mark, own in zip(outline, translation, strict=True))
    return translation


def _accelerator(source: str) -> int | None:
    outline = masked(source, find_spans(source), " ")
    found = _ACCELERATOR.search(outline)
    is_label = found and outline.count(found[1]) == 1 and len(source.split()) <= _MOST_WORDS_IN_A_LABEL
    return found.start(1) if found and is_label else None
