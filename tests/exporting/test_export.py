import pytest
import standins
import torch
import transformers
from tiny import sentences

import tilmach
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.errors import InputError
from tilmach.search.settings import Request, SearchSettings


@pytest.fixture
def train(tmp_path, monkeypatch):
    def run(model, **settings):
        scores = iter(range(9))  # So that the tuned weights are the ones kept.
        monkeypatch.setattr("tilmach.training.job.dev_score", lambda *_: next(scores))
        rows = zip(sentences(40, longest=5), sentences(40, seed=1, longest=5), strict=True)
        (tmp_path / "toy.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in rows))
        common = {"source": "en", "target": "de", "filters": False, "held_out": {"dev": 1, "test": 1}, "beam": 2}
        tilmach.train(tmp_path / "toy.tsv", output=tmp_path / "run", model=model, steps=3, **common | settings)
        assert RunFolder(tmp_path / "run").read_weights()[0]
        return tmp_path / "run"

    return run


@pytest.mark.parametrize("family", ["scratch", *standins.FAMILIES])
def test_transformers_translates_as_the_run_does(train, standin, tmp_path, family):
    run = train(family) if family == "scratch" else train(standin(family), method="foldable", learning_rate=0.01)
    folder = tilmach.export(run, output=tmp_path / "stock")
    ours = tilmach.load_translator(run, precision="float32", device="cpu")
    [source], forced = ours.direction.encode_sources(["A man and a dog."]), len(ours.direction.prefix)
    [[best]] = ours.searcher.search([Request(source, 8)], SearchSettings(beam=2))
    stock = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)

    def code_only_once(tokens, scores):  # Generation settings cannot both force a token and ban it afterwards.
        code = torch.tensor(ours.direction.prefix[1:], dtype=torch.int64)
        return scores if tokens.shape[1] < forced else scores.index_fill(1, code, -torch.inf)

    [found] = stock.generate(torch.tensor([source]), max_length=forced + 8, logits_processor=[code_only_once]).tolist()
    assert found[forced:] == best.tokens + [ours.direction.eos] * (not best.hit_limit)
    again = tilmach.load_translator(folder, "en", "de", precision="float32", device="cpu")
    assert again.direction.fingerprint == ours.direction.fingerprint
    if family == "scratch":
        assert transformers.AutoTokenizer.from_pretrained(folder)("A man and a dog.").input_ids == source


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, "no place in a stock"),
        ({"method": "lora", "target": "tt"}, "added codes"),
        ({"method": "lora", "trim": True}, "trimmed"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_the_reason(train, standin, tmp_path, settings, reason):
    with pytest.raises(InputError, match=reason):
        tilmach.export(train(standin("mbart-50"), **settings), output=tmp_path / "stock")
    assert not (tmp_path / "stock").exists()
