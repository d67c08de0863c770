"""`distill`, with a function for a teacher and two updates for the student."""

import json
import random
import re

import pytest
from fake_translator import Letters, fake_translator
from training_tools import before_update, made_up

import tilmach
from tilmach.base.errors import InputError
from tilmach.checkpoints import scratch
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.corpus.corpus import Pair
from tilmach.distillation import job
from tilmach.distillation.copying import copying_examples
from tilmach.distillation.plan import plan_lesson, student_minutes
from tilmach.distillation.settings import DistillSettings
from tilmach.distillation.teacher import is_corpus
from tilmach.search.engine import Engine
from tilmach.text.languages import parse_language
from tilmach.tokenizer.alphabet import Alphabet

QUICK = {"source": "qaa", "target": "qab", "steps": 2, "filters": False, "precision": "float32"}
PAIRS = [(source[:14], source[:14][::-1]) for source, _ in made_up(80)]
REAL, DEV, TEST, OTHER, TEXT = PAIRS[:20], PAIRS[20:22], PAIRS[22:24], PAIRS[24:26], [s for s, _ in PAIRS[40:60]]


def backwards(text, request, settings):
    return [text[::-1], text[::-1] + "e"]


def teacher(**options):
    return fake_translator(backwards, source="qaa", target="qab", **options)


def write(path, rows):
    path.write_text("".join(("\t".join(row) if isinstance(row, tuple) else row) + "\n" for row in rows))
    return path


@pytest.fixture(autouse=True)
def taught(monkeypatch):
    """The pairs that training was given, real and synthetic."""
    seen, train = [], job.train_recipe

    def spied(recipe, dataset, *rest):
        seen[:] = [pair[:2] for corpus in (dataset.corpus, dataset.synthetic) if corpus for pair in corpus.pairs()]
        return train(recipe, dataset, *rest)

    monkeypatch.setattr(job, "train_recipe", spied)
    small = scratch.SIZES["student"]._replace(layers=1, decoder_layers=1, width=64, ffn_width=16, heads=4)
    monkeypatch.setitem(scratch.SIZES, "student", small)
    # An untrained model writes on to its limit, and the guards try again and again.
    search = Engine.search
    monkeypatch.setattr(
        Engine,
        "search",
        lambda self, requests, how: search(self, [r._replace(max_tokens=2, min_tokens=0) for r in requests], how),
    )
    return seen


def test_a_student_is_an_ordinary_greedy_run_that_resumes_and_never_sees_held_out_pairs(tmp_path, monkeypatch, taught):
    sets = {"real": REAL, "dev": DEV, "test": TEST, "other": OTHER, "terms": [("Tilmach",)]}
    files = {name: write(tmp_path / f"{name}.tsv", rows) for name, rows in sets.items()}
    text = write(tmp_path / "text.txt", [*TEXT, *(source for source, _ in DEV + TEST + OTHER)])
    run, model = tmp_path / "student", teacher()
    given = {"text": text, "dev": files["dev"], "test": [files["test"], files["other"]], "output": run} | QUICK
    given |= {"glossary": files["terms"], "minutes": 60}

    def stop(learner):
        raise KeyboardInterrupt

    before_update(monkeypatch, 1, stop)
    with pytest.raises(KeyboardInterrupt):
        tilmach.distill(teacher(), files["real"], **given)
    summary = tilmach.distill(model, files["real"], **given)

    assert not set(TEXT) & set(model.searcher.seen)
    assert not {side for pair in DEV + TEST + OTHER for side in pair} & {side for pair in taught for side in pair}
    assert set(REAL) | {(s, made) for s in (*TEXT, REAL[0][0]) for made in backwards(s, 0, 0)} <= set(taught)
    printed = summary.to_json()
    assert printed["pairs"] == {"real": 20, "teacher": 80, "copying": 8}
    assert printed["scores"]["teacher"]["chrf"] == 100 > printed["scores"]["student"]["chrf"]
    assert printed["parameters"] == json.loads((run / "summary.json").read_bytes())["parameters"]
    titles = [table["section"] for table in json.loads((run / "report.json").read_bytes())["tables"]]
    assert {"Teacher and student", "Scores: test.tsv", "Scores: other.tsv"} <= set(titles)
    assert str(tmp_path) not in (run / "report.html").read_text()

    student = tilmach.load_translator(run, precision="float32")
    assert [student.search_settings(None, how).beam for how in ({}, {"beam": 3}, {"n_best": 2})] == [1, 3, 4]
    assert student.glossary.terms == [("Tilmach", "")]
    del given["minutes"]
    assert tilmach.distill(model, files["real"], **given) == summary
    with pytest.raises(InputError, match="its teacher is fake, not other"):
        tilmach.distill(teacher(identity="other"), files["real"], **given)

    # As a teacher in turn, it hands on its licence, and its held-out sets serve again.
    config = json.loads((run / "base/config.json").read_bytes()) | {"teacher_licence": "cc-by-nc-4.0"}
    (run / "base/config.json").write_text(json.dumps(config))
    monkeypatch.setattr("tilmach.distillation.teacher.load_translator", lambda *_, **__: teacher())
    monkeypatch.setattr(Letters, "alphabet", lambda *_, **__: Alphabet(lowercase=True))
    second = tilmach.distill(run, text=text, output=tmp_path / "second", **QUICK)
    assert json.loads((tmp_path / "second/run.json").read_bytes())["recipe"]["cleaning"]["lowercase"]
    assert str(tmp_path) not in (tmp_path / "second/report.html").read_text()
    assert second.licence == open_checkpoint(tmp_path / "second/base").licence == "cc-by-nc-4.0"
    assert (tmp_path / "second/test.qaa-qab.source.txt").read_text().splitlines() == [source for source, _ in TEST]
    assert not {source for source, _ in DEV + TEST} & {source for source, _ in taught}


def test_a_corpus_stands_in_for_the_teacher_and_supplies_what_is_held_out(tmp_path):
    leak = "ЖЖЖЖ ЖЖЖЖ ЖЖЖЖ", "ЖЖЖЖ ЖЖЖЖ"
    named = [(f"{source} {target.title()}", f"{target} {target.title()}") for source, target in REAL]
    summary = tilmach.distill([*named, leak], test=[leak], output=tmp_path, copying=1, **QUICK)
    words = tilmach.load_translator(tmp_path, precision="float32").direction.alphabet().words.split()
    assert words and set(words) <= {word for source, _ in named for word in source.split()}
    assert summary.scores["teacher"] is None and "references" in summary.notes[-1]
    assert "Ж" not in (tmp_path / "base/tokenizer.json").read_text("utf-8")
    data = json.loads((tmp_path / "summary.json").read_bytes())["directions"][0]["data"]
    assert data["dropped"]["overlap with test"] == 1 and data["dropped"]["overlap with dev"] >= 2

    more = [(f"novel {source}", f"fresh {target}") for source, target in REAL]
    tilmach.train(more, dev=DEV, test=TEST, model=str(tmp_path), output=tmp_path / "further", **QUICK)
    later = tilmach.load_translator(tmp_path / "further", precision="float32").direction.alphabet().words.split()
    assert {*words, "novel"} <= set(later)


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (teacher(), {}, "nothing to translate"),
        (REAL, {"text": TEXT}, "is a corpus"),
        (REAL, {"translations": 2}, "leave out `translations`"),
        (teacher(), {"text": TEXT, "mono": "a.txt"}, "no use for the setting 'mono'"),
        (teacher(), {"text": TEXT, "backtranslation": {"beam": 2}}, "leave out 'backtranslation.beam'"),
        (teacher(), {"text": TEXT[:5]}, "too few to hold out"),
        (teacher(), {"text": "missing.txt"}, "no file or folder"),
        (teacher(), {"text": TEXT, "target": "de"}, "The translator is for"),
    ],
)
def test_bad_input_leaves_no_folder(tmp_path, model, given, message):
    with pytest.raises(InputError, match=message):
        tilmach.distill(model, output=tmp_path / "run", **QUICK | given)
    assert not (tmp_path / "run").exists()


def test_files_are_corpora_and_other_names_are_models(tmp_path):
    write(tmp_path / "made.en", TEXT)
    assert all(map(is_corpus, [tmp_path / "made", tmp_path / "made.en", "a.en,a.de", "hf:set", REAL]))
    assert not any(map(is_corpus, [tmp_path, "google-t5/t5-small", teacher()]))


def test_less_time_costs_first_the_beam_then_the_real_sources_then_the_text():
    def planned(minutes, text=9000):
        lesson = plan_lesson(text, 1000, 10, minutes, DistillSettings())
        assert not minutes or lesson.seconds <= 0.4 * 60 * minutes
        return lesson.beam, lesson.translations, lesson.sentences, lesson.real_sources

    assert planned(None) == planned(45) == (4, 4, 10_000, True) and planned(None, 99_000) == (4, 1, 100_000, True)
    assert [planned(30), planned(20), planned(10)] == [(2, 2, 10_000, True), (1, 1, 10_000, True), (1, 1, 6000, False)]
    assert [student_minutes(20, 60 * spent) for spent in (4, 30)] == [15, 5]


@pytest.mark.parametrize(("target", "names"), [("de", True), ("ru", False)])
def test_made_up_strings_replace_words_that_translate_each_other(target, names):
    english, other = (
        ["cat", "dog", "sun", "sea", "red", "big", "old", "new"],
        ["ка", "со", "мо", "ле", "ви", "ду", "бы", "ня"],
    )
    words, draw = (
        dict(zip(english, [word.upper() * 2 for word in english] if names else other, strict=True)),
        random.Random(0),
    )
    rows = [draw.sample(english, 3) for _ in range(200)]
    pairs = [Pair(" ".join(row), " ".join(words[word] for word in row[::-1]), "", 0) for row in rows]
    made = list(copying_examples(pairs, 300, (parse_language("en"), parse_language(target)), 0))
    for source, translation in made:
        expected = [words.get(word, word.replace(".", ",")) for word in re.findall(r"[\w.]+", source)]
        assert sorted(expected) == sorted(re.findall(r"[\w,]+", translation))
    sources = " ".join(source for source, _ in made)
    assert "X1" in sources and re.search(r"\d\.\d", sources) and bool(re.search("[A-Z][a-z]", sources)) == names
