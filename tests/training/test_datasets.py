"""Planning the vocabulary and preparing the tokens share one cleaning."""

import pytest
from training_tools import made_up

from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.training import data_building, datasets, samples
from tilmach.training.recipe import read_recipe

PAIRS = made_up(120)


@pytest.mark.parametrize(
    ("settings", "sample_rows", "cleanings"),
    [({}, 1000, 1), ({"both_ways": True}, 1000, 1), ({"pairs": 30}, 50, 1), ({}, 50, 2)],
)
def test_a_corpus_is_cleaned_once_if_the_sample_covers_it_and_gives_the_same_data(
    settings, sample_rows, cleanings, standin, tmp_path, monkeypatch
):
    rows = [*PAIRS, *PAIRS[:5], ("a source alone", ""), (" ".join(source for source, _ in PAIRS), "far too long")]
    (corpus := tmp_path / "pairs.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in rows), encoding="utf-8")
    recipe = read_recipe({"source": "en", "target": "de", "filters": False, **settings})
    tokenizer, clean_chunks, calls = open_checkpoint(standin("t5")).tokenizer(), data_building.clean_chunks, []
    monkeypatch.setattr(samples, "_SAMPLE_ROWS", sample_rows)
    monkeypatch.setattr(data_building, "clean_chunks", lambda *a, **k: calls.append(1) or clean_chunks(*a, **k))

    def prepared(cache, planned):
        monkeypatch.setenv("TILMACH_CACHE", str(tmp_path / cache))
        opened = datasets.open_datasets(corpus, None, None, recipe)
        if planned:
            samples.sample_texts(opened, recipe.data)
        found = [each.data for each in datasets.prepare_datasets(opened, tokenizer, recipe)]
        assert not any(dataset.cleaned for dataset in opened)
        return [(data.fingerprint, data.report, data.dev, data.test, data.dropped_file.read_bytes()) for data in found]

    shared = prepared("shared", planned=True)
    assert len(calls) == cleanings and shared[0][-1]
    assert shared == prepared("plain", planned=False)
