from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilmach.base.errors import InputError
from tilmach.tasks.data.reading import DataOptions, TaskData, read_task
from tilmach.tasks.examples import Example, Span


def rows(count, name="t"):
    return "text,label,pair\n" + "".join(f"{name} {n},{'b' if n % 5 else 'a'},{n // 10}\n" for n in range(count))


def sizes(data):
    return [len(split) for split in data.splits.values()]


def test_a_lone_file_is_divided_80_10_10_in_each_class(write):
    data = read_task("hate", write("a.csv", rows(200)))
    made = data.with_splits(1)
    assert [Counter(e.label for e in split)["a"] for split in made.splits.values()] == [32, 4, 4]
    assert sizes(made) == [160, 20, 20]
    assert made.fingerprint == data.with_splits(1).fingerprint != data.with_splits(2).fingerprint


def test_a_group_stays_together(write):
    made = read_task("hate", write("a.csv", rows(200)), DataOptions(group_column="pair")).with_splits()
    assert sum(len({example.group for example in split}) for split in made.splits.values()) == 20


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["train", "validation", "test"], [100, 100, 100]),
        (["x.training", "x.test"], [90, 10, 100]),
        (["NER-dev", "NER-test"], [90, 10, 100]),
        (["train/part", "val/part"], [90, 100, 10]),
        (["train-00000-of-00002", "train-00001-of-00002"], [160, 20, 20]),
    ],
)
def test_official_splits_stay(write, tmp_path, names, expected):
    write("README.md", "Hello")
    for name in names:
        write(f"{name}.csv", rows(100, name))
    assert sizes(read_task("hate", tmp_path).with_splits()) == expected


def test_a_column_of_splits_counts_unless_files_are_named_for_them(write):
    text = "text,label,part\na,x,TRAIN\nb,y,Trial\nc,x,test\nd,y,test\n"
    assert sizes(read_task("hate", write("a.csv", text))) == [1, 1, 2]
    assert sizes(read_task("hate", {"train": write("a.csv", text), "test": write("b.csv", text)})) == [4, 4]


def test_files_that_may_be_several_languages_are_not_joined_unasked(write, tmp_path):
    files = [write(f"{language}-test.csv", rows(5)) for language in ("de", "fr")]
    with pytest.raises(InputError, match="several test files"):
        read_task("hate", tmp_path)
    assert sizes(read_task("hate", files)) == [10]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 12), min_size=1), st.integers(0, 9))
def test_no_context_is_on_two_sides_and_no_question_is_lost(contexts, seed):
    data = TaskData(
        "qa", {"train": [Example(str(n), (f"q{n}", f"c{c}"), spans=(Span(0, 1),)) for n, c in enumerate(contexts)]}
    )
    if len(set(contexts)) < 3:
        with pytest.raises(InputError, match="different contexts"):
            data.with_splits(seed)
        return
    splits = data.with_splits(seed).splits.values()
    assert all(splits)
    assert sum(len({example.texts[1] for example in split}) for split in splits) == len(set(contexts))
    assert sorted(int(example.id) for split in splits for example in split) == list(range(len(contexts)))


PUBLISHED = [
    ("sentiment", "sentiment/umsab/*", [1839, 324, 870], 3),
    ("hate", "hate/germeval2018", [5009, 3532], 2),
    ("hate", "hate/cold", [25726, 6431, 5323], 2),
    ("hate", "hate/hatecheck/*german*", [3645], 2),
    ("hate", "hate/hatecheck/*french*", [3718], 2),
    ("hate", "hate/hatecheck/*dutch*", [3765], 2),
    ("hate", "hate/hatecheck/*italian*", [3690], 2),
    ("nli", "nli/xnli-de", [2245, 250, 5010], 3),
    ("nli", "nli/sick-nl", [4439, 495, 4906], 3),
    ("nli", "nli/ocnli", [10000, 3000], 3),
    ("qa", "qa/xquad/*", [1190], 0),
    ("qa", "qa/squad-it", [7609], 0),
    ("ner", "ner/europarl/*", [799], 9),
    ("ner", "ner/germeval2014", [2200, 5100], 25),
    ("ner", "ner/wikineural-nl", [10460, 10547], 9),
    ("pos", "pos/pud/*", [1000], None),
    ("pos", "pos/fr-sequoia", [2231, 412, 456], None),
    ("pos", "pos/it-partut", [1781, 156, 153], None),
]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "pattern", "expected", "classes"), PUBLISHED)
def test_published_sets_load_with_no_options_and_are_written_back(
    shared_data, tmp_path, kind, pattern, expected, classes
):
    paths = sorted((shared_data / "tasks").glob(pattern))
    assert paths
    for path in paths:
        data = read_task(kind, path)
        assert sizes(data) == expected
        assert len(data.labels) == classes if classes is not None else {"NOUN", "VERB"} < set(data.labels) - {"_"}
        assert kind not in ("ner", "pos") or all(e.tags for split in data.splits.values() for e in split)
        for found, file in data.files:
            file.write(file.examples, tmp_path / path.name / found.name)
        assert read_task(kind, tmp_path / path.name).fingerprint == data.fingerprint
