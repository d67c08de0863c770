import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilmach.base.errors import InputError
from tilmach.tasks.data.reading import DataOptions, read_task
from tilmach.tasks.examples import entities, iob2, running_text, split_words, word_offsets

CASES = Path(__file__).parents[2] / "cases"
WORDS = ("#Van", "Lake", "Van", "Konya", "is", "#")
TAGS = ("O", "B-LOC", "I-LOC", "B-LOC", "O", "O")


def sentences(kind, path, **options):
    return [(e.words, e.tags) for split in read_task(kind, path, DataOptions(**options)).splits.values() for e in split]


def conll(tags, form="{word} {tag}", above=""):
    lines = (form.format(n=n, word=word, tag=tag) for n, (word, tag) in enumerate(zip(WORDS, tags, strict=True), 1))
    return (above + "\n".join(lines) + "\n\n") * 2


def test_the_iob1_case():
    examples = read_task("ner", CASES / "iob1.conll").splits["train"]
    found = [(" ".join(e.words[start:end]), e.tags[start]) for e in examples for start, end, _ in entities(e.tags)]
    assert len(examples) == 2
    assert found == [("Lake Van", "B-LOC"), ("Ankara", "B-LOC"), ("Konya", "B-LOC")]


@pytest.mark.parametrize("stated", [True, False])
def test_the_multiword_case_with_and_without_its_text(write, stated):
    text = (CASES / "multiword.conllu").read_text()
    examples = read_task("pos", write("a.conllu", text if stated else text.replace("# text", "# note"))).splits["train"]
    assert [e.texts for e in examples] == [("I don't swim",), ("We grow rice and they wheat",)]
    assert [len(e.tags) for e in examples] == [4, 6]
    assert examples[0].tags == ("PRON", "AUX", "PART", "VERB")


@pytest.mark.parametrize(
    "text",
    [
        conll(TAGS),
        conll(["O", "I-LOC", "I-LOC", "B-LOC", "O", "O"]),
        conll(["O", "B-LOC", "E-LOC", "S-LOC", "O", "O"]),
        conll(["o", "b_LOC", "L-LOC", "U-loc", "O", "O"]),
        conll(TAGS, "{word}\t{tag}\t", "# id 12 domain=news\n").replace("\n", "\r\n"),
        conll(TAGS, "{word}  NN B-NP {tag}", "-DOCSTART- -X- -X- O\n\n"),
        conll(TAGS, "{n}\t{word}\t{tag}\tO", "#\thttp://a.b\t[2010]\n"),
        conll(TAGS, "{n}\t{word}\t{tag}").replace("\n\n", "\n"),
        conll(TAGS, "{n}\t{word}\t_\tX\t_\t_\t0\t_\t_\tNER={tag}", "# sent_id = 1\n"),
        "Tag\tWord\n" + conll(TAGS, "{tag}\t{word}"),
        "tokens\tner_tags\n" + f"{' '.join(WORDS)}\t{' '.join(TAGS)}\n" * 2,
    ],
    ids=range(11),
)
def test_every_scheme_and_layout_gives_iob2_and_can_be_written_back(write, tmp_path, text):
    path = write("a.txt", text)
    assert sentences("ner", path) == [(WORDS, TAGS)] * 2
    file = read_task("ner", path).files[0][1]
    new = {"words": ("Vansee", "."), "tags": ("B-LOC", "O")}
    file.write([replace(example, texts=("Vansee.",), **new) for example in file.examples], tmp_path / "b.txt", "x")
    assert sentences("ner", tmp_path / "b.txt") == [tuple(new.values())] * 2
    assert "model-labelled" in read_task("ner", tmp_path / "b.txt").notes[-1]


def test_the_task_and_the_option_choose_among_tag_columns(write):
    path = write("a.conll", conll(TAGS, "{word} NN {tag} O"))
    assert sentences("pos", path)[0][1] == ("NN",) * 6
    assert sentences("ner", path, tag_column=4)[0][1] == ("O",) * 6
    with pytest.raises(InputError, match="`tag_column`"):
        read_task("ner", CASES / "multiword.conllu")


def test_a_word_without_its_tag_is_reported(write):
    data = read_task("ner", write("a.conll", "a O\nb B-X\n\nc O\nd\n"))
    assert [example.tags for example in data.splits["train"]] == [("O", "B-X"), ()]
    assert "line 4" in data.notes[0]


def test_lists_of_numbered_tags_need_names_and_stay_numbers(write, tmp_path):
    record = {"tokens": WORDS, "ner_tags": [0, 1, 2, 1, 0, 0], "pos_tags": [5] * 6, "source": "web"}
    path = write("a.jsonl", json.dumps(record))
    with pytest.raises(InputError, match="`label_names="):
        read_task("ner", path)
    file = read_task("ner", path, DataOptions(label_names="O,B-LOC,I-LOC")).files[0][1]
    assert file.examples[0].tags == TAGS
    file.write([replace(file.examples[0], words=("Van",), tags=("B-LOC",))], tmp_path / "b.jsonl")
    written = json.loads((tmp_path / "b.jsonl").read_text())
    assert written == {"tokens": ["Van"], "ner_tags": [1], "pos_tags": [], "source": "web"}


def test_a_hugging_face_parquet_file_names_its_own_tags(tmp_path):
    datasets = pytest.importorskip("datasets")
    tags = datasets.List(datasets.ClassLabel(names=["O", "B-LOC", "I-LOC"]))
    features = datasets.Features(tokens=datasets.List(datasets.Value("string")), ner_tags=tags)
    dataset = datasets.Dataset.from_dict({"tokens": [WORDS], "ner_tags": [[0, 1, 2, 1, 0, 0]]}, features)
    dataset.to_parquet(tmp_path / "a.parquet")
    file = read_task("ner", tmp_path / "a.parquet").files[0][1]
    file.write(file.examples, tmp_path / "b.parquet")
    assert sentences("ner", tmp_path / "b.parquet") == [(WORDS, TAGS)]
    dataset.to_csv(tmp_path / "a.csv")
    assert sentences("ner", tmp_path / "a.csv", label_names="O,B-LOC,I-LOC") == [(WORDS, TAGS)]


def test_a_table_of_single_words_is_not_taken_for_sentences(write):
    with pytest.raises(InputError, match="one word a row"):
        read_task("ner", write("a.csv", "word,tag\nLake,B-LOC\nVan,I-LOC\n"))


@pytest.mark.parametrize(
    ("language", "words"),
    [
        ("en", ["I", "do", "n't", "like", "John", "'s", '"', "well-known", '"', "U.S.", "cat", "(", "3.5", ")", "."]),
        ("fr", ["M.", "Roy", "L'", "eau", "aujourd'hui", "?"]),
        ("tr", ["Ankara'da", ",", "iki"]),
        ("gu", ["ગુજરાતી", "ભાષા", "."]),
        ("zh", ["美", "国", "，", "2010", "年"]),
    ],
)
def test_running_text_splits_into_its_words(language, words):
    text = running_text(words)
    assert [text[start:end] for start, end in split_words(text, language)] == words


def test_contracted_words_share_their_letters():
    text = "Il va au bord du lac"
    found = [text[start:end] for start, end in word_offsets(text, ["Il", "va", "à", "le", "bord", "de", "le", "lac"])]
    assert (found[4], found[7]) == ("bord", "lac")
    assert all(part in "au" for part in found[2:4])
    assert all(part in "du" for part in found[5:7])


@settings(derandomize=True, deadline=None)
@given(st.text("ab'. \u0301中\"-1\n"), st.lists(st.sampled_from(["O", "B-A", "I-A", "I-B", "E-A", "S-B"])))
def test_no_letter_and_no_entity_is_lost(text, tags):
    cuts = split_words(text, "en")
    words = [text[start:end] for start, end in cuts]
    assert "".join(words) == "".join(text.split())
    assert word_offsets(text, words) == cuts
    assert entities(iob2(entities(tags), len(tags))) == entities(tags)
