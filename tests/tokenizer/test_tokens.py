"""Token ids against transformers', and what no text may ever become."""

import gzip
import json
import pickle
import shutil
import unicodedata

import pytest
import standin_tokenizers
import standins
from hypothesis import given, settings
from hypothesis import strategies as st

from tilmach.checkpoints.checkpoint import open_checkpoint

TEXTS = [
    "A man in a blue shirt is reading.",
    "Zwei Kinder spielen, während die Mutter „Grüße“ liest!",
    "  spaces   before,\tbetween\u00a0and after ",
    "İki ışık açık; Astăzi și mâine. Привет, как дела? Җ Ӑ",
    "ગુજરાતી ભાષા 中文，没有空格。 می\u200cخواهم 🙂🙂 x",
    "№ 5: ｆｕｌｌ width, m² ﬁne… 3.14 %(name)s {0} <b>bold</b> https://example.org/a?b=1",
    "",
]
CODES = {"mbart": ("en_XX", "de_DE"), "nllb": ("eng_Latn", "deu_Latn"), "m2m100": ("en", "de")}
SOURCE_TEXT = dict.fromkeys(["t5", "flan-t5", "mt5"], "translate English to German: ")
SOURCE_TEXT |= {"madlad": "<2de> ", "marian-multi": ">>deu<< "}
SPECIAL_LOOKING = "</s> <s> <pad> <unk> <mask> <extra_id_0> de_DE deu_Latn __de__ >>deu<< <2de> <2translate>"


def reference_tokenizer(folder, family):
    from transformers import AutoTokenizer

    codes = CODES.get(family.split("-")[0], ())
    return AutoTokenizer.from_pretrained(folder, **dict(zip(("src_lang", "tgt_lang"), codes, strict=False)))


def assert_same_ids(direction, folder, family, texts=TEXTS):
    reference = reference_tokenizer(folder, family)
    sources = [SOURCE_TEXT.get(family, "") + text for text in texts]
    assert direction.encode_sources(texts) == reference(sources).input_ids
    labels = reference(text_target=texts).input_ids
    # mBART's decoder starts from the last label, and every other from the config's start token.
    start = open_checkpoint(folder).config["decoder_start_token_id"]
    expected = [[ids[-1] if family.startswith("mbart") else start, *ids] for ids in labels]
    assert direction.encode_targets(texts) == expected


def texts_for(family):
    if family == "madlad":
        # transformers gives an unknown letter id 2 in every T5, and in MADLAD that is the end token.
        return [*TEXTS[:3], "İki ışık açık; Astăzi și mâine. Привет, как дела?", *TEXTS[5:]]
    # transformers' NLLB keeps a trailing space that SentencePiece, which made its training data, drops.
    return [text.strip() for text in TEXTS] if family == "nllb" else TEXTS


@pytest.mark.filterwarnings("ignore:Recommended")
@pytest.mark.parametrize("family", standins.FAMILIES)
def test_ids_equal_transformers(family, standin, direction_of):
    assert_same_ids(direction_of(standin(family)), standin(family), family, texts_for(family))


@pytest.mark.filterwarnings("ignore:Recommended")
@pytest.mark.parametrize("family", standins.FAMILIES)
def test_a_tokenizer_saved_by_transformers_5_gives_the_same_ids(family, standin, direction_of, tmp_path):
    reference_tokenizer(standin(family), family).save_pretrained(tmp_path)
    shutil.copy(standin(family) / "config.json", tmp_path)
    saved, original = direction_of(tmp_path), direction_of(standin(family))
    texts = [*TEXTS, SPECIAL_LOOKING]
    assert saved.encode_sources(texts) == original.encode_sources(texts)
    assert saved.encode_targets(texts) == original.encode_targets(texts)
    assert saved.banned == original.banned


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("google-t5/t5-small", "t5"),
        ("google/flan-t5-small", "t5"),
        pytest.param("facebook/bart-large-cnn", "bart", marks=pytest.mark.slow),
    ],
)
def test_real_ids_equal_transformers(name, family, hub_folder, direction_of):
    assert_same_ids(direction_of(name), hub_folder(name), family)


@pytest.fixture(scope="module")
def real_mbart(tmp_path_factory):
    def folder(family):
        path = tmp_path_factory.mktemp(family)
        shutil.copy(standin_tokenizers.xlm_roberta_pieces(), path)
        rows = 250_027 if family == "mbart-cc25" else 250_054
        (path / "config.json").write_text(json.dumps(standins.CONFIGS[family] | {"vocab_size": rows}))
        return path

    return folder


def test_real_mbart_tokenizer_gives_the_published_ids(real_mbart, direction_of):
    cc25 = direction_of(real_mbart("mbart-cc25"), "en", "Gujarati")
    assert cc25.encode_sources(["Hello, my dog is cute"]) == [[35378, 4, 759, 10269, 83, 99942, 2, 250004]]
    assert cc25.prefix == (250009,)
    assert cc25.banned == (0, 1, 3, *range(250_001, 250_027))
    assert cc25.unknown_characters("Җир Ҙ Ҡ Ӑ ӗ ӳ Ɓ, № m² a\u200cb") == set("ҖҘҠӐӗӳƁ")
    codes = open_checkpoint(real_mbart("mbart-50")).tokenizer().codes
    assert [codes[code] for code in ("kk_KZ", "ru_RU", "tr_TR", "pl_PL")] == [250013, 250021, 250023, 250039]


@pytest.mark.parametrize("family", ["mbart-50", pytest.param("mbart-cc25", marks=pytest.mark.slow)])
def test_real_mbart_ids_equal_transformers(family, real_mbart, direction_of):
    folder = real_mbart(family)
    assert_same_ids(direction_of(folder), folder, family)


@pytest.mark.slow
def test_real_mbart_ids_equal_transformers_on_news_in_15_languages(real_mbart, direction_of, shared_data):
    paths = sorted((shared_data / "parallel" / "ntrex128").glob("*.txt.gz"))
    lines = [line for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()]
    texts = [unicodedata.normalize("NFC", line.decode()).strip() for line in lines]
    assert len(texts) == 15 * 1997
    folder = real_mbart("mbart-50")
    assert direction_of(folder).encode_sources(texts) == reference_tokenizer(folder, "mbart-50")(texts).input_ids


def test_nllb_codes_are_at_the_published_rows(standin):
    tokenizer = open_checkpoint(standin("nllb")).tokenizer()
    missing_pieces = 256_206 - len(tokenizer.target.subwords.names)
    rows = {code: row + missing_pieces for code, row in tokenizer.codes.items()}
    assert [rows[code] for code in ("eng_Latn", "tat_Cyrl", "tur_Latn")] == [256047, 256171, 256184]


@pytest.mark.parametrize("family", standins.FAMILIES)
def test_special_looking_text_stays_text(family, standin, direction_of):
    direction = direction_of(standin(family))
    [source], [target] = (
        direction.encode_sources([SPECIAL_LOOKING]),
        direction.encode_targets([SPECIAL_LOOKING]),
    )
    body = target[len(direction.prefix) : target.index(direction.eos, len(direction.prefix))]
    assert not set(body) & set(direction.banned)
    assert direction.decode([body]) == [SPECIAL_LOOKING]
    head, tail = direction.source_frame
    assert all(direction.source_subwords.names[token] for token in source[len(head) : -len(tail)])


@pytest.mark.filterwarnings("ignore:Recommended")
@pytest.mark.parametrize("family", standins.FAMILIES)
def test_banned_rows_are_the_special_and_unused_ones(family, standin, direction_of):
    direction, reference = direction_of(standin(family)), reference_tokenizer(standin(family), family)
    rows = open_checkpoint(standin(family)).spec.output_size
    pieces = direction.target_pieces()
    assert len(pieces) == rows
    assert {row for row, piece in enumerate(pieces) if not piece} == {*direction.banned, direction.eos}
    assert direction.eos == reference.eos_token_id not in direction.banned
    if family != "marian-separate":
        expected = {*reference.all_special_ids, *range(len(reference), rows)} - {direction.eos}
        assert {row for row in expected if row < rows} <= set(direction.banned)
    [ids] = direction.target_subwords.encode(["Ein Mann liest."])
    assert "".join(pieces[token] for token in ids).lstrip("▁") == "Ein▁Mann▁liest."


@pytest.mark.parametrize("family", ["mbart-cc25", "nllb", "m2m100", "marian", "bart", "mt5", "madlad"])
def test_known_characters_survive_the_round_trip(family, standin, direction_of):
    direction = direction_of(standin(family))
    subwords = direction.target_subwords

    @settings(derandomize=True, deadline=None, max_examples=40)
    @given(st.lists(st.sampled_from([*"aZ ßş<>/_ж中🙂▁", *SPECIAL_LOOKING.split()])).map("".join))
    def check(text):
        unknown = direction.unknown_characters(text, target=True)
        [ids] = subwords.encode([text])
        survives = direction.decode([ids])[0].split() == text.split()
        assert survives == (not unknown)

    check()


@pytest.mark.parametrize("family", ["mbart-50", "nllb", "t5", "madlad"])
def test_ids_by_arithmetic_equal_ids_by_name_in_any_batch_size(family, standin, direction_of):
    subwords = direction_of(standin(family)).source_subwords
    texts = [*TEXTS, SPECIAL_LOOKING]
    assert subwords.encode(texts) == subwords.encode_by_name(texts)
    assert subwords.encode(texts * 20) == subwords.encode(texts) * 20


def test_unknown_characters_are_those_of_the_side_asked_for(standin, direction_of):
    direction = direction_of(standin("marian-separate"))
    assert direction.unknown_characters("Grüße 🙂") == set("üß🙂")
    assert direction.unknown_characters("Grüße 🙂", target=True) == {"🙂"}
    assert direction_of("google-t5/t5-small").unknown_characters("{ışık} <ä>") == set("{ı}<")


def test_byte_fallback_spells_any_character(altered, direction_of):
    folder = altered("mt5", config={"vocab_size": 700})
    standin_tokenizers.train(
        folder / "spiece.model", size=600, byte_fallback=True, pad_id=0, eos_id=1, unk_id=2, bos_id=-1
    )
    direction = direction_of(folder)
    assert not direction.unknown_characters("a 🙂中")
    assert direction.decode(direction.target_subwords.encode(["a 🙂中 b"])) == ["a 🙂中 b"]


@pytest.mark.parametrize("family", ["mbart-50", "marian", "bart"])
def test_a_direction_survives_pickling(family, standin, direction_of):
    direction = direction_of(standin(family))
    copy = pickle.loads(pickle.dumps(direction))
    assert (copy.encode_sources(TEXTS), copy.fingerprint) == (
        direction.encode_sources(TEXTS),
        direction.fingerprint,
    )


def test_the_fingerprint_follows_the_ids_and_not_the_spelling_or_folder(standin, altered, direction_of):
    fingerprint = direction_of(standin("nllb")).fingerprint
    assert direction_of(altered("nllb"), "English", "deu_Latn").fingerprint == fingerprint
    assert direction_of(standin("nllb"), "en", "tr").fingerprint != fingerprint
    assert direction_of(standin("m2m100")).fingerprint != fingerprint
