"""Files as other programs and people really leave them, each with its right result."""

import csv
import io
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import polib
import pytest
from fake_translator import fake_translator
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from tilmach import InputError, clean, score, translate
from tilmach.base.files import atomic_path
from tilmach.corpus.reading import open_corpus
from tilmach.formats.pairs import make_row
from tilmach.tasks.data.reading import DataOptions, open_file
from tilmach.text.languages import parse_language
from tilmach.translation.documents import open_document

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


def test_keys_stand_for_the_english_beside_them(tmp_path, monkeypatch):
    monkeypatch.chdir(FAULTS)
    folder = Path("keyed-po")
    expected = [
        ("Welcome to our shop", "Willkommen in unserem Laden"),
        "empty side",
        ("Pay for your order now", "Bezahlen Sie jetzt Ihre Bestellung"),
    ]
    assert rows(folder) == rows(folder / "de.po") == rows(f"{folder}/en.po,{folder}/de.po") == expected
    opened = open_corpus(folder / "de.po", parse_language("en"), parse_language("de"))
    assert [file.name for file in opened.files] == ["de.po", "en.po"]  # so the fingerprint follows both
    assert rows(folder, "de", "en")[0] == expected[0][::-1]
    assert 'msgid "k9XbT2"\nmsgstr "YOUR BASKET IS EMPTY"' in translated(folder / "de.po", tmp_path)


@pytest.mark.parametrize("layout", ["{}/LC_MESSAGES/app.po", "app.{}.po", "{}/app.po"])
def test_only_an_english_catalogue_that_rewords_replaces_the_msgids(tmp_path, layout):
    saved(tmp_path / layout.format("de"), catalogue("de", {"Color": "Farbe", "Center": "Mitte", "x.y": "Ja"}))
    english = tmp_path / layout.format("en")
    saved(english, catalogue("en", {"Color": "Colour", "Center": "Centre", "x.y": ""}))
    assert rows(tmp_path) == [("Color", "Farbe"), ("Center", "Mitte"), ("x.y", "Ja")]
    saved(english, catalogue("en", {"Color": "Paint", "Center": "Middle", "x.y": ""}))
    own_folder = (tmp_path / layout.format("de")).parent
    assert rows(tmp_path) == rows(own_folder) == [("Paint", "Farbe"), ("Middle", "Mitte"), "empty side"]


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
    assert caplog.text.count("so all are translated") == 1
    mixed = (FAULTS / "copied-target.xlf").read_text().replace("<target><![CDATA[Our", "<target><![CDATA[Unsere")
    assert translated(saved(tmp_path / "a.xliff", mixed), tmp_path) == mixed
    assert caplog.text.count("only copy their source (1)") == 1


@pytest.mark.skipif(os.name != "posix", reason="needs modes, owners and named pipes")
def test_a_replaced_file_keeps_its_mode_owner_and_link_and_a_pipe_stays(tmp_path):
    real, link, pipe = saved(tmp_path / "store/real", "old"), tmp_path / "link.tsv", tmp_path / "pipe.tsv"
    real.chmod(0o640)
    owner = (1, 1) if os.getuid() == 0 else (os.getuid(), os.getgid())
    os.chown(real, *owner)
    link.symlink_to(real)
    with atomic_path(link) as scratch:
        assert not scratch.stat().st_mode & 0o077
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        for output in link, pipe:
            clean(saved(tmp_path / "a.csv", "tea,Tee"), source="en", target="de", output=output, filters=False)
        assert reader.read() == real.read_text() == "en\tde\ntea\tTee\n"
    assert link.is_symlink() and pipe.is_fifo()
    assert (real.stat().st_mode & 0o777, real.stat().st_uid, real.stat().st_gid) == (0o640, *owner)


def test_a_tsv_may_quote_only_some_cells(tmp_path):
    assert rows(FAULTS / "quoted-tsv.tsv") == [
        ('Click "Save" to go on.', 'Klicken Sie auf "Speichern", um fortzufahren.'),
        ("The house is small.", "Das Haus ist klein."),
        ("First line second line", "Erste Zeile zweite Zeile"),
    ]
    assert translated(FAULTS / "quoted-cells.tsv", tmp_path).endswith('"2"\t"SHE SAID ""NO"" TWICE."\n')
    late = saved(tmp_path / "late.tsv", "tea\tTee\n" * 2000 + '"a ""b"""\tc\n')
    assert rows(late)[-1] == ('a "b"', "c")


@pytest.mark.parametrize(
    "text",
    ['"Yes."\t"Ja."\nNo\tNein', '"Wait.\tWarte.\nNo\tNein\nGo."\tGeh.', '5" nail\tNagel\n"a ""b"""\tc', '""\tleer'],
)
def test_other_quotation_marks_in_a_tsv_are_text(tmp_path, text):
    assert rows(saved(tmp_path / "a.tsv", text)) == [tuple(line.split("\t")) for line in text.split("\n")]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(*[st.text('ab "\n', max_size=5).map("x{}y".format)] * 2), min_size=1, max_size=5))
def test_a_tsv_from_pythons_writer_reads_back(tmp_path_factory, pairs):
    csv.writer(text := io.StringIO(), "excel-tab").writerows([("en", "de"), *pairs])
    file = saved(tmp_path_factory.getbasetemp() / "written.tsv", text.getvalue())
    assert rows(file) == [make_row(*pair, "", 0)[:2] for pair in pairs]


def test_a_stray_quotation_mark_costs_one_row(tmp_path):
    found = rows(FAULTS / "stray-quote.csv")
    assert len(found) == 9 and found[4:6] == ["stray quotation mark", ("My mother is cooking.", "Meine Mutter kocht.")]
    lines = ["text,de", '"Hi" she said,x', '"5" nail","y"', '"size","5""', '"two\nlines","z"', "last,w", ""]
    file = saved(tmp_path / "a.csv", "\n".join([*lines[:4], '"a","b"', *lines[4:]]))
    expected = [*["stray quotation mark"] * 3, ("a", "b"), ("two lines", "z"), ("last", "w")]
    assert rows(file, columns=("text", "de")) == expected
    assert translated(file, tmp_path) == "\n".join([*lines[:4], '"A","b"', '"TWO\nLINES","z"', "LAST,w", ""])


def test_a_grid_is_rewritten_around_its_faulty_rows(tmp_path):
    text = 'Title\nid,text,note\n1,{},{}\n\n2,c\n3,"d" e,f\nid,text,note\n4,"{}\n{}",\n5,,{}\n'
    table = open_document(saved(tmp_path / "a.csv", text.format(*"abghi")), columns=["text", "note"])
    table.write((unit.text.upper() for unit in table.units()), tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text() == text.format(*"ABGHI")


def test_a_column_of_labels_is_not_taken_for_a_side(tmp_path):
    file = FAULTS / "origin-column.tsv"
    with pytest.raises(InputError, match=r"column 1 holds labels such as 'school_book'.*2,3"):
        rows(file)
    summary = clean(file, source="en", target="de", output=tmp_path / "out.tsv", columns="2,3", filters=False)
    assert summary.kept == 8 and rows(tmp_path / "out.tsv")[0] == ("The house is small.", "Das Haus ist klein.")
    with pytest.raises(InputError, match="column 1 holds labels"):
        rows(saved(tmp_path / "ids.tsv", "".join(f"MAT_1_{n}\tVerse {n}\tVers {n}\n" for n in range(9))))
    with pytest.raises(InputError, match="leaves one side"):
        rows(saved(tmp_path / "classes.tsv", "".join(f"news\tText {n}\n" for n in range(50))))
    several = saved(tmp_path / "several.tsv", "".join(f"Go.\tGeh {n}.\tby user {n}\n" for n in range(9)))
    assert rows(several)[0] == ("Go.", "Geh 0.")


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        ("a.csv", "Title\nmine,en,de,theirs\nTee,x,y,tea", ("Theirs", "mine")),
        ("a.csv", "en,old,de\ntea,Tee,y", ("1", "2")),
        ("a.csv", "de,en\nTee,tea", ("left", "right")),
        ("a.jsonl", '{"row": {"q": "Tee", "a": "tea"}}', ("a", "q")),
        ("a.json", '[[7, "Tee", "tea"]]', ("3", "2")),
    ],
)
def test_columns_can_be_chosen(tmp_path, name, text, columns):
    assert rows(saved(tmp_path / name, text), columns=columns) == [("tea", "Tee")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
@pytest.mark.parametrize("control", ["&#x1E;", "&#11;", "\x0b"])
def test_a_control_character_costs_one_unit(tmp_path, monkeypatch, encoding, control):
    monkeypatch.setattr("tilmach.text.lines._BLOCK_BYTES", 101)
    text = (FAULTS / "tmx-control.tmx").read_text().replace("utf-8", encoding).replace("&#x1E;", control)
    found = rows(saved(tmp_path / "a.tmx", text.encode(encoding)))
    assert found[0] == ("The house is small.", "Das Haus ist klein.")
    assert found[2:] == ["control character", ("The garden is large.", "Der Garten ist groß.")]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_names_the_encoding(tmp_path, encoding):
    file = saved(tmp_path / "a.csv", "\ufefftext,en,de\r\nçay,tea,Tee\r\n".encode(encoding))
    assert rows(file) == [("tea", "Tee")]
    assert translated(file, tmp_path) == "\ufefftext,en,de\nÇAY,tea,Tee\n"
    assert rows(saved(tmp_path / "a.po", ("\ufeff" + catalogue("de", {"tea": "Tee"})).encode(encoding))) == rows(file)


def test_tar_is_a_language_too():
    assert rows(FAULTS / "field", target="tar")[0] == ("The house is small.", "Kalí ta kuuchi ju.")


def test_blank_last_lines_are_not_scored(tmp_path):
    plain, padded = saved(tmp_path / "a", "a b c d\n\ne f\n"), saved(tmp_path / "b", "a b c d\n\ne f\n\n \n")
    for hypotheses, reference in (plain, padded), (padded, plain):
        assert score(hypotheses, ref=reference, to="en", metrics=["chrf"]).segments == 3


def test_an_entity_type_may_have_a_space():
    [example] = open_file("ner", FAULTS / "spaced-type.conll", DataOptions()).examples
    assert example.tags[4:8] == ("O", "B-Company Name", "I-Company Name", "O")


def label_studio(text, spans):
    values = [{"start": a, "end": b, "text": text[a:b], "labels": [label]} for a, b, label in spans]
    return {"data": {"text": text}, "annotations": [{"result": [{"type": "labels", "value": v} for v in values]}]}


@pytest.mark.parametrize(
    "layout",
    [
        lambda text, spans: {"text": text, "label": spans},
        lambda text, spans: {
            "text": text,
            "entities": [{"id": label, "label": label, "start_offset": a, "end_offset": b} for a, b, label in spans],
        },
        lambda text, spans: {"text": text, "label": [{"start": a, "end": b, "labels": [x]} for a, b, x in spans]},
        label_studio,
    ],
)
def test_entities_given_as_offsets_are_read_and_written(tmp_path, layout):
    records = [layout("None here", []), layout(" Anna Meier's in Paris.", [[1, 12, "PER"], [17, 22, "LOC"]])]
    file = open_file("ner", saved(tmp_path / "a.json", json.dumps(records)), DataOptions())
    none, example = file.examples
    assert none.tags == ("O", "O") and example.texts == ("Anna Meier's in Paris.",)
    assert example.words == ("Anna", "Meier'", "s", "in", "Paris", ".")
    assert example.tags == ("B-PER", "I-PER", "O", "O", "B-LOC", "O")
    new = replace(example, texts=("Paris: Anna",), words=("Paris", ":", "Anna"), tags=("B-LOC", "O", "B-PER"))
    file.write([none, new], tmp_path / "b.json")
    expected = [records[0], layout("Paris: Anna", [[0, 5, "LOC"], [7, 11, "PER"]])]
    assert json.loads((tmp_path / "b.json").read_text()) == expected


def test_wrong_and_overlapping_offsets_are_reported(tmp_path):
    first = open_file("ner", FAULTS / "span-labels.jsonl", DataOptions()).examples[0]
    assert first.tags == ("B-PER", "I-PER", "O", "O", "B-LOC", "O")
    records = [{"text": "Bank of Rome", "label": spans} for spans in ([[8, 12, "LOC"], [0, 12, "ORG"]], [[8, 40, "X"]])]
    file = open_file("ner", saved(tmp_path / "a.json", json.dumps(records)), DataOptions())
    assert [example.tags for example in file.examples] == [("B-ORG", "I-ORG", "I-ORG")] and len(file.problems) == 2
