"""Scores against scikit-learn and seqscore, and the trivial baselines."""

import random

import pytest
from seqscore.scoring import score_label_sequences
from sklearn.metrics import accuracy_score, precision_recall_fscore_support
from task_standins import toy_examples

from tilmach.tasks.examples import Example, Span
from tilmach.tasks.learning.baselines import best_baseline
from tilmach.tasks.learning.scores import tally
from tilmach.tasks.networks.prediction import Prediction


def by_scikit_learn(gold, found):
    means = precision_recall_fscore_support(gold, found, average="macro", zero_division=0)
    values = accuracy_score(gold, found), *means[:3]
    return pytest.approx(dict(zip(("accuracy", "precision", "recall", "f1"), (100 * v for v in values), strict=True)))


@pytest.mark.parametrize("seed", range(3))
def test_classes_and_tags_score_as_in_scikit_learn(seed):
    draw = random.Random(seed)
    gold, found = draw.choices("abc", [5, 2, 1], k=40), draw.choices("abd", k=40)
    examples = [Example("", ("",), label) for label in gold]
    assert tally("hate", examples, list(map(Prediction, found)), "en").scores() == by_scikit_learn(gold, found)
    sentences = [Example("", ("",), tags=tuple(gold[at : at + 8])) for at in range(0, 40, 8)]
    tagged = [Prediction(tags=tuple(found[at : at + 8])) for at in range(0, 40, 8)]
    assert tally("pos", sentences, tagged, "en").scores() == by_scikit_learn(gold, found)


@pytest.mark.parametrize("seed", range(3))
def test_entities_score_as_in_seqscore(seed):
    draw, tags = random.Random(seed), ["O", "O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    gold = [draw.choices(tags, k=draw.randint(1, 9)) for _ in range(30)]
    found = [[tag if draw.random() < 0.8 else draw.choice(tags) for tag in sentence] for sentence in gold]
    total = score_label_sequences(found, gold, "BIO", repair="conlleval")[0]
    ours = tally(
        "ner", [Example("", ("",), tags=tuple(t)) for t in gold], [Prediction(tags=tuple(t)) for t in found], "en"
    )
    expected = {
        "precision": 100 * total.precision,
        "recall": 100 * total.recall,
        "f1": 100 * total.f1,
    }
    assert ours.scores() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("language", "gold", "found", "exact", "f1"),
    [
        ("en", ["the Broncos"], "Broncos.", 100, 100),
        ("en", ["Denver Broncos", "Broncos team"], "Broncos team won", 0, 80),
        ("de", ["die Brücke"], "„Brücke“", 100, 100),
        ("nl", ["die brug"], "brug", 0, 200 / 3),
        ("zh", ["北京大学"], "北京", 0, 200 / 3),
        ("en", [], None, 100, 100),
        ("en", [], "Broncos", 0, 0),
        ("en", ["Broncos"], None, 0, 0),
    ],
)
def test_answers_score_as_in_squad(language, gold, found, exact, f1):
    context = " | ".join([*gold, found or ""])

    def span(text):
        return Span(context.rindex(text), context.rindex(text) + len(text))

    example = Example("", ("?", context), spans=tuple(map(span, gold)))
    scores = tally("qa", [example], [Prediction(spans=(span(found),) if found else ())], language).scores()
    assert scores == pytest.approx({"exact_match": exact, "f1": f1})


def test_an_answer_lost_on_the_way_back_is_wrong():
    assert tally("qa", [Example("", ("?", "text"))], [Prediction(unplaced=("Text",))], "en").score == 0


@pytest.mark.parametrize(
    ("kind", "low", "high"), [("sentiment", 48, 50), ("qa", 20, 50), ("ner", 100, 100), ("pos", 100, 100)]
)
def test_baselines_know_only_what_is_trivial(kind, low, high):
    _, counts = best_baseline(kind, toy_examples(kind, 60), toy_examples(kind, 100, seed=1), "en")
    assert low <= counts.score <= high
