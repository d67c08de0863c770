from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilmach.text.sentences import clause_starts, rewrap, sentence_starts


def parts(text, starts):
    return [text[start:end] for start, end in pairwise([0, *starts, len(text)])]


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", ["Ms. Smith paid 3.5 dollars.  ", "Did he? ", "Yes."]),
        ("en", ['He said: "I am tired. ', 'I will go home." ', "Then he left."]),
        ("en", ['"Why?" Tom asked about notes.Txt.']),
        ("en", ["all is lower case. ", "it is still split."]),
        ("tr", ["Ali 3. sınıfa gidiyor. ", "Ayşe gitmiyor."]),
        ("zh", ["你好。", "我很好！"]),
        ("qaa", ["One here. ", "Two there."]),
    ],
)
def test_sentences_are_found(language, sentences):
    text = "".join(sentences)
    assert parts(text, sentence_starts(text, language)) == sentences


def test_a_long_sentence_is_cut_at_a_clause():
    text = "we walked all day, and then we slept until the morning"
    assert parts(text, clause_starts(text, 40))[0] == "we walked all day, "


@settings(derandomize=True, deadline=None)
@given(st.text("ab ,.字é\u0301", min_size=1, max_size=200), st.integers(1, 50))
def test_clauses_are_never_empty_or_too_long(text, longest):
    assert all(0 < len(part) <= longest for part in parts(text, clause_starts(text, longest)))


def test_rewrapping_balances_lines_and_never_breaks_a_word():
    assert rewrap("one two three four five", ["\n"]) == "one two three\nfour five"
    assert rewrap("word", ["\n"]) == "word"


def test_a_no_break_space_before_an_initial_is_a_space():
    text = "It is by\xa0J. Smith.\xa0Read it."
    assert parts(text, sentence_starts(text, "en")) == ["It is by\xa0J. Smith.\xa0", "Read it."]
