"""`clean`, `translate` and `task` treat every file alike."""

import csv
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from fake_translator import fake_translator

from tilmach import InputError, clean, translate, translate_task
from tilmach.corpus.reading import open_corpus
from tilmach.tasks.data.reading import DataOptions, read_task
from tilmach.text.languages import parse_language

NAMES = ("en", "de", "label")
ROWS = [
    ("Very good, thanks", "Sehr gut, danke", "pos"),
    ('Not "good" at all', "Gar nicht gut", "neg"),
    ("Gladly again", "Gern wieder", "pos"),
]
OPTIONS = DataOptions(text_columns=["en"])


def delimited(separator, above="", **options):
    def save(path, rows):
        csv.writer(text := io.StringIO(), delimiter=separator, **options).writerows([NAMES, *rows])
        path.write_bytes((above + text.getvalue()).encode())

    return save


def records(layout):
    return lambda path, rows: path.write_text(layout([dict(zip(NAMES, row, strict=True)) for row in rows]))


def workbook(path, rows):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["Reviews"], [*NAMES, "length"], *([*row, "=LEN(A3)"] for row in rows)]:
        sheet.append(row)
    book.save(path)


def parquet(path, rows):
    pyarrow.parquet.write_table(pyarrow.table(list(zip(*rows, strict=True)), names=NAMES), path)


TABLES = {
    "plain.csv": delimited(","),
    "titled.csv": delimited(";", "\ufeffsep=;\r\nReviews;;\r\n;;\r\n"),
    "plain.tsv": delimited("\t", quoting=csv.QUOTE_NONE, quotechar=None),
    "quoted.tsv": delimited("\t", quoting=csv.QUOTE_ALL),
    "commas.tsv": delimited(","),
    "array.json": records(lambda rows: json.dumps(rows, indent=3)),
    "wrapped.json": records(lambda rows: json.dumps({"version": 1, "data": rows}, separators=",:")),
    "lines.json": records(lambda rows: "\n".join(map(json.dumps, rows))),
    "lines.ndjson": records(lambda rows: "\r\n".join(map(json.dumps, rows))),
    "array.jsonl": records(json.dumps),
    "book.xlsx": workbook,
    "macros.xlsm": workbook,
    "table.parquet": parquet,
}


def cleaned(path):
    output = path.with_name("clean.jsonl")
    clean(path, source="en", target="de", output=output, filters=False)
    return [tuple(json.loads(line)["translation"].values()) for line in output.read_text().splitlines()]


def by_translate(path, output):
    translate(fake_translator(), path, output=output, columns=["en"])


def by_task(path, output):
    translate_task("sentiment", path, model=fake_translator(), output=output, options=OPTIONS)


@pytest.mark.parametrize("name", TABLES)
def test_clean_and_task_read_the_same_rows(tmp_path, name):
    TABLES[name](path := tmp_path / name, ROWS)
    assert cleaned(path) == [(en, de) for en, de, _ in ROWS]
    examples = read_task("sentiment", path, OPTIONS).splits["train"]
    assert [(*example.texts, example.label) for example in examples] == [(en, label) for en, _, label in ROWS]


@pytest.mark.parametrize("command", [by_translate, by_task])
@pytest.mark.parametrize("name", TABLES)
def test_translate_and_task_change_the_chosen_texts_alone(tmp_path, name, command):
    path, output, expected = (tmp_path / f"{start}{name}" for start in ("", "out-", "expected-"))
    TABLES[name](path, ROWS)
    TABLES[name](expected, [(en.upper(), de, label) for en, de, label in ROWS])
    command(path, output)
    if TABLES[name] is workbook:
        written, wanted = ([list(sheet.values) for sheet in openpyxl.load_workbook(f)] for f in (output, expected))
        assert written == wanted
        assert written[1][2][3] == "=LEN(A3)"
    elif TABLES[name] is parquet:
        assert pyarrow.parquet.read_table(output).equals(pyarrow.parquet.read_table(expected))
    else:
        assert output.read_bytes() == expected.read_bytes()


def test_the_same_rows_are_ragged_for_all(tmp_path):
    rows = ["en\tde\tlabel", "a\tb\tpos", "c\td\te\tneg", "f\tg\tneg\t", "h\ti", "j\tk\tpos", "l\tm\tneg"]
    (path := tmp_path / "a.tsv").write_text("\n".join(rows))
    corpus = open_corpus(path, parse_language("en"), parse_language("de"))
    summary = translate(fake_translator(), path, output=tmp_path / "b.tsv", columns=["en"])
    assert [row.line for row in corpus.rows() if hasattr(row, "reason")] == [3, 5]
    assert [flag.line for flag in summary.flags if flag.reasons == ["ragged"]] == [3, 5]
    assert [problem.line for problem in read_task("sentiment", path, OPTIONS).files[0][1].problems] == [3, 5]


@pytest.mark.parametrize("suffix", [".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"])
def test_xliff_is_known_under_all_its_names(tmp_path, suffix):
    units = (
        "<trans-unit><source>yes</source><target>ja</target></trans-unit><trans-unit><source>no</source></trans-unit>"
    )
    (path := tmp_path / f"a{suffix}").write_text(f'<xliff><file source-language="en">{units}</file></xliff>')
    assert cleaned(path) == [("yes", "ja")]
    translate(fake_translator(), path, output=(output := tmp_path / f"b{suffix}"))
    assert "<source>no</source><target " in output.read_text()
    with pytest.raises(InputError, match="cannot be read as sentiment data"):
        by_task(path, output)


@pytest.mark.parametrize("suffix", [".xls", ".odt", ".xml", ".adoc", ".zip"])
def test_a_format_that_none_reads_is_refused_by_all(tmp_path, suffix):
    (path := tmp_path / f"a{suffix}").write_text("en\tde\tlabel\na\tb\tpos\n")
    output = path.with_stem("b")
    for command in (
        cleaned,
        lambda path: translate(fake_translator(), path, output=output),
        lambda p: by_task(p, output),
    ):
        with pytest.raises(InputError, match=r"cannot be (read|translated)"):
            command(path)


def test_an_applications_messages_are_not_taken_for_one_record(tmp_path):
    (path := tmp_path / "en.json").write_text('{"title": "Editor", "text": "Text"}')
    translate(fake_translator(), path, output=tmp_path / "de.json")
    assert (tmp_path / "de.json").read_text() == '{"title": "EDITOR", "text": "TEXT"}'
