"""What earlier releases stored must keep opening. Never rewrite these folders; add one for each new format.

Runs are in tests/training/stored.
"""

import json
import shutil
from pathlib import Path

import pytest

import tilmach
from tilmach.report.results import StudySummary
from tilmach.report.study import write_study_report
from tilmach.studies.folder import StudyRecord
from tilmach.tasks.comparing.grid import write_grid
from tilmach.tasks.learning.card import read_card

STORED = Path(__file__).with_name("stored")


def test_a_task_model_of_format_1_predicts_as_it_did():
    expected = json.loads((STORED / "task-1.expected.json").read_text())
    texts = [record["text"] for record in expected]
    found = tilmach.predict_task(STORED / "task-1", texts, device="cpu", precision="float32").records
    assert [(each["label"], each["confidence"]) for each in found] == [
        (each["label"], pytest.approx(each["confidence"], abs=1e-3)) for each in expected
    ]
    assert read_card(STORED / "task-1").summary.examples["test"] == 20


def test_a_study_of_format_1_opens_and_gets_a_report(tmp_path):
    folder = shutil.copytree(STORED / "study-1", tmp_path / "study")
    summary = StudySummary.read(folder)
    assert [arm.name for arm in summary.arms] == ["untuned", "full", "lora"]
    assert all(arm.scores.keys() == {"bleu", "chrf", "ter"} for arm in summary.arms)
    assert StudyRecord.read(folder).fingerprints == summary.fingerprints
    assert json.loads(write_study_report(folder).with_suffix(".json").read_text())["verdict"] == summary.verdict


def test_a_comparison_of_format_1_joins_the_grid(tmp_path):
    folder = shutil.copytree(STORED / "compare-1", tmp_path / "grid")
    assert "The multilingual arm is comparable to the native arm" in write_grid(folder).read_text(encoding="utf-8")
