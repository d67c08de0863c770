"""What a vocabulary lacks depends on the text: OPUS-MT's real files, and a small vocabulary with the same quirks."""

import gzip
import json
import shutil
import unicodedata

import pytest
import standins
import transformers
from fake_translator import FunctionSearcher
from sentencepiece.sentencepiece_model_pb2 import ModelProto

import tilmach
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.search.settings import Hypothesis
from tilmach.tokenizer.extension import Extension

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")
ZH_EN, FR_EN = "opus-mt-zh-en", "opus-mt-tc-big-fr-en"


class Recorder(FunctionSearcher):
    """Notes what the model is first asked to read."""

    def search(self, requests, settings):
        self.calls.append([request.source for request in requests])
        return [[Hypothesis([], -1.0, False)] for _ in requests]


def read_by_model(translator, text):
    translator.searcher = recorder = Recorder(None)
    translator.translate([text])
    subwords = translator.direction.source_subwords
    assert all(subwords.unk not in ids for call in recorder.calls for ids in call)
    return " ".join(subwords.decode(recorder.calls[0])) if recorder.calls else ""


@pytest.fixture(scope="module")
def real(shared_data, tmp_path_factory):
    return {
        name: standins.build_round(shared_data / "checkpoints" / name, tmp_path_factory.mktemp(name))
        for name in (ZH_EN, FR_EN)
    }


@pytest.fixture(scope="module")
def quirky(standin, tmp_path_factory):
    """It has 浏览 but not 浏, ça but not Ç, ü and ß only from the target, and no row for its piece ▁报告."""
    folder = shutil.copytree(standin("marian"), tmp_path_factory.mktemp("quirky") / "model")
    proto, vocabulary = (
        ModelProto.FromString((folder / "source.spm").read_bytes()),
        json.loads((folder / "vocab.json").read_bytes()),
    )
    with_rows = ["浏览", "器", "报告", "▁ça", "ç", "ß", "ßß"]
    spare = [piece for piece in vocabulary if "а" <= piece[-1] <= "я"] + ["Ç"]
    for piece in [*with_rows[:-2], "浏", "▁报告"]:
        proto.pieces.add(piece=piece, score=-5)
    for piece in with_rows:
        vocabulary[piece] = vocabulary.pop(piece if piece in vocabulary else spare.pop())
    (folder / "source.spm").write_bytes(proto.SerializeToString())
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    return folder


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Open the 浏览器 now", "Open the 浏览器 now"),
        ("Open the 浏 now", "Open the X1 now"),
        ("The 报告 is here", "The 报告 is here"),
        ("The Tür is red", "The Tür is red"),
        ("The Tüür is red", "The X1 is red"),
        ("The Fuß is red", "The Fuß is red"),
        ("The Füße are red", "The X1 are red"),
        ("Ça is good", "ça is good"),
        ("He met Çelik today", "He met X1 today"),
    ],
)
def test_only_what_a_text_would_lose_is_hidden(quirky, text, read):
    assert read_by_model(tilmach.load_translator(quirky, device="cpu"), text) == read


def test_a_run_that_was_trained_character_by_character_is_judged_so(quirky):
    tokenizer = open_checkpoint(quirky).extended(Extension(by_character=True)).tokenizer()
    subwords = tokenizer.source.subwords
    assert subwords.unknown_characters("浏览器 Tür") == set("浏览ü")
    assert subwords.encode(["报告"]) == [[subwords.unk]]


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        (ZH_EN, "请打开浏览器", "请打开浏览器"),
        (ZH_EN, "报告说，蝙蝠会飞。", "报告说,蝙蝠会飞。"),
        (FR_EN, "Ça va ?", "ça va ?"),
        (FR_EN, "Êtes-vous sur l'Île ? Ôtez vos gants.", "êtes-vous sur l'île ? ôtez vos gants."),
        (FR_EN, "Il a vu Çelik hier.", "Il a vu X1 hier."),
    ],
)
def test_real_vocabularies_read_what_they_can(real, name, text, read):
    assert read_by_model(tilmach.load_translator(real[name], device="cpu"), text) == read


def test_no_news_sentence_that_transformers_encodes_has_a_hidden_character(real, shared_data, direction_of):
    [file] = (shared_data / "parallel" / "ntrex128").glob("*zho*")
    texts = unicodedata.normalize("NFC", gzip.decompress(file.read_bytes()).decode()).splitlines()
    direction, reference = (
        direction_of(real[ZH_EN], "zh", "en"),
        transformers.AutoTokenizer.from_pretrained(real[ZH_EN]),
    )
    clean = 0
    for text, ours, theirs in zip(texts, direction.encode_sources(texts), reference(texts).input_ids, strict=True):
        assert bool(direction.unknown_characters(text)) == (reference.unk_token_id in ours)
        if reference.unk_token_id not in theirs:
            clean += 1
            assert ours == theirs
    assert clean > 1990


def test_a_run_spells_what_such_a_vocabulary_lacks_and_hides_no_more_than_it_did(quirky, tmp_path, untuned_never_wins):
    rows = [(f"{n} 报告 浏览器" + " 浏 Tüür Ça" * (n == 0), f"Haus {n}") for n in range(8)]
    for name, pairs in ("train", rows), ("dev", [("one", "ein")]):
        (tmp_path / f"{name}.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in pairs), encoding="utf-8")
    sets = dict.fromkeys(("dev", "test"), tmp_path / "dev.tsv")
    settings = {"source": "en", "target": "de", "method": "lora", "steps": 1, "filters": False, "device": "cpu"}
    tilmach.train(tmp_path / "train.tsv", output=tmp_path / "run", model=quirky, **sets, **settings)
    reference = transformers.AutoTokenizer.from_pretrained(tilmach.export(tmp_path / "run", output=tmp_path / "hf"))
    assert reference.decode(reference(rows[0][0]).input_ids, skip_special_tokens=True) == rows[0][0]
    translator = tilmach.load_translator(tmp_path / "run", device="cpu")
    assert read_by_model(translator, "Ça is the 浏览器") == "ça is the 浏览器"
    assert read_by_model(translator, "He met Çelik today") == "He met X1 today"
