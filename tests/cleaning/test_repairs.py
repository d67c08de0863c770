"""Escapes, unprintable characters and mis-decoded text, and the letters that must not be taken for them."""

import pytest

from tilmach.corpus.corpus import Pair
from tilmach.corpus.repairs import Repairer
from tilmach.corpus.settings import CleaningSettings


def misdecoded_texts(texts):
    pairs = [Pair("water", text, "f", line) for line, text in enumerate(texts)]
    return Repairer(CleaningSettings(), pairs).repair(pairs).verdicts


def repaired(*texts):
    pairs = [Pair(source, target, "f", line) for line, (source, target) in enumerate(texts)]
    return [pair[:2] for pair in Repairer(CleaningSettings(), pairs).repair(pairs).pairs]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("L&apos;eau &quot;pure&quot;", 'L\'eau "pure"'),
        ("L&#39;&eacute;t&#xE9; &#91;1&#93; &ccaron;", "L'été [1] č"),
        ("L&amp;apos;eau &amp;amp; le pain", "L'eau & le pain"),
        ("ye & apos ; kw & # 39 ; a", "ye ' kw ' a"),
        ("l&#146;eau&#10;pure&shy;", "l’eau pure"),
        ("e&#769;", "é"),
        (r"l\'eau \"pure\" \u00e9 \ud83d\ude00", 'l\'eau "pure" é 😀'),
        (r"l\xe2\x80\x99\xc3\xa9t\xC3\xA9 \xf0\x9f\x98\x80", "l’été 😀"),
        ("peut @-@ être 1 @,@ 5", "peut-être 1,5"),
        ("<b>l&apos;eau &amp; &lt;sel&gt;</b>", "<b>l'eau &amp; &lt;sel&gt;</b>"),
        ("&lt;b&gt;eau&lt;/b&gt;", "<b>eau</b>"),
        ("ka\x00la\x07 \x7f mi\x1fna\ufeff\x9d", "kala mi na"),
        ("Wasser\xadfall \u200b\u200bist e\u200b\u0301\uffff", "Wasserfall ist é"),
        ("l\x92eau \x96 \x93pure\x94", "l’eau – “pure”"),
        ("\uf0b7 first point", "first point"),
    ],
)
def test_one_sides_damage_is_mended(written, meant):
    assert repaired(("water", written), (written, "water")) == [("water", meant), (meant, "water")]


@pytest.mark.parametrize(
    "text",
    [
        "laᴴ neqᶜ kʷa tʰa na³ kwa¹² ts´okat ʔaʼa ꞌi ka꞉",
        "می\u200cخواهم ශ්\u200dරී 👩\u200d🌾 a\u2060b",
        "\u200fשלום\u200e \u202babc\u202c \u2067abc\u2069 \u061c",
        "ខ្ញុំ\u200bទៅ ฉัน\u200b ᠬᠠᠷ\u180eᠠ \u0600١٢",
        "ka\uf20bna \uf1f1a ni\uf171 \U000f1900\U000f1901",
        "a\u034fb ❤\ufe0f \U00011db0 \u0ae4",
        "no\xa0break\u202f! tab\there \x1b[1mbold\x1b[0m",
        "k&a; t&ni; R&D; Tom & Jerry; a.com/?a=1&copy=2 &nosuch;",
        r"C:\users\\ufeed a\nb \ud83d C:\xe9f \x1b[0m \xff\xbf",
    ],
)
def test_letters_joiners_and_direction_marks_stay(text):
    assert repaired(("water", text)) == [("water", text)]


def test_a_private_use_word_stays_if_the_corpus_uses_it():
    pairs = [("He came.", "na \ue001 ka"), ("She came.", "\ue001 ni \ue001"), ("\ue002 Menu", "\ue002 Menü")]
    assert repaired(*pairs) == pairs


def test_an_escape_on_both_sides_stays_unless_the_corpus_was_escaped_throughout():
    both = "It&apos;s A &amp; B", "C&apos;est A &amp; B"
    assert repaired(both) == [both]
    assert repaired(("It&apos;s his", "C&apos;est l&apos;un")) == [("It's his", "C'est l'un")]
    assert repaired(both, *[("water", "l&apos;eau")] * 10)[0] == ("It's A &amp; B", "C'est A &amp; B")


SENTENCES = [
    "L'élève est à l'école.", "Über Nacht", "Bu değil.", "¿Cómo está?", "Piękny dzień", "It’s here", "Привет, мир",
    "नमस्ते दुनिया", "今天天气很好。", "مرحبا بكم", "Ye' tö ù sã̀", "Tiếng Việt",
]  # fmt: skip


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "cp1254", "cp437"])
def test_utf_8_that_was_read_in_another_encoding_is_found(encoding):
    assert len(misdecoded_texts([text.encode().decode(encoding, "replace") for text in SENTENCES])) == len(SENTENCES)


@pytest.mark.parametrize(
    "text",
    [
        "РџСЂРёРІРµС‚",
        "It‚Äôs a caf√©",
        "dzieĹ„ piÄ™kny",
        "été Ã©tÃ©",
        "ÃƒÂ©tÃƒÂ©",
        "voilÃ tout",
        "OÃ¹ est la gare ?",
        "D'OÃ¹?",
        "L’Ã©tÃ©",
        "ï»¿Bonjour",
        "c\x9cur",
        "l'\ufffdt\ufffd",
    ],
)
def test_other_damage_is_found(text):
    assert misdecoded_texts(["é", text]).keys() == {1}


def test_sound_text_that_is_valid_utf_8_by_chance_is_not_misdecoded():
    texts = [
        *SENTENCES, "„Viel Spaß“", "«\xa0CAFÉ\xa0» café\xa0»", "IRMÃ” NÃO SÃO", "JOSÉ’s NESCAFÉ®", "tã¹² Ã³ Ñ¹a Ã´ka",
        "TÃ¹ KOÃ¹",
        "Ні, Сі дії Рівне", "Ãñ Ã' Ãã", "PÄŤ MĘŻA TĚŠ", "27\xa0ºC 25 С° 500\xa0£ à\xa0£5", "l’État d’état √π",
    ]  # fmt: skip
    assert misdecoded_texts(texts) == {}
