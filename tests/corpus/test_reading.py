"""The acceptance cases, the forms that CORPUS takes, and real files."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from corpora import corpus, files, pairs, skipped

from tilmach.base.errors import CorpusError, with_flags

CASES = Path(__file__).parents[1] / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text("utf-8"))
FORMATS = Path(__file__).parents[3] / "shared/data/formats"


@pytest.mark.parametrize("name", EXPECTED)
def test_acceptance_case(name):
    case = EXPECTED[name]
    spec = ",".join(str(CASES / file) for file in (name, case.get("target_file")) if file)
    languages = case["source"], case["target"]
    if "error" in case:
        with pytest.raises(CorpusError) as refusal:
            pairs(spec, *languages)
        message = with_flags(str(refusal.value), {"encoding": ["--encoding"]}).replace(str(CASES), "").lower()
        assert all(part.lower() in message for part in case["error"])
    else:
        assert pairs(spec, *languages) == list(map(tuple, case["pairs"]))
        assert list(skipped(spec, *languages)) == case.get("skipped_lines", [])
    if other := case.get("with_encoding"):
        assert pairs(spec, *languages, other["encoding"]) == list(map(tuple, other["pairs"]))


@pytest.mark.parametrize(
    ("source", "target", "spec"),
    [
        ("a.en", "a.tr", "{0}/a"),
        ("a.eng.txt.gz", "a.tur.txt", "{0}/a"),
        ("a.tr-en.en_XX", "a.tr-en.tr_TR", "{0}/a.tr-en"),
        ("a_English.TXT", "a_Turkish.TXT", "{0}/a"),
        ("one, two", "three", "{0}/one, two,{0}/three"),
        ("a.en", "a.tr", "{0}/a.tr,{0}/a.en"),
        ("en.txt", "tr.txt", "{0}"),
        ("en/a.txt", "tr/a.txt", "{0}"),
    ],
)
def test_ways_to_name_aligned_files(tmp_path, source, target, spec):
    files(tmp_path, {source: "tea\nsalt\n\n", target: "çay\ntuz", "ab.en": "x", "a.fr": "thé\nsel"})
    assert pairs(spec.format(tmp_path)) == [("tea", "çay"), ("salt", "tuz")]


def test_aligned_files_stay_aligned_across_blocks(tmp_path):
    numbers = range(30_000)
    files(tmp_path, {"a.en": "".join(f"{n}\n" for n in numbers), "a.tr": "".join(f"{n:<40}\n" for n in numbers)})
    assert [(p.source, p.target, p.line) for p in corpus(tmp_path / "a")] == [(str(n), str(n), n + 1) for n in numbers]


def test_a_folder_gives_the_wanted_languages_and_names_what_it_leaves_out(tmp_path, caplog):
    tables = {"b.csv": "tr,en\ntuz,salt", "c.csv": "en,de\ntea,Tee", ".hidden.tsv": "x\ty", "README": "Hello"}
    files(tmp_path, {"a.en": "tea", "a.en.gz": "tea", "a.tr": "çay", "lone.tr": "su", **tables})
    assert pairs(tmp_path) == [("tea", "çay"), ("salt", "tuz")]
    assert "c.csv" in caplog.text
    assert "lone.tr" in caplog.text


def test_corpora_join_and_can_be_read_again(tmp_path, caplog):
    files(tmp_path, {"a.tsv": "tea\tçay\nwater\t", "b.JSONL.GZ": '{"en": "salt", "tr": "tuz"}'})
    joined = corpus([tmp_path / "a.tsv", tmp_path / "b.JSONL.GZ"])
    assert [pair.source for pair in joined] == [pair.source for pair in joined] == ["tea", "salt"]
    assert "a.tsv, line 2: empty side" in caplog.text


def test_the_fingerprint_follows_content_and_direction_but_not_place(tmp_path):
    files(tmp_path, {"x/a.tsv": "en\ttr\ntea\tçay", "b.tsv": "en\ttr\ntea\tÇay"})
    shutil.copy(tmp_path / "x/a.tsv", tmp_path / "moved.tsv")
    first = corpus(tmp_path / "x/a.tsv").fingerprint
    assert first == corpus(tmp_path / "moved.tsv", "English", "tur_Latn", "UTF8").fingerprint
    assert first != corpus(tmp_path / "b.tsv").fingerprint
    assert first != corpus(tmp_path / "x/a.tsv", "tr", "en").fingerprint


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("none", "no file or folder none"),
        ("a", "but no a.tr"),
        ("a.en,b.tr", "no file b.tr"),
        ("a.en", "A,B"),
        ("a.srt", "A,B"),
        ("a.json,a.srt", "cannot be paired"),
        ("a.xls", "save it as"),
        (".", "no corpus files"),
    ],
)
def test_a_wrong_name_gets_advice(tmp_path, monkeypatch, spec, message):
    monkeypatch.chdir(files(tmp_path, {"a.en": "a\nb\tc\nd", "a.srt": "", "a.json": "{}", "a.xls": ""}))
    with pytest.raises(CorpusError, match=message):
        pairs(spec)


@pytest.mark.skipif(not FORMATS.exists(), reason="needs the translators' files")
@pytest.mark.parametrize(
    ("spec", "target", "count", "first"),
    [
        ("csv/f_en-tr_TR.csv", "tr", 306, "1918 gribi"),
        ("csv", "de", 337, "ansteckend"),
        ("po", "de", 362, "Afrikaans"),
        ("po/django.de.mo", "de", 362, "%(datetime)s konnte"),
        ("po/file-POFilter-be-utf8.po", "be", 885, "Памылка"),
        ("srt/TOS", "ru", 76, "Ты придурок"),
        ("tmx/tico19.en-fr.tmx.gz", "fr", 3071, "depuis combien"),
        ("tmx/omegat/ImportTest2A.tmx", "fr", 7, "Le gros <u>chat</u>"),
        ("tmx/omegat/test-match-stat-en-ca11.tmx", "ca", 259, "<b>%{target_username}</b> és"),
        ("xliff12/focus-ios.tt.xliff", "tt", 254, "Гизү"),
        ("xliff20/withMatches.xlf", "fr", 1, "Texte2"),
    ],
)
def test_real_files_in_both_directions(monkeypatch, spec, target, count, first):
    monkeypatch.chdir(FORMATS)
    found = pairs(spec, "en", target)
    assert len(found) == count
    assert found[0][1].startswith(first)
    assert pairs(spec, target, "en") == [pair[::-1] for pair in found]


def test_gzip_is_recognised_by_content(tmp_path):
    (tmp_path / "a.tsv").write_bytes(gzip.compress(b"salt\ttuz"))
    assert pairs(tmp_path / "a.tsv") == [("salt", "tuz")]
