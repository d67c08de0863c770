"""Files as other programs and people really leave them, each with its right result."""

import shutil
from pathlib import Path

import polib
import pytest
from fake_translator import fake_translator
from lxml import etree

from tilmach import InputError, translate
from tilmach.corpus.reading import open_corpus
from tilmach.text.languages import parse_language

FAULTS = Path(__file__).parents[1] / "faults"


def rows(spec, source="en", target="de", **options):
    corpus = open_corpus(str(spec), parse_language(source), parse_language(target), **options)
    return [getattr(row, "reason", None) or row[:2] for row in corpus.rows()]


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def translated(file, folder, target="de", **options):
    translate(fake_translator(target=target), file, output=(out := folder / f"out{file.suffix}"), **options)
    return out.read_text()


def catalogue(language, messages):
    entries = {"": f"Language: {language}\\n"} | messages
    return "".join(f'msgid "{msgid}"\nmsgstr "{text}"\n\n' for msgid, text in entries.items())


def test_a_reviewed_catalogue_is_not_overwritten(tmp_path):
    reviewed = Path(shutil.copyfile(FAULTS / "reviewed.po", tmp_path / "ro.po"))
    with pytest.raises(InputError, match="drafts or comments"):
        translate(fake_translator(target="ro"), FAULTS / "app.pot", output=reviewed)
    assert reviewed.read_bytes() == (FAULTS / "reviewed.po").read_bytes()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("app.pot", "BASKET", "CART"),
        ("app.pot", "#, fuzzy", "# Asked the client\n#, fuzzy"),
        ("copied-target.xlf", "HOURS", "TIMES"),
        ("copied-target.xlf", "</target>", "</target><note>Asked the client</note>"),
    ],
)
def test_an_output_is_replaced_only_until_someone_edits_it(tmp_path, name, old, new):
    out = tmp_path / name
    translate(fake_translator(lambda text, *_: text.title()), FAULTS / name, output=out)
    translate(fake_translator(), FAULTS / name, output=out)
    out.write_text(out.read_text().replace(old, new))
    with pytest.raises(InputError, match="drafts or comments"):
        translate(fake_translator(), FAULTS / name, output=out)


def test_comments_need_no_space(tmp_path):
    result = translated(FAULTS / "po-comment.po", tmp_path)
    assert '#msgid "Old text"' in result and "THE HOUSE IS SMALL." in result
    text = '#:a.c:1\n#.note\n#,fuzzy\n#|msgid "x"\nmsgid "a"\nmsgstr "b"\n\n#,fuzzy\n#~msgid "c"\n#~msgstr "d"\n#~\n'
    file = saved(tmp_path / "de.po", text + '\n#----\nmsgid "e"\nmsgstr "f"\n')
    assert rows(file) == ["fuzzy", ("e", "f")]


def test_keys_stand_for_the_english_beside_them(tmp_path):
    folder = FAULTS / "keyed-po"
    expected = [
        ("Welcome to our shop", "Willkommen in unserem Laden"),
        "empty side",
        ("Pay for your order now", "Bezahlen Sie jetzt Ihre Bestellung"),
    ]
    assert rows(folder) == rows(folder / "de.po") == rows(f"{folder}/en.po,{folder}/de.po") == expected
    assert rows(folder, "de", "en")[0] == expected[0][::-1]
    assert 'msgid "k9XbT2"\nmsgstr "YOUR BASKET IS EMPTY"' in translated(folder / "de.po", tmp_path)


@pytest.mark.parametrize("layout", ["{}/LC_MESSAGES/app.po", "app.{}.po", "{}/app.po"])
def test_only_an_english_catalogue_that_rewords_replaces_the_msgids(tmp_path, layout):
    saved(tmp_path / layout.format("de"), catalogue("de", {"Color": "Farbe", "Center": "Mitte", "x.y": "Ja"}))
    english = tmp_path / layout.format("en")
    saved(english, catalogue("en", {"Color": "Colour", "Center": "Centre", "x.y": ""}))
    assert rows(tmp_path) == [("Color", "Farbe"), ("Center", "Mitte"), ("x.y", "Ja")]
    saved(english, catalogue("en", {"Color": "Paint", "Center": "Middle", "x.y": ""}))
    assert rows(tmp_path) == [("Paint", "Farbe"), ("Middle", "Mitte"), "empty side"]


@pytest.mark.parametrize(
    ("target", "locale"),
    [
        *[("zh-TW", "zh_TW"), ("zh-Hant", "zh_TW"), ("zho_Hans", "zh_CN"), ("zh-HK", "zh_HK"), ("pt-BR", "pt_BR")],
        *[("sr-Latn", "sr@latin"), ("sr-Latn-RS", "sr_RS@latin"), ("sr-Cyrl", "sr"), ("uz-Cyrl", "uz@cyrillic")],
        *[("ca-valencia", "ca@valencia"), ("tt@iqtelif", "tt@iqtelif"), ("tur_Latn", "tr"), ("kk-Arab", "kk_Arab")],
    ],
)
def test_the_language_is_written_as_gettext_spells_it(tmp_path, target, locale):
    assert polib.pofile(translated(FAULTS / "app.pot", tmp_path, target)).metadata["Language"] == locale


@pytest.mark.parametrize("name", ["half-translated-unit.xlf", "structured.sdlxliff"])
def test_the_empty_sentences_of_a_unit_are_filled(tmp_path, name):
    root = etree.fromstring(translated(FAULTS / name, tmp_path).encode())
    marks = [mark.text for mark in root.iterfind(".//{*}target//{*}mrk")]
    assert marks[:3] == ["Öffnen Sie den Deckel.", "ADD COLD WATER.", "CLOSE THE LID."] and all(marks)


def test_copied_targets_are_translated_or_explained(tmp_path, caplog):
    assert ">OUR OPENING HOURS</target>" in translated(FAULTS / "copied-target.xlf", tmp_path)
    mixed = (FAULTS / "copied-target.xlf").read_text().replace("<target><![CDATA[Our", "<target><![CDATA[Unsere")
    assert translated(saved(tmp_path / "a.xliff", mixed), tmp_path) == mixed
    assert caplog.text.count("only copy their source (1)") == 1
