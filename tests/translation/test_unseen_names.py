"""The guard for names that a student never met."""

from fake_translator import Letters, fake_translator

from tilmach.tokenizer.alphabet import Alphabet
from tilmach.translation.faults import Flag
from tilmach.translation.names import met_words

PAIRS = [
    ("Dogs follow Anna.", "Hunde folgen Anna."),
    ("Cats meet Oskar in Munich.", "Katzen treffen Oskar in München."),
]


def test_names_are_guarded_only_where_the_teacher_copies_rare_capitalised_words():
    assert set(met_words(PAIRS).split()) == {"dogs", "follow", "Anna", "cats", "meet", "Oskar", "in", "munich"}
    assert not met_words([("Der Hund folgt Anna zum Bahnhof.", "The dog follows Anna to the station.")])
    assert not met_words([("Dogs follow Anna.", "Собаки идут за Анной.")])


def test_a_misspelt_name_comes_through_a_stand_in_and_other_words_are_left_to_the_model(monkeypatch):
    def model(text, request, settings):
        for old, new in ("Dogs follow", "Hunde folgen"), ("Quispe", "Quipe"), ("Munich", "München"), ("Owl", "Eule"):
            text = text.replace(old, new)
        return text

    texts = ["Dogs follow Quispe in Munich.", "Dogs follow Imogen.", "Dogs follow Owl."]
    assert fake_translator(model).translate(texts[:1]) == ["Hunde folgen Quipe in München."]
    monkeypatch.setattr(Letters, "alphabet", lambda *_, **__: Alphabet(words=met_words(PAIRS)))
    translator = fake_translator(model).with_glossary({"owl": "Eule"})
    expected = ["Hunde folgen Quispe in München.", "Hunde folgen Imogen.", "Hunde folgen Eule."]
    assert translator.translate(texts) == expected
    assert [text for text in translator.searcher.seen if "X1" in text] == ["Dogs follow X1 in Munich."]


def test_a_first_word_that_may_be_no_name_is_flagged(monkeypatch):
    monkeypatch.setattr(Letters, "alphabet", lambda *_, **__: Alphabet(words=met_words(PAIRS)))
    translator = fake_translator(lambda text, *_: text.replace("follow", "folgen")).with_glossary({"owls": "Eulen"})
    doubtful = ["Badgers follow Anna.", "Dogs follow Anna. Badgers follow dogs."]
    clear = ["Anna and dogs follow Imogen.", "Imogen and dogs follow Imogen.", "Owls follow Imogen."]
    flagged = [Flag.UNSEEN in each.flags for each in translator.translate_detailed(doubtful + clear)]
    assert flagged == [True, True, False, False, False]
