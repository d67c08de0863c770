"""Lists, DataFrames and Datasets, wherever a corpus, a text or labelled data goes."""

import json
import subprocess
import sys

import datasets
import numpy
import pandas
import pytest
from fake_translator import fake_translator
from training_tools import made_up

import tilmach
from tilmach.corpus.in_memory import with_tables_saved
from tilmach.corpus.reading import open_corpus
from tilmach.tasks.data.reading import read_task
from tilmach.text.languages import parse_language

EN, DE = parse_language("en"), parse_language("de")
PAIRS = [("Tea, please", "Tee, bitte"), ("Salt", "Salz")]
RECORDS = [{"de": de, "id": n, "English": en} for n, (en, de) in enumerate(PAIRS)]
LABELLED = [("Very good", "pos"), ("Not good", "neg"), ("Gladly again", "pos")]
SENTENCES = ["Der Hund schläft im Garten.", "Die Katze trinkt gern Milch. Es regnet seit gestern."]


@pytest.mark.parametrize(
    "make",
    [
        lambda: PAIRS,
        lambda: RECORDS,
        lambda: iter(PAIRS),
        lambda: numpy.array(PAIRS),
        lambda: pandas.DataFrame(PAIRS),
        lambda: pandas.DataFrame(RECORDS, index=[7, 3]),
        lambda: [pandas.DataFrame(RECORDS[:1]), datasets.Dataset.from_list(RECORDS[1:])],
        lambda: datasets.Dataset.from_list([{"translation": record} for record in RECORDS]),
        lambda: datasets.Dataset.from_list(RECORDS).to_iterable_dataset(),
    ],
)
def test_a_corpus_and_its_fingerprint_go_by_content(make):
    corpus = open_corpus(make(), EN, DE)
    assert [pair[:2] for pair in corpus] == PAIRS
    assert corpus.fingerprint == open_corpus(PAIRS, EN, DE).fingerprint != open_corpus(PAIRS[::-1], EN, DE).fingerprint


def test_missing_values_are_accounted_for_by_row(tmp_path):
    frame = pandas.DataFrame({"en": ["Salt", None, "Tea", "Milk"], "de": ["Salz", "Ei", pandas.NA, "Milch"]})
    summary = tilmach.clean(frame, source="en", target="de", output=tmp_path / "a.tsv", test=frame[3:], filters=False)
    assert (summary.kept, (tmp_path / "a.tsv").read_text()) == (1, "en\tde\nSalt\tSalz\n")
    dropped = map(json.loads, (tmp_path / "a.tsv.dropped.jsonl").read_text().splitlines())
    assert sorted((row["file"], row["line"]) for row in dropped) == [("<DataFrame>", line) for line in (2, 3, 4)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pandas.DataFrame({"es": ["sal"], "en": ["salt"]}), "<DataFrame> has no records with en and de .*'es', 'en'"),
        (datasets.DatasetDict(train=datasets.Dataset.from_list(RECORDS)), "one split of a Dataset"),
        (7, "not a table"),
    ],
)
def test_a_table_without_pairs_gets_a_sentence(data, message):
    with pytest.raises(tilmach.InputError, match=message):
        list(open_corpus(data, EN, DE))


@pytest.mark.parametrize("make", [list, pandas.Series, lambda texts: pandas.DataFrame({"id": 1, "text": texts})])
def test_text_is_back_translated_as_its_file_would_be(tmp_path, make):
    (tmp_path / "text.de").write_text("\n".join(SENTENCES))
    for name, text in ("a.tsv", tmp_path / "text.de"), ("b.tsv", make(SENTENCES)):
        model, known = fake_translator(source="de", target="en"), pandas.DataFrame(RECORDS)
        tilmach.backtranslate(model, text, source="en", target="de", output=tmp_path / name, dev=known, filters=False)
    assert (tmp_path / "b.tsv").read_text() == (tmp_path / "a.tsv").read_text()
    assert len((tmp_path / "b.tsv").read_text().splitlines()) == 4


@pytest.mark.parametrize("names", [["my old texts.txt"], ["news", "wiki/"], ["a folder"]])
def test_mistyped_names_are_not_taken_for_sentences(tmp_path, names):
    with pytest.raises(tilmach.InputError, match="There is no file or folder"):
        tilmach.backtranslate(fake_translator(), names, source="en", target="de", output=tmp_path / "a.tsv")


def test_a_table_among_the_settings_is_a_file_named_by_its_content():
    first, second = (with_tables_saved({"mono": text, "seed": 1}) for text in (SENTENCES, pandas.Series(SENTENCES)))
    assert first == second != with_tables_saved({"mono": SENTENCES[:1], "seed": 1})


def test_a_run_resumes_from_an_equal_table_and_refuses_another(standin, tmp_path, monkeypatch):
    monkeypatch.setattr("tilmach.report.run.write_run_report", lambda folder: None)
    pairs = [(source[:14], target[:14]) for source, target in made_up(30)]
    settings = {"source": "en", "target": "de", "steps": 1, "beam": 1, "filters": False, "device": "cpu"}
    settings |= {"model": standin("t5"), "output": tmp_path, "dev": pairs[:2], "test": pandas.DataFrame(pairs[2:4])}
    first = tilmach.train(pandas.DataFrame(pairs[4:], columns=["en", "de"]), **settings)
    written = (tmp_path / "weights.safetensors").stat().st_mtime_ns
    assert tilmach.train(pairs[4:], **settings).scores == first.scores
    assert (tmp_path / "weights.safetensors").stat().st_mtime_ns == written
    with pytest.raises(tilmach.InputError, match="data or languages differ"):
        tilmach.train(pairs[5:], **settings)


def test_labelled_data_is_the_same_in_every_form():
    frame = pandas.DataFrame(LABELLED, columns=["review", "label"])
    classes = datasets.Dataset.from_pandas(frame).class_encode_column("label")
    tasks = [read_task("sentiment", data) for data in (LABELLED, frame, classes, datasets.DatasetDict(train=classes))]
    assert [(*example.texts, example.label) for example in tasks[0].splits["train"]] == LABELLED
    assert len({task.fingerprint for task in tasks}) == 1
    splits = read_task("sentiment", {"train": frame[:2], "validation": LABELLED[2:]}).splits
    assert {name: len(examples) for name, examples in splits.items()} == {"train": 2, "dev": 1}


def test_words_and_tags_may_be_arrays():
    frame = pandas.DataFrame({"tokens": [numpy.array(["Anna", "sings"])], "ner_tags": [numpy.array(["B-PER", "O"])]})
    for data in frame, [(["Anna", "sings"], ["B-PER", "O"])]:
        [example] = read_task("ner", data).splits["train"]
        assert (example.words, example.tags) == (("Anna", "sings"), ("B-PER", "O"))


def test_a_translated_table_is_written_as_json_lines(tmp_path):
    frame = pandas.DataFrame(LABELLED, columns=["text", "label"]).assign(stars=[5, 1, None])
    tilmach.translate_task("sentiment", frame, model=fake_translator(), output=tmp_path / "a.jsonl")
    assert pandas.read_json(tmp_path / "a.jsonl", lines=True).equals(frame.assign(text=frame.text.str.upper()))
    with pytest.raises(tilmach.InputError, match=r"end its name in \.jsonl"):
        tilmach.translate_task("sentiment", frame, model=fake_translator(), output=tmp_path / "a.csv")


def test_neither_library_is_imported():
    code = (
        "import sys, tilmach.corpus.reading, tilmach.tasks.data.reading; print({'pandas', 'datasets'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
