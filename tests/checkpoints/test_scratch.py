"""The checkpoint that training from scratch starts from."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from standin_tokenizers import ENGLISH, OTHERS

from tilmach.base.errors import InputError
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.checkpoints.planning import plan_extension
from tilmach.checkpoints.scratch import SIZES, write_scratch_checkpoint
from tilmach.model.packed import Batch
from tilmach.text.languages import parse_language

LANGUAGES = list(map(parse_language, ["en", "cv", "pt-BR", "pt-PT", "qaa", "ca@valencia", "sh", "tl", "zh"]))
TEXTS = [*ENGLISH, *OTHERS, "می\u200cخواهم m² № ｆ 🙂 中文，没有空格。", "a\u00a0b\tc"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scratch")
    write_scratch_checkpoint(folder, LANGUAGES, iter(TEXTS), "tiny", None, 1)
    return folder


def test_it_spells_its_corpus_exactly_and_has_a_code_for_each_language(folder):
    checkpoint = open_checkpoint(folder)
    directions = [checkpoint.tokenizer().direction(LANGUAGES[0], language) for language in LANGUAGES]
    assert len({direction.prefix for direction in directions}) == len(LANGUAGES)
    assert directions[1].decode(directions[1].encode_targets(TEXTS)) == [" ".join(t.split()) for t in TEXTS]
    assert not plan_extension(checkpoint, [(*LANGUAGES[:2], zip(TEXTS, TEXTS, strict=True))])
    assert checkpoint.licence_warning is None


def test_ids_and_logits_equal_transformers(folder):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    checkpoint = open_checkpoint(folder)
    direction = checkpoint.tokenizer().direction(*LANGUAGES[:2])
    tokenizer = AutoTokenizer.from_pretrained(folder, src_lang="eng_Latn", tgt_lang="chv_Cyrl")
    assert len(tokenizer) == checkpoint.spec.vocab_size
    sources, targets = direction.encode_sources(TEXTS), direction.encode_targets(TEXTS)
    assert sources == tokenizer(TEXTS).input_ids
    assert [ids[1:] for ids in targets] == tokenizer(text_target=TEXTS).input_ids
    model = AutoModelForSeq2SeqLM.from_pretrained(folder).eval()
    expected = model(torch.tensor(sources[:1]), decoder_input_ids=torch.tensor([targets[1][:-1]])).logits[0]
    logits = checkpoint.load_model().logits(Batch.of(sources[:1], [targets[1]]))
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)


def test_the_same_seed_gives_the_same_files_which_translate_only_once_trained(folder, tmp_path):
    write_scratch_checkpoint(tmp_path, LANGUAGES, reversed(TEXTS), "tiny", None, 1)
    assert all(file.read_bytes() == (tmp_path / file.name).read_bytes() for file in folder.iterdir())
    assert not open_checkpoint(tmp_path).translates_untuned
    weights = {name: tensor + 1 for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file(weights, tmp_path / "model.safetensors")
    assert open_checkpoint(tmp_path).translates_untuned


def test_a_vocabulary_may_be_too_large_for_the_corpus_but_not_too_small(tmp_path):
    with pytest.raises(InputError, match="cannot hold"):
        write_scratch_checkpoint(tmp_path, LANGUAGES, TEXTS, "tiny", 50, 1)
    assert not list(tmp_path.iterdir())
    write_scratch_checkpoint(tmp_path, LANGUAGES, [*TEXTS, "ab" * 40_000], "tiny", 30_000, 1)
    assert open_checkpoint(tmp_path).spec.vocab_size < 3000


def test_every_size_suits_the_vector_kernels():
    assert all(n % 16 == 0 for s in SIZES.values() for n in (s.width, s.ffn_width, s.width / s.heads))
