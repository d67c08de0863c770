import re

import polib
import pytest
from fake_translator import fake_translator

from tilmach import Flag, translate


def romanian(text, *_):
    def inflected(found):
        return f"{found[1]} " + ("fișier" if found[1] == "1" else "fișiere" if int(found[1]) < 20 else "de fișiere")

    return re.sub(r"(\d+) files?", inflected, text).replace("No files", "Nimic").replace("X1 files", "X1 fișiere")


def test_each_form_of_a_catalogue_is_translated_with_its_own_number(tmp_path):
    (path := tmp_path / "a.pot").write_text('msgid "%d file"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n')
    translate(fake_translator(romanian, target="ro"), path, output=tmp_path / "ro.po")
    assert polib.pofile(tmp_path / "ro.po")[0].msgstr_plural == {0: "%d fișier", 1: "%d fișiere", 2: "%d de fișiere"}


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        (
            "{n, plural, offset:1 =0 {No files} one {# file} other {# files}}",
            "ro",
            "{n, plural, offset:1 =0 {Nimic} one {# fișier} few {# fișiere} other {# de fișiere}}",
        ),
        (
            "{g, select, a {{n, plural, one {{n} file} other {{n} files}}} other {No files}}",
            "ro",
            "{g, select, a {{n, plural, one {{n} fișier} few {{n} fișiere} other {{n} de fișiere}}} other {Nimic}}",
        ),
        ("{n, plural, one {# file} other {# files}}", "id", "{n, plural, other {# fișiere}}"),
        ("{n, plural, one {No files}", "ro", "{n, plural, one {Nimic}"),
    ],
)
def test_an_icu_message_gets_the_targets_branches(text, target, expected):
    assert fake_translator(romanian, target=target).translate([text]) == [expected]


def test_a_form_whose_number_is_lost_is_translated_with_its_placeholder_and_flagged():
    translator = fake_translator(lambda text, *_: text.replace("3", "trei").upper(), target="ro")
    (found,) = translator.translate_detailed(["{n, plural, one {# day} other {# days}}"])
    assert (found.text, found.flags) == ("{n, plural, one {# DAY} few {# DAYS} other {# DAYS}}", {Flag.PLURAL})


@pytest.mark.parametrize(
    ("singular", "flags"), [("X1 zi", set()), ("o zi X1", {Flag.PLURAL}), ("X1 zile", {Flag.PLURAL})]
)
def test_a_singular_is_flagged_unless_its_placeholder_takes_the_place_of_the_word_for_one(singular, flags):
    def model(text, *_):
        return {"1 day": "o zi", "X1 day": singular}.get(text, text.replace("days", "zile"))

    (found,) = fake_translator(model, target="ro").translate_detailed(["{n, plural, one {# day} other {# days}}"])
    assert found.flags == flags
