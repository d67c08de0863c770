"""Run folders written by earlier releases must keep opening. Never rewrite them; add one for each new format."""

import json
from pathlib import Path

import pytest

import tilmach

STORED = Path(__file__).with_name("stored")


def test_format_version_1_translates_as_it_did(monkeypatch):
    monkeypatch.chdir(STORED)  # Its base model is named by a relative path.
    expected = json.loads(Path("format-1.expected.json").read_text(encoding="utf-8"))
    translator = tilmach.load_translator("format-1", precision="float32", device="cpu")
    assert translator.translate(expected["sources"]) == expected["translations"]
    assert translator.score(expected["sources"], expected["translations"]) == pytest.approx(
        expected["scores"], abs=1e-3
    )
