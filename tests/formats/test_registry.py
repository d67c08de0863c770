"""A new format is one module and one line of the registry."""

from fake_translator import fake_translator

from tilmach import translate
from tilmach.corpus.reading import open_corpus
from tilmach.formats import registry
from tilmach.formats.document import Document, Unit
from tilmach.formats.pairs import pair_by_key
from tilmach.text.languages import parse_language


class Keyed(Document):
    def units(self):
        for number, line in enumerate(self.raw_lines(), 1):
            key, text = line.rstrip().split("=")
            yield Unit(text, number, key=key, message_flags=())

    def write(self, translations, output):
        self.write_text((f"{unit.key}={next(translations)}\n" for unit in self.units()), output)


def read_pair(source, target, request):
    return pair_by_key(source, Keyed(source, request.encoding).units(), target, Keyed(target, request.encoding).units())


def test_a_keyed_format_is_translated_and_paired_once_it_is_registered(tmp_path, monkeypatch):
    monkeypatch.setitem(registry._BY_SUFFIX, ".keys", registry.Format("Keys", ".keys", document=Keyed, pair=read_pair))
    (tmp_path / "app.en.keys").write_text("open=&Open\nquit=Quit\n")
    translate(fake_translator(), tmp_path / "app.en.keys", output=(german := tmp_path / "app.de.keys"))
    assert german.read_text() == "open=&OPEN\nquit=QUIT\n"
    german.write_text("quit=Beenden\n")
    for name in tmp_path, tmp_path / "app":
        rows = open_corpus(name, parse_language("en"), parse_language("de")).rows()
        assert [(row.source, row.target) for row in rows] == [("&Open", ""), ("Quit", "Beenden")]
