"""New codes, letters and subwords, on every family."""

import gzip
import pickle
import unicodedata

import pytest
import standins
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from standin_tokenizers import ENGLISH, OTHERS, write_json, xlm_roberta_pieces

from tilmach.base.errors import LanguageError
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.checkpoints.planning import plan_extension
from tilmach.text.languages import parse_language
from tilmach.tokenizer import language_codes
from tilmach.tokenizer.extension import Extension
from tilmach.tokenizer.relatives import closest_code
from tilmach.translation.pairs import encode_pairs

EN, DE, CV = map(parse_language, ("en", "de", "cv"))
# Model-written.
CHUVASH = [
    ("Good day, ñandú!", "Ырӑ кун пултӑр!"),
    ("I speak Chuvash at work.", "Эпӗ ӗҫ ҫинче чӑвашла калаҫатӑп."),
    ("The child is at home.", "Ача кил\u200cте, пӳртре."),
] * 30


def plan(checkpoint, pairs, source=EN, target=CV, **options):
    return plan_extension(checkpoint, [(source, target, iter(pairs))], **options)


def added(extension, kind="character"):
    return {piece.text for piece in extension.pieces if piece.kind == kind}


def test_subwords_are_learned_only_from_words_that_the_old_vocabulary_can_hardly_spell(standin):
    assert added(plan(open_checkpoint(standin("t5")), CHUVASH), "subword") == {"▁ӗҫ"}


@pytest.mark.parametrize("family", standins.FAMILIES)
def test_a_new_language_is_spelt_whole_and_old_text_as_before(family, standin):
    base = open_checkpoint(standin(family))
    extension = plan(base, CHUVASH)
    assert extension == plan(base, CHUVASH) == Extension.model_validate_json(extension.model_dump_json())
    assert bool(extension) == bool(extension.notes()) == bool(added(extension, "subword")) == (family != "bart")
    grown = base.extended(extension)
    assert (grown.name, grown.fingerprint) == (base.name, base.fingerprint)

    direction = pickle.loads(pickle.dumps(grown.tokenizer().direction(EN, CV)))
    sources, targets = zip(*CHUVASH[:3], strict=True)
    assert direction.decode(direction.encode_targets(targets)) == list(targets)
    assert direction.source_subwords.decode(direction.source_subwords.encode(sources)) == list(sources)
    assert not direction.unknown_characters("ӲӐ", target=True)
    assert len(direction.target_pieces()) == grown.spec.output_size
    assert not {piece.row for piece in extension.pieces_of("target")} & set(direction.banned)
    assert family == "marian-separate" or {code.row for code in extension.codes} <= set(direction.banned)

    old, new = base.tokenizer().direction(EN, DE), grown.tokenizer().direction(EN, DE)
    assert new.encode_sources(ENGLISH) == old.encode_sources(ENGLISH)
    assert new.encode_targets(OTHERS[:5]) == old.encode_targets(OTHERS[:5])
    assert (new.fingerprint == old.fingerprint) == (family == "bart")
    untuned = base.extended(extension.codes_only()).tokenizer().direction(EN, CV)
    assert (untuned.source_frame, untuned.prefix) == (direction.source_frame, direction.prefix)


@pytest.mark.parametrize("family", standins.FAMILIES)
def test_new_rows_are_a_distinct_and_quiet_tail(family, standin):
    base = open_checkpoint(standin(family))
    grown = base.extended(plan(base, CHUVASH))
    old, new, rounded = base.load_model(), grown.load_model(), grown.load_model(torch.bfloat16)
    assert new.spec == grown.spec
    assert grown.added_rows.keys() == dict(new.named_parameters(recurse=False)).keys()
    for name, count in grown.added_rows.items():
        before, after = old.get_parameter(name), new.get_parameter(name)
        assert torch.equal(after[: len(after) - count], before)
        assert len(after.unique(dim=0)) == len(before.unique(dim=0)) + count
        torch.testing.assert_close(rounded.get_parameter(name).float(), after, atol=0.03, rtol=0.02)
    states = torch.randn(200, new.spec.width, generator=torch.Generator().manual_seed(0))
    logits = torch.nn.functional.linear(states, new.output_matrix, new.logits_bias)
    assert logits.argmax(1).max() < old.spec.output_size


def test_a_corpus_that_needs_nothing_gets_nothing(standin):
    base = open_checkpoint(standin("nllb"))
    extension = plan(base, zip(ENGLISH, OTHERS, strict=True), target=DE)
    assert not extension
    assert base.extended(extension) is base


def test_characters_are_counted_outside_placeholders(standin):
    base = open_checkpoint(standin("t5"))
    pairs = [("Añil {añil}", "Añil {añil}"), ("5 euros", "5 € µm²")]
    found = {piece.text: (piece.kind, piece.count) for piece in plan(base, pairs, target=DE).pieces}
    lacking = {"ñ": ("character", 2), "Ñ": ("character", 0), "€": ("character", 1)}
    assert found == lacking | {"µ": ("kept", 1), "²": ("kept", 1)}
    assert not plan(base, pairs, target=DE, letters=False)


@pytest.mark.parametrize("family", ["t5", "m2m100", "marian"])
@settings(derandomize=True, deadline=None, max_examples=40)
@given(pairs=st.lists(st.tuples(*[st.text("aü ӗҖ東🙂€«²｛ŉ%s\u200c\u200d\u0301", max_size=6)] * 2), max_size=5))
def test_no_planned_pair_has_an_unknown_token(family, standin, pairs):
    pairs = [tuple(unicodedata.normalize("NFC", text) for text in pair) for pair in pairs]
    pairs += [(source, source) for source, _ in pairs]
    base = open_checkpoint(standin(family))
    direction = base.extended(plan(base, pairs)).tokenizer().direction(EN, CV)
    sources, targets = encode_pairs(direction, [pair[0] for pair in pairs], [pair[1] for pair in pairs])
    assert not any(direction.source_subwords.unk in ids for ids in sources + targets)


@pytest.mark.parametrize(
    ("language", "codes", "expected"),
    [
        ("tt", language_codes.MBART_50, "kk_KZ"),
        ("tt-Latn", language_codes.MBART_50, "tr_TR"),
        ("be", language_codes.MBART_25, "ru_RU"),
        ("ce", language_codes.MBART_50, "ru_RU"),
        ("tt", language_codes.M2M100, "ba"),
        ("gag", language_codes.NLLB, "tur_Latn"),
        ("qaa", language_codes.NLLB, "eng_Latn"),
    ],
)
def test_a_code_starts_from_a_relative(language, codes, expected):
    assert closest_code(parse_language(language), codes) == expected


@pytest.mark.parametrize("family", ["mbart-50", "nllb", "m2m100", "marian-multi", "madlad"])
def test_any_language_gets_one_code_like_the_one_asked_for(family, standin):
    base = open_checkpoint(standin(family))
    languages = list(map(parse_language, ["cv", "qaa", "udm-Latn", "Chuvash"]))
    extension = plan_extension(base, [(EN, language, []) for language in languages], like=DE)
    assert [parse_language(code.like).code for code in extension.codes] == ["de"] * 3
    directions = [base.extended(extension).tokenizer().direction(EN, language) for language in languages]
    assert len({direction.fingerprint for direction in directions}) == 3
    with pytest.raises(LanguageError, match="`like`"):
        plan(base, [], like=parse_language("udm"))


def test_a_single_pair_model_takes_only_the_languages_it_was_extended_for(standin):
    base = open_checkpoint(standin("marian"))
    tokenizer = base.extended(plan(base, [], CV, EN)).tokenizer()
    assert tokenizer.direction(CV, EN).target == EN
    with pytest.raises(LanguageError, match="only into German"):
        tokenizer.direction(EN, CV)


@pytest.fixture(scope="module")
def real_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mbart")
    (folder / "sentencepiece.bpe.model").symlink_to(xlm_roberta_pieces())
    write_json(folder / "config.json", standins.CONFIGS["mbart-50"] | {"vocab_size": 250_054})
    return {"mbart": open_checkpoint(folder), "t5": open_checkpoint("google-t5/t5-small")}


@pytest.mark.parametrize("model", ["mbart", "t5"])
@pytest.mark.parametrize(
    "corpus",
    [
        "mediawiki-ru-tt",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("software-kk-ru", "software-en-gu", "samanantar-en-gu", "tatoeba-tr-en")
        ),
    ],
)
def test_every_real_training_sentence_survives(model, corpus, shared_data, real_models):
    codes, base = corpus.split("-")[1:], real_models[model]
    files = [shared_data / "parallel" / corpus / f"train.{code}.gz" for code in codes]
    texts = [unicodedata.normalize("NFC", gzip.decompress(file.read_bytes()).decode()) for file in files]
    sides = [text.removesuffix("\n").split("\n") for text in texts]
    pairs, languages = list(zip(*sides, strict=True)), list(map(parse_language, codes))
    extension = plan(base, pairs, *languages)
    direction = base.extended(extension).tokenizer().direction(*languages)
    subwords, texts = direction.target_subwords, [" ".join(text.split()) for side in sides for text in side]
    encoded = subwords.encode(texts)
    assert subwords.decode(encoded) == texts
    counts = {kind: len(added(extension, kind)) for kind in ("character", "kept", "joiner", "subword")}
    print(model, corpus, counts, f"{sum(map(len, encoded)) / len(pairs):.1f} tokens a pair")


def test_words_with_a_letter_that_the_normaliser_splits_are_cut_as_the_model_knows_them(real_models):
    base, text = real_models["mbart"], "น้ำดื่ม ทำงาน สำหรับ նաև"
    grown = base.extended(plan(base, [("water", text)] * 20))
    old, new = (each.tokenizer().target.subwords for each in (base, grown))
    assert new.decode(new.encode([text])) == [text] != old.decode(old.encode([text]))
    assert len(new.encode([text])[0]) == len(old.encode([text])[0])
