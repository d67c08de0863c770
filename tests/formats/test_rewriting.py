"""A file is rewritten in its own bytes."""

import json
import zipfile

import openpyxl
import pytest
from fake_translator import fake_translator, without_notes
from hypothesis import given, settings
from hypothesis import strategies as st

from tilmach import translate
from tilmach.base.errors import InputError
from tilmach.formats.registry import open_table
from tilmach.formats.table import ColumnChoice, RecordTable

CHOICE = ColumnChoice(lambda names, _: "text" in names)
keys = st.text('ab"é', max_size=2)
values = st.recursive(
    st.none() | st.integers(2, 9) | st.just(1.5) | st.text('a\n"]},:é', max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)
records = st.dictionaries(keys, values, max_size=3)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.tuples(records, st.none() | records), min_size=1, max_size=4),
    st.sampled_from([None, 0, 2]),
    st.booleans(),
)
def test_json_takes_any_change_and_is_untouched_by_none(tmp_path_factory, rows, indent, is_array):
    path, output = (tmp_path_factory.getbasetemp() / name for name in ("any.json", "any-out.json"))
    old, changes = [record for record, _ in rows], iter(change for _, change in rows)
    path.write_text(
        json.dumps(old, indent=indent) if is_array else "".join(f"{json.dumps(r, indent=indent)}\n" for r in old)
    )
    table = open_table(path, "utf-8", CHOICE)
    table.rewrite(lambda record: json.loads(json.dumps(record.values)), output)
    assert output.read_bytes() == path.read_bytes()
    table.rewrite(lambda _: next(changes), output)
    written = (
        json.loads(output.read_text())
        if is_array
        else [r.values for r in open_table(output, "utf-8", CHOICE).records()]
    )
    assert written == [record | change for record, change in rows if change is not None]


def test_a_new_column_and_a_dropped_row_leave_the_rest_as_typed(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(b'Title\r\nid; text\r\n"1"; a\r\n2;"b\r\nb"\r\n\r\n3;c')
    changes = iter([{"text": "x", "by": "m"}, None, {}])
    open_table(path, "utf-8", CHOICE).rewrite(lambda _: next(changes), path, ["by"])
    assert path.read_bytes() == b'Title\r\nid; text;by\r\n"1"; x;m\r\n\r\n3;c;'


def test_a_sheet_takes_a_new_column_and_keeps_its_macros(tmp_path):
    workbook = openpyxl.Workbook()
    for row in ["n", "text", "note"], [1, "a"], [2, "b", "k"], ["=A2", "c", "k"]:
        workbook.active.append(row)
    workbook.save(path := tmp_path / "a.xlsm")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/vbaProject.bin", b"macros")
    changes = iter([{"text": "x", "note": "y", "by": "m"}, None, {"by": "m"}])
    open_table(path, "utf-8", CHOICE).rewrite(lambda _: next(changes), path, ["by"])
    expected = [("n", "text", "note", "by"), (1, "x", "y", "m"), (None,) * 4, ("=A2", "c", "k", "m")]
    assert list(openpyxl.load_workbook(path, read_only=False).active.values) == expected
    assert zipfile.ZipFile(path).read("xl/vbaProject.bin") == b"macros"


def test_a_table_that_was_edited_meanwhile_is_not_rewritten(tmp_path):
    (path := tmp_path / "a.tsv").write_text("text\na\n")
    table = open_table(path, "utf-8", CHOICE)
    path.write_text("text\nnew\na\n")
    with pytest.raises(InputError, match="changed while"):
        table.rewrite(lambda _: {"text": "A"}, tmp_path / "b.tsv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_xliff_changes_only_in_its_targets_and_language(tmp_path, encoding):
    document = """<?xml version='1.0' encoding={}?>
<!DOCTYPE xliff [<!ENTITY name "Zoë">]>
<x:xliff xmlns:x='urn:oasis:names:tc:xliff:document:1.2'   version = '1.2'><!-- <a> it's -->
<x:file original="a > target-language='b'"{} >
  <x:trans-unit id='1'><x:note><![CDATA[<b>]]> &#233;&quot; &name;</x:note><x:note  ></x:note>
    <x:source>a &#38; b</x:source >{}
  </x:trans-unit><x:trans-unit><x:source>c</x:source>{}</x:trans-unit>
</x:file></x:xliff>""".replace("\n", "\r\n")
    target = '<x:target state="needs-review-translation" state-qualifier="mt-suggestion">{}</x:target>'.format
    (path := tmp_path / "a.xlf").write_bytes(document.format(repr(encoding), "", "", "<x:target />").encode(encoding))
    translate(fake_translator(), path, output=tmp_path / "b.xlf")
    declared = "'utf-8'" if encoding == "utf-8" else '"UTF-8"'
    expected = document.format(declared, ' target-language="de"', "\r\n    " + target("A &amp; B"), target("C"))
    assert without_notes((tmp_path / "b.xlf").read_bytes().decode()) == expected


def test_the_units_of_a_grid_are_those_of_any_table(tmp_path):
    (path := tmp_path / "a.csv").write_text("Title\nid,text,b\n1,a,b\n\n2,c,d,e\nid,text,b\n3,f,g\n4,h,i,\n")
    table = open_table(path, "utf-8", CHOICE)
    table.chosen = {"": {"b", "text"}}
    assert list(table.units()) == list(RecordTable.units(table))
    assert "".join(unit.text for unit in table.units()) == "abfghi"
