"""`task train` and `task predict`, on toy tasks that a tiny encoder learns."""

import json
import shutil
import signal
from dataclasses import replace

import pandas
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from task_standins import QUICK, MirrorProjector, mirror, mirror_translator, tiny_encoder, toy_examples, toy_task
from typer.testing import CliRunner

from tilmach.base.errors import InputError
from tilmach.base.settings import HardwareSettings
from tilmach.cli.app import app
from tilmach.tasks.data.options import DataOptions
from tilmach.tasks.examples import KINDS
from tilmach.tasks.learning import predicting
from tilmach.tasks.learning.card import CARD, read_card
from tilmach.tasks.learning.learner import TaskLearner
from tilmach.tasks.learning.model import TaskModel
from tilmach.tasks.learning.predicting import predict_task
from tilmach.tasks.learning.training import train_task
from tilmach.tasks.learning.translate_test import TaskTranslator

EXACT = {"precision": "float32", "device": "cpu"}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny_encoder("bert", tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def trained(encoder, tmp_path_factory):
    """`trained(kind)` is a model of English that learned from the mirrored language's data."""
    root = tmp_path_factory.mktemp("models")

    def folder_of(kind):
        way = {"source": "de", "target": "en", "translator": mirror_translator(), "aligner": MirrorProjector()}
        if not (root / kind).exists():
            train_task(kind, toy_task(kind, foreign=True), model=encoder, output=root / kind, **way, **QUICK)
        return root / kind

    return folder_of


def predict(folder, texts, **options):
    way = {"translator": mirror_translator(), "aligner": MirrorProjector()} | options
    return predict_task(folder, texts, **way, **EXACT)


def write_table(path, examples):
    path.write_text(
        "".join(f"{t}\t{label}\n" for t, label in [("text", "label"), *((*e.texts, e.label) for e in examples)])
    )
    return path


def stop_at(monkeypatch, last):
    update, calls = TaskLearner.update, []

    def counted(self, *arguments):
        calls.append(1)
        if len(calls) == last:
            signal.raise_signal(signal.SIGINT)
        return update(self, *arguments)

    monkeypatch.setattr(TaskLearner, "update", counted)
    return calls


@pytest.mark.parametrize("kind", KINDS)
def test_every_task_is_learned_through_a_translation(trained, kind):
    card = read_card(trained(kind))
    assert card.summary.scores[card.summary.metric] >= 90
    assert (card.language, card.route.source, card.summary.examples["test"]) == ("en", "de", 20)
    assert not (trained(kind) / "unfinished").exists()


def test_the_folder_is_a_stock_model(trained):
    folder, text = trained("sentiment"), "the day was good"
    [stock] = transformers.pipeline("text-classification", str(folder), device="cpu")(text)
    [ours] = predict_task(folder, [text], source="en", **EXACT).records
    assert (ours["label"], ours["confidence"]) == (stock["label"], pytest.approx(stock["score"], abs=1e-3))
    assert ours["label"] == "positive" and "translation" not in ours


def test_spans_are_given_on_the_original_text(trained):
    text = mirror("we saw anna near rome")
    [ner], [pos] = (predict(trained(kind), [text]).records for kind in ("ner", "pos"))
    assert [(e["text"], e["label"], e["start"], e["end"]) for e in ner["entities"]] == [
        ("emor", "LOC", 0, 4),
        ("anna", "PER", 10, 14),
    ]
    assert ner["translation"] == ["we saw anna near rome"] and 0.2 < ner["entities"][0]["confidence"] <= 0.5
    assert [word["tag"] for word in pos["words"]] == ["NOUN", "X", "PROPN", "X", "X"]
    [qa] = predict(trained("qa"), [(mirror("who was it ?"), mirror("we saw omar near rome"))]).records
    assert (qa["answer"]["text"], qa["answer"]["start"]) == ("ramo", 10)


def test_what_cannot_be_placed_is_reported(trained):
    result = predict(trained("ner"), [mirror("we saw anna near rome")], aligner=MirrorProjector(lost=["rome"]))
    assert [e["text"] for e in result.records[0]["entities"]] == ["anna"]
    assert result.records[0]["unplaced"] == ["rome"] and "found no place" in result.notes[0]


def test_examples_whose_labels_are_lost_are_not_learned_from(encoder, tmp_path):
    task = toy_task("ner", foreign=True)
    way = {"source": "de", "target": "en", "translator": mirror_translator(), "aligner": MirrorProjector(["emor"])}
    summary = train_task("ner", task, model=encoder, output=tmp_path, **way, epochs=1, **EXACT)
    assert summary.examples["train"] == sum("emor" not in example.words for example in task.splits["train"])
    assert summary.examples["test"] == 20 and any("Left out of train and dev" in note for note in summary.notes)


def test_a_table_in_memory_is_labelled_and_scored(trained):
    rows = [{"id": "a", "text": "the day was good", "label": "positive"}]
    for table in rows, pandas.DataFrame(rows):
        [record] = predict_task(trained("sentiment"), table, source="en", **EXACT).records
        assert record["label"] == "positive"
    assert predict_task(trained("sentiment"), table, source="en", score=True, **EXACT).scores["accuracy"] > 0


def test_a_text_of_many_windows_is_tagged_to_its_end(trained):
    [record] = predict_task(trained("ner"), ["we saw it " * 200 + "anna"], source="en", **EXACT).records
    assert record["entities"][-1] | {"confidence": 0} == {
        "text": "anna",
        "label": "PER",
        "start": 2000,
        "end": 2004,
        "confidence": 0,
    }


@pytest.mark.parametrize("kind", KINDS)
def test_every_line_keeps_its_place(trained, kind, tmp_path):
    line = "\t".join(map(mirror, toy_examples(kind, 1)[0].texts))
    (tmp_path / "in.txt").write_bytes(f"\ufeff{line}\r\n\r\n \r\n{line}".encode())
    predict(trained(kind), tmp_path / "in.txt", output=tmp_path / "out.jsonl")
    records = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    key = {"qa": "answer", "ner": "entities", "pos": "words"}.get(kind, "label")
    assert [(record["id"], bool(record[key])) for record in records] == [
        ("1", True),
        ("2", False),
        ("3", False),
        ("4", True),
    ]


def test_an_interrupted_prediction_resumes(trained, tmp_path, monkeypatch):
    folder, texts, real, seen = trained("sentiment"), ["good day", "bad day", "fine", "awful"], TaskModel.predict, []

    def fragile(self, examples, via):
        seen.append(len(examples))
        if len(seen) == 2:
            raise KeyboardInterrupt
        return real(self, examples, via)

    expected = predict_task(folder, texts, source="en", **EXACT).records
    monkeypatch.setattr(predicting, "EXAMPLES_AT_ONCE", 2)
    monkeypatch.setattr(TaskModel, "predict", fragile)
    with pytest.raises(KeyboardInterrupt):
        predict_task(folder, texts, source="en", output=tmp_path / "out.jsonl", **EXACT)
    assert not (tmp_path / "out.jsonl").exists()
    predict_task(folder, texts, source="en", output=tmp_path / "out.jsonl", **EXACT)
    written = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert len(seen) == 3 and [r["label"] for r in written] == [r["label"] for r in expected]


def test_data_carried_out_of_english_is_used_in_the_new_language(encoder, tmp_path):
    way = {"source": "en", "target": "de", "translator": mirror_translator("en", "de")}
    train_task("sentiment", toy_task("sentiment", foreign=True), model=encoder, output=tmp_path, **way, **QUICK)
    [record] = predict_task(tmp_path, ["it was awful"], **EXACT).records
    assert record["label"] == "negative" and "translation" not in record


@pytest.mark.parametrize("words", ["Ye' t+ri", "Ye ' t + ri"])
def test_raw_text_is_cut_into_words_as_the_training_data_was(encoder, tmp_path, words):
    tagged = "".join(f"{word}\tNOUN\n" for word in words.split())
    (data := tmp_path / "data.conll").write_text(
        "".join(f"# text = Ye' t+ri {n}\n{tagged}{n}\tNUM\n\n" for n in range(40))
    )
    train_task("pos", data, model=encoder, output=tmp_path / "m", source="bzd", epochs=1, **EXACT)
    [record] = predict_task(tmp_path / "m", ["Ye' t+ri"], **EXACT).records
    assert [word["text"] for word in record["words"]] == words.split()


def test_social_cleaning_is_repeated_on_new_text(encoder, tmp_path):
    table = write_table(tmp_path / "data.tsv", toy_examples("sentiment", 40))
    options = DataOptions(social=True, remove_special=True)
    train_task("sentiment", table, model=encoder, output=tmp_path / "m", options=options, epochs=1, **EXACT)
    messy, clean = predict_task(tmp_path / "m", ["@anna Good, day! https://example.org/a", "good day"], **EXACT).records
    assert messy["probabilities"] == clean["probabilities"] and messy["text"].startswith("@anna")


def test_an_interrupted_search_ends_as_an_unbroken_one(encoder, tmp_path, monkeypatch):
    def search(name, trials):
        settings = {"trials": trials, "epochs": 2, "batch_size": 32, "checkpoint_seconds": 1000}
        return train_task("hate", toy_task("hate"), model=encoder, output=tmp_path / name, **settings, **EXACT)

    whole = search("whole", 3)
    calls = stop_at(monkeypatch, 7)
    with pytest.raises(KeyboardInterrupt):
        search("broken", 2)
    search("broken", 2)
    broken = search("broken", 3)
    assert len(calls) == 12
    assert [(t.settings, t.by_epoch) for t in broken.trials] == [(t.settings, t.by_epoch) for t in whole.trials]
    assert len({trial.settings["learning_rate"] for trial in whole.trials}) == 3
    assert {trial.settings["epochs"] for trial in whole.trials} == {2} and whole.trials[0].settings[
        "learning_rate"
    ] == 5e-5
    torch.testing.assert_close(*(load_file(tmp_path / name / "model.safetensors") for name in ("whole", "broken")))


def test_a_run_resumes_to_the_same_weights(encoder, tmp_path, monkeypatch):
    def train(name):
        train_task("pos", toy_task("pos"), model=encoder, output=tmp_path / name, **QUICK | {"epochs": 2})
        return load_file(tmp_path / name / "model.safetensors")

    whole = train("whole")
    stop_at(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        train("broken")
    with pytest.raises(InputError, match="no weights yet"):
        predict_task(tmp_path / "broken", ["a"])
    torch.testing.assert_close(train("broken"), whole, atol=0, rtol=0)


def test_every_trial_starts_from_the_encoders_own_weights(encoder, tmp_path, monkeypatch):
    starts, build = [], TaskLearner.__init__

    def watched(self, *arguments):
        build(self, *arguments)
        starts.append({name: weight.detach().clone() for name, weight in self.weights.items()})

    monkeypatch.setattr(TaskLearner, "__init__", watched)
    train_task("nli", toy_task("nli"), model=encoder, output=tmp_path, trials=2, epochs=1, **EXACT)
    torch.testing.assert_close(*starts, atol=0, rtol=0)


def test_a_finished_run_is_reused_and_another_refused(encoder, tmp_path, monkeypatch):
    task, settings = toy_task("hate"), {"model": encoder, "output": tmp_path, "epochs": 1, **EXACT}
    first, calls = train_task("hate", task, **settings), stop_at(monkeypatch, 0)
    assert train_task("hate", task, **settings) == first and not calls
    card = read_card(tmp_path)
    del card.identity["warmup"]  # As a release that lacked the setting would have written it.
    card.write(tmp_path)
    assert train_task("hate", task, output=tmp_path, **EXACT) == first and not calls
    with pytest.raises(InputError, match="its epochs is 1, not 2"):
        train_task("hate", task, **settings | {"epochs": 2})
    with pytest.raises(InputError, match="its data set differs"):
        train_task("hate", replace(task, splits=task.splits | {"train": task.splits["train"][1:]}), **settings)


def test_a_finished_search_does_not_answer_for_other_trials(encoder, tmp_path):
    task, settings = toy_task("hate"), {"model": encoder, "output": tmp_path, "epochs": 1, **EXACT}
    first = train_task("hate", task, trials=2, **settings)
    with pytest.raises(InputError, match="a search of 2 trials"):
        train_task("hate", task, **settings)
    with pytest.raises(InputError, match="a search over other settings"):
        train_task("hate", task, trials=2, batch_size=16, **settings)
    assert train_task("hate", task, trials=2, output=tmp_path, **EXACT) == first


def test_an_encoder_that_lacks_a_weight_is_refused(encoder, tmp_path):
    file = shutil.copytree(encoder, tmp_path / "holed") / "model.safetensors"
    save_file({name: w for name, w in load_file(file).items() if "layer.1.output.dense" not in name}, file)
    with pytest.raises(InputError, match="do not fit"):
        train_task("hate", toy_task("hate"), model=file.parent, output=tmp_path / "out", epochs=1, **EXACT)


def test_an_aligners_folder_is_remembered_by_its_whole_path(encoder, monkeypatch):
    monkeypatch.chdir(encoder.parent)
    via = TaskTranslator(
        "ner", "de", "en", mirror_translator(), encoder.name, 1, HardwareSettings(device="cpu", precision="float32")
    )
    assert via.route.aligner == str(encoder.resolve())


def test_mistakes_get_a_sentence_and_leave_nothing(encoder, trained, standin, tmp_path):
    task, out = toy_task("hate"), tmp_path / "out"
    one_class = replace(task, splits={k: [replace(e, label="x") for e in split] for k, split in task.splits.items()})
    shutil.copytree(encoder, bare := tmp_path / "bare", ignore=shutil.ignore_patterns("token*", "vocab*"))
    shutil.copytree(encoder, empty := tmp_path / "empty", ignore=shutil.ignore_patterns("*.safetensors"))
    for message, changes in {
        "only the label 'x'": {"data": one_class},
        "has a decoder": {"model": standin("t5")},
        "tokenizer": {"model": bare},
        "has no model.safetensors": {"model": empty},
        "`source` and the model's `target`": {"translator": "some"},
        "is for German to English": {"source": "fr", "target": "en", "translator": mirror_translator()},
        "`epochs` cannot be 0": {"epochs": 0},
        "no setting 'epoch'": {"epoch": 1},
        "already holds other files": {"output": tmp_path},
    }.items():
        with pytest.raises(InputError, match=message):
            train_task(**{"kind": "hate", "data": task, "model": encoder, "output": out} | changes)
        assert not out.exists()

    (lines := tmp_path / "pairs.txt").write_text("a\tb\nno tab\n")
    for message, arguments in {
        r"pairs.txt, line 2, is not a premise and a hypothesis": {"texts": lines},
        "name a translator from French": {"source": "fr"},
        "JSON Lines": {"output": tmp_path / "out.csv"},
        "is the input": {"texts": lines, "output": lines},
        "not a task model": {"model": encoder},
        "no labels to score against": {"score": True},
    }.items():
        with pytest.raises(InputError, match=message):
            predict_task(**{"model": trained("nli"), "texts": [("a", "b")]} | arguments)
    lines.write_text("a good day\tpositive\na bad day\tnegative\n")
    with pytest.raises(InputError, match="a tab in every line"):
        predict_task(trained("hate"), lines)
    assert predict(trained("hate"), lines, options=DataOptions(text_columns="1")).records[1]["text"] == "a bad day"
    shutil.copytree(trained("nli"), out)
    (out / CARD).write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer Tilmach"):
        predict_task(out, [])


def test_a_test_sets_labels_are_matched_to_the_models(trained, tmp_path):
    examples = toy_examples("sentiment", 10, seed=2)

    def scores(spell):
        table = write_table(tmp_path / "test.tsv", [replace(e, label=spell(e.label)) for e in examples])
        return predict_task(trained("sentiment"), table, source="en", score=True, **EXACT).scores

    assert scores(str.upper) == scores(str)
    with pytest.raises(InputError, match="cannot predict n, p"):
        scores(lambda label: label[0])


def test_the_commands(encoder, tmp_path):
    def run(*arguments, **options):
        result = CliRunner().invoke(
            app, ["task", *map(str, arguments), "--precision", "float32"], catch_exceptions=False, **options
        )
        assert result.exit_code == 0, result.output
        return result.stdout

    train, test = (write_table(tmp_path / f"{n}.tsv", toy_examples("sentiment", 80, n)) for n in (0, 1))
    command = "train", "sentiment", train, "--test", test, "--model", encoder, "-o", tmp_path / "m", "--epochs", 5
    assert "trivial" in run(*command, "--learning-rate", 0.006)
    summary = json.loads(run(*command, "--learning-rate", 0.006, "--json"))
    assert summary["examples"] == {"train": 72, "dev": 8, "test": 80} and summary["scores"]["f1"] > 90
    assert json.loads(run("predict", tmp_path / "m", test, "--score", "--json"))["scores"] == summary["scores"]
    piped = run("predict", tmp_path / "m", input="a good day\na bad day\n")
    assert [json.loads(line)["label"] for line in piped.splitlines()] == ["positive", "negative"]
    assert len(run("predict", tmp_path / "m", test).splitlines()) == 80


@pytest.mark.parametrize(("keep", "learned"), [(False, 63), (True, 64)])
def test_a_flagged_translation_is_not_learned_from_by_default(tmp_path, keep, learned):
    task = toy_task("sentiment", foreign=True)
    task.splits["train"][0] = replace(task.splits["train"][0], texts=("doog 1932",))
    translator = mirror_translator()
    way = QUICK | {"source": "de", "target": "en", "translator": translator, "aligner": MirrorProjector(), "epochs": 1}
    way |= {"model": tiny_encoder("bert", tmp_path / "encoder"), "output": tmp_path / "model"}
    assert train_task("sentiment", task, keep_flagged=keep, **way).examples["train"] == learned

    # As release 0.2.0 stored it, which kept them all.
    card = json.loads((file := tmp_path / "model/tilmach_task.json").read_text())
    del card["identity"]["keep_flagged"]
    file.write_text(json.dumps(card))
    assert train_task("sentiment", task, **way).examples["train"] == learned
    with pytest.raises(InputError, match="keep_flagged is True"):
        train_task("sentiment", task, keep_flagged=False, **way)
