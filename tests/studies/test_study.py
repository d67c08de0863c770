"""Whole studies, with a few updates of tiny models."""

import json
import logging
import shutil

import pytest

import tilmach
from tilmach import pipeline
from tilmach.base.errors import InputError, TilmachError
from tilmach.corpus.origin import mark_synthetic
from tilmach.studies import size
from tilmach.studies.job import study
from tilmach.studies.settings import read_settings
from tilmach.studies.setup import Sets, StudySetup


def manifest(folder, arm):
    return json.loads((folder / arm.runs[0] / "run.json").read_text())


def test_methods_survives_a_failure_and_reuses_what_is_done(toy, quick, standin, tmp_path, monkeypatch, caplog):
    trained, train = [], pipeline.train

    def counted(*arguments, **settings):
        trained.append((settings["method"], settings["seed"]))
        if trained == [("full", 0)]:
            raise TilmachError("It did not fit.")
        return train(*arguments, **settings)

    def run(folder, **changes):
        settings = quick | {"model": standin("t5"), "method": ["full", "lora"], "second_test": toy / "other.tsv"}
        return study("methods", toy / "corpus.tsv", output=folder, **settings | changes)

    monkeypatch.setattr(pipeline, "train", counted)
    monkeypatch.setattr(logging.getLogger("tilmach"), "propagate", True)
    with caplog.at_level(logging.INFO, "tilmach"):
        first = run(tmp_path / "first")
    assert caplog.text.index("the work should take") < caplog.text.index("[1 of")
    assert [(arm.name, bool(arm.scores)) for arm in first.arms] == [("untuned", True), ("full", False), ("lora", True)]
    assert first.arms[1].failure == "It did not fit." and "leaves out full" in first.verdict

    folder = (tmp_path / "first").rename(tmp_path / "moved")
    untuned, full, lora = (summary := run(folder)).arms
    assert trained == [("full", 0), ("lora", 0), ("full", 0)]
    # P-values are corrected for one more arm now.
    unchanged = {"exclude": {"p_values": True, "second_test": {"p_values"}}}
    assert lora.model_dump(**unchanged) == first.arms[2].model_dump(**unchanged)
    assert full.trainable_parameters > lora.trainable_parameters and full.learning_rate < lora.learning_rate
    assert summary.second_test.pairs == 10 and any("1 of the 11 pairs" in note for note in summary.notes)
    assert all(arm.second_test.scores.keys() == {"bleu", "chrf", "ter"} for arm in summary.arms)

    own = json.loads((folder / lora.runs[0] / "summary.json").read_text())["scores"]
    assert (own["untuned"], own["tuned"]) == (untuned.scores, lora.scores)
    again = tilmach.score(folder / lora.translations[0], ref=folder / summary.test.reference, to="de").systems[0]
    assert again.scores["chrf"].interval == lora.intervals["chrf"]

    assert run(folder, method="lora", seeds=2, second_test=None).arms[1].seeds == [0, 1]
    assert trained[3:] == [("lora", 1)]
    with pytest.raises(InputError, match=r"different study \(its steps is 3, not 4"):
        run(folder, steps=4)
    assert run(folder, method="lora", model=None, steps=None, second_test=None).arms[1].scores and len(trained) == 4


def test_a_study_is_not_silently_mixed_with_what_an_earlier_release_made(toy, quick, standin, tmp_path):
    def run():
        return study("methods", toy / "corpus.tsv", output=tmp_path, model=standin("t5"), **quick | settings)

    settings = {"method": "lora", "seeds": 2}
    first = run()
    older = manifest(tmp_path, first.arms[1]) | {"format_version": 1}
    (tmp_path / first.arms[1].runs[0] / "run.json").write_text(json.dumps(older))
    assert [any("0.2.0 began" in note for note in summary.notes) for summary in (first, run())] == [False, True]

    record = tmp_path / "study.json"
    record.write_text(record.read_text().replace(first.test.reference, "texts/reference-in-capitals.txt"))
    with pytest.raises(InputError, match="prepared its test set"):
        run()


def test_dev_chooses_among_the_rates_that_a_worker_process_tried(toy, quick, standin, tmp_path, monkeypatch):
    monkeypatch.undo()  # so that reports are written
    settings = quick | {"model": standin("t5"), "method": "full", "rate_factors": [1e-6, 10], "steps": 12, "jobs": 1}
    pairs = [line.split("\t") for line in (toy / "corpus.tsv").read_text().splitlines()]  # which the worker must get
    arm = study("methods", pairs, output=tmp_path, learning_rate=0.001, **settings).arms[1]
    assert [rate for rate, _ in arm.dev_by_rate] == [1e-9, 0.01]
    assert arm.name in (tmp_path / "report.html").read_text() and (tmp_path / arm.runs[0] / "report.html").exists()
    assert (arm.learning_rate, arm.dev_chrf) == max(arm.dev_by_rate, key=lambda tried: tried[1])


def test_size_gives_every_arm_one_split_and_one_budget(toy, quick, standin, tmp_path):
    settings = quick | {"model": standin("t5"), "method": "lora", "size": "tiny", "batch_tokens": None}
    settings |= {"steps": None, "minutes": 0.001, "pairs": [10**6, 20]}
    _, *arms = study("size", toy / "corpus.tsv", output=tmp_path, **settings).arms
    assert [(arm.series, arm.pairs) for arm in arms] == [(s, n) for s in ("pretrained", "scratch") for n in (20, 200)]
    chosen = [manifest(tmp_path, arm)["chosen"] for arm in arms]
    assert len({(a.steps, c["batch_tokens"], c["validate_every"]) for a, c in zip(arms, chosen, strict=True)}) == 1
    assert len({(tmp_path / arm.runs[0] / "test.en-de.source.txt").read_text() for arm in arms}) == 1
    assert arms[2].baseline == arms[0].name


def test_backtranslation_draws_its_curves_as_far_as_the_text_goes(toy, quick, tmp_path):
    settings = quick | {"model": "scratch", "pairs": 100, "steps": 8, "dropout": 0, "mono": toy / "mono.de"}
    settings |= {"ratios": [0.5, 2, 4], "second_test": toy / "other.tsv", "backtranslation": {"filters": False}}
    summary = study("backtranslation", toy / "corpus.tsv", output=tmp_path, **settings)
    _, real, half, most, alone = summary.arms
    assert [arm.name for arm in (real, half, alone)] == ["parallel only", "ratio 0.5", "synthetic only"]
    assert [(arm.pairs, arm.synthetic_pairs) for arm in (real, half)] == [(100, 0), (100, 50)]
    assert most.name == f"ratio {most.synthetic_pairs / 100:.2g}" and 0.5 < most.ratio < 1.6
    assert (alone.pairs, alone.synthetic_pairs) == (0, most.synthetic_pairs)
    assert {arm.steps for arm in summary.arms[1:]} == {8}
    assert summary.verdict.startswith("No verdict") and ("ratio 0.5", "parallel only") in {
        (f.arm, f.against) for f in summary.findings
    }
    [made] = (tmp_path / "synthetic").glob("*-????????.jsonl")
    targets = {json.loads(line)["translation"]["de"] for line in made.read_text().splitlines()}
    assert targets.isdisjoint((tmp_path / summary.second_test.reference).read_text().splitlines())


@pytest.mark.slow
def test_backtranslation_along_more_axes_and_from_ready_parts(toy, quick, standin, tmp_path):
    def run(name, **changes):
        settings = quick | {"model": standin("nllb"), "method": "full", "learning_rate": 0.01, "steps": 10}
        settings |= {"ratios": 0.5, "backtranslation": {"filters": False}}
        summary = study("backtranslation", toy / "corpus.tsv", output=tmp_path / name, **settings | changes)
        assert not any(arm.failure for arm in summary.arms)
        return summary

    first = run("axes", mono=toy / "mono.de", pairs=50)
    wider = run("axes", mono=toy / "mono.de", pairs=[50, 100], decoding=["beam", "sample"])
    curves = {arm.series: (arm.baseline, arm.synthetic_pairs) for arm in wider.arms if arm.ratio}
    assert curves == {
        f"{size} pairs, {decoding}": (f"parallel only, {size} pairs", size // 2)
        for size in (50, 100)
        for decoding in ("beam", "sample")
    }
    assert {arm.runs[0] for arm in first.arms[1:]} < {arm.runs[0] for arm in wider.arms[1:]}
    assert any("50 pairs, sample" in finding.arm for finding in wider.findings)
    models = list((tmp_path / "axes" / "reverse").iterdir())
    assert len(models) == 2 and len(list((tmp_path / "axes" / "synthetic").glob("*-????????.jsonl"))) == 4

    run("given", mono=toy / "mono.de", reverse=models[0])
    assert not (tmp_path / "given" / "reverse").exists()
    [made] = (tmp_path / "given" / "synthetic").glob("*-????????.jsonl")
    assert [arm.synthetic_pairs for arm in run("ready", synthetic=made).arms[1:]] == [0, 100, 100]


@pytest.mark.parametrize(
    ("kind", "changes", "words"),
    [
        ("speed", {}, "no study 'speed'"),
        ("methods", {"method": ["lora", "lorax"]}, "lorax"),
        ("methods", {"seeds": 0}, "`seeds` cannot be 0"),
        ("methods", {"ratios": [1]}, "means nothing in a methods study"),
        ("methods", {"metrics": "meteor"}, "no metric 'meteor'"),
        ("methods", {"judge_by": "BLEURT"}, "also give `metrics=.bleurt"),
        ("methods", {"method": "lora", "adapters": {"lora": {"rank": 2}}}, "not in this study"),
        ("methods", {"variants": {"odd": {"method": "full", "adapters": {"lora": {}}}}}, "takes no adapters"),
        ("methods", {"variants": {"odd": {"method": "full", "steps": 9}}}, "no setting 'variants.odd.steps'"),
        ("methods", {"second_test": "missing.tsv"}, "missing.tsv"),
        ("size", {"pairs": [500, 600]}, "two sizes"),
        ("size", {"mono": "text.de"}, "`mono` is for"),
        ("backtranslation", {}, "`mono`"),
        ("backtranslation", {"mono": "missing.de"}, "missing.de"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(toy, quick, standin, tmp_path, kind, changes, words):
    with pytest.raises(InputError, match=words):
        study(kind, toy / "corpus.tsv", output=tmp_path / "study", **quick | {"model": standin("t5")} | changes)
    assert not (tmp_path / "study").exists()


def test_synthetic_pairs_are_no_second_test_set(toy, quick, standin, tmp_path):
    mark_synthetic(made := shutil.copyfile(toy / "other.tsv", tmp_path / "made.tsv"), {})
    with pytest.raises(InputError, match="need real pairs"):
        study("size", toy / "corpus.tsv", output=tmp_path / "study", model=standin("t5"), second_test=made, **quick)


def test_a_folder_with_other_files_is_left_alone(toy, quick, tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    with pytest.raises(InputError, match="already holds other files"):
        tilmach.study("size", toy / "corpus.tsv", output=tmp_path, **quick)


def test_keep_is_no_part_of_the_second_test_set_or_of_arms_from_scratch(toy, quick, standin, tmp_path):
    sources = [line.split("\t")[0] for line in (toy / "other.tsv").read_text().splitlines()]
    (text := tmp_path / "general.txt").write_text("\n".join(sources[-3:]))
    settings = quick | {"model": standin("t5"), "keep": text, "keep_share": 0.5, "second_test": toy / "other.tsv"}
    own, shared = read_settings("size", settings, None)
    setup = StudySetup("size", own, Sets([str(toy / "corpus.tsv")], None, None), shared, tmp_path, tmp_path)
    assert setup.test_sets()[1].pairs == len(sources) - 1 - 3
    kept = {arm.series: bool(setup.recipe_with(arm.changes).keep) for arm in size.arms(setup)}
    assert kept == {"pretrained": True, "scratch": False}
