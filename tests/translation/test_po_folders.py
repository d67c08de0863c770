"""A project's tree of catalogues, and filling them where they are."""

from pathlib import Path

import polib
import pytest
from corpora import files
from fake_translator import fake_translator

from tilmach import InputError, translate


def catalogue(language="", **messages):
    entries = (f'\nmsgid "{msgid}"\nmsgstr "{msgstr}"\n' for msgid, msgstr in messages.items())
    return f'msgid ""\nmsgstr "Language: {language}\\n"\n' + "".join(entries)


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def changed_by_filling(folder, model="de", **options):
    before = contents(folder)
    translate(fake_translator(target=model), folder, in_place=True, **options)
    return [name for name, content in sorted(contents(folder).items()) if before.get(name) != content]


def test_only_the_targets_open_catalogues_change(tmp_path):
    tree = {
        "a/de/LC_MESSAGES/x.po": catalogue(yes="ja", no=""),
        "a/fr/LC_MESSAGES/x.po": catalogue(yes="oui", no=""),
        "a/ru/LC_MESSAGES/x.po": catalogue("ru") + "damaged",
        "a/x.pot": catalogue(yes="", no=""),
        "b/de.po": catalogue("de", yes="ja"),
        "c/messages.po": catalogue(yes=""),
    }
    (filled := files(tmp_path, tree) / "a/de/LC_MESSAGES/x.po").chmod(0o640)
    assert changed_by_filling(tmp_path) == ["a/de/LC_MESSAGES/x.po"]
    assert [(entry.msgstr, entry.fuzzy) for entry in polib.pofile(filled)] == [("ja", False), ("NO", True)]
    assert filled.stat().st_mode & 0o777 == 0o640
    assert changed_by_filling(tmp_path) == []


@pytest.mark.parametrize(
    ("model", "asked", "expected"), [("pt", None, "pt.po"), ("pt", "pt-BR", "pt_BR.po"), ("pt-BR", "pt", "pt_BR.po")]
)
def test_of_two_regions_the_closer_is_filled(tmp_path, model, asked, expected):
    files(tmp_path, {f"{tag}.po": catalogue(tag, no="") for tag in ("pt", "pt_BR")})
    assert changed_by_filling(tmp_path, model, target=asked) == [expected]


def test_a_link_stays_a_link(tmp_path):
    files(tmp_path, {"a/de.po": catalogue("de", no=""), "b/other.txt": ""})
    (link := tmp_path / "b/de.po").symlink_to(tmp_path / "a/de.po")
    assert changed_by_filling(tmp_path) == ["a/de.po", "b/de.po"] and link.is_symlink()


def test_a_catalogues_place_tells_its_language_when_its_header_does_not(tmp_path):
    tree = {f"in/{tag}/LC_MESSAGES/x.po": catalogue(yes=word, no="") for tag, word in (("de", "ja"), ("fr", "oui"))}
    translate(fake_translator(), files(tmp_path, tree) / "in", output=tmp_path / "out")
    assert list(contents(tmp_path / "out")) == ["de/LC_MESSAGES/x.po"]
    with pytest.raises(InputError, match="into fr, not de"):
        translate(fake_translator(), tmp_path / "in/fr/LC_MESSAGES/x.po", output=tmp_path / "x.po")


def test_a_template_gives_way_to_its_catalogue_under_any_name(tmp_path):
    template = catalogue(yes="", no="", new="")
    tree = {"a/app.pot": template, "a/de.po": catalogue("de", yes="ja", no=""), "b/app.pot": template}
    translate(fake_translator(), files(tmp_path / "in", tree), output=tmp_path / "out")
    assert sorted(contents(tmp_path / "out")) == ["a/de.po", "b/app.po"]


def test_an_edit_made_during_the_job_is_not_overwritten(tmp_path):
    file, edited = files(tmp_path, {"de.po": catalogue("de", no="")}) / "de.po", catalogue("de", a="b", no="nein")
    with pytest.raises(InputError, match="changed while"):
        translate(fake_translator(lambda text, *_: file.write_text(edited) and text), file, in_place=True)
    assert file.read_text() == edited


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("x.pot", {"in_place": True}, "not a catalogue for de"),
        ("fr.po", {"in_place": True}, "not a catalogue for de"),
        (".", {"in_place": True}, "no catalogue for de"),
        ("x.txt", {"in_place": True}, "which hold both languages"),
        ("fr.po", {"in_place": True, "output": "y.po"}, "not both"),
        (".", {"output": "."}, "is the input; fill it with `in_place=True`"),
        (".", {}, "fill it with `in_place=True`"),
    ],
)
def test_what_cannot_be_filled_in_place_is_refused(tmp_path, monkeypatch, name, options, message):
    monkeypatch.chdir(files(tmp_path, {"x.pot": catalogue(no=""), "fr.po": catalogue("fr", no=""), "x.txt": "no"}))
    before = contents(Path())
    with pytest.raises(InputError, match=message):
        translate(fake_translator(), name, **options)
    assert contents(Path()) == before
