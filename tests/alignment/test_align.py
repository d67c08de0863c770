import json
import random
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from alignment_tools import damaged, made_up_pairs, read_links, strict_f1
from fake_translator import fake_translator
from task_standins import tiny_encoder

import tilmach
from tilmach.alignment.documents import Documents, joined
from tilmach.alignment.settings import AlignmentSettings
from tilmach.base.errors import InputError, LanguageError
from tilmach.corpus.drift import drift_note
from tilmach.formats.document import Unit
from tilmach.formats.pairs import Pair
from tilmach.text.languages import parse_language

PAIRS = made_up_pairs(120)
SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, lines, end="\n"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes("".join(line + end for line in lines).encode())
    return name


def align(first="a", second="b", **keywords):
    return tilmach.align(first, second, **{"source": "en", "target": "qaa", "output": "out.tsv"} | keywords)


def written():
    return [tuple(line.split("\t")) for line in Path("out.tsv").read_text().splitlines()[1:]]


def rows(path):
    return list(map(json.loads, Path(path).read_text().splitlines()))


def test_the_command_accounts_for_every_line_without_pytorch():
    sources, targets, gold = damaged(PAIRS)
    arguments = [write("a", sources), write("b", targets, "\r\n"), "--lines", "--links=links", "--json"]
    program = "import sys; sys.modules['torch'] = None; from tilmach.cli.app import main; main()"
    command = [sys.executable, "-c", program, "align", *arguments, "--from=en", "--to=qaa", "-o", "out.tsv"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    kept, dropped = rows(summary["links_file"]), rows(summary["dropped_file"])
    assert strict_f1(read_links(Path("links")), gold) > 0.9
    assert [(row["source"], row["target"]) for row in kept] == written()
    assert (len(kept), len(dropped)) == (summary["pairs"], sum(summary["dropped"].values()))
    assert all(50 <= row["confidence"] <= 100 for row in kept)
    assert all(row["target"] == " ".join(targets[line - 1] for line in row["target_lines"]) for row in kept)
    for side, lines in ("source", sources), ("target", targets):
        assert sorted(" ".join(row[side] for row in kept + dropped).split()) == sorted(" ".join(lines).split())


def test_links_count_blank_lines():
    align(write("a", [SOURCES[0], "", SOURCES[1]]), write("b", TARGETS[:2]), lines=True, links="links")
    assert Path("links").read_text() == "[0]:[0]\n[2]:[1]\n"


def test_paragraphs_are_split_and_a_text_broken_at_a_margin_is_mended():
    first, second = ([" ".join(side[at : at + 4]) for at in range(0, 60, 4)] for side in (SOURCES, TARGETS))
    align(write("a", first), write("b", [textwrap.fill(each, 72) for each in second], "\n\n"))
    assert len(written()) > 55 and set(PAIRS) > {pair for pair in written() if pair[0].count(".") == 1}
    assert " ".join(target for _, target in written()) == " ".join(second)


def test_documents_may_differ_in_format():
    cues = [f"{n + 1}\n00:00:{n:02},000 --> 00:00:{n:02},900\n{text}\n" for n, text in enumerate(SOURCES[:30])]
    align(write("a.srt", cues), write("b.txt", [" ".join(TARGETS[:30])]))
    assert written() == PAIRS[:30]


def test_folders_pair_up_by_name_and_list_what_is_left():
    write("en/one.txt", SOURCES[:20]), write("en/qaa/one.txt", TARGETS[:20])
    write("en/part/two_en.txt", SOURCES[20:40]), write("en/qaa/part/two.qaa.text", TARGETS[20:40])
    write("en/alone.txt", SOURCES[40:]), write("en/a.pdf", ["%PDF"]), write("en/qaa/a.pdf", ["%PDF"])
    summary = align("en", "en/qaa")
    assert written() == PAIRS[:40]
    assert {Path(row["file"]).name for row in rows(summary.dropped_file)} == {"alone.txt", "a.pdf"}
    assert "left out: 3" in summary.warnings[0]


def test_keys_make_sections_in_the_source_s_order(monkeypatch):
    keys = {"a": ["x", "y", "1", "2", "z"], "b": ["z", "x", "y", "1-2"]}
    monkeypatch.setattr(Documents, "_units", lambda _, path: [Unit(key, 1, key=key) for key in keys[path.name]])
    paths = [Path(write(name, [])) for name in keys]
    sides = Documents(paths, [parse_language("en")] * 2, AlignmentSettings()).sentences
    assert [(each.text, each.section) for each in sides[0]] == [("x", 1), ("y", 3), ("1", 4), ("2", 4), ("z", 5)]
    assert [(each.text, each.section) for each in sides[1]] == [("x", 1), ("y", 3), ("1-2", 4), ("z", 5)]


def test_sentences_are_joined_as_their_script_does():
    assert (joined(["你好。", "再见。"]), joined(["One.", "Two."])) == ("你好。再见。", "One. Two.")


@pytest.mark.parametrize("direction", [("en", "qaa"), ("qaa", "en")])
def test_a_model_helps_whichever_way_it_translates(monkeypatch, direction):
    # Too few to learn from, and all of one length.
    pairs = [(a[:24].strip(), b[:24].strip()) for a, b in PAIRS if min(len(a), len(b)) > 24][:12]
    table = dict(pairs) if direction[0] == "en" else {b: a for a, b in pairs}

    def load(model, *languages):
        if languages != direction:
            raise LanguageError("Not that way.")
        return fake_translator(lambda text, *_: table[text])

    monkeypatch.setattr("tilmach.translation.loading.load_translator", load)
    write("a", [a for a, _ in pairs[:3] + pairs[4:]]), write("b", [b for _, b in pairs[:8] + pairs[9:]])
    align(lines=True, model="run", encoder="none")
    assert written() == pairs[:3] + pairs[4:8] + pairs[9:]


def test_a_named_encoder_is_used_for_any_language(tmp_path):
    texts = ["anna saw rome .", "the day was very fine .", "who saw omar ?", "we saw a bad house near kazan ."]
    folder = str(tiny_encoder("bert", tmp_path / "encoder"))
    assert align(write("a", texts), write("b", texts[:1] + texts[2:]), lines=True, encoder=folder).encoder == folder
    assert written() == [(text, text) for text in texts[:1] + texts[2:]]


@pytest.mark.parametrize(
    ("second", "keywords", "words"),
    [
        ("missing", {}, "does not exist"),
        ("a", {}, "two different files"),
        (".", {}, "two folders"),
        ("empty", {}, "holds no text"),
        ("b.csv", {}, "read its pairs"),
        ("b", {"links": "b"}, "would be overwritten"),
        ("b", {"links": "out.tsv"}, "would be overwritten"),
        ("b", {"min_confidence": 101}, "cannot be 101"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(second, keywords, words):
    inputs = {write("a", SOURCES), write("b", TARGETS), write("empty", ["", " "]), write("b.csv", ["en,qaa", "a,b"])}
    with pytest.raises(InputError, match=words):
        align("a", second, **keywords)
    assert {path.name for path in Path().iterdir()} == inputs


def test_unrelated_texts_give_a_refusal_or_a_warning():
    try:
        [message] = align(write("a", SOURCES[:60]), write("b", TARGETS[60:])).warnings
    except InputError as error:
        message = str(error)
    assert "translate each other" in message


def test_clean_points_to_align_when_counts_differ_or_sides_drift():
    options = {"source": "en", "target": "qaa", "output": "out.tsv", "filters": False}
    write("a", SOURCES[:20] + SOURCES[21:]), write("b", TARGETS)
    with pytest.raises(InputError, match="tilmach align"):
        tilmach.clean("a,b", **options)
    write("b", TARGETS[:100] + TARGETS[101:])
    [warning] = tilmach.clean("a,b", **options).warnings
    assert "1 further down" in warning and "tilmach align" in warning


@pytest.mark.parametrize("seed", range(10))
def test_drift_is_found_where_it_is_and_not_in_sorted_or_noisy_pairs(seed):
    draw, pairs = random.Random(seed), made_up_pairs(600, seed)

    def note(pairs):
        return drift_note([Pair(*pair, "file", line) for line, pair in enumerate(pairs, 1)])

    sources, targets = map(list, zip(*pairs, strict=True))
    noisy = [(a, b if draw.random() < 0.5 else draw.choice(targets)) for a, b in pairs]
    for sound in pairs, pairs[:seed], sorted(pairs, key=lambda pair: len(pair[0])), pairs[:1] * 200, noisy:
        assert note(sound) is None
    start, lost = draw.randrange(300), draw.randint(1, 60)
    del sources[start : start + lost], targets[start + 200 : start + 200 + lost]
    found = note(zip(sources, targets, strict=True))
    assert f"{lost} further down" in found and start - 40 < int(found.split("line ")[1].split(":")[0]) < start + 60


def test_documents_are_aligned_without_their_markup():
    paths = [Path(write("a.md", ["Run `make` **now**."])), Path(write("b.html", ["<p>Jetzt <b>starten</b>."]))]
    documents = Documents(paths, [parse_language("en"), parse_language("de")], AlignmentSettings())
    assert [[sentence[0] for sentence in side] for side in documents.sentences] == [
        ["Run make now."],
        ["Jetzt starten."],
    ]
