"""`hf:` and `opus:` through their real libraries, against a local folder and a local server."""

import json
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import datasets
import opustools
import pytest
from corpora import corpus, files, pairs

from tilmach.base.errors import CorpusError
from tilmach.corpus.downloads import _config_for
from tilmach.formats.pairs import PairRequest
from tilmach.text.languages import parse_language

CARD = """---
configs:
- {config_name: de-en, data_files: [{split: train, path: de.jsonl}]}
- {config_name: tr-en, data_files: [{split: train, path: train.jsonl}, {split: test, path: test.jsonl}]}
---
"""


def test_a_hub_data_set_is_read_by_its_language_pair(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    sides = {
        "de": {"de": "Tee", "en": "tea"},
        "train": {"tr": "çay", "en": "tea"},
        "test": {"tr": "tuz", "en": "salt"},
    }
    texts = {f"{name}.jsonl": json.dumps({"translation": record}) for name, record in sides.items()}
    spec = f"hf:{files(tmp_path / 'set', {'README.md': CARD, **texts})}"
    assert pairs(spec) == [("tea", "çay")]
    assert pairs(f"{spec}::test") == [("salt", "tuz")]
    assert corpus(spec).fingerprint != corpus(f"{spec}:tr-en:test").fingerprint
    with pytest.raises(CorpusError, match="it has de-en, tr-en"):
        pairs(spec, "en", "kk")
    with pytest.raises(CorpusError, match="Could not fetch"):
        pairs(f"{spec}:tr-en:dev")


@pytest.fixture
def opus(tmp_path, monkeypatch):
    """A folder served as OPUS, with one corpus in its index."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    address = f"http://127.0.0.1:{server.server_port}"

    class LocalIndex(opustools.OpusGet):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.url = f"{address}/{self.parameters['corpus']}.json?{self.url.partition('?')[2]}"

    counts = dict.fromkeys(["id", "size", "documents", "alignment_pairs", "source_tokens", "target_tokens"], 1)
    entry = {"url": f"{address}/en-tr.txt.zip", "version": "v1", **counts}
    files(tmp_path, {"Books.json": json.dumps({"corpora": [entry]}), "None.json": '{"corpora": []}'})
    with zipfile.ZipFile(tmp_path / "en-tr.txt.zip", "w") as archive:
        for name, text in {"README": "", "Books.en-tr.en": "tea\n", "Books.en-tr.tr": "çay\n"}.items():
            archive.writestr(name, text)
    monkeypatch.setattr(opustools, "OpusGet", LocalIndex)
    monkeypatch.setenv("TILMACH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        yield tmp_path
        server.shutdown()


def test_an_opus_corpus_is_downloaded_once(opus):
    assert pairs("opus:Books") == [("tea", "çay")]
    (opus / "Books.json").unlink()
    assert pairs("opus:Books", "Turkish", "English") == [("çay", "tea")]


def test_a_failed_opus_download_says_so_and_keeps_nothing(opus):
    (opus / "en-tr.txt.zip").write_bytes(b"PK")
    for spec, message in {
        "opus:Books": "Could not fetch",
        "opus:None": "OPUS has no",
        "opus:a/b": "not a corpus",
    }.items():
        with pytest.raises(CorpusError, match=message):
            pairs(spec)
    assert not list((opus / "cache").iterdir())


def test_a_hub_configuration_is_for_the_wanted_country():
    def chosen(target, *configs):
        return _config_for(list(configs), "hf:a", PairRequest(parse_language("en"), parse_language(target)))

    assert chosen("pt-PT", "en-pt_BR", "en-pt", "pt_PT-en") == "pt_PT-en"
    assert chosen("pt-PT", "en-pt_BR", "en-pt") == chosen("pt", "en-pt_BR", "en-pt") == "en-pt"
    with pytest.raises(CorpusError, match="it has en-pt_BR"):
        chosen("pt-PT", "en-pt_BR", "de-en")


def test_opus_may_spell_a_country_in_lower_case(opus, monkeypatch):
    local = opustools.OpusGet

    def index(source, target, _, *more, **options):
        return local(source, target, "Books" if target == "pt_br" else "None", *more, **options)

    monkeypatch.setattr(opustools, "OpusGet", index)
    with zipfile.ZipFile(opus / "en-tr.txt.zip", "a") as archive:
        archive.writestr("Books.en-pt_br.pt_br", "chá\n")
    assert pairs("opus:Books", "en", "pt-BR") == [("tea", "chá")]
