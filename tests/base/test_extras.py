import sys

import pytest

import tilmach

ABSENT = "no/such-model"  # A job that got as far as its model would complain of that instead.
PAIR = {"source": "en", "target": "de"}
JOBS = {
    "tensorboard": lambda: tilmach.train("a.tsv", model=ABSENT, tensorboard=True, output="run", **PAIR),
    "parquet": lambda: tilmach.train("a.tsv", test="a.parquet", model=ABSENT, output="run", **PAIR),
    "xlsx": lambda: tilmach.backtranslate(ABSENT, "a.de", output="pairs.xlsx", **PAIR),
    "spacy": lambda: tilmach.translate_task("pos", "a.conll", model=ABSENT, paper=True, output="b.conll"),
    "optuna": lambda: tilmach.train_task("hate", "a.tsv", model=ABSENT, source="en", trials=2, output="model"),
}


@pytest.mark.parametrize("extra", JOBS)
def test_a_missing_extra_is_named_before_a_model_is_loaded(tmp_path, monkeypatch, extra):
    monkeypatch.chdir(tmp_path)
    for name in "a.tsv", "a.parquet", "a.de", "a.conll":
        (tmp_path / name).write_text("Good morning.\tGuten Morgen.\n")
    monkeypatch.setitem(sys.modules, {"parquet": "pyarrow", "xlsx": "openpyxl"}.get(extra, extra), None)
    with pytest.raises(tilmach.InputError, match=rf'pip install "\.\[{extra}\]"'):
        JOBS[extra]()
