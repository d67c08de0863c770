import csv
import json
import sys

import openpyxl
import pytest
from corpora import pairs
from hypothesis import given, settings
from hypothesis import strategies as st

from tilmach.base.errors import CorpusError, InputError
from tilmach.corpus.writing import corpus_writer
from tilmach.text.languages import parse_language
from tilmach.text.lines import tidy

NAMES = ["a", "a.gz", "a.tsv", "a.TSV.gz", "a.csv", "a.xlsx", "a.jsonl", "a.json.gz", "a.parquet", "a.tmx"]
PIECES = [
    '""',
    *"aş\t =+-@'\",;|\\<&\u200c🥲",
    "007",
    "null",
    "#N/A",
    "_x000D_",
    "_x0041_",
    "]]>",
    "sep=;",
    "English",
]
text = st.lists(st.sampled_from(PIECES), max_size=5).map("".join).map(tidy).filter(bool)


def save(path, rows, source="en", target="tr"):
    with corpus_writer(path, parse_language(source), parse_language(target)) as write:
        for row in rows:
            write(*row)
    return path.with_suffix("") if path.name == "a.gz" else path


@pytest.mark.parametrize("name", NAMES)
@settings(derandomize=True, deadline=None, max_examples=25)
@given(rows=st.lists(st.tuples(text, text), min_size=1, max_size=6))
def test_what_is_written_reads_back_equal(tmp_path_factory, name, rows):
    assert pairs(save(tmp_path_factory.mktemp("out") / name, rows)) == rows


@pytest.mark.parametrize("name", NAMES)
def test_a_failure_leaves_nothing_behind(tmp_path, name):
    def rows():
        yield "tea", "çay"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        save(tmp_path / name, rows())
    assert not list(tmp_path.iterdir())


def test_formulas_stay_text_in_spreadsheets(tmp_path):
    rows = [("=1+1", "@herkes")]
    with save(tmp_path / "a.csv", rows).open(encoding="utf-8-sig") as table:
        assert list(csv.reader(table))[1] == ["'=1+1", "'@herkes"]
    cell = openpyxl.load_workbook(save(tmp_path / "a.xlsx", rows)).active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_jsonl_uses_the_codes_the_user_gave(tmp_path):
    path = save(tmp_path / "a.jsonl", [("tea", "çay")], "eng_Latn", "Turkish")
    assert json.loads(path.read_text("utf-8")) == {"translation": {"eng_Latn": "tea", "tr": "çay"}}


def test_what_a_format_cannot_hold_is_never_lost_in_silence(tmp_path, caplog):
    assert save(tmp_path / "a.tsv", [('"a" b', '- c ""')]).read_text() == 'en\ttr\n"a" b\t- c ""\n' and not caplog.text
    for rows in [("=a", '"b'), ("c\td", "e")], [("a", '"b ""c"""')]:
        assert pairs(save(tmp_path / "a.tsv.gz", rows)) == rows and "has quoted cells" in caplog.text
    assert pairs(save(tmp_path / "a.xlsx", [("a\x01\tb", "c")])) == [("a\x01\tb", "c")]
    for name, source in [("b.tmx", "a\x01"), ("b.xlsx", "a" * 40_000)]:
        with pytest.raises(CorpusError, match="Pair 1 "):
            save(tmp_path / name, [(source, "b")])


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r'pip install "\.\[xlsx\]"'):
        save(tmp_path / "a.xlsx", [])
