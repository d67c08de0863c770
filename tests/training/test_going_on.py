"""A run is evaluated on other test sets, and trained further."""

import json
import os
import shutil
import signal
from itertools import count
from pathlib import Path

import pytest
import torch
from training_tools import assert_same_weights, before_update, made_up

import tilmach
from tilmach.base.errors import InputError
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.corpus.corpus import Pair
from tilmach.distillation.teacher import Teacher
from tilmach.model.hardware import choose_hardware
from tilmach.report.run import write_run_report
from tilmach.search.settings import Hypothesis
from tilmach.text.languages import parse_language
from tilmach.training import job, trimming
from tilmach.training.exposure import exposure_note
from tilmach.training.learner import Learner
from tilmach.training.lineage import held_out_of
from tilmach.training.recipe import read_recipe
from tilmach.translation.loading import Translators

PAIRS = [(source[:14], target[:14]) for source, target in made_up(80)]
QUICK = {"source": "en", "target": "de", "batch_tokens": 200, "filters": False, "beam": 1, "device": "cpu"}
QUICK |= {"steps": 2, "precision": "float32", "validation_pairs": 1}


@pytest.fixture(autouse=True)
def _echoing(monkeypatch):
    """Random weights would search to the length limit, and then again."""

    def echo(engine, requests, settings):
        return [[Hypothesis(list(request.source), -1.0, False)] for request in requests]

    monkeypatch.setattr("tilmach.search.engine.Engine.search", echo)
    monkeypatch.setattr("tilmach.metrics.scores.RESAMPLES", 40)


@pytest.mark.usefixtures("untuned_never_wins")
def test_evaluate_repeats_a_runs_scores_without_its_glossary_and_knows_its_training_pairs(standin, tmp_path):
    rows, run = [PAIRS[0], ("", "no source"), ("no reference", ""), PAIRS[1]], tmp_path / "run"
    (glossary := tmp_path / "terms.tsv").write_text(f"{PAIRS[0][0][:4]}\tBegriff\n")
    summary = tilmach.train(PAIRS, test=rows, output=run, model=standin("marian-big"), glossary=glossary, **QUICK)
    lines = (run / "test.en-de.tuned.txt").read_text().splitlines()
    assert list(map(bool, lines)) == [True, False, True, True] and summary.directions[0].test_pairs == 2
    assert "missing or changed" not in (run / "report.md").read_text()

    same = tilmach.evaluate(run, test=rows, beam=1, precision="float32", output=tmp_path / "out")
    assert (tmp_path / "out" / "test-1.model-1.txt").read_text().splitlines() == lines
    assert [each.scores["chrf"].value for each in same.systems] == [
        summary.scores.tuned.chrf,
        summary.directions[0].copied.chrf,
    ]
    assert "trained on" not in " ".join(same.tests[0].scores.notes)
    assert tilmach.load_translator(run).translate([PAIRS[0][0]]) != lines[:1]
    leaked = [PAIRS[0], (PAIRS[2][0].upper(), "other"), ("other", PAIRS[3][1])]
    assert "2 of the 3 test pairs" in tilmach.evaluate(run, test=leaked, beam=1).tests[0].scores.notes[0]


def respelt(letters):
    return [(source, target.translate(str.maketrans("ae", letters))) for source, target in PAIRS]


def scores_of(translator, pairs):
    return translator.score(*map(list, zip(*pairs[:4], strict=True)))


@pytest.fixture
def train(tmp_path, monkeypatch):
    """The first dev score is the starting model's. `gains` says whether a later one beats it."""
    monkeypatch.setattr("tilmach.pipeline._needs_report", lambda run: False)

    def run(name, pairs=PAIRS, gains=True, **settings):
        scores = count(50, 1 if gains else -1)
        monkeypatch.setattr("tilmach.training.job.dev_score", lambda *_: next(scores))
        return tilmach.train(pairs, output=tmp_path / name, **QUICK | settings)

    return run


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("nllb", {"method": "foldable", "trim": True}),
        ("marian-separate", {"method": "full"}),
        ("marian-big", {"method": "unipelt"}),
        ("scratch", {"optimiser": "adamw"}),
    ],
)
def test_a_related_language_starts_from_all_that_the_parent_learned(train, standin, tmp_path, family, settings):
    first, second = respelt("әң"), respelt("әҙ")
    train("parent", first, model=family if family == "scratch" else standin(family), target="qaa", **settings)
    expected = scores_of(tilmach.load_translator(tmp_path / "parent", precision="float32"), first)
    summary = train("child", second, model=tmp_path / "parent", target="qab", like="qaa", learning_rate=1e-12)
    assert not summary.directions[0].data["warnings"]
    before, after = (RunFolder(tmp_path / name).read_manifest() for name in ("parent", "child"))
    shutil.rmtree(tmp_path / "parent")

    child = RunFolder((tmp_path / "child").rename(tmp_path / "moved"))
    assert summary.best_step and summary.parent.endswith("parent") and after.adapters == before.adapters
    assert after.chosen["optimiser"] == before.chosen["optimiser"]
    assert {piece.text for piece in after.extension.pieces} > {piece.text for piece in before.extension.pieces}
    base = child.open_base()
    model = Translators.of_run(child, base, choose_hardware(base.spec, precision="float32"))
    # New rows take a little of the probability.
    assert scores_of(model.between(*before.languages[0]), first) == pytest.approx(expected, abs=0.05)
    if after.extension.codes:
        table, rows = model.runtime.model.embedding, base.extended(after.extension).tokenizer().codes
        assert torch.cosine_similarity(*(table[rows[code]] for code in ("qaa_Latn", "qab_Latn")), dim=0) > 0.99


def test_a_run_that_gains_nothing_is_its_parent_and_has_its_rate_and_terms(train, standin, tmp_path):
    (glossary := tmp_path / "terms.tsv").write_text("term\tBegriff\n")
    train("parent", model=standin("marian-big"), method="lora", learning_rate=0.02, glossary=glossary)
    summary = train("child", model=tmp_path / "parent", gains=False)
    assert_same_weights(tmp_path / "parent", tmp_path / "child")
    assert not summary.best_step and RunFolder(tmp_path / "child").read_manifest().chosen["learning_rate"] == 0.02
    assert tilmach.load_translator(tmp_path / "child").glossary
    assert "| parent |" in write_run_report(tmp_path / "child").with_suffix(".md").read_text()
    with pytest.raises(InputError, match="own weights, those of lora"):
        train("other", model=tmp_path / "parent", method="full")
    with pytest.raises(InputError, match="started from other weights"):
        train("parent", model=tmp_path / "parent")


def test_no_ancestors_dev_or_test_pair_is_trained_on_unless_asked(train, standin, tmp_path, monkeypatch):
    held = sum(train("first", model=standin("marian-big")).directions[0].data["held_out"].values())
    others, given = made_up(12, seed=1), {"dev": made_up(1, seed=2), "test": PAIRS[:20]}
    before_update(monkeypatch, 2, lambda _: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train("second", others, model=tmp_path / "first", **given)
    shutil.rmtree(tmp_path / "first")
    assert "what the parent was trained on" in train("second", others, **given).directions[0].data["warnings"][-1]

    given = {"model": tmp_path / "second", "dev": others[:1], "test": others[1:2]}
    ancestors = {pair[:2] for pair in held_out_of(RunFolder(tmp_path / "second"), *map(parse_language, ("en", "de")))}
    avoided = train("third", **given).directions[0].data["dropped"]["overlap with the parent's dev or test"]
    assert avoided == len(ancestors & set(PAIRS)) > max(held, 20)
    assert train("asked", train_on_parents_sets=True, **given).directions[0].data["kept"] == len(PAIRS)


def test_an_ancestors_pairs_stay_out_of_the_closing_stage_and_of_a_students_dev_set(train, standin, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    train("first", PAIRS[:20], model=standin("marian-big"), dev=PAIRS[20:21], test=PAIRS[21:50])
    with pytest.raises(InputError, match="allow the parent's"):
        train("same", PAIRS[:50], model=first, dev=PAIRS[:1], test=PAIRS[1:2], train_on_all=True)
    train("second", PAIRS[21:], model=first, train_on_all=True)
    teacher = Teacher(second, read_recipe({"source": "en", "target": "de"}))
    assert not exposure_note(teacher.run, "it", [Pair(*pair, "", 0) for pair in PAIRS[20:50]], teacher.languages)
    sizes = {name: len(pairs) for name, pairs in teacher.held_out().items() if name != "held-out"}
    assert sizes == json.loads((second / "summary.json").read_bytes())["directions"][0]["data"]["held_out"]


def test_a_run_of_format_1_goes_on(train, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(Path(__file__).with_name("stored"))
    source, target = RunFolder("format-1").read_manifest().directions[0]
    train("child", model="format-1", source=source, target=target, gains=False)
    parent, child = (tilmach.load_translator(run, precision="float32") for run in ("format-1", tmp_path / "child"))
    assert scores_of(child, PAIRS) == pytest.approx(scores_of(parent, PAIRS), abs=0.05)
    assert "not its dev set" in caplog.text


def test_epochs_count_passes_over_the_corpus_and_general_text_has_its_share(train, standin, tmp_path, monkeypatch):
    (text := tmp_path / "general.txt").write_text("".join(f"{'o ' * n}o\n" for n in range(10, 40)))
    updates, update = [], Learner.update
    monkeypatch.setattr(Learner, "update", lambda *given: updates.append(given[1]) or update(*given))
    summary = train(
        "run", model=standin("marian-big"), steps=None, epochs=2, keep=text, keep_share=0.5, batch_tokens=600
    )
    assert summary.epochs == 2 and (summary.drift.sentences, summary.drift.from_keep) == (6, True)

    [mark] = tilmach.load_translator(tmp_path / "run").direction.source_subwords.encode(["o"])
    general = [row for each in updates for row in each.sources if mark[-1] in row]
    real = sum(len(each.sources) for each in updates) - len(general)
    assert real == 2 * summary.directions[0].data["kept"] and len(set(map(len, general))) <= 30 - 6
    assert "Most changed" not in (page := write_run_report(tmp_path / "run").read_text()) and "100 is no change" in page
    with pytest.raises(InputError, match="its data or languages differ"):
        train("run", steps=None, batch_tokens=600)
    with pytest.raises(InputError, match="cannot yet translate"):
        train("scratch", model="scratch", keep=text)


def test_drift_is_measured_on_tilmachs_own_sentences_if_there_is_something_to_forget(train, standin):
    alike = [(source, source) for source, _ in PAIRS]
    assert train("run", alike, model=standin("nllb"), source="fr").drift.sentences == 40


def test_the_stage_on_all_the_data_follows_the_scores_and_resumes(train, standin, tmp_path, monkeypatch):
    settings = {"model": standin("marian-big"), "method": "lora", "steps": 5, "trim": True}
    plain, whole = train("plain", **settings), train("whole", train_on_all=True, **settings)
    assert (whole.steps_on_all, whole.losses) == (2, plain.losses) and "before the closing stage" in whole.notes[-1]
    before_update(monkeypatch, 6, lambda _: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train("cut", train_on_all=True, **settings)
    assert train("cut", **settings).steps_on_all == 2
    assert_same_weights(tmp_path / "whole", tmp_path / "cut")
    with pytest.raises(AssertionError):
        assert_same_weights(tmp_path / "whole", tmp_path / "plain")
    assert "80 of the 80 test pairs" in tilmach.evaluate(tmp_path / "cut", test=PAIRS).tests[0].scores.notes[0]


def test_the_test_set_has_no_part_in_a_run_before_its_closing_stage(train, standin, tmp_path, monkeypatch):
    """Neither through the trimmed vocabulary, nor through the weights that a finished run leaves to its repetition."""
    settings, trimmed_by, measured = {"model": standin("marian-big"), "trim": True, "train_on_all": True}, [], []
    needed, measure = trimming._needed, job._Job.measure
    monkeypatch.setattr(trimming, "_needed", lambda *given: trimmed_by.append(len(given[1])) or needed(*given))

    def spied(self, facts):
        measured.append((trimmed_by[-1], self.run.read_weights()[1]))
        measure(self, facts)

    monkeypatch.setattr(job._Job, "measure", spied)
    kept = train("run", **settings).directions[0].data["kept"]
    (tmp_path / "run" / "summary.json").unlink()
    assert train("run", **settings).steps_on_all
    assert measured == [(kept, {"step": 2, "chrf": 51})] * 2


def test_keep_leaves_out_each_sentence_of_a_test_row(train, standin, tmp_path):
    row = "Nine trees stand in a street. It rains in the east."
    (text := tmp_path / "general.txt").write_text("".join(f"{'o ' * n}o\n" for n in range(10, 20)) + row)
    train("run", model=standin("marian-big"), keep=text, test=[(row, "Es regnet.")])
    assert "rains" not in (tmp_path / "run" / "keep.en-de.jsonl").read_text()


def test_a_run_of_both_directions_hands_on_each_held_out_pair_once(train, standin, tmp_path):
    train("run", model=standin("nllb"), both_ways=True, dev=PAIRS[:1], test=PAIRS[1:3])
    held = held_out_of(RunFolder(tmp_path / "run"), *map(parse_language, ("en", "de")))
    assert [pair[:2] for pair in held] == PAIRS[:3]
    texts, how = [target for _, target in PAIRS[:4]], {"source": "en", "target": "de", "filters": False}
    made = tilmach.backtranslate(tmp_path / "run", texts, output=tmp_path / "made.tsv", **how)
    assert made.dropped["overlap with the model's dev or test"] == 3


def test_the_stages_of_mono_keep_their_own_split_and_avoid_the_parents_sentences(train, standin, tmp_path, monkeypatch):
    row = "Neun Bäume stehen dort. Es regnet im Osten."
    train("parent", model=standin("nllb"), stable_split=False, test=[("Two sentences.", row)])
    (text := tmp_path / "mono.de").write_text(f"{row}\nEin anderer Satz.\n", "utf-8")
    settings = {"model": tmp_path / "parent", "mono": text, "backtranslation": {"filters": False}}
    before_update(monkeypatch, 1, lambda _: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train("child", stable_split=True, **settings)
    train("child", **settings)
    stage = tmp_path / "child/backtranslation/round-1"
    assert RunFolder(stage / "reverse").read_manifest().recipe["stable_split"]
    assert "regnet" not in next(stage.glob("synthetic.*.beam.????????????????.jsonl")).read_text("utf-8")


def test_fixed_defaults_add_no_validation_to_choose_the_weights_by(train, standin):
    summary = train("run", model=standin("marian-big"), steps=15, batch_tokens=20, fixed_defaults=True)
    assert [each["step"] for each in summary.validations] == [0, 15]
