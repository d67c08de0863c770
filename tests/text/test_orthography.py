"""The sentences are model-written, in the manner of real orthographies."""

from collections import Counter

import pytest

from tilmach.text.languages import parse_language
from tilmach.text.orthography import script_of, word_punctuation


@pytest.mark.parametrize(
    ("text", "translation", "marks"),
    [
        ("Ye' shka ù ska. Be' ie'pa sué?", "Voy a casa. ¿Los ves?", "'"),
        ("Ye’ shka, be’ tso.", "I'm off, you're here.", "’"),
        ("'iki t+ri p+kaxeiya m+k+.", "Estos niños no lo ven.", "'+"),
        ("ts´okat ja´a", "la casa", "´"),
        ("Ka:ya o:ta: wa!", "Dijo: ¡ven!", ":"),
        ("ǁKhoe !gâi tsēs #oa", "Good day", "!#"),
        ("He said 'no' to John's dog, and 'don't go' too.", "Er sagte Nein.", ""),
        ("Hij zei: ‘We weten het niet.", "He said we do not know.", ""),
        ("Mówią ’to koniec’.", "They say it is over.", ""),
        ("L'eau d'ici, c'est bon !", "The water here is good.", ""),
        ("Ankara'da mı?", "In Ankara.", ""),
        ("Press Ctrl+C and/or ~Save", "Strg+C und/oder ~Speichern", ""),
        ("Note: 2 + 2 = 4, so 5% wins—always…", "Vier.", ""),
        ("ሰላም፡ነው፡ዛሬ።", "Hello today.", ""),
        ("你好:再见!谢谢", "Hello.", ""),
    ],
)
def test_marks_that_are_letters_are_told_from_punctuation(text, translation, marks):
    assert word_punctuation([(text, translation)] * 10) == marks


def test_a_stray_mark_is_no_letter():
    assert not word_punctuation([("the dogs' bowl", "der Napf")] * 8 + [("a dog", "ein Hund")] * 1000)


@pytest.mark.parametrize(
    ("language", "text", "script"),
    [
        ("bzd", "Ye' shka kʷa", "Latn"),
        ("qaa", "ᱥᱟᱱᱛᱟᱲᱤ ok", "Olck"),
        ("qaa", "123", "Zyyy"),
        ("tt", "Xäyerle kön", "Latn"),
        ("tt-Cyrl", "Xäyerle kön", "Cyrl"),
        ("zh", "打开 LibreOffice", "Hans"),
        ("ja", "ひらがな", "Jpan"),
    ],
)
def test_the_script_is_the_texts_own_unless_it_was_stated(language, text, script):
    assert script_of(parse_language(language), Counter(text)) == script
