import csv
import json
from pathlib import Path

import pytest

from tilmach.tasks.data.answers import GivenAnswer, locate
from tilmach.tasks.data.reading import read_task

CASES = Path(__file__).parents[2] / "cases"
CONTEXT = "The party saw art. The bridge opened in 1932, near the Café Müller, and art came."


def test_the_squad_case(tmp_path):
    data = read_task("qa", CASES / "squad-offsets.json")
    starts = {example.id: [span.start for span in example.spans] for example in data.splits["train"]}
    assert starts == {"q1": [19], "q2": [46], "q3": [52], "q5": []}
    assert "q2, q3" in data.notes[0]
    assert "left out (1): q4" in data.notes[1]
    file = data.files[0][1]
    file.write(file.examples, tmp_path / "b.json")
    again = read_task("qa", tmp_path / "b.json")
    assert (again.notes, again.fingerprint) == ([], data.fingerprint)


@pytest.mark.parametrize(
    ("text", "start", "found", "at"),
    [
        ("art", 5, "art", 5),
        ("art", 6, "art", 14),
        ("art", 60, "art", 72),
        (" 1932 ", None, "1932", 40),
        ("Cafe\u0301 Mu\u0308ller", None, "Café Müller", 55),
        ("the BRIDGE", 0, "The bridge", 19),
        ("1932 , near", 0, "1932, near", 40),
        ("the Cafe Müller", 0, "the Café Müller", 51),
        ("brigde opened", 0, "bridge opened", 23),
        ("bridge opened in 1933", 23, None, None),
        ("stone", 0, None, None),
    ],
)
def test_offsets_are_repaired_and_answers_never_invented(text, start, found, at):
    span, _ = locate(CONTEXT, GivenAnswer(text, start))
    assert (span and CONTEXT[span.start : span.end], span and span.start) == (found, at)


@pytest.mark.parametrize(
    ("suffix", "fields"),
    [
        ("jsonl", {"answers": {"text": ["art"], "answer_start": [72]}}),
        ("jsonl", {"answers": [{"text": "art", "answer_start": "72"}]}),
        ("csv", {"answer_text": "art", "answer_start": "72.0"}),
        ("csv", {"answers": "{'text': ['art'], 'answer_start': [72]}"}),
        ("csv", {"answers": "{'text': array(['art'], dtype=object), 'answer_start': array([72], dtype=int32)}"}),
    ],
)
def test_flat_layouts_are_read_and_written_back(tmp_path, suffix, fields):
    record = {"id": "a", "context": CONTEXT, "question": "What came?", **fields}
    with (path := tmp_path / f"a.{suffix}").open("w", encoding="utf-8", newline="") as stream:
        if suffix == "csv":
            csv.writer(stream).writerows([record, record.values()])
        else:
            json.dump(record, stream)
    for _ in range(2):
        data = read_task("qa", path)
        assert ([(span.start, span.end) for span in data.splits["train"][0].spans], data.notes) == ([(72, 75)], [])
        data.files[0][1].write(data.splits["train"], path)
