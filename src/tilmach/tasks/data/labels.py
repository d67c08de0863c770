"""Labels and tags as people type them, and the one spelling that each class gets."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from tilmach.base.batched import grouped
from tilmach.base.wording import some_of
from tilmach.formats.table import text_of
from tilmach.tasks.examples import WORD_KINDS, Example, Kind, entities, iob2
from tilmach.text.lines import tidy

# "None" is not among them: hate-speech sets use it as a class.
_NO_LABEL = {"", "-", "_", "?", "na", "n/a", "#n/a", "nan", "null"}
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0+)?")
_ENTITY_TAG = re.compile(r"(?i)([BIMESLU])(?:[-_](\S.*))?|(\S.*)-([BI])")


def as_text(value: Any) -> str:
    return tidy(text_of(value))


def read_label(kind: Kind, value: Any, names: Sequence[str], has_plus: bool) -> str | None:
    """Where "+" is a class, so is "-"."""
    label = as_text(value)
    if has_plus and label == "-":
        return label
    # Hugging Face's NLI sets write -1 where annotators disagreed. In sentiment it is a class.
    if label.lower() in _NO_LABEL or (label == "-1" and (kind == "nli" or names)):
        return None
    return named(label, names)


def named(label: str, names: Sequence[str]) -> str:
    number = _WHOLE_NUMBER.fullmatch(label) if names else None
    return names[int(number[1])] if number and len(number[1]) < 9 and 0 <= int(number[1]) < len(names) else label


@lru_cache(maxsize=4096)
def entity_tag(tag: str) -> str | None:
    """A tag of any scheme in its usual spelling (`b_PER` and `PER-B` are `B-PER`), or None if it has no prefix."""
    if tag in ("O", "o", "0"):
        return "O"
    found = _ENTITY_TAG.fullmatch(tag)
    return found and "-".join(filter(None, [(found[1] or found[4]).upper(), found[2] or found[3]]))


def in_iob2(tags: Sequence[str]) -> tuple[str, ...]:
    """From any scheme, even bare types (`PER PER O`)."""
    return iob2(entities([entity_tag(tag) or f"I-{tag}" for tag in tags]), len(tags))


def classes_of(kind: Kind, example: Example) -> list[str]:
    """The label, the entity types, or the tags."""
    if kind == "ner":
        return [name for _, _, name in entities(example.tags)]
    return list(example.tags) if example.label is None else [example.label]


def labels_of(kind: Kind, examples: Iterable[Example]) -> list[str]:
    """The classes or tags, sorted. For ner, O and then both tags of each type; for qa, none."""
    names = sorted({name for example in examples for name in classes_of(kind, example)})
    if kind == "ner":
        return ["O", *(tag for name in names for tag in iob2([(0, 2, name)], 2))]
    return [name for name in names if name not in ("", "_")]


def usual_spellings(kind: Kind, examples: Iterable[Example]) -> tuple[dict[str, str], list[str]]:
    """Map each class's rarer spellings to its commonest one, and say so in a note."""
    counts = Counter(name for example in examples for name in classes_of(kind, example))
    usual_case = str.isupper if kind in WORD_KINDS else str.islower
    ranked = sorted(counts, key=lambda name: (-counts[name], not usual_case(name), name))
    classes = grouped((_folded(kind, name), name) for name in ranked)
    usual = {name: names[0] for names in classes.values() for name in names[1:]}
    variants = some_of(f"{name!r} is {usual[name]!r}" for name in usual)
    return usual, (
        [f"The labels are {len(classes):,} classes, some spelt in several ways: {variants}."] if usual else []
    )


def respelt(kind: Kind, example: Example, usual: dict[str, str]) -> Example:
    if kind == "ner":
        found = [(start, end, usual.get(name, name)) for start, end, name in entities(example.tags)]
        return replace(example, tags=iob2(found, len(example.tags)))
    label = example.label and usual.get(example.label, example.label)
    return replace(example, label=label, tags=tuple(usual.get(tag, tag) for tag in example.tags))


def _folded(kind: Kind, name: str) -> str:
    if kind == "pos":  # in positional tag sets, case tells tags apart
        return name.upper() if name.upper() in UNIVERSAL_TAGS else name
    number = _WHOLE_NUMBER.fullmatch(name)
    folded = normalize("NFKC", name).replace("İ", "i").casefold().removesuffix(".")
    return number[1] if number else re.sub(r"(?<=[^\W\d])[\s_-]+(?=[^\W\d])", " ", folded)


UNIVERSAL_TAGS = frozenset({
    "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN", "PUNCT", "SCONJ",
    "SYM", "VERB", "X",
})  # fmt: skip
