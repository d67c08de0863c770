"""Answers in the shapes that files give them, and finding each one in its context."""

import ast
import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple

import regex
from rapidfuzz import fuzz

from tilmach.tasks.data.labels import as_text
from tilmach.tasks.examples import Span, split_words
from tilmach.text.sentences import UNSPACED_LETTERS

_LEAST_SIMILARITY = 85
_WORDS_OF_SLACK = 2
_INSIDE_WORD = regex.compile(rf"[\w--[{UNSPACED_LETTERS}]]{{2}}", regex.V1)
# How pandas prints the arrays of a Hugging Face row into a CSV cell.
_ARRAY = re.compile(r"(?<=: )array\(|,\s*dtype=[\w'<]+\)(?=\s*[,}])|(?<=\])\)(?=\s*[,}])")


class GivenAnswer(NamedTuple):
    text: str
    start: int | None


def unpacked(value: Any) -> Any:
    """The list or record that a cell spells out in JSON or Python; any other value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(_ARRAY.sub("", value.strip()))
    return value


def read_answers(value: Any, starts: Any = None) -> list[GivenAnswer]:
    """From SQuAD's list of records, Hugging Face's record of lists, or texts whose `starts` lie in another column."""
    value = unpacked(value)
    if isinstance(value, dict):
        value, starts = value.get("text"), value.get("answer_start")
    answers = []
    for item, offset in zip_longest(_listed(value), _listed(unpacked(starts))):
        text, start = (item.get("text"), item.get("answer_start")) if isinstance(item, dict) else (item, offset)
        number = re.fullmatch(r"(\d{1,9})(?:[.,]0+)?", as_text(start))
        if as_text(text):
            answers.append(
                GivenAnswer(text if isinstance(text, str) else as_text(text), int(number[1]) if number else None)
            )
    return answers


def shaped_like(old: Any, texts: Sequence[str], starts: Sequence[int]) -> Any:
    """New answers, in the shape of the `old` value."""
    shape = unpacked(old)
    new: Any
    if isinstance(shape, dict):
        is_one = isinstance(shape.get("text"), str) and texts
        new = {"text": texts[0], "answer_start": starts[0]} if is_one else {"text": texts, "answer_start": starts}
    elif isinstance(shape, list) and not any(isinstance(item, str) for item in shape):
        new = [{"text": text, "answer_start": start} for text, start in zip(texts, starts, strict=True)]
    elif isinstance(shape, list):
        new = texts
    else:
        return texts[0] if texts else old
    return json.dumps(new, ensure_ascii=False) if isinstance(old, str) else new


def locate(context: str, answer: GivenAnswer) -> tuple[Span | None, str]:
    """Return where the answer is, and how that was found if its offset did not say: "exact" or "fuzzy"."""
    text = answer.text.strip()
    near = answer.start or 0
    if answer.start is not None and context.startswith(answer.text, near):
        start = near + answer.text.index(text)
        return Span(start, start + len(text)), ""
    spellings = {text, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))}
    pattern = "|".join(map(re.escape, sorted(spellings)))
    # "art" is a better answer as a word of its own than inside a nearer "party".
    found = [
        (_cuts_word(context, *match.span()), abs(match.start() - near), *match.span())
        for match in re.finditer(pattern, context)
    ]
    if found:
        return Span(*min(found)[2:]), "exact"
    return _most_similar(context, text, near), "fuzzy"


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _cuts_word(text: str, *places: int) -> bool:
    return any(place and _INSIDE_WORD.match(text, place - 1) for place in places)


def _most_similar(context: str, text: str, near: int) -> Span | None:
    """The run of whole words that is spelt nearly like `text`. Numbers must agree: 1932 is not nearly 1933."""
    loose = r"\s*".join(re.escape(text[start:end]) for start, end in split_words(text, "qaa"))
    matches = [match.span() for match in re.finditer(loose, context, re.IGNORECASE)]
    if matches := [span for span in matches if not _cuts_word(context, *span)]:
        return Span(*min(matches, key=lambda span: abs(span[0] - near)))
    wanted = _lowered(text)
    rough = fuzz.partial_ratio_alignment(wanted, _lowered(context), score_cutoff=_LEAST_SIMILARITY - 15)
    if rough is None:
        return None
    words = split_words(context, "qaa")
    starts = sorted((start for start, _ in words), key=lambda at: abs(at - rough.dest_start))[: 2 * _WORDS_OF_SLACK + 1]
    ends = sorted((end for _, end in words), key=lambda at: abs(at - rough.dest_end))[: 2 * _WORDS_OF_SLACK + 1]
    numbers = re.findall(r"\d", text)
    score, start, end = max(
        (
            (fuzz.ratio(wanted, _lowered(context[start:end])), start, end)
            for start in starts
            for end in ends
            if start < end and re.findall(r"\d", context[start:end]) == numbers
        ),
        default=(0, 0, 0),
    )
    return Span(start, end, confidence=score / 100) if score >= _LEAST_SIMILARITY else None


def _lowered(text: str) -> str:
    """Lower case of the same length, so that offsets hold."""
    return text.replace("İ", "i").lower()
