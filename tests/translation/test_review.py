import csv
import json
import random
from unittest.mock import Mock

import openpyxl
import polib
import pytest
from fake_translator import fake_translator
from lxml import etree
from scipy.stats import spearmanr
from typer.testing import CliRunner

from tilmach import InputError, translate
from tilmach.base.progress import log
from tilmach.cli.app import app
from tilmach.corpus.corpus import Pair
from tilmach.training.evaluation import translate_and_fit
from tilmach.translation.confidence import GENERAL, confidence_of, fit_weights, rank_correlation


def forgetful(text, *_):
    return "" if "lost" in text else text.upper()


@pytest.fixture
def lines(tmp_path):
    (path := tmp_path / "a.txt").write_text("=a good day to all of you, my friends\nlost words\n")
    return path


def test_json_lines_keep_the_order_and_strict_sets_the_exit_code(lines, tmp_path, monkeypatch):
    for name in "handlers", "propagate", "level":
        monkeypatch.setattr(log, name, getattr(log, name))
    translator = fake_translator(forgetful)
    translator.confidence_weights = GENERAL | {"doubt_by_letter": -20}  # It has a whole token's doubt in each letter.
    monkeypatch.setattr("tilmach.translation.loading.load_translator", lambda *_, **__: translator)
    output, review = tmp_path / "b.txt", tmp_path / "r.jsonl"
    command = ["translate", "model", "-o", str(output), "--review", str(review), "--strict", "--json"]
    assert CliRunner().invoke(app, command, input="good day\n").exit_code == 0
    assert CliRunner().invoke(app, [*command, str(lines)]).exit_code == 3
    assert output.read_text() == "=A GOOD DAY TO ALL OF YOU, MY FRIENDS\nlost words\n"
    good, bad = map(json.loads, review.read_text().splitlines())
    assert (
        good.items()
        >= {
            "place": "1",
            "source": "=a good day to all of you, my friends",
            "translation": "=A GOOD DAY TO ALL OF YOU, MY FRIENDS",
            "origin": "model",
        }.items()
    )
    assert (good["flags"], bad["flags"]) == ([], ["empty"]) and good["confidence"] > bad["confidence"]


def test_a_spreadsheet_has_the_worst_first_and_no_formulas(lines, tmp_path):
    for name in "r.csv", "r.xlsx":
        translate(fake_translator(forgetful), lines, output=tmp_path / "b.txt", review=tmp_path / name)
    rows = csv.DictReader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines())
    assert [row["source"] for row in rows] == ["lost words", "'=a good day to all of you, my friends"]
    sheet = openpyxl.load_workbook(tmp_path / "r.xlsx").active
    assert (sheet["B3"].value, sheet["B3"].data_type, sheet["E2"].value) == (
        "=a good day to all of you, my friends",
        "s",
        0,
    )


@pytest.mark.parametrize("name", ["r.txt", "b.csv"])
def test_a_review_list_needs_a_name_of_its_own(lines, tmp_path, name):
    with pytest.raises(InputError, match="`review`"):
        translate(fake_translator(), lines, output=tmp_path / "b.csv", review=tmp_path / name)


def second_model():
    return fake_translator(lambda text, *_: f"Neu {text.upper()}")


def test_redo_replaces_outdated_entries_and_own_drafts_but_no_persons_edit(tmp_path):
    entries = "".join(f'#: a.c:1\nmsgid "{text}"\nmsgstr ""\n\n' for text in ("first", "second", "third"))
    entries += (
        '# Keep\n#, fuzzy\n#| msgid "old"\nmsgid "changed"\nmsgstr "alt"\n\n#, fuzzy\nmsgid "unsure"\nmsgstr "hm"\n'
    )
    (path := tmp_path / "de.po").write_text(entries)
    translate(fake_translator(), path, in_place=True)
    catalogue = polib.pofile(path)
    assert catalogue[0].tcomment.startswith("tilmach: model, confidence ") and catalogue[3].msgstr == "alt"
    catalogue[1].msgstr, catalogue[2].flags = "zweite", []
    catalogue.save()
    for _ in range(2):
        translate(second_model(), path, in_place=True, redo=True)
    catalogue = polib.pofile(path)
    assert [entry.msgstr for entry in catalogue] == ["Neu FIRST", "zweite", "THIRD", "Neu CHANGED", "hm"]
    assert catalogue[3].tcomment.splitlines()[1:] == ["tilmach: was: alt", "Keep"] and not catalogue[3].previous_msgid


@pytest.mark.parametrize(
    "document",
    [
        '<xliff version="1.2"><file><trans-unit id="1">{}</trans-unit><trans-unit>{}</trans-unit></file></xliff>',
        '<xliff version="2.0"><file><unit id="1"><segment>{}</segment><segment>{}</segment></unit></file></xliff>',
    ],
)
def test_xliff_has_notes_by_which_its_drafts_are_redone(tmp_path, document):
    first, second = tmp_path / "a.xlf", tmp_path / "b.xlf"
    first.write_text(document.format("<source>first</source>", "<source>second</source>"))
    translate(fake_translator(), first, output=second)
    first.write_text(second.read_text().replace("SECOND", "zweite"))
    translate(second_model(), first, output=tmp_path / "c.xlf", redo=True)
    tree = etree.parse(tmp_path / "c.xlf")
    assert tree.xpath("//target/text()") == ["Neu FIRST", "zweite"]
    assert [note[:26] for note in tree.xpath("//note/text()")] == ["tilmach: model, confidence"] * 2


def test_a_fit_follows_the_dev_set_and_keeps_the_general_cost_of_flags_that_it_never_saw():
    draw = random.Random(0)
    rows = [dict.fromkeys(GENERAL, 0) | {"constant": 1, "doubt_by_letter": 2 * draw.random()} for _ in range(500)]
    weights = fit_weights(rows, [40 - 15 * row["doubt_by_letter"] for row in rows])
    assert (
        confidence_of({"constant": 1, "doubt_by_letter": 1}, weights) == 25 and weights["wrecked"] == GENERAL["wrecked"]
    )


def test_segments_with_nothing_to_translate_have_no_say_in_a_runs_fit():
    translator = fake_translator()
    model, pairs = (
        Mock(between=lambda *_: translator),
        [Pair(f"It is day {n}.", f"IT IS {n}.", "", n) for n in range(9)],
    )

    def fit(pairs):
        dataset = Mock(direction=translator.direction, data=Mock(dev=pairs), test_rows=pairs)
        return translate_and_fit(model, dataset, 1, 100)[1]

    untouched = [Pair("%s", "%s", "", 9), Pair("…", "…", "", 10)]
    assert fit([*pairs, *untouched]) == fit(pairs) and fit(pairs).weights != GENERAL
    assert fit(untouched).weights == GENERAL


def test_a_unit_that_a_person_began_is_not_redone(tmp_path):
    marks = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'.format
    unit = (
        f"<source>Yes. No.</source><seg-source>{marks('Yes.', 'No.')}</seg-source><target>{marks('Ja.', '')}</target>"
    )
    (path := tmp_path / "a.xlf").write_text(
        f'<xliff version="1.2"><file><trans-unit>{unit}</trans-unit></file></xliff>'
    )
    translate(fake_translator(), path, in_place=True)
    translate(second_model(), path, in_place=True, redo=True)
    assert marks("Ja.", "NO.") in path.read_text()


@pytest.mark.parametrize("setting", ["review", "output"])
def test_the_glossary_is_never_written_over(lines, tmp_path, setting):
    (terms := tmp_path / "terms.tsv").write_text("day\tTag\n")
    with pytest.raises(InputError, match=r"terms.tsv is (an|the) input"):
        translate(fake_translator(), lines, glossary=terms, **{setting: terms})
    assert terms.read_text() == "day\tTag\n"


def test_repeating_a_finished_job_keeps_its_review_list(tmp_path):
    (source := tmp_path / "en.json").write_text('{"greeting": "Good day to you"}')
    for segments in 1, 0:
        summary = translate(fake_translator(), source, output=tmp_path / "de.json", review=tmp_path / "r.jsonl")
        assert summary.segments == segments
        assert json.loads((tmp_path / "r.jsonl").read_text())["source"] == "Good day to you"


def test_the_review_list_names_each_key_and_plural_form(tmp_path):
    (source := tmp_path / "en.json").write_text(
        '{"a": {"n_one": "One day", "n_other": "Many days"}, "b": ["Good day"]}'
    )
    translate(
        fake_translator(target="ro"), source, output=tmp_path / "ro.json", review=(review := tmp_path / "r.jsonl")
    )
    places = [json.loads(line)["place"] for line in review.read_text().splitlines()]
    assert places == ["1 (a.n_one)", "1 (a.n_few)", "1 (a.n_other)", "1 (b.0)"]


@pytest.mark.parametrize("seed", range(5))
def test_rank_correlation_is_scipys_even_with_ties(seed):
    draw = random.Random(seed)
    values = [draw.randrange(8) / 2 for _ in range(40)]
    chrf = [value + draw.randrange(5) for value in values]
    assert rank_correlation(values, chrf) == round(spearmanr(values, chrf)[0], 3)
    assert rank_correlation(values, [1] * 40) is None
