import csv
import io
import re
import zipfile
from itertools import count
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from fake_translator import fake_translator
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, InlineFont, TextBlock
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from tilmach import translate

CASES = Path(__file__).parents[1] / "cases"


def translated(folder, name, content, *model, **options):
    (folder / name).write_bytes(content.encode(options.get("encoding", "utf-8")))
    translate(fake_translator(*model), folder / name, output=folder / f"out-{name}", **options)
    return (folder / f"out-{name}").read_bytes().decode()


def test_ids_and_labels_stay_as_typed(tmp_path):
    original = (CASES / "labels.csv").read_text()
    before, after = (
        list(csv.reader(text.splitlines())) for text in (original, translated(tmp_path, "a.csv", original))
    )
    assert after == [before[0], *([id_, text.upper(), label] for id_, text, label in before[1:])]
    assert after[4][:2] == ["004", "NONE"]


@pytest.mark.parametrize(
    ("name", "columns", "content"),
    [
        ("a.csv", ["TEXT"], '\ufeffText\r\n\r\nid;Text ;n\r\n"007";"@""Q""; @\n@";1,50\r\n;;\r\n8;@;x'),
        ("a.csv", ["a", "c"], 'a, b, c\n@, "k", "@"\na, b, c\n\'=@,k,-5\n'),
        ("a.csv", ["b"], "sep=|\ra|b\rk|@\r"),
        ("a.tsv", ["2"], 'k\t"@\tk\nk\t=@\t\n'),
        (
            "a.jsonl",
            ["t.en"],
            '{"en":"k", "t": {"en" : "@", "n": 1.50}}\r\n\n{"t":[{"en":["@",null]}],"k":"\\u00e9"}',
        ),
    ],
)
def test_only_the_chosen_cells_change(tmp_path, name, columns, content):
    assert translated(tmp_path, name, content.replace("@", "word"), columns=columns) == content.replace("@", "WORD")


def test_a_translation_stays_one_cell_of_text(tmp_path):
    assert translated(tmp_path, "a.csv", "id,text\n1,sum\n", lambda *_: '=a,"b"') == 'id,text\n1,"\'=a,""b"""\n'


def test_another_encoding_comes_back_as_utf8_that_a_spreadsheet_recognises(tmp_path):
    assert translated(tmp_path, "a.csv", "text\nşu\n", encoding="cp1254") == "\ufefftext\nŞU\n"


def test_a_shifted_row_is_left_alone_and_flagged(tmp_path):
    (file := tmp_path / "a.tsv").write_text("text\tlabel\na\tx\nb\tc\tx\nd\tx\n")
    summary = translate(fake_translator(), file, output=(out := tmp_path / "b.tsv"))
    assert out.read_text() == "text\tlabel\nA\tx\nb\tc\tx\nD\tx\n"
    assert [(flag.line, flag.reasons) for flag in summary.flags] == [(3, ["ragged"])]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(*[st.text('ab,"\n;', max_size=6)] * 3), max_size=5))
def test_any_csv_keeps_its_shape(tmp_path_factory, rows):
    csv.writer(content := io.StringIO()).writerows([("id", "text", "note"), *rows])
    result = translated(tmp_path_factory.getbasetemp(), "any.csv", "sep=,\r\n" + content.getvalue())
    assert list(csv.reader(io.StringIO(result)))[2:] == [[a, b.upper(), c] for a, b, c in rows]


def test_a_workbook_keeps_everything_but_the_chosen_text(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for row in ["Reviews"], [], ["id", "Text"], ["007", "good"], [8, 12], [9, "=A4"], [10, "sum"]:
        sheet.append(row)
    sheet["B4"].font = openpyxl.styles.Font(bold=True)
    sheet.add_chart(openpyxl.chart.BarChart(), "D1")
    workbook.create_sheet("Notes").append(["leave", "me"])
    workbook.save(file := tmp_path / "a.xlsx")

    model = fake_translator(lambda text, *_: {"good": "gut", "sum": "=Summe"}[text])
    translate(model, file, output=(out := tmp_path / "b.xlsx"))
    sheet = openpyxl.load_workbook(out).active
    assert list(sheet.values)[2:] == [("id", "Text"), ("007", "gut"), (8, 12), (9, "=A4"), (10, "=Summe")]
    assert (sheet["B4"].font.bold, sheet["B6"].data_type, sheet["B7"].data_type) == (True, "f", "s")
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(out) as new:
        assert [name for name in old.namelist() if old.read(name) != new.read(name)] == ["xl/worksheets/sheet1.xml"]


def test_parquet_keeps_its_schema_and_other_columns(tmp_path):
    def table(word):
        columns = {
            "id": pyarrow.array([7, None], pyarrow.int16()),
            "text": pyarrow.array([word, None]).dictionary_encode(),
            "qa": [{"question": word, "id": "k"}, None],
            "choices": [[word, word], []],
        }
        return pyarrow.table(columns, metadata={"made": "here"})

    pyarrow.parquet.write_table(table("word"), file := tmp_path / "a.parquet")
    out = tmp_path / "b.parquet"
    translate(fake_translator(), file, output=out, columns=["choices", "qa.question", "text"])
    result = pyarrow.parquet.read_table(out)
    assert result.to_pylist() == table("WORD").to_pylist()
    assert result.schema.equals(pyarrow.parquet.read_schema(file), check_metadata=True)


@pytest.mark.parametrize("shared", [False, True])
def test_formatting_within_a_cell_goes_with_its_words(tmp_path, shared):
    workbook, bold = openpyxl.Workbook(), InlineFont(b=True, color="FF0000")
    cell = CellRichText("Press ", TextBlock(bold, "R&D"), " now")
    for row in [CellRichText("te", TextBlock(bold, "xt")), "note"], [cell, cell], ["Press R&D now"]:
        workbook.active.append(row)
    workbook.save(file := tmp_path / "a.xlsx")
    if shared:  # as Excel saves it
        with zipfile.ZipFile(file) as archive:
            parts = {name: archive.read(name).decode() for name in archive.namelist()}
        sheet, numbers = parts["xl/worksheets/sheet1.xml"], count()
        strings = "".join(f"<si>{each}</si>" for each in re.findall("<is>(.*?)</is>", sheet))
        parts["xl/sharedStrings.xml"] = f'<sst xmlns="{SHEET_MAIN_NS}">{strings}</sst>'
        parts["xl/worksheets/sheet1.xml"] = re.sub(
            '"inlineStr"><is>.*?</is>', lambda _: f'"s"><v>{next(numbers)}</v>', sheet
        )
        listed = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
        parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", listed)
        with zipfile.ZipFile(file, "w") as archive:
            for name, part in parts.items():
                archive.writestr(name, part)
    model = fake_translator(lambda text, *_: text.replace("Press", "Jetzt").replace("now", "drücken"))
    translate(model, file, output=(out := tmp_path / "b.xlsx"))
    _, (new, kept), (plain, _) = openpyxl.load_workbook(out, rich_text=True).active.values
    assert (str(new), plain, kept) == ("Jetzt R&D drücken", "Jetzt R&D drücken", cell)
    assert [(run.text.strip(), run.font) for run in new if isinstance(run, TextBlock)] == [("R&D", bold)]
