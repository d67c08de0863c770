import json
import shutil
from pathlib import Path

import pytest
from fake_translator import fake_translator
from training_tools import made_up

import tilmach
from tilmach.base.errors import InputError

PAIRS = [(source, source.upper()) for source, _ in made_up(40)]


def half(text, *_):
    return text[:20].upper() + text[20:]


def test_systems_are_those_that_score_gives_for_the_files(tmp_path):
    models = {"half": fake_translator(half), "whole": fake_translator()}
    found = tilmach.evaluate(models, test=PAIRS, output=tmp_path / "out").to_json()
    files = [tmp_path / "out" / f"test-1.{name}.txt" for name in ("model-1", "model-2", "source", "reference")]
    scored = tilmach.score(files[:3], ref=files[3], to="de").to_json()["systems"]
    names = ["half", "whole", "copy of the source"]
    assert found["systems"] == [system | {"name": name} for system, name in zip(scored, names, strict=True)]
    assert "whole is better" in found["verdict"]
    assert json.loads((tmp_path / "out" / "report.json").read_text())["verdict"] == found["verdict"]


def test_each_test_set_is_judged_alone_and_its_gaps_keep_their_lines(tmp_path):
    (tmp_path / "few.en").write_text("one two\n\nno reference\nthree four\n")
    (tmp_path / "few.de").write_text("ONE TWO\nNO SOURCE\n\nTHREE FOUR\n")
    (tmp_path / "same.tsv").write_text("".join(f"{source}\t{source}\n" for source, _ in PAIRS))
    few, same = tilmach.evaluate(
        fake_translator(), test=[tmp_path / "few", tmp_path / "same.tsv"], output=tmp_path / "out"
    ).tests
    assert few.scores.segments == 2 and few.scores.systems[0].scores["chrf"].value == 100 and "too small" in few.verdict
    assert (tmp_path / "out" / "test-1.model-1.txt").read_text() == "ONE TWO\n\nNO REFERENCE\nTHREE FOUR\n"
    assert "Copying the source scores chrF++ 100.0" in same.verdict


def test_neither_a_memory_nor_a_glossary_is_used():
    plain = fake_translator(half)
    helped = plain.with_memory(PAIRS).with_glossary({PAIRS[0][0].split()[-1]: "Begriff"})
    translations = tilmach.evaluate([plain, helped], test=PAIRS).tests[0].translations
    assert translations[0] == translations[1] and helped.translate([PAIRS[1][0]]) == [PAIRS[1][1]]


def test_a_run_of_an_older_release_cannot_be_checked_for_its_training_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "training" / "stored", tmp_path / "stored"))
    assert "no full record" in tilmach.evaluate("format-1", test=PAIRS[:2], beam=1).tests[0].scores.notes[0]


def test_bad_input_gets_a_sentence(tmp_path):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(InputError, match="other files"):
        tilmach.evaluate(fake_translator(), test=PAIRS, output=tmp_path)
    with pytest.raises(InputError, match="is for English to French"):
        tilmach.evaluate([fake_translator(), fake_translator(target="fr")], test=PAIRS)
    with pytest.raises(InputError, match="nothing to evaluate"):
        tilmach.evaluate([], test=PAIRS)
