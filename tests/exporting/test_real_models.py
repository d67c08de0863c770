"""Exports of real vocabularies and weights, on real text. With -s they print the figures of docs/findings.md."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import standins
import transformers
from standin_tokenizers import write_json, write_tokenizer

import tilmach
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.checkpoints.planning import plan_extension
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.exporting import in_transformers
from tilmach.exporting.check import check_tokens
from tilmach.exporting.stock_tokenizer import StockTokenizer
from tilmach.exporting.tuned_run import TunedRun
from tilmach.metrics.scores import score_texts
from tilmach.text.languages import parse_language
from tilmach.text.lines import read_lines, tidy

pytestmark = pytest.mark.slow
T5 = "google-t5/t5-small"


def lines(folder, pattern):
    [file] = folder.glob(pattern)
    return list(read_lines(file))


@pytest.mark.filterwarnings("ignore:Recommended")
@pytest.mark.parametrize("model", ["mbart-50", T5, "opus-mt-zh-en", "opus-mt-tc-big-fr-en"])
@pytest.mark.parametrize(
    ("code", "pattern"),
    [("gu", "samanantar-en-gu/train.gu*"), ("bzd", "americasnlp-es-bzd/train.bzd*"), ("zh", "ntrex128/*zho*")],
)
def test_the_exported_tokenizer_keeps_every_letter(shared_data, tmp_path, monkeypatch, model, code, pattern):
    if model == "mbart-50":
        write_json(tmp_path / "config.json", standins.CONFIGS[model] | write_tokenizer(model, "mbart", tmp_path, True))
    base = open_checkpoint({T5: T5, "mbart-50": tmp_path}.get(model, shared_data / "checkpoints" / model))
    pair = parse_language(code), parse_language("en")
    texts = [" ".join(tidy(line).split()) for line in lines(shared_data / "parallel", pattern)]
    texts += ["laᴴ neqᶜ kʷa tʰa ts´okat na³ kwa¹²"]
    extension = plan_extension(base, [(*pair, list(zip(texts, texts, strict=True)))])
    tuned = base.extended(extension)
    saved = Mock(directions=[pair], path=tmp_path, summary_file=tmp_path / "summary.json", open_base=lambda: base)
    saved.load_model.return_value = SimpleNamespace(spec=tuned.spec), tuned.tokenizer(), None
    run = TunedRun(saved)
    (folder := tmp_path / "stock").mkdir()
    (stock := StockTokenizer(run)).write(folder)
    monkeypatch.setattr(in_transformers, "load_network", lambda _: None)
    check_tokens(run, in_transformers.InTransformers(folder, stock))
    [direction] = run.directions
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for ids in tokenizer(texts).input_ids, tokenizer(text_target=texts).input_ids:
        assert tokenizer.batch_decode(ids, skip_special_tokens=True) == texts
    found = tokenizer([stock.call(direction).before + text for text in texts])
    odd = [
        t
        for t, ours, theirs in zip(texts, direction.encode_sources(texts), found.input_ids, strict=True)
        if ours != theirs
    ]
    print(f"\n{model}, {code}: {len(odd)} of {len(texts):,} sentences differ", *map(ascii, odd[:3]), sep="\n")
    assert len(odd) < len(texts) / 200


def test_int8_keeps_t5s_quality(shared_data, make_run, tmp_path):
    run = RunFolder(make_run(open_checkpoint(T5)._store.folder, directions=(("en", "de"),)).path)
    run.write_weights({}, None, {"step": 0})
    sources, references = (
        lines(shared_data / "parallel/wmt-newstest/de-en", f"newstest2014.{c}*")[::15] for c in ("en", "de")
    )
    outputs = {}
    for quantization in ("float32", "int8"):
        folder = tilmach.export(
            run.path, output=tmp_path / quantization, format="ctranslate2", quantization=quantization
        )
        outputs[quantization] = tilmach.load_translator(folder).translate(sources, beam=1)
        print(f"\n{quantization}: {(folder / 'model.bin').stat().st_size / 1e6:.0f} MB")
    scores = {
        name: {
            metric: round(score.value, 1)
            for metric, score in score_texts(texts, [references], parse_language("de"), ["bleu", "chrf"]).items()
        }
        for name, texts in outputs.items()
    }
    print(f"{len(sources)} sentences: {scores}")
    assert scores["int8"]["chrf"] > scores["float32"]["chrf"] - 1 > 45
