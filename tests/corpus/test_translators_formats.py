"""TMX, XLIFF, gettext and SRT."""

import random
from itertools import accumulate, pairwise

import polib
import pytest
from corpora import file, files, pairs, skipped

from tilmach.base.errors import CorpusError


def tmx(source, prologue=""):
    variants = f'<tuv xml:lang="EN-US"><seg>{source}</seg></tuv><tuv lang="tr"><seg>çay</seg></tuv>'
    return f"{prologue}<tmx><body>\n<tu>{variants}</tu></body></tmx>"


def po(language, *entries):
    header = f'msgid ""\nmsgstr "Language: {language}\\n"\n\n'
    return header + "\n".join(f'msgid "{original}"\nmsgstr "{text}"\n' for original, text in entries)


def srt(*cues):
    return "\n".join(f"{n}\n0:00:{a:06.3f} --> 0:00:{b:06.3f}\n{text}\n" for n, (a, b, text) in enumerate(cues, 1))


def test_tmx_gives_back_inline_markup_and_its_own_entities(tmp_path):
    text = tmx(
        "<bpt>&lt;b></bpt>&drink;<ept>&lt;/b></ept> a<ph/>b<!-- c -->",
        '<!DOCTYPE tmx [<!ENTITY drink "tea">]>',
    )
    assert pairs(file(tmp_path, "a.tmx", text)) == [("<b>tea</b> a b", "çay")]


@pytest.mark.parametrize(
    ("source", "prologue", "message"),
    [
        ("&x;", '<!DOCTYPE tmx [<!ENTITY x SYSTEM "{folder}/note.txt">]>', "line 2, is not usable XML"),
        ("a &x; b", '<!DOCTYPE tmx SYSTEM "{folder}/own.dtd">', "line 2, is not usable XML"),
        ("<hi>" * 300 + "</hi>" * 300, "", "limit of 256 levels"),
        ("a & b", "", "line 2, is not usable XML"),
        (
            "&e9;",
            '<!DOCTYPE tmx [<!ENTITY e0 "tea">'
            + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
            + "]>",
            "not usable XML",
        ),
    ],
    ids=["external entity", "external DTD", "depth", "damage", "expansion"],
)
def test_xml_reaches_no_other_file_and_keeps_its_limits(tmp_path, source, prologue, message):
    files(tmp_path, {"note.txt": "private", "own.dtd": '<!ENTITY x "private">'})
    with pytest.raises(CorpusError, match=message):
        pairs(file(tmp_path, "a.tmx", tmx(source, prologue.format(folder=tmp_path.as_uri()))))


def test_xml_errors_name_the_languages_or_the_encoding(tmp_path):
    with pytest.raises(CorpusError, match="its languages: EN-US, tr"):
        pairs(file(tmp_path, "a.tmx", tmx("tea")), "en", "de")
    (tmp_path / "a.tmx").write_bytes(tmx("tea").encode("cp1254"))
    with pytest.raises(CorpusError, match=r"line 2, .*`encoding`"):
        pairs(tmp_path / "a.tmx")
    assert pairs(tmp_path / "a.tmx", "en", "tr", "cp1254") == [("tea", "çay")]


def test_xliff_1_leaves_out_drafts_and_suggestions(tmp_path):
    text = """<xliff version="1.2"><file source-language="tr" target-language="en"><body>
    <trans-unit><source>Selam <x equiv-text="%s"/></source><target>Hi %s</target></trans-unit>
    <trans-unit><source>Su</source><alt-trans><target>Water</target></alt-trans></trans-unit>
    <trans-unit><source>Tuz</source><target state="needs-review-translation">Sugar</target></trans-unit>
    <group translate="no"><trans-unit><source>ID</source><target>ID</target></trans-unit></group>
    <trans-unit><source>Bir. İki.</source>
    <seg-source><mrk mtype="seg" mid="1">Bir.</mrk> <mrk mtype="seg" mid="2">İki.</mrk></seg-source>
    <target><mrk mtype="seg" mid="1">One.</mrk> <mrk mtype="seg" mid="2">Two.</mrk></target></trans-unit>
    </body></file></xliff>"""
    path = file(tmp_path, "a.xlf", text)
    assert pairs(path) == [("Hi %s", "Selam %s"), ("One.", "Bir."), ("Two.", "İki.")]
    assert skipped(path) == {3: "empty side", 4: "fuzzy", 5: "not to be translated"}


def test_xliff_2_restores_original_data(tmp_path):
    text = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="tr"><file><unit>
    <originalData><data id="a">[b]</data><data id="z">[/b]</data><data id="n">{0}</data></originalData>
    <segment><source><pc dataRefStart="a" dataRefEnd="z">Tea</pc> <ph dataRef="n"/></source>
    <target>Çay<cp hex="0001"/></target></segment></unit></file></xliff>"""
    assert pairs(file(tmp_path, "a.xlf", text)) == [("[b]Tea[/b] {0}", "Çay\x01")]


ARABIC = """msgid ""
msgstr "Language: ar\\nPlural-Forms: nplurals=4; plural=n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : 3;\\n"

#, fuzzy
msgid "Salt"
msgstr "draft"

msgctxt "month"
msgid "May"
msgstr "two\u2028"
"lines\\n\\"here\\""

msgid "a day"
msgid_plural "%d days"
msgstr[0] "zero"
msgstr[1] "one"
msgstr[2] "two"
msgstr[3] "few"

#~ msgid "Old"
#~ msgstr "old"
"""


def test_po_and_mo_give_contexts_and_the_right_plural_forms(tmp_path):
    path = file(tmp_path, "a.po", ARABIC)
    expected = [("May", 'two lines "here"'), ("a day", "one"), ("%d days", "few")]
    expected += [("0 days", "zero"), ("2 days", "two"), ("3 days", "few")]
    assert pairs(path, "en", "ar") == expected
    assert skipped(path, "en", "ar") == {5: "fuzzy"}
    polib.pofile(str(path)).save_as_mofile(str(tmp_path / "a.mo"))
    assert sorted(pairs(tmp_path / "a.mo", "en", "ar")) == sorted(expected)
    assert pairs(tmp_path, "en", "ar") == expected
    (tmp_path / "a.mo").write_bytes((tmp_path / "a.mo").read_bytes()[:-5])
    with pytest.raises(CorpusError, match="not a complete MO"):
        pairs(tmp_path / "a.mo", "en", "ar")


@pytest.mark.parametrize(("ending", "line"), [('msgid "a"\nmsgstr "cut', 5), ('msgid "a"', 4), ('msgid "a "b" c"', 4)])
def test_a_damaged_po_names_the_line(tmp_path, ending, line):
    with pytest.raises(CorpusError, match=f"line {line}, is not valid PO"):
        pairs(file(tmp_path, "a.po", po("tr") + ending))


def test_a_locale_tree_gives_the_wanted_language_in_any_direction(tmp_path):
    english = "Would you like another cup of tea with your breakfast?"
    tree = {"en": "", "pt": "chá", "pt_BR": "chá!", "sr": "чај", "sr_Latn": "čaj", "tr": "çay"}
    files(tmp_path, {f"app/{tag}/LC_MESSAGES/django.po": po("", (english, text)) for tag, text in tree.items()})
    files(tmp_path, {"other/sr.po": po("", ("Salt", "со")), "messages.po": po("", ("Salt", "unknown"))})
    assert pairs(tmp_path, "en", "pt") == [(english, "chá")]
    assert pairs(tmp_path, "sr@latin", "English") == [("čaj", english)]
    assert pairs(tmp_path, "tr", "pt-BR") == [("çay", "chá!")]
    with pytest.raises(CorpusError, match="no corpus files"):
        pairs(tmp_path, "kk", "tr")


def test_msgids_need_not_be_english(tmp_path):
    german = "Möchten Sie noch eine Tasse Tee zum Frühstück?"
    assert pairs(file(tmp_path, "a.po", po("tr", (german, "çay"))), "de", "tr") == [(german, "çay")]


def test_subtitles_are_matched_by_time_and_not_by_number(tmp_path):
    english = srt((1, 3, "One"), (4, 6, "A long"), (6, 8, "sentence"), (9, 10, "[music]"), (12, 14, "42"))
    turkish = srt((1.2, 3.1, "Bir"), (4.1, 8, "Uzun\nbir cümle"), (12, 14, "42"))
    files(tmp_path, {"film.en.srt": english, "film.tr.srt": turkish})
    assert pairs(tmp_path / "film") == [("One", "Bir"), ("A long sentence", "Uzun bir cümle"), ("42", "42")]
    assert skipped(tmp_path) == {14: "no cue at the same time"}


@pytest.mark.parametrize(
    ("turkish", "message"),
    [
        (srt((2.5, 4.5, "Bir"), (5.5, 7.5, "İki")), "same version"),
        (srt((1, 3, "Bir")) + "\n2\n0:00:4x --> 0:00:06", "line 6"),
    ],
)
def test_subtitles_that_are_out_of_step_or_damaged_are_refused(tmp_path, turkish, message):
    files(tmp_path, {"film.en.srt": srt((1, 3, "One"), (4, 6, "Two")), "film.tr.srt": turkish})
    with pytest.raises(CorpusError, match=message):
        pairs(tmp_path / "film")


@pytest.mark.parametrize("lag", [0, 0.4, -3, 9])
def test_subtitles_with_a_steady_lag_and_loose_timing_are_matched(tmp_path, lag):
    rng = random.Random(0)
    times = list(accumulate((rng.uniform(1, 3.5) for _ in range(18)), initial=4))
    english = [(start, end, str(n)) for n, (start, end) in enumerate(pairwise(times))]
    turkish = [(start + lag + rng.uniform(-0.15, 0.15), end + lag, text) for start, end, text in english[1:]]
    files(tmp_path, {"film.en.srt": srt(*english), "film.tr.srt": srt(*turkish)})
    assert pairs(tmp_path / "film") == [(text, text) for *_, text in turkish]
