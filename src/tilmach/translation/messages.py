"""What a program's messages need beyond translation: accelerators and format strings."""

import re

from tilmach.formats.document import Unit
from tilmach.text.placeholders import find_spans, masked
from tilmach.text.tags import tag_pairs
from tilmach.translation.escapes import escaped
from tilmach.translation.spans import spans_to_keep

# `_Open`, `E&xit` and `~Print` underline a key. In `user_name` and `AT&T` the mark is text.
_ACCELERATOR = re.compile(r"(?:(?<![\w&~])|\b[A-Z][a-z]*(?=.[a-z])|(?<=[a-z])(?=&))([_&~])(?=[^\W\d_])")
_MOST_WORDS_IN_A_LABEL = 12


def text_for_model(unit: Unit) -> str:
    at = None if unit.message_flags is None else _accelerator(unit.text)
    return unit.text if at is None else unit.text[:at] + unit.text[at + 1 :]


def finished(unit: Unit, translation: str) -> str:
    """Escape what the model wrote as the message's format needs, and give it its source's accelerator."""
    source, flags = unit.text, unit.message_flags
    if flags is None:
        return translation
    at, formats = _accelerator(source), [flag for flag in flags if flag.endswith("-format")]
    if tag_pairs(source, find_spans(source)):
        formats.append("markup")
    if at is not None and source[at] == "&":
        formats.append("accelerator")
    translation = escaped(translation, text_for_model(unit), formats)
    if at is None:
        return translation
    outline = masked(translation, spans_to_keep(translation, set()), " ")
    keys = rf"\b{source[at + 1]}", source[at + 1], r"[^\W\d_]"  # the same key if possible
    place = next((found.start() for key in keys if (found := re.search(key, outline, re.IGNORECASE))), 0)
    return translation[:place] + source[at] + translation[place:]


def _accelerator(source: str) -> int | None:
    outline = masked(source, find_spans(source), " ").replace("&&", "  ")
    found = _ACCELERATOR.search(outline)
    is_label = found and outline.count(found[1]) == 1 and len(source.split()) <= _MOST_WORDS_IN_A_LABEL
    return found.start(1) if found and is_label else None
