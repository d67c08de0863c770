"""Inputs that real models once got wrong without a flag, with what must and must not be in their translations."""

import re
from functools import cache
from pathlib import Path

import pytest

import tilmach

pytestmark = pytest.mark.slow
FAULTS = Path(__file__).parents[1] / "faults"


@cache
def translator(target, model="google-t5/t5-small"):
    return tilmach.load_translator(model, "en", target)


def translated(name, folder, *how):
    output = folder / name
    return tilmach.translate(translator(*how), FAULTS / name, output=output).flagged, output.read_text()


@pytest.mark.parametrize(
    ("name", "target", "holds", "never"),
    [
        ("long-sentence.txt", "de", ["4711", "Hamburg"], None),
        ("torn-placeholder.xlf", "de", [], "%f irst|%o rder|#@ |Alben@"),
        ("torn-word.txt", "de", ["H<sub>2</sub>O", "km<sup>2</sup>"], None),
        ("torn-escape.pot", "de", [], r"\\\\"),
        ("capitals.txt", "de", [], r"[a-z]|\b(DOOR|BRIDGE|ADULT)\b"),
        ("names.txt", "fr", [":item", ":address", ":coffee:", "books.example.org/new-arrivals"], None),
        ("icu.txt", "de", ["in-progress {", "not-started {", "other {"], None),
        ("percent.pot", "fr", [], 'msgstr ".*(?<!%)%(?![%s])'),
        ("ampersand.pot", "de", [], 'msgstr ".* & '),
        ("empty-tags.txt", "ro", [], r"<(\w+)[^>]*>\s*</\1>"),
        ("signs.txt", "de", ["¥", "<5", ">2"], " and |rund um die Uhr"),
    ],
)
def test_it_is_mended(name, target, holds, never, tmp_path):
    _, text = translated(name, tmp_path, target)
    assert [part for part in holds if part not in text] == []
    assert not (never and re.search(never, text))


def test_a_word_in_capitals_keeps_them_among_small_letters():
    assert "NIEMALS" in translator("de").translate(["You must NEVER share your password."])[0]


def test_numbers_are_kept_or_flagged(tmp_path):
    flagged, text = translated("numbers.txt", tmp_path, "de")
    assert flagged or ("-12" in text and "30" in text)


def test_a_language_that_the_model_cannot_write_gets_no_unflagged_english(tmp_path):
    flagged, text = translated("off-target.txt", tmp_path, "sw", "google/flan-t5-small")
    assert flagged or not re.search("railway|children", text)
    assert translated("off-target.txt", tmp_path, "gu", "google/flan-t5-small")[0] == 2
