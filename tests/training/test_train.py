"""The real `train`, on a toy task that a tiny model can learn."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from functools import cache, partial
from typing import get_args

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file, save_file
from tiny import needs_kernels
from training_tools import assert_same_weights, before_update

import tilmach
from tilmach.adapters.settings import _PRESETS, Method
from tilmach.base.errors import InputError, ModelError, TilmachError
from tilmach.training.evaluation import dev_score
from tilmach.training.learner import Learner
from tilmach.training.recipe import Recipe

NUMBERS = {"one": "ein", "two": "zwei", "red": "Hund", "green": "Buch", "dog": "Mann", "book": "Haus"}
QUICK = {
    "source": "en",
    "target": "de",
    "batch_tokens": 200,
    "learning_rate": 0.003,
    "filters": False,
    "beam": 1,
}
QUICK |= {"held_out": {"dev": 8, "test": 8}, "device": "cpu"}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    chance, path = random.Random(0), tmp_path_factory.mktemp("corpus") / "toy.tsv"
    rows = {tuple(chance.choices(list(NUMBERS), k=chance.randint(3, 5))) for _ in range(400)}
    path.write_text("".join(f"{' '.join(row)}\t{' '.join(NUMBERS[w] for w in row)}\n" for row in sorted(rows)))
    return path


@pytest.fixture
def train(corpus, standin, tmp_path):
    def run(name="run", family="t5", **settings):
        return tilmach.train(corpus, output=tmp_path / name, **{"model": standin(family)} | QUICK | settings)

    return run


@pytest.mark.parametrize(
    ("family", "method", "trim"),
    [
        ("t5", "lora+bottleneck", False),
        ("mbart-cc25", "full", False),
        ("marian", "lora", False),
        ("nllb", "full", True),
    ],
)
def test_tuning_gains_and_the_moved_run_gives_the_same_score(train, tmp_path, family, method, trim):
    summary = train(family=family, method=method, trim=trim, steps=150, dropout=0)
    assert summary.scores.tuned.chrf > summary.scores.untuned.chrf + 5
    assert json.loads((tmp_path / "run" / "summary.json").read_text()) == summary.to_json()

    run = (tmp_path / "run").rename(tmp_path / "moved")
    tilmach.translate(run, run / "test.en-de.source.txt", output=tmp_path / "out.txt", beam=1, device="cpu")
    [system] = tilmach.score(tmp_path / "out.txt", ref=run / "test.en-de.reference.txt", to="de").to_json()["systems"]
    assert system["chrf"] == pytest.approx(summary.scores.tuned.chrf, abs=1e-3)
    assert tilmach.inspect(run).trainable_parameters == summary.trainable_parameters


@pytest.fixture(scope="module")
def loss_curve(corpus, standin, tmp_path_factory):
    @cache
    def losses(**settings):
        common = QUICK | {"model": standin("mbart-50"), "steps": 20, "dropout": 0, "learning_rate": 0.001}
        return [
            loss for _, loss in tilmach.train(corpus, output=tmp_path_factory.mktemp("run"), **common | settings).losses
        ]

    return losses


@pytest.mark.parametrize("method", ["lora+bottleneck", "full"])
@pytest.mark.parametrize(
    "fast",
    [
        pytest.param({"precision": "int8"}, marks=needs_kernels),
        {"precision": "bfloat16"},
        {"precision": "float16"},
        {"precision": "float32", "micro_batch_tokens": 150, "recompute": True},
        pytest.param({"precision": "float32", "compile": True}, marks=pytest.mark.slow),
        pytest.param({"device": "cuda"}, marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_each_fast_path_follows_the_plain_loss_curve(loss_curve, method, fast):
    plain = loss_curve(method=method, precision="float32")
    assert plain[-1] < 0.9 * plain[0]
    tolerance = 1e-3 if fast.get("precision") == "float32" else 0.03
    assert loss_curve(method=method, **fast) == pytest.approx(plain, rel=tolerance)


@pytest.mark.usefixtures("untuned_never_wins")
@pytest.mark.parametrize("settings", [{}, {"method": "full", "precision": "float32"}])
def test_recomputing_redraws_the_same_dropout(train, tmp_path, settings):
    train("kept", steps=5, dropout=0.1, **settings)
    train("recomputed", steps=5, dropout=0.1, recompute=True, **settings)
    assert_same_weights(tmp_path / "kept", tmp_path / "recomputed")


@pytest.mark.parametrize(
    "settings",
    [*({"method": name} for name in ("lora", "full", "unipelt", "adamix")), {"family": "mbart-50", "target": "tt"}],
)
@pytest.mark.usefixtures("untuned_never_wins")
def test_ctrl_c_loses_nothing(train, tmp_path, monkeypatch, settings):
    whole = train("whole", steps=30, validate_every=10, average=3, **settings)
    before_update(monkeypatch, 17, lambda _: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train("cut", steps=30, validate_every=10, average=3, **settings)
    resumed = train("cut", steps=30, validate_every=10, average=3, **settings)
    assert resumed.losses[-1] == whole.losses[-1] and resumed.scores == whole.scores
    assert_same_weights(tmp_path / "whole", tmp_path / "cut")


def test_a_killed_command_resumes_to_the_same_weights(corpus, standin, tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text('source = "en"\ntarget = "de"\nbatch_tokens = 200\ncheckpoint_seconds = 0\nfilters = false\n')
    command = [sys.executable, "-m", "tilmach", "train", corpus, "--model", standin("t5"), "--config", config]
    command += ["--steps", "60", "--device", "cpu", "-o"]
    victim = subprocess.Popen([*command, tmp_path / "cut"], stderr=subprocess.DEVNULL)
    while victim.poll() is None and not (tmp_path / "cut" / "checkpoint.safetensors").exists():
        time.sleep(0.01)
    victim.kill()
    victim.wait()
    resumed = subprocess.run([*command, tmp_path / "cut"], capture_output=True, text=True, check=True)
    assert "Resuming from step" in resumed.stderr and "untuned" in resumed.stdout
    tilmach.train(corpus, output=tmp_path / "whole", model=standin("t5"), config=config, steps=60, device="cpu")
    assert_same_weights(tmp_path / "whole", tmp_path / "cut")
    assert not list((tmp_path / "cut").glob("*checkpoint*"))


def test_a_run_that_only_gets_worse_ships_the_untuned_model(train, monkeypatch):
    scores = iter([30.0, 20.0, 25.0, 24.0, 23.0, 22.0])
    monkeypatch.setattr("tilmach.training.job.dev_score", lambda *_: next(scores))
    summary = train(validate_every=2)
    assert summary.steps == 10  # Three validations after the best tuned one.
    assert summary.best_step == 0 and summary.scores.tuned == summary.scores.untuned


def test_an_untuned_model_that_lacks_the_target_language_does_not_compete(train, monkeypatch):
    scores = iter([30.0, 20.0])
    monkeypatch.setattr("tilmach.training.job.dev_score", lambda *_: next(scores))
    assert train(family="mbart-50", target="cv", steps=2).best_step == 2


def test_tensorboard_events_are_written_while_the_run_trains(train, tmp_path, monkeypatch):
    events = []
    before_update(monkeypatch, 2, lambda _: events.extend((tmp_path / "run" / "tensorboard").iterdir()))
    train(steps=2, tensorboard=True)
    assert events


@pytest.mark.parametrize(("settings", "first", "last"), [({}, 0, 0.1), ({"dropout": 0.25}, 0.25, 0.25)])
def test_dropout_begins_when_pairs_repeat_unless_it_is_stated(train, monkeypatch, settings, first, last):
    rates, update = [], Learner.update

    def noting(learner, *arguments):
        rates.append(learner.model.decoder.layers[0].ffn.spec.dropout)
        return update(learner, *arguments)

    monkeypatch.setattr(Learner, "update", noting)
    train(epochs=2, batch_tokens=2000, **settings)
    assert rates == [first] * (len(rates) // 2) + [last] * (len(rates) // 2) != []


def test_minutes_end_the_schedule(train):
    summary = train(minutes=0.01)
    assert summary.steps > 1 and summary.training_seconds >= 0.6


def test_running_out_of_memory_shrinks_the_pass_and_goes_on(train, monkeypatch, caplog):
    expected = train("roomy", steps=10, precision="float32", dropout=0)
    from tilmach.model.seq2seq import Seq2Seq

    forward = Seq2Seq.forward

    def cramped(model, ops, batch):
        if len(batch.labels) > 60:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(model, ops, batch)

    monkeypatch.setattr(Seq2Seq, "forward", cramped)
    found = train("cramped", steps=10, precision="float32", dropout=0)
    assert "Out of memory" in caplog.text
    assert dict(found.losses) == pytest.approx(dict(expected.losses), rel=1e-3)


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_a_loss_that_is_not_finite_stops_and_keeps_the_last_good_checkpoint(train, tmp_path, monkeypatch, precision):
    before_update(monkeypatch, 5, lambda learner: next(iter(learner.weights.values())).data.fill_(torch.nan))
    with pytest.raises(TilmachError, match="finite by step 5"):
        train(steps=20, checkpoint_seconds=0, precision=precision, method="full", family="marian")
    assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / "run" / "checkpoint.safetensors").values())


def test_a_changed_default_or_preset_does_not_refuse_a_run(train, corpus, tmp_path, monkeypatch):
    first = train(steps=3, method="lora", cleaning={"lowercase": True}, adapters={"lora": {"alpha": 8}})
    monkeypatch.setitem(_PRESETS, "lora", {"lora": {"rank": 2}, "prefix": {}})

    class Later(Recipe):
        warmup: float = 0.5
        newly_added: int = 1

    monkeypatch.setattr("tilmach.training.recipe.Recipe", Later)
    again = partial(tilmach.train, corpus, output=tmp_path / "run", source="en", target="de")
    assert again() == again(held_out={"dev": 8}, adapters={"lora": {"alpha": 8}}) == first
    for stated, cause in ({"warmup": 0.5}, "warmup is 0.05"), ({"method": "full"}, "method is lora"):
        with pytest.raises(InputError, match=cause):
            again(**stated)


def test_a_folder_is_never_overwritten(train, tmp_path):
    first = train(steps=3)
    before = {file.name: file.read_bytes() for file in (tmp_path / "run").iterdir()}
    assert train(steps=3) == first
    with pytest.raises(InputError, match=r"different run \(its steps is 3, not 4\)"):
        train(steps=4)
    with pytest.raises(InputError, match="different run"):
        train(steps=3, source="de", target="en")
    with FileLock(tmp_path / "run" / ".lock"), pytest.raises(InputError, match="Another process"):
        train(steps=3)
    assert {file.name: file.read_bytes() for file in (tmp_path / "run").iterdir()} == before
    with pytest.raises(InputError, match="other files"):
        train(".", steps=3)


def test_the_same_command_follows_a_base_model_that_moved(train, standin, tmp_path):
    train(steps=3, model=shutil.copytree(standin("t5"), tmp_path / "old"))
    moved = (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(ModelError, match="is gone"):
        tilmach.load_translator(tmp_path / "run")
    train(steps=3, model=moved)
    assert tilmach.load_translator(tmp_path / "run").translate(["one two"])


def test_one_set_for_dev_and_test_is_pointed_out(train, corpus, tmp_path, caplog):
    train(steps=1, dev=head(corpus, tmp_path), test=head(corpus, tmp_path))
    assert "test pairs share a sentence with the dev set" in caplog.text


def test_a_changed_base_or_damaged_weights_get_a_message(train, standin, tmp_path):
    base = shutil.copytree(standin("t5"), tmp_path / "base")
    train(steps=3, model=base)
    weights = tmp_path / "run" / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(ModelError, match="damaged or cut short"):
        tilmach.load_translator(tmp_path / "run")
    (base / "spiece.model").write_bytes((standin("mt5") / "spiece.model").read_bytes() + b"\x12\x00")
    with pytest.raises(ModelError, match=r"spiece\.model of .* has changed"):
        tilmach.load_translator(tmp_path / "run")
    save_file({name: w * 2 for name, w in load_file(base / "model.safetensors").items()}, tmp_path / "new")
    (tmp_path / "new").replace(base / "model.safetensors")
    with pytest.raises(ModelError, match="have changed"):
        tilmach.load_translator(tmp_path / "run")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rat": 1}, "no setting 'learning_rat'"),
        ({"method": "prefixes"}, "`method` cannot be 'prefixes'"),
        ({"minutes": 0}, "`minutes` cannot be 0"),
        ({"target": "Germn"}, "German"),
        ({"model": "./nowhere"}, "nowhere"),
        ({"size": "base"}, 'only for `model="scratch"`'),
        ({"target": "English"}, "both English"),
    ],
)
def test_bad_settings_get_a_sentence_and_leave_nothing(train, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        train(**settings)
    assert not (tmp_path / "run").exists()


def test_untuned_t5_refuses_a_language_that_it_never_learned():
    with pytest.raises(InputError, match="only English to German, French and Romanian"):
        tilmach.load_translator("google-t5/t5-small", "en", "tr")


@pytest.mark.parametrize("family", ["mbart-50", "mbart-cc25"])
def test_an_untuned_denoiser_does_not_translate(standin, family):
    with pytest.raises(ModelError, match="never trained to translate"):
        tilmach.load_translator(standin(family), "en", "de")


@pytest.mark.parametrize("method", get_args(Method))
@pytest.mark.usefixtures("untuned_never_wins")
def test_every_method_learns_and_reloads_as_it_was_validated(train, corpus, tmp_path, monkeypatch, method):
    scores = []

    def also_scored(model, datasets, *more):
        translator = model.between(datasets[0].direction.source, datasets[0].direction.target)
        scores.append(translator.score(list(NUMBERS), list(NUMBERS.values())))
        return dev_score(model, datasets, *more)

    monkeypatch.setattr("tilmach.training.job.dev_score", also_scored)
    summary = train(
        family="mbart-50", method=method, steps=30, dropout=0, dev=(dev := head(corpus, tmp_path)), test=dev
    )
    assert (steps := [validation["step"] for validation in summary.validations]) == [0, 20, 30]
    assert (kept := steps.index(summary.best_step)) and summary.losses[-1][1] < summary.losses[0][1]
    assert summary.scores.tuned.chrf == summary.validations[kept]["chrf"]
    reloaded = tilmach.load_translator(tmp_path / "run", device="cpu")
    assert reloaded.score(list(NUMBERS), list(NUMBERS.values())) == scores[kept] != scores[0]


def head(corpus, folder):
    (folder / "head.tsv").write_text("".join(corpus.read_text().splitlines(keepends=True)[::40]))
    return folder / "head.tsv"


@pytest.mark.parametrize("family", ["flan-t5", "mbart-50-mmt", "m2m100", "marian", "marian-separate"])
def test_a_new_language_with_new_letters_is_learned_under_adapters(corpus, standin, tmp_path, family):
    tatar = tmp_path / "tatar.tsv"
    rows = (line.split("\t") for line in corpus.read_text().splitlines())
    tatar.write_text("".join(f"{a}\t{b.replace('ei', 'җә').replace('u', 'ңө')}\n" for a, b in rows), encoding="utf-8")
    settings = QUICK | {"target": "tt", "steps": 60, "dropout": 0}
    summary = tilmach.train(tatar, output=tmp_path / "run", model=standin(family), **settings)
    assert "җ" in " ".join(summary.added) and not summary.directions[0].data["unknown_characters"]["target"]
    translator = tilmach.load_translator(tmp_path / "run", device="cpu")
    assert set("".join(translator.translate(["one two red", "green red one", "two two green"]))) & set("җәңө")


def test_several_directions_share_a_run_and_never_train_on_each_others_tests(train, corpus, tmp_path):
    extra = {"corpus": str(corpus), "source": "en", "target": "fr", "test": str(head(corpus, tmp_path))}
    summary = train(family="nllb", steps=5, both_ways=True, corpora=[extra])
    assert [direction.name for direction in summary.directions] == ["en-de", "en-fr", "de-en", "fr-en"]
    run = tmp_path / "run"
    assert (run / "test.en-de.source.txt").read_text() == (run / "test.de-en.reference.txt").read_text()
    dropped = {json.loads(line)["source"] for line in (run / "dropped.en-de.jsonl").read_text().splitlines()}
    held_out = set((run / "test.en-fr.source.txt").read_text().splitlines())
    assert len(held_out & dropped) >= len(held_out) - 2  # The rest are in its own dev or test.
    assert tilmach.load_translator(run, "fr").direction.target.code == "en"
    with pytest.raises(InputError, match="English to German, English to French"):
        tilmach.load_translator(run, "en")


def test_a_model_from_scratch_learns_resumes_and_moves(train, tmp_path, monkeypatch):
    settings = {"model": "scratch", "steps": 120, "validate_every": 40, "dropout": 0, "learning_rate": 0.001}
    before_update(monkeypatch, 50, lambda _: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(**settings)
    assert train(**settings).scores.tuned.chrf > 50
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert "Hund" in tilmach.load_translator(moved).translate(["red red red"])[0]


def test_a_run_keeps_its_glossary_apart_from_its_data_and_scores(train, tmp_path):
    before, terms = train(steps=1), tmp_path / "terms.tsv"
    terms.write_text("dog\tKöter\nTilmach\n")
    assert train(steps=1, glossary=terms) == before  # The same run, and so the same dev and test.
    terms.unlink()
    train(steps=1)
    translator = tilmach.load_translator(tmp_path / "run", glossary={"dog": "Hund"}, precision="float32")
    assert translator.glossary.terms == [("dog", "Hund"), ("dog", "Köter"), ("Tilmach", "")]
