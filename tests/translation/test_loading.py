"""Which direction a checkpoint translates in when --from or --to is left out."""

import json
import shutil

import pytest

from tilmach import InputError, load_translator


@pytest.fixture
def direction(standin, tmp_path):
    def of_export(tuned_for, *asked):
        folder = shutil.copytree(standin("t5"), tmp_path / "export", dirs_exist_ok=True)
        (folder / "tilmach.json").write_text(json.dumps({"directions": [pair.split("-") for pair in tuned_for]}))
        found = load_translator(folder, *asked, precision="float32").direction
        return f"{found.source.code}-{found.target.code}"

    return of_export


@pytest.mark.parametrize("asked", [("Turkish", None), (None, "en")])
def test_an_export_does_not_translate_a_language_into_itself(direction, asked):
    with pytest.raises(InputError, match="translates English to Turkish"):
        direction(["en-tr"], *asked)


def test_an_export_supplies_the_other_language(direction):
    assert direction(["en-tr"]) == direction(["en-tr"], "en") == "en-tr"
    assert direction(["en-tr", "tr-en"], "tr") == "tr-en"


def test_a_direction_that_it_was_not_tuned_for_gets_a_warning(direction, monkeypatch):
    warnings = []
    monkeypatch.setattr("tilmach.base.progress.log.warning", lambda form, *values: warnings.append(form % values))
    assert direction(["en-tr"], "tr", "en") == "tr-en"
    assert "tuned for English to Turkish, not for Turkish to English" in warnings[0]
