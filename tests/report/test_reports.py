import json
import os
import shutil
import sys

import pytest
from lxml import html

import tilmach
from tilmach.base.errors import InputError
from tilmach.corpus.corpus import Skipped
from tilmach.corpus.ledger import SKIPPED, Ledger, Verdict
from tilmach.metrics.scores import score_texts
from tilmach.report.figures import p_figure
from tilmach.report.provenance import cleaning, licence_notices
from tilmach.report.results import StudySummary
from tilmach.report.run import verdict, write_run_report
from tilmach.report.study import write_study_report
from tilmach.text.languages import parse_language
from tilmach.training.events import event_log, write_events
from tilmach.training.schedule import Progress
from tilmach.training.summary import DirectionSummary


def tables(folder):
    return {table["title"]: table["rows"] for table in json.loads((folder / "report.json").read_bytes())["tables"]}


def words(page):
    return " ".join(html.parse(page).find("body").text_content().split())


def test_a_runs_tables_hold_what_its_files_give(run):
    write_run_report(run)
    found = tables(run)
    tuned, reference = ((run / f"test.en-ar.{n}.txt").read_text("utf-8").splitlines() for n in ("tuned", "reference"))
    bleu = score_texts(tuned, [reference], parse_language("ar"))["bleu"]
    assert found["60 test sentences"][1][:2] == ["tuned", {"value": bleu.value, "interval": list(bleu.interval)}]
    assert {row[0] for row in found["Most harmed"]} == {1, 2}
    gains = [row[-1] for row in found["Most improved"]]
    assert gains == sorted(gains, reverse=True) and gains[-1] > 0
    assert sum(row[1] for row in found["By length"]) == 60
    assert [row[0] for row in found["Examples of removed rows"]] == ["duplicate"] * 3 + ["copy"]
    assert found["Added characters"][0] == ["ү", "U+04AF", "Cyrillic small letter straight u", 258]
    assert ["data, en-ar", "ce108d8aebff5555"] in found["Fingerprints"]
    assert ["learning_rate", "0.003"] in [row[:2] for row in found["Settings"]]


def test_a_released_run_without_its_texts_still_gets_a_page(stored):
    text = words(write_run_report(stored))
    assert "English to Tatar" in text and "too small to tell" in text and "missing or changed" in text
    assert [row[0] for row in tables(stored)["4 test sentences"]] == ["untuned", "tuned", "change"]  # and no p-value
    assert tables(stored)["4 test sentences"][1][1] == pytest.approx(61.61, abs=0.01)


@pytest.mark.parametrize("change", [lambda text: text.replace("الولد", "بنت"), lambda text: text + "more\n"])
def test_edited_texts_are_not_passed_off_as_the_runs(run, change):
    file = run / "test.en-ar.tuned.txt"
    file.write_text(change(file.read_text("utf-8")), "utf-8")
    assert "missing or changed" in words(write_run_report(run))
    assert "Most improved" not in tables(run)


@pytest.mark.parametrize(
    ("tuned", "p_values", "opening"),
    [
        ((12, 32), (0.01, 0.01), "Training helped."),
        ((8, 28), (0.01, 0.01), "Training did harm."),
        ((12, 32), (0.2, 0.05), "Training made no clear difference."),
        ((12, 32), (0.2, 0.01), "Training may have helped."),
        ((8, 32), (0.01, 0.2), "Training may have done harm."),
        ((9.96, 30), (0.01, 0.2), "Training made no clear difference."),
        ((8, 32), (0.01, 0.01), "The scores disagree"),
    ],
)
def test_the_verdict_claims_only_what_the_tests_support(tuned, p_values, opening):
    before, after, p = ({"bleu": bleu, "chrf": chrf, "ter": 0} for bleu, chrf in ((10, 30), tuned, p_values))
    scores = {"untuned": before, "tuned": after}
    direction = DirectionSummary(name="a", scores=scores, p_values=p, signatures={}, test_pairs=99, data={})
    assert verdict(direction).startswith(opening)


def test_a_run_that_kept_the_untuned_model_says_so(run, edit):
    edit(run / "summary.json", best_step=0)
    assert "keeps the untuned model" in words(write_run_report(run))


def test_back_translation_is_shown(run, edit):
    scores = {"bleu": 1.5, "chrf": 2.5, "ter": 3.5}
    rounds = [
        {"round": 0, "synthetic_pairs": 0, "dev_chrf": 30.0, "scores": scores},
        {"round": 1, "synthetic_pairs": 900, "dev_chrf": 31.0, "scores": scores, "p_values": scores},
    ]
    [direction] = json.loads((run / "summary.json").read_bytes())["directions"]
    direction["synthetic"] = {"read": 1000, "dropped": {"copy": 100}, "kept": 900}
    outcome = {"rounds": rounds, "kept_round": 1, "verdict": "Synthetic pairs won."}
    edit(run / "summary.json", backtranslation=outcome, directions=[direction])
    page = write_run_report(run)
    assert html.parse(page).find(".//p[@id='verdict']").text.endswith("Synthetic pairs won.")
    assert "Of 1,000 rows read, 100 were removed and 900" in words(page)
    assert tables(run)["Rounds"][1] == ["1 (kept)", 900, 31.0, 1.5, 2.5, 3.5, 1.5, 2.5]
    for pairs, p_values in (30, [1.5, 2.5]), (29, [None, None]):
        edit(run / "summary.json", directions=[direction | {"test_pairs": pairs}])
        write_run_report(run)
        assert [row[-2:] for row in tables(run)["Rounds"]] == [[None, None], p_values]


def test_each_fingerprint_stands_under_the_name_of_its_data(run, edit):
    [direction] = json.loads((run / "summary.json").read_bytes())["directions"]
    mixed = direction | {"synthetic": {"read": 9, "dropped": {}, "kept": 9}}
    edit(run / "summary.json", directions=[mixed, direction | {"name": "ar-en"}])
    edit(run / "run.json", directions=[["en", "ar"], ["ar", "en"]], data_fingerprints=["a", "b", "c"])
    write_run_report(run)
    assert tables(run)["Fingerprints"][:3] == [
        ["data, en-ar", "a"],
        ["synthetic data, en-ar", "b"],
        ["data, ar-en", "c"],
    ]


def test_an_edited_list_of_removed_rows_gives_what_it_can(run):
    file = run / "dropped.en-ar.jsonl"
    file.write_text(file.read_text().partition("\n")[0] + "\n\nmy note\n")
    write_run_report(run)
    assert len(tables(run)["Examples of removed rows"]) == 1


def test_skipped_rows_are_counted_and_shown_by_their_own_reasons(tmp_path):
    with (file := tmp_path / "dropped.jsonl").open("w", encoding="utf-8") as side_file:
        ledger = Ledger(side_file, read=20)
        for n, reason in enumerate(["empty side"] * 4 + ["fuzzy"] * 5):
            ledger.drop(Skipped(f"app{n}/django.po", 1, reason), Verdict(SKIPPED, reason))
    _, counts, examples = cleaning(ledger.report(), file, (parse_language("en"),) * 2)
    assert [row[:2] for row in counts.rows] == [["fuzzy", 5], ["empty side", 4]]
    assert [row[:2] for row in examples.rows[2:4]] == [
        ["empty side", "app2/django.po, line 1"],
        ["fuzzy", "app4/django.po, line 1"],
    ]


def test_no_p_value_is_shown_as_zero():
    assert [str(p_figure(p)) for p in (1e-9, 1 / 1001, 0.5)] == ["<0.001", "0.001", "0.500"]


def test_train_replaces_a_report_that_is_older_than_the_summary(stored, monkeypatch):
    def report():
        tilmach.train("unread", output=stored, source="en", target="tt")
        return page.read_text("utf-8")

    monkeypatch.setattr("tilmach.pipeline.train_recipe", lambda *_: None)
    (page := stored / "report.html").write_text("up to date")
    assert report() == "up to date"
    os.utime(page, (0, 0))
    assert "English to Tatar" in report()


def test_nllb_is_known_by_name_or_by_its_files(run, edit, standin, tmp_path):
    base = {"name": "facebook/nllb-200-distilled-600M", "revision": "0" * 40, "fingerprint": "x"}
    edit(run / "run.json", base=base)
    assert "non-commercial" in words(write_run_report(run))
    copy = shutil.copytree(standin("nllb"), tmp_path / "mine")
    edit(copy / "config.json", vocab_size=256_206)
    assert "non-commercial" in licence_notices(str(copy))[0]
    assert licence_notices("google-t5/t5-small") == licence_notices("/gone/model") == []


@pytest.mark.parametrize(("kind", "points"), [("methods", [7]), ("size", [4, 4]), ("backtranslation", [4])])
def test_a_study_plots_each_arm_on_its_curve(study, kind, points):
    folder = study(kind)
    page = write_study_report(folder)
    [plot] = html.parse(page).xpath("//section[starts-with(h2, 'Quality')]/figure[1]")
    places = [list(map(float, series.xpath("circle/@cx"))) for series in plot.xpath(".//g")]
    assert list(map(len, places)) == points and all(each == sorted(each) for each in places)
    rows, arms = tables(folder)["en-ar: 60 test sentences"], StudySummary.read(folder).arms
    assert [(row[0], row[1] and row[1]["value"]) for row in rows] == [(a.name, a.scores.get("bleu")) for a in arms]
    assert "<i>broken failed" in words(page) and "non-commercial" in words(page)


def test_a_study_outlives_its_run_folders_and_its_failures(study):
    folder = study("size")
    summary = StudySummary.read(folder)
    arms = [
        arm.model_copy(update={"second_test": summary.arms[0], "dev_by_rate": [(0.01, 5.0)]}) for arm in summary.arms
    ]
    study("size", arms=arms, second_test=summary.test.model_copy(update={"name": "news"}))
    shutil.rmtree(folder / "run")
    assert "run folders are gone" in words(write_study_report(folder))
    assert len(tables(folder)["news: 60 test sentences"]) == len(arms)
    assert tables(folder)["Learning rates tried"][0] == ["pretrained, 4,000", 0.01, 5.0]
    (folder / "summary.json").write_text(summary.model_copy(update={"arms": summary.arms[-1:]}).model_dump_json())
    assert "failed" in words(write_study_report(folder))


@pytest.mark.parametrize("write", [write_run_report, write_study_report, write_events])
def test_an_unfinished_folder_is_refused(tmp_path, write):
    with pytest.raises(InputError, match=r"summary\.json is missing"):
        write(tmp_path)
    assert not list(tmp_path.iterdir())


def scalars(folder):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    events = reader.EventAccumulator(str(folder)).Reload()
    return {tag: [(e.step, round(e.value, 2)) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_tensorboard_reads_each_point_once(stored):
    pytest.importorskip("tensorboard")
    progress = Progress(losses=[(1, 3.0)])
    with event_log(stored) as log:
        log(progress)
        progress.losses.append((10, 2.0))
        progress.validations.append({"step": 10, "seconds": 1, "chrf": 20.0})
        log(progress)
    assert scalars(stored / "tensorboard") == {"train/loss": [(1, 3), (10, 2)], "dev/chrf": [(10, 20)]}
    found = scalars(write_events(stored))
    assert len(found["train/loss"]) == 21
    assert (found["dev/chrf"], found["test/en-tt/bleu"]) == ([(200, 54.26)], [(0, 0), (200, 61.61)])


def test_without_tensorboard_the_extra_is_named(stored, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    with pytest.raises(InputError, match=r"\[tensorboard\]"):
        write_events(stored)


def test_typical_sentences_span_the_test_set_even_if_training_did_not_help(run, edit):
    edit(run / "summary.json", best_step=0)
    write_run_report(run)
    scores = [row[-1] for row in tables(run)["Typical sentences"]]
    assert len(scores) == 8 and scores == sorted(scores, reverse=True) and scores[0] > scores[-1]
    assert "Most improved" not in tables(run)


def test_a_translator_near_chance_is_not_called_usable(run, edit):
    text = words(write_run_report(run))
    assert "unrelated meanings score" in text and "not a usable" not in text
    references = (run / "test.en-ar.reference.txt").read_text("utf-8").splitlines()
    (run / "test.en-ar.tuned.txt").write_text("\n".join(unrelated := ["جاء أمس."] * 60) + "\n", "utf-8")
    [direction] = json.loads((run / "summary.json").read_bytes())["directions"]
    scores = score_texts(unrelated, [references], parse_language("ar"))
    direction["scores"]["tuned"] = {name: score.value for name, score in scores.items()}
    edit(run / "summary.json", directions=[direction])
    assert "not a usable translator yet" in words(write_run_report(run))
