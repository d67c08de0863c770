"""The job around the formats: refusals, the self-check, and the card."""

import errno
import json
import shutil
import sys
from pathlib import Path
from typing import get_args

import pytest
from huggingface_hub import metadata_load
from markdown_it import MarkdownIt
from sentencepiece import SentencePieceNormalizer
from tiny import design, sentences

import tilmach
from tilmach.adapters.settings import Method
from tilmach.base.errors import InputError, TilmachError
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.exporting import in_ctranslate2, stock_checkpoint, stock_tokenizer
from tilmach.exporting.methods import export_refusal
from tilmach.exporting.settings import Quantization
from tilmach.exporting.tokenizer_json import without_rules_for
from tilmach.tokenizer.subwords import JOINERS, model_proto


@pytest.mark.parametrize("method", get_args(Method))
def test_only_methods_that_fold_can_be_exported(method):
    refusal = export_refusal(design(method))
    assert refusal is None if method in ("full", "lora", "foldable") else "foldable, lora or full" in refusal


@pytest.mark.parametrize(
    ("method", "options", "reason"),
    [
        ("lora+bottleneck", {}, "bottleneck adapters have no place"),
        ("lora", {"format": "onnx"}, "'hf', 'ctranslate2' or 'argos'"),
        ("lora", {"format": "argos"}, "end `output` in .argosmodel"),
        ("lora", {"quantization": "int8"}, "is for `format=.ctranslate2"),
        ("lora", {"format": "ctranslate2", "quantization": "int4"}, "should be 'int8'"),
        ("lora", {"format": "ctranslate2", "quantization": "float16"}, "use `quantization=.bfloat16"),
    ],
)
def test_a_refusal_gives_the_reason_and_writes_nothing(make_run, tmp_path, method, options, reason):
    with pytest.raises(InputError, match=reason):
        tilmach.export(make_run("t5", method).path, output=tmp_path / "new" / "stock", **options)
    assert not list(tmp_path.iterdir())


def test_a_folder_in_use_and_a_missing_extra_are_refused(make_run, tmp_path, monkeypatch):
    run = make_run("t5").path
    (tmp_path / "notes.txt").write_text("mine")
    for output in (tmp_path, tmp_path / "notes.txt", tmp_path / "notes.txt" / "stock"):
        with pytest.raises(InputError, match=r"already exists|not a writable folder"):
            tilmach.export(run, output=output)
    with pytest.raises(InputError, match="not a run folder"):
        tilmach.export(tmp_path, output=tmp_path / "stock")
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    with pytest.raises(InputError, match=r"\.\[ctranslate2\]"):
        tilmach.export(run, output=tmp_path / "stock", format="ctranslate2")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def change_weights(patch):
    real = stock_checkpoint._weights
    patch.setattr(
        stock_checkpoint, "_weights", lambda run: {n: w * (1 + 0.1 * ("fc2" in n)) for n, w in real(run).items()}
    )


def lose_joiners(patch):
    patch.setattr("tilmach.exporting.tokenizer_json.without_rules_for", lambda _, rules: rules)


def lose_language_code(patch):
    patch.setattr(stock_tokenizer.StockTokenizer, "call", lambda *_: stock_tokenizer.TokenizerCall(src_lang="deu_Latn"))


def force_nothing(patch):
    patch.setattr(stock_checkpoint, "prefix_options", lambda _: {"decoder_start_token_id": 2})
    patch.setattr("tilmach.exporting.in_transformers.prefix_options", lambda _: {})


def start_from_zeros(patch):
    real = in_ctranslate2.StockConverter._load

    def load(self):
        spec = real(self)
        spec.decoder.start_from_zero_embedding = True  # As the library's own Marian loader does.
        return spec

    patch.setattr(in_ctranslate2.StockConverter, "_load", load)


def ruin_quantisation(patch):
    real = in_ctranslate2.StockConverter.convert

    def convert(self, folder, quantization):
        if quantization != "float32":
            patch.setattr(in_ctranslate2, "HIDDEN", 20)
        return real(self, folder, quantization=quantization)

    patch.setattr(in_ctranslate2.StockConverter, "convert", convert)


@pytest.mark.parametrize(
    ("family", "kind", "fault", "message"),
    [
        ("nllb", "hf", change_weights, "scores a token differently"),
        ("nllb", "hf", lose_joiners, "into other tokens"),
        ("nllb", "hf", lose_language_code, "into other tokens"),
        ("nllb", "hf", force_nothing, "translates a sample sentence differently"),
        ("marian", "ctranslate2", start_from_zeros, "scores a token differently"),
        ("marian", "ctranslate2", ruin_quantisation, "`quantization=.float32"),
    ],
)
def test_the_check_catches_a_fault_and_leaves_nothing(make_run, tmp_path, monkeypatch, family, kind, fault, message):
    run = make_run(family, "full").path
    fault(monkeypatch)
    with pytest.raises(TilmachError, match=message):
        tilmach.export(run, output=tmp_path / "new" / "stock", format=kind)
    assert not list(tmp_path.iterdir())


def test_only_the_joiners_lose_their_rules(standin):
    proto = model_proto((standin("t5") / "spiece.model").read_bytes())
    before = SentencePieceNormalizer(model_proto=proto.SerializeToString())
    # The last two have no rule, which must do no harm.
    rules = without_rules_for([*JOINERS, "a", "ӑ"], proto.normalizer_spec.precompiled_charsmap)
    proto.normalizer_spec.precompiled_charsmap = rules
    after = SentencePieceNormalizer(model_proto=proto.SerializeToString())
    characters = [chr(point) for point in range(1, 0x20000) if not 0xD800 <= point < 0xE000]
    changed = {c for c in characters if before.normalize(c) != after.normalize(c)}
    assert "\u200c" in changed <= set(JOINERS) and after.normalize("".join(JOINERS)).endswith("".join(JOINERS))


def test_a_trained_run_gets_a_true_card_and_remembers_its_languages(standin, tmp_path, monkeypatch):
    name = "<b>my|base*[x](y)`"
    base = shutil.copytree(standin("marian"), tmp_path / name)
    (base / "README.md").write_text('---\nlicense: "cc-by-nc-4.0\\n# <img>"\n---\n')
    scores = iter(range(9))  # So that the tuned weights are the ones kept.
    monkeypatch.setattr("tilmach.training.job.dev_score", lambda *_: next(scores))
    rows = zip(sentences(40, longest=5), sentences(40, seed=1, longest=5), strict=True)
    (tmp_path / "toy.tsv").write_text("".join(f"{a}\t{b} җ\n" for a, b in rows), "utf-8")
    settings = {"source": "en", "target": "tt", "filters": False, "held_out": {"dev": 1, "test": 2}, "beam": 2}
    tilmach.train(tmp_path / "toy.tsv", output=tmp_path / "run", model=base, method="full", steps=3, **settings)
    summary = json.loads((tmp_path / "run" / "summary.json").read_bytes())

    (tmp_path / "hf").mkdir()
    stock = tilmach.export(tmp_path / "run", output=tmp_path / "hf")
    card = (stock / "README.md").read_text("utf-8")
    assert metadata_load(stock / "README.md")["language"] == ["en", "tt"]
    page = MarkdownIt("commonmark").enable("table").render(card.split("\n---\n", 1)[1])
    assert "&lt;b&gt;my|base*[x](y)`" in page and "cc-by-nc-4.0 # &lt;img&gt;" in page and "non-commercial" in page
    assert f">{summary['scores']['tuned']['chrf']:.1f}</td>" in page
    assert f">{summary['directions'][0]['data']['kept']}</td>" in page
    assert "Sentence splitting" in card and "Placeholders" in card and "җ" in card
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in stock.iterdir())

    texts = ["A man and a dog. Two children, %s!", "the old ladder"]
    ours, again = (tilmach.load_translator(model, precision="float32") for model in (tmp_path / "run", stock))
    assert again.direction.target.code == "tt" and again.translate(texts) == ours.translate(texts)

    small = tilmach.export(tmp_path / "run", output=tmp_path / "ct2", format="ctranslate2")
    assert (small / "model.bin").stat().st_size < (stock / "model.safetensors").stat().st_size * 0.6
    quantised = tilmach.load_translator(small)
    assert quantised.confidence_weights == ours.confidence_weights
    assert quantised.searcher._model.compute_type.startswith("int8")
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in small.rglob("*.*"))


def test_a_model_from_scratch_is_free_of_nllbs_licence_and_counts_as_trained(make_run, tmp_path):
    stock = tilmach.export(make_run("scratch", "full").path, output=tmp_path / "hf")
    assert "license" not in metadata_load(stock / "README.md")
    assert open_checkpoint(stock).translates_untuned and open_checkpoint(stock).licence is None
    stock = tilmach.export(make_run("nllb").path, output=tmp_path / "nllb")
    assert metadata_load(stock / "README.md")["license"] == open_checkpoint(stock).licence == "cc-by-nc-4.0"


@pytest.mark.slow
@pytest.mark.parametrize("quantization", get_args(Quantization))
def test_every_quantization_makes_a_smaller_model_that_passes_its_check(make_run, tmp_path, quantization):
    run = make_run("nllb").path
    exact, small = (
        tilmach.export(run, output=tmp_path / name, format="CTranslate2", quantization=kind) / "model.bin"
        for name, kind in (("exact", "float32"), ("small", quantization))
    )
    assert (small.stat().st_size < exact.stat().st_size) == (quantization != "float32")


def test_a_folder_that_cannot_be_replaced_is_refused_before_the_work(make_run, tmp_path, monkeypatch):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    run, mounted = make_run("t5").path, tmp_path / "mounted"
    mounted.mkdir()
    monkeypatch.delattr("tilmach.exporting.job.TunedRun.load")
    monkeypatch.setattr(Path, "rename", busy)
    with pytest.raises(InputError, match=r"cannot take the place of .*mounted \(Device or resource busy\)"):
        tilmach.export(run, output=mounted)
    monkeypatch.chdir(mounted)
    with pytest.raises(InputError, match="such as model"):
        tilmach.export(run, output=".")
    assert list(tmp_path.rglob("*")) == [mounted]
