"""The corpus defines the alphabet. The words are model-written, in the manner of real orthographies."""

import gzip
import logging
import random
import unicodedata

import pytest
import standins
from hypothesis import given, settings
from hypothesis import strategies as st

import tilmach
from tilmach.base.errors import InputError
from tilmach.base.progress import log
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.search.settings import SearchSettings
from tilmach.tasks.examples import split_words
from tilmach.text.languages import parse_language
from tilmach.training import round_trip, samples
from tilmach.training.recipe import Recipe
from tilmach.training.starting_point import plan_for
from tilmach.translation.alphabet import unsafe_characters
from tilmach.translation.layout import lay_out
from tilmach.translation.pairs import protect_pair
from tilmach.translation.translator import Translator

WORDS = {"one": "laᴴ", "two": "neqᶜ", "red": "kʷa", "green": "ts´okat", "dog": "na³", "book": "kwa¹²", "man": "ye'"}
WORDS |= {"house": "tʼa’a", "old": "«tʰa…»", "blue": "น้ำ\u200bև"}
_chance = random.Random(0)
_ROWS = sorted({tuple(_chance.choices(list(WORDS), k=4)) for _ in range(150)})
PAIRS = [(" ".join(row), " ".join(WORDS[word] for word in row)) for row in _ROWS]
QUICK = {"source": "en", "target": "ctp", "method": "lora", "steps": 1, "beam": 1, "filters": False, "device": "cpu"}


def planned(model, pairs, source="en", target="ctp", **settings):
    base, languages = open_checkpoint(model), (parse_language(source), parse_language(target))
    extension = plan_for(base, [(*languages, pairs)], Recipe(source=source, target=target, **settings))
    return extension, base.extended(extension).tokenizer().direction(*languages)


def turned(pairs):
    return [pair[::-1] for pair in pairs]


def shown(direction, text):
    """What the translator gives the model for a text of one sentence."""
    layout = lay_out(text, direction.source, unsafe_characters(direction, text))
    [ids] = direction.encode_sources([part.for_model() for part in layout if not isinstance(part, str)])
    head, tail = direction.source_frame
    return direction.source_subwords.decode([ids[len(head) : -len(tail)]])[0]


@pytest.fixture
def train(standin, tmp_path, untuned_never_wins):
    def run(pairs, held_out=(("one", "ye'"),), **settings):
        for name, rows in ("train", pairs), ("dev", held_out):
            (tmp_path / f"{name}.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in rows), encoding="utf-8")
        sets = dict.fromkeys(("dev", "test"), tmp_path / "dev.tsv")
        tilmach.train(
            tmp_path / "train.tsv", output=tmp_path / "run", **{"model": standin("t5")} | QUICK | sets | settings
        )
        return tilmach.load_translator(tmp_path / "run", device="cpu")

    return run


@pytest.fixture
def messages(monkeypatch, caplog):
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    monkeypatch.setattr(log, "propagate", False)
    caplog.set_level(logging.INFO, log.name)
    return caplog


@pytest.mark.parametrize("family", standins.FAMILIES)
def test_every_sentence_is_trained_on_as_written_and_no_learned_letter_is_hidden(family, standin):
    extension, direction = planned(standin(family), PAIRS)
    targets = [target for _, target in PAIRS]
    assert [protect_pair(direction, *pair) for pair in PAIRS] == PAIRS
    assert direction.decode(direction.encode_targets(targets)) == targets
    assert (extension.round_trip.sentences, extension.round_trip.changed) == (2 * len(PAIRS), 0)
    _, back = planned(standin(family), turned(PAIRS), "ctp", "en")
    assert [shown(back, text) for text in targets] == targets


@pytest.mark.parametrize("family", ["t5", "nllb", "marian", "bart", "madlad"])
def test_checking_each_word_once_finds_every_sentence_that_changes(family, standin):
    subwords, draw = open_checkpoint(standin(family)).tokenizer().target.subwords, random.Random(0)
    parts = [*"a  ß\u0301\u00a0\t´²…中🙂▁\u200b", " ", " ", "Mann", "<0x41>", "<unk>"]
    texts = ["".join(draw.choices(parts, k=draw.randint(1, 5))) for _ in range(2000)]
    suspects = round_trip._with_changed_words(subwords, texts)
    assert list(round_trip._changed(subwords, suspects)) == list(round_trip._changed(subwords, texts))
    assert 0 < len(suspects) < len(texts)


@pytest.mark.parametrize("family", ["t5", "m2m100", "marian-separate"])
@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="▁\0\x1c\x1d\x1e\x1f\v\x85")), max_size=4))
def test_any_text_comes_back(family, standin, texts):
    texts = [" ".join(unicodedata.normalize("NFC", text).split()) for text in texts]
    _, direction = planned(standin(family), [(text, text) for text in texts] + PAIRS[:1])
    for subwords in direction.source_subwords, direction.target_subwords:
        assert subwords.decode(subwords.encode(texts)) == texts


def test_train_says_what_does_not_come_back(train, tmp_path, messages):
    train(PAIRS, add_letters=False)
    assert f"changes {len(PAIRS)} of {2 * len(PAIRS)} training sentences" in messages.text
    assert "ᴴ" in (report := (tmp_path / "run" / "report.md").read_text("utf-8")) and "tokenizer changes" in report


def test_synthetic_pairs_are_checked_too(train, tmp_path, messages):
    (tmp_path / "made.tsv").write_text("two men\tneqᴸ ye'\n", encoding="utf-8")
    train(PAIRS, synthetic=tmp_path / "made.tsv")
    assert f"All {2 * len(PAIRS)} training sentences" in messages.text
    assert "1 of 2 synthetic sentences" in messages.text and '"neqᴸ ye\'" becomes "neqL ye\'"' in messages.text


def test_a_letter_that_first_comes_late_in_a_large_corpus_is_learned(train, monkeypatch, tmp_path):
    monkeypatch.setattr(samples, "_SAMPLE_ROWS", 20)
    monkeypatch.setattr(samples, "_ROWS_A_CHARACTER", 12)
    direction = train([*PAIRS, *((f"tea {n}", f"tɕaᴸ {n}") for n in range(30))]).direction
    assert direction.decode(direction.encode_targets(["tɕaᴸ"])) == ["tɕaᴸ"]
    assert not unsafe_characters(direction, "tɕaᴸ", target=True)
    [row] = (line for line in (tmp_path / "run/report.md").read_text("utf-8").splitlines() if line.startswith("| ɕ"))
    assert row.endswith(f"train.tsv, line {len(PAIRS) + 1} |")


def test_what_only_tags_have_stays_protected():
    pairs = [(f"Open <b>file {n}</b> <name>", f"Deschide <b>fișierul {n}</b> <nume>") for n in range(200)]
    extension, direction = planned("google-t5/t5-small", [*pairs, ("a < b", "a sub b")], "en", "ro")
    assert shown(direction, "The value must be < 100.") == "The value must be X1 100."
    assert extension.notes() == ["Still protected, since they are rare or can be copied: < (1)."]
    assert direction.decode(direction.encode_targets([pairs[0][1]])) == [pairs[0][1]]


@pytest.mark.parametrize(
    ("pair", "count", "text", "read"),
    [
        (("an añil", "Indigo"), 9, "the Añil river", "the X1 river"),
        (("an añil", "Indigo"), 10, "the Añil river", "the Añil river"),
        (("an añil", "Indigo"), 10, "the Ñame river", "the Ñame river"),
        (("indigo", "ein Añil"), 50, "the Añil river", "the X1 river"),  # It was never read, only written.
        (("5 €", "5 Euro"), 9, "pay 7 € now", "pay 7 X1 now"),
        (("5 €", "5 Euro"), 10, "pay 7 € now", "pay 7 € now"),
        (("hi 🙂 m²", "hallo 🙂 m²"), 50, "a 🙂 and m² too", "a X1 and X2 too"),
        (("hi 🙂 m²", "hallo 🙂 m²"), 100, "a 🙂 and m² too", "a 🙂 and m² too"),
        (("«hi»", "hallo"), 9, "say «no»", 'say "no"'),
        (("«hi»", "hallo"), 10, "say «no»", "say «no»"),
        (("na³", "Hund"), 10, "the na³ and 10⁴ too", "the na³ and X1 too"),
    ],
)
def test_a_character_is_shown_once_training_has_shown_it_enough(standin, pair, count, text, read):
    assert shown(planned(standin("t5"), [pair] * count, "en", "de")[1], text) == read


def test_a_rare_letter_is_hidden_in_training_as_it_is_in_use(standin):
    pairs = [("indigo", "ein Añil")] * 20 + [("see Añil", "sieh Añil")]
    assert protect_pair(planned(standin("t5"), pairs, "en", "de")[1], *pairs[-1]) == ("see X1", "sieh X1")


def test_a_model_from_scratch_has_its_script_and_protects_what_it_never_saw(train):
    pairs = [(f"<b>{source}</b>", f"<b>{target}</b>") for target, source in PAIRS]
    direction = train(pairs, [("ye'", "one")], model="scratch", method="full", source="ctp", target="en").direction
    assert direction.source.script == "Latn"
    assert shown(direction, "na³ kwa¹² < laᴴ") == "na³ kwa¹² X1 laᴴ"


def test_the_script_chooses_the_new_code_and_its_relative(standin):
    extension, direction = planned(standin("nllb"), [("house", "пӳрт")], target="qaa")
    assert [(code.token, code.like) for code in extension.codes] == [("qaa_Cyrl", "rus_Cyrl")]
    assert (direction.target.script, direction.target.tag) == ("Cyrl", "qaa")


@pytest.mark.parametrize(("setting", "marks"), [(None, "'´"), ("", ""), ("+ '", "'+")])
def test_word_punctuation_is_kept_in_the_run_and_its_export(train, tmp_path, setting, marks):
    assert train(PAIRS, word_punctuation=setting).direction.target.word_punctuation == marks
    direction = tilmach.load_translator(tilmach.export(tmp_path / "run", output=tmp_path / "hf")).direction
    assert (direction.target.word_punctuation, direction.source.word_punctuation) == (marks, "")
    assert not unsafe_characters(direction, "na³", target=True) and unsafe_characters(direction, "na³") == {"³"}


def test_word_punctuation_takes_only_marks(train):
    with pytest.raises(InputError, match="'a' is no punctuation"):
        train(PAIRS, word_punctuation="'a")


def test_no_bribri_word_is_cut_at_its_apostrophe(shared_data, standin):
    def side(name):
        file = shared_data / "parallel" / "americasnlp-es-bzd" / f"{name}.gz"
        return unicodedata.normalize("NFC", gzip.decompress(file.read_bytes()).decode()).splitlines()

    extension, direction = planned(
        standin("nllb"), list(zip(side("train.es"), side("train.bzd"), strict=True)), "es", "bzd"
    )
    assert (extension.codes[0].token, extension.round_trip.changed) == ("bzd_Latn", 0)
    assert (direction.source.word_punctuation, direction.target.word_punctuation) == ("", "'")
    for text in side("dev.bzd"):
        assert not any(text[a:b] == "'" and text[a - 1 : a].isalpha() for a, b in split_words(text, direction.target))


def test_dev_test_and_later_text_are_normalised_as_the_training_text_was(train, tmp_path):
    pairs = [(f"İKİ “Işık” {n}", f"Two Lights {n}") for n in range(20)]
    cleaning = {"lowercase": True, "normalize_punctuation": True}
    translator = train(pairs, [("IŞIK — %S {Name}", "A LIGHT … {Name}")], source="tr", target="en", cleaning=cleaning)
    texts = {name: (tmp_path / "run" / f"test.tr-en.{name}.txt").read_text("utf-8") for name in ("source", "reference")}
    assert texts == {"source": "ışık - %S {Name}\n", "reference": "a light ... {Name}\n"}
    exported = tilmach.load_translator(tilmach.export(tmp_path / "run", output=tmp_path / "hf"))
    assert "lower-case its input" in (tmp_path / "hf" / "README.md").read_text("utf-8")
    for direction in translator.direction, exported.direction:
        assert shown(direction, "«IŞIK» {Name} İKİ Añil ÑU Ve") == '"ışık" X1 iki X2 X3 ve'
        assert direction.decode(direction.target_subwords.encode(["The X1 “Lights”"])) == ['the X1 "lights"']
    assert translator.score(["İKİ"], ["Two"]) == translator.score(["iki"], ["two"])


def test_a_run_from_an_export_keeps_what_the_export_learned(train, tmp_path):
    turned_round = {"source": "ctp", "target": "en", "held_out": [("ye'", "one")]}
    train([*turned(PAIRS), ("ña", "no")], **turned_round)
    export = tilmach.export(tmp_path / "run", output=tmp_path / "hf")
    (tmp_path / "run").rename(tmp_path / "first")
    direction = train([("kʷa laᴴ", "red one")], model=export, **turned_round).direction
    assert shown(direction, "na³ ña laᴴ") == "na³ X1 laᴴ"
    assert RunFolder(tmp_path / "run").read_manifest().format_version == 2


def test_a_run_that_learned_capitals_is_shown_them(standin):
    glosses = [(source.upper(), target) for source, target in PAIRS]
    for pairs, expected in (glosses, "ONE RED DOG"), (PAIRS, "One red dog"):
        direction = planned(standin("t5"), pairs)[1]
        [request], _ = next(Translator(None, direction).plan(["ONE RED DOG"], SearchSettings()))
        assert [request.source] == direction.encode_sources([expected])
