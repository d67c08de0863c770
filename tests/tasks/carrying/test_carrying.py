import csv
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import conllu
import pytest
from fake_translator import fake_translator
from typer.testing import CliRunner

from tilmach.base.errors import InputError
from tilmach.cli import task
from tilmach.tasks.carrying.carry import Carrier
from tilmach.tasks.carrying.projecting import project_task
from tilmach.tasks.carrying.settings import CarrySettings
from tilmach.tasks.carrying.translating import translate_task
from tilmach.tasks.data.reading import DataOptions, read_task
from tilmach.tasks.examples import Example, Span

CASES = Path(__file__).parents[2] / "cases"


class BySpelling:
    """A projector that finds a span wherever its letters are."""

    def __init__(self):
        self.jobs = []

    def spans(self, jobs):
        self.jobs += jobs
        return [[self._find(job, span) for span in job.spans] for job in jobs]

    def _find(self, job, span):
        at = job.target.lower().find(job.source[span.start : span.end].lower())
        return Span(at, at + span.end - span.start, span.label, 0.75) if at >= 0 else None

    def tags(self, jobs):
        known = [{word.lower(): tag for word, tag in zip(job.source_words, job.tags, strict=True)} for job in jobs]
        return [
            [(own.get(w.lower(), "X"), 0.5) for w in job.target_words] for job, own in zip(jobs, known, strict=True)
        ]


def carry(kind, examples, translator, projector, **settings):
    return Carrier(kind, translator, projector, CarrySettings(**settings)).carry(examples)


def louder(text, *_):
    return "SO " + text.upper().replace("KONYA", "THERE").replace("1932", "THEN")


def translated(kind, data, output, model=None, **options):
    return translate_task(
        kind, data, model=model or fake_translator(louder), output=output, encoder=BySpelling(), **options
    )


def projected(kind, labelled, onto, output, **options):
    options = {"source": "en", "target": "de", "encoder": BySpelling()} | options
    return project_task(kind, labelled, onto=onto, output=output, **options)


def report(summary):
    return json.loads(Path(summary.report).read_text(encoding="utf-8"))


def answers(path):
    paragraphs = [p for article in json.loads(path.read_text())["data"] for p in article["paragraphs"]]
    for paragraph in paragraphs:
        for answer in (answer for question in paragraph["qas"] for answer in question["answers"]):
            assert paragraph["context"].startswith(answer["text"], answer["answer_start"])
    return {q["id"]: [answer["text"] for answer in q["answers"]] for p in paragraphs for q in p["qas"]}


def test_ids_and_labels_stay_as_typed(tmp_path):
    summary = translated("sentiment", CASES / "labels.csv", tmp_path / "de.csv")
    old, new = (list(csv.reader(path.read_text().splitlines())) for path in (CASES / "labels.csv", tmp_path / "de.csv"))
    assert new == [old[0], *([name, louder(text), label] for name, text, label in old[1:])]
    assert summary.written == 6
    assert [problem["id"] for problem in report(summary)["reading"]] == ["006"]


def test_answers_are_placed_or_reported_and_a_context_is_translated_once(tmp_path):
    model = fake_translator(louder)
    model.batch_size = 1
    summary = translated("qa", CASES / "squad-offsets.json", tmp_path / "de.json", model, keep_flagged=True)
    assert answers(tmp_path / "de.json") == {"q1": ["1910"], "q3": ["A SECOND MILL"], "q5": []}
    assert model.searcher.seen.count("The mill opened in 1910.") == 1
    first, second, *_ = report(summary)["examples"]
    assert (first["confidence"], second["id"], second["written"]) == (0.75, "q2", False)
    assert "'1932'" in second["reason"]


def test_a_sentence_that_lost_an_entity_is_left_out_but_its_text_is_available(tmp_path):
    summary = translated("ner", CASES / "iob1.conll", tmp_path / "de.conll", min_kept=0)
    expected = "-DOCSTART- O\n\nSO O\nBOATS O\nLEAVE O\nLAKE B-LOC\nVAN I-LOC\nDAILY O\n. O\n\n"
    assert (tmp_path / "de.conll").read_text() == expected
    assert (summary.written, summary.unplaced) == (1, 1)
    projector, examples = BySpelling(), read_task("ner", CASES / "iob1.conll").splits["train"]
    lost = carry("ner", examples, fake_translator(louder), projector)[1]
    assert (lost.usable, lost.translated.texts) == (False, ("SO THE ANKARA THERE TRAIN IS FULL.",))
    assert projector.jobs[0].hints == ["SO LAKE VAN"]
    doubted = carry("ner", examples, fake_translator(), projector, min_confidence=0.8)
    assert not any(carried.usable for carried in doubted)


def test_conllu_stays_valid(tmp_path):
    model = fake_translator(lambda text, *_: text.upper() + ".")
    translated("pos", CASES / "multiword.conllu", tmp_path / "de.conllu", model)
    assert model.searcher.seen == ["I don't swim", "We grow rice and they wheat"]
    second = conllu.parse((tmp_path / "de.conllu").read_text())[1]
    assert second.metadata == {"sent_id": "2", "text": "WE GROW RICE AND THEY WHEAT."}
    assert [word["upos"] for word in second] == ["PRON", "VERB", "NOUN", "CCONJ", "PRON", "NOUN", "X"]
    assert second[5]["misc"] == {"SpaceAfter": "No"}


def test_a_folder_becomes_a_folder_with_its_splits(write, tmp_path):
    for split in ("train", "test"):
        write(f"en/{split}_text.txt", f"{split} one\n\n{split} two\n")
        write(f"en/{split}_labels.txt", "0\n1\n2\n")
    translated("sentiment", tmp_path / "en", tmp_path / "de")
    assert (tmp_path / "de/test_text.txt").read_text() == "SO TEST ONE\n\nSO TEST TWO\n"
    assert [e.label for e in read_task("sentiment", tmp_path / "de").splits["train"]] == ["0", "2"]


def test_a_stopped_job_resumes_to_the_same_file(write, tmp_path):
    path = write("en.tsv", "".join(f"premise {n % 100}\thypothesis {n}\t{'ab'[n % 2]}\n" for n in range(200)))

    def failing(text, *_):
        if text == "premise 90":
            raise KeyboardInterrupt
        return louder(text)

    for name in "de.tsv", "terms.tsv":
        with pytest.raises(KeyboardInterrupt):
            translated("nli", path, tmp_path / name, fake_translator(failing))
    with_terms = fake_translator(louder).with_glossary({"dog": "Hund"})
    assert translated("nli", path, tmp_path / "terms.tsv", with_terms).resumed == 0
    assert not (tmp_path / "de.tsv").exists()
    assert translated("nli", path, tmp_path / "de.tsv").resumed == 144
    assert translated("nli", path, tmp_path / "whole.tsv").resumed == 0
    assert (tmp_path / "de.tsv").read_text() == (tmp_path / "whole.tsv").read_text()
    assert (tmp_path / "de.tsv").read_text().splitlines()[100] == "SO PREMISE 0\tSO HYPOTHESIS 100\ta"


@pytest.mark.parametrize(("name", "message"), [("en.csv", "is the input"), ("de.jsonl", "input's format")])
def test_a_wrong_output_is_refused_before_the_model_loads(write, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        translated("hate", write("en.csv", "text,label\na,b\n"), tmp_path / name, model="no such model")


def test_the_papers_entities_go_word_by_word_and_are_marked(tmp_path):
    summary = translated("ner", CASES / "iob1.conll", tmp_path / "de.conll", paper=True)
    data = read_task("ner", tmp_path / "de.conll")
    assert data.splits["train"][1].tags[:7] == ("O", "O", "B-LOC", "I-LOC", "B-LOC", "I-LOC", "O")
    assert summary.labelled_by in data.notes[0]


def test_the_papers_tags_come_from_spacy_and_only_for_its_language(tmp_path, monkeypatch):
    def pipe(texts):
        return ([SimpleNamespace(text=word, pos_="SYM", is_space=False) for word in text.split()] for text in texts)

    monkeypatch.setitem(sys.modules, "spacy", SimpleNamespace(load=lambda *_, **__: SimpleNamespace(pipe=pipe)))
    with pytest.raises(InputError, match="reads English"):
        translated("pos", CASES / "multiword.conllu", tmp_path / "de.conllu", paper=True)
    model = fake_translator(source="de", target="en")
    translated("pos", CASES / "multiword.conllu", tmp_path / "en.conllu", model, paper=True)
    first = conllu.parse((tmp_path / "en.conllu").read_text())[0]
    assert (first[0]["upos"], first.metadata["labelled_by"]) == ("SYM", "model: spaCy en_core_web_sm")


@pytest.mark.slow
def test_the_papers_answers_come_from_distilbert(tmp_path):
    model = fake_translator(lambda text, *_: text, source="de", target="en")
    translated("qa", CASES / "squad-offsets.json", tmp_path / "en.json", model, paper=True)
    assert answers(tmp_path / "en.json") == {"q1": ["1910"], "q2": ["1932"], "q3": ["A second mill"], "q5": []}
    assert "distilbert" in read_task("qa", tmp_path / "en.json").notes[0]


def test_unlabelled_examples_are_translated_without_labels():
    [carried] = carry("ner", [Example("1", ("a b",), words=("a", "b"))], fake_translator(), BySpelling())
    assert (carried.translated.words, carried.translated.tags) == (("A", "B"), ())


def test_project_keeps_every_sentence_and_word(write, tmp_path):
    onto = write("de.txt", "Ab  Lake Van 10\xa0000\r\n\r\nAnkara , dort\r\n\r\n")
    summary = projected("ner", CASES / "iob1.conll", onto, tmp_path / "de.conll")
    expected = "Ab O\nLake B-LOC\nVan I-LOC\n10\xa0000 O\n\nAnkara B-LOC\n, O\ndort O\n\n"
    assert (tmp_path / "de.conll").read_text(encoding="utf-8") == expected
    assert (summary.written, summary.unplaced) == (2, 1)
    projected("pos", CASES / "multiword.conllu", write("b.txt", "swim\nrice we\n"), tmp_path / "de.tsv")
    assert (tmp_path / "de.tsv").read_text() == "swim\tVERB\n\nrice\tNOUN\nwe\tPRON\n\n"


@pytest.mark.parametrize(("text", "message"), [("a\nb\nc\n", r"2 examples.*3 lines"), ("\na\n", "line 1, is empty")])
def test_project_refuses_text_that_is_out_of_line(write, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        projected("ner", CASES / "iob1.conll", write("de.txt", text), tmp_path / "de.conll")
    assert [path.name for path in tmp_path.iterdir()] == ["de.txt"]


def test_project_matches_questions_by_id_and_ignores_their_answers(write, tmp_path):
    wrong = [{"text": "nowhere", "answer_start": 0}]
    questions = [{"id": name, "question": "Wann?", "answers": wrong} for name in ("q5", "q2", "q1")]
    onto = write("de.json", json.dumps({"data": [{"paragraphs": [{"context": "1932 und 1910", "qas": questions}]}]}))
    summary = projected("qa", CASES / "squad-offsets.json", onto, tmp_path / "out.json")
    assert answers(tmp_path / "out.json") == {"q1": ["1910"], "q2": ["1932"], "q5": []}
    assert "no text with this id" in report(summary)["examples"][2]["reason"]


@pytest.mark.parametrize(
    "text", ["Erst 1910, dann 1932\n", "Wann?\tErst 1910, dann 1932\n" * 5, "1910 und 1932\tWann?\n" * 5]
)
def test_project_takes_contexts_as_lines(write, tmp_path, text):
    projected("qa", CASES / "squad-offsets.json", write("de.txt", text), tmp_path / "out.json")
    assert answers(tmp_path / "out.json") == {"q1": ["1910"], "q2": ["1932"], "q5": []}


def test_the_commands_pass_their_options_on(write, tmp_path, monkeypatch):
    monkeypatch.setattr("tilmach.translation.loading.load_translator", lambda *_, **__: fake_translator())
    path = str(write("en.csv", "a,b\nHi @you,x\nÇa va,y\n", "cp1252"))
    shared = ["--from", "en", "--to", "de", "--text-column", "a", "--encoding", "cp1252", "--json"]
    for command, own, expected in [
        ("translate", ["--model", "m", "--social"], "a,b\nHI,x\nÇA VA,y\n"),
        ("project", ["--onto", str(write("de.txt", "Hallo\nGut\n")), "--label-column", "b"], "a,b\nHallo,x\nGut,y\n"),
    ]:
        result = CliRunner().invoke(task.app, [command, "hate", path, "-o", str(tmp_path / "de.csv"), *own, *shared])
        assert json.loads(result.stdout)["written"] == 2
        assert (tmp_path / "de.csv").read_text(encoding="utf-8-sig") == expected


def test_letters_and_whole_phrases_are_not_tagged_as_words(write, tmp_path):
    data, output = CASES / "multiword.conllu", tmp_path / "out.conllu"
    for how in {"model": "no such model", "target": "zh"}, {"model": fake_translator(target="th")}:
        with pytest.raises(InputError, match="without spaces"):
            translated("pos", data, output, **how)
    with pytest.raises(InputError, match="not cut into words"):
        projected("pos", data, write("a.txt", "我不游泳\n我们种稻他们种麦\n"), output, target="zh")
    words = write("b.txt", "我 不 游泳\n我们 种 稻 他们 种 麦\n")
    assert projected("pos", data, words, output, target="zh").written == 2


def test_social_text_is_lowered_in_the_models_own_language(write, tmp_path):
    model = fake_translator(source="tr", target="en")
    translated(
        "hate", write("a.csv", "text,label\nIRMAK,a\n"), tmp_path / "b.csv", model, options=DataOptions(social=True)
    )
    assert model.searcher.seen == ["ırmak"]


def test_project_matches_rows_by_the_named_id_and_refuses_another_numbering(write, tmp_path):
    labelled, output = write("en.csv", "key,text,label\n1,good,a\n2,bad,b\n"), tmp_path / "out.csv"
    options = DataOptions(id_column="key")
    projected("hate", labelled, write("de.csv", "key,text\n2,schlecht\n1,gut\n"), output, options=options)
    assert output.read_text() == "key,text,label\n1,gut,a\n2,schlecht,b\n"
    with pytest.raises(InputError, match="has the id 0 and lacks 2"):
        projected("hate", labelled, write("pandas.csv", ",text\n0,gut\n1,schlecht\n"), output, options=options)


def test_project_matches_sentences_by_their_ids(write, tmp_path):
    first, second = (CASES / "multiword.conllu").read_text().strip().split("\n\n")
    projected("pos", CASES / "multiword.conllu", write("b.conllu", f"{second}\n\n{first}\n"), tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text().startswith("I\tPRON\ndo\tAUX\n")


def test_project_takes_an_empty_line_for_a_row_with_no_text(write, tmp_path):
    labelled = write("en.csv", "text,label\ngood,a\n,a\nbad,b\n")
    projected("hate", labelled, write("de.txt", "gut\n\nschlecht\n"), tmp_path / "de.csv")
    assert (tmp_path / "de.csv").read_text() == "text,label\ngut,a\n,a\nschlecht,b\n"


def test_a_question_that_outgrew_its_context_stays_the_question(write, tmp_path):
    rows = "When?,The old mill opened in 1910.,1910\nWho came?,Tom came by.,Tom\n"
    onto = write("de.txt", "Die alte Mühle kam 1910.\tWann?\nTom kam.\tWer ist gekommen?\n")
    projected("qa", write("en.csv", f"question,context,answer\n{rows}"), onto, tmp_path / "de.csv")
    assert (tmp_path / "de.csv").read_text(encoding="utf-8").endswith("Wer ist gekommen?,Tom kam.,Tom\n")


def test_labels_in_memory_are_projected_onto_a_list(tmp_path):
    projected("ner", [(["anna", "sings"], ["B-PER", "O"])], ["sings anna"], tmp_path / "a.conll")
    assert (tmp_path / "a.conll").read_text().split() == ["sings", "O", "anna", "B-PER"]


@pytest.mark.parametrize(
    ("learned", "given", "words"),
    [
        ("'+´", None, "Ye' 'iki t+ri m+k+ ts´okat , 2 + 2 ."),
        ("", "'", "Ye' 'iki t + ri m + k + ts ´ okat , 2 + 2 ."),
        ("'", "", "Ye ' ' iki t + ri m + k + ts ´ okat , 2 + 2 ."),
    ],
)
def test_marks_that_are_letters_stay_in_their_words(tmp_path, learned, given, words):
    (tmp_path / "en.conll").write_text("Ye\tB-PER\ncame\tO\n\n")
    model = fake_translator(lambda *_: "Ye' 'iki t+ri m+k+ ts´okat, 2+2.", target="bzd", marks=learned)
    translated("ner", tmp_path / "en.conll", tmp_path / "bzd.conll", model, word_punctuation=given)
    rows = [line.split("\t") for line in (tmp_path / "bzd.conll").read_text(encoding="utf-8").splitlines() if line]
    assert [word for word, _ in rows] == words.split() and rows[0][1] == "B-PER"


def test_an_answer_keeps_the_marks_that_are_its_letters():
    example = Example("1", ("Who?", "Ye came."), spans=(Span(0, 2),))
    [carried] = carry("qa", [example], fake_translator(lambda *_: "Ye' de.", target="bzd", marks="'"), BySpelling())
    assert [(span.start, span.end) for span in carried.translated.spans] == [(0, 3)]


def test_labels_are_counted_and_losing_most_stops_the_job(write, tmp_path):
    data = write("en.conll", "Konya B-LOC\nsleeps O\n\nKonya B-LOC\nwakes O\n\nAli B-PER\nsings O\n\nWe O\nsing O\n")
    with pytest.raises(InputError, match="LOC 0 of 2, PER 1 of 1"):
        translated("ner", data, tmp_path / "de.conll")
    assert not (tmp_path / "de.conll").exists()
    summary = translated("ner", data, tmp_path / "de.conll", min_kept=0)
    assert summary.labels == {"LOC": (2, 0), "PER": (1, 1)} and summary.written == 2


@pytest.mark.parametrize(("split", "keep", "written"), [("train", False, 2), ("train", True, 3), ("test", False, 3)])
def test_a_flagged_translation_is_marked_and_left_out_of_training(write, tmp_path, split, keep, written):
    data = write(f"{split}.csv", "text,label\ngood film,pos\nbad film,neg\nit cost 1932 pounds,neg\n")
    summary = translated("sentiment", data, tmp_path / "de.csv", keep_flagged=keep)
    last = report(summary)["examples"][-1]
    assert (last["flags"], last["written"]) == (["numbers"], written == 3)
    assert len((tmp_path / "de.csv").read_text().splitlines()) == 1 + written
    assert summary.labels["neg"] == (2, written - 1)
