"""Tests and verdicts on made-up scores, whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from tilmach.metrics.scores import Score
from tilmach.metrics.statistics import difference, holm, interval
from tilmach.report.results import UNTUNED, Arm
from tilmach.studies import backtranslation, methods, size
from tilmach.studies.significance import SignificanceTests

SENTENCES = 100


class Mean(Score):
    """A mean over sentences, resampled in one product."""

    DRAWS = np.random.default_rng(0).multinomial(SENTENCES, [1 / SENTENCES] * SENTENCES, 1000) / SENTENCES

    @property
    def resampled(self):
        return self.DRAWS @ self.statistics[:, 0]


def score(sentences):
    return Mean(float(sentences.mean()), "mean", sentences[:, None], None)


def about(value, seed):
    """Exactly `value`, with a standard error of 0.2."""
    noise = np.random.default_rng(seed).normal(0, 2, SENTENCES)
    return score(value + noise - noise.mean())


def judge(design, rows, metric="bleu"):
    scores = {arm.name: [{metric: about(value, n)}] for n, (arm, value) in enumerate([(Arm(name=UNTUNED), 20), *rows])}
    return design.verdict([arm for arm, _ in rows], SignificanceTests(scores, metric, None, {}))


def test_a_comparison_has_one_p_value_in_the_table_and_in_the_verdict():
    scores = {name: [{"bleu": about(20 + n / 2, n)}] for n, name in enumerate("abc")}
    tests = SignificanceTests(scores, "bleu", None, {}, baselines=[("b", "a"), ("c", "a")])
    tests.test([("a", "c")])
    [finding], alone = tests.findings.values(), difference(*([scores[name][0]["bleu"]] for name in "ac"))
    assert finding.p_value == tests.p_values[frozenset("ca")] == 2 * alone.p_value


def test_holm_steps_down():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
    assert holm([]) == []


def test_one_seed_is_a_paired_test_of_the_sentences():
    first, second = about(30.5, 1), about(30, 2)
    expected = stats.ttest_rel(first.statistics[:, 0], second.statistics[:, 0])
    found = difference([first], [second])
    assert found.p_value == pytest.approx(expected.pvalue, rel=0.3)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()), abs=0.04)
    assert interval([first]) == first.interval
    assert difference([first], [first]).p_value == 1


def test_seeds_alone_are_welchs_test():
    first, second = [31, 32, 33.5], [30, 30.2]
    found = difference(*([score(np.full(SENTENCES, float(value))) for value in arm] for arm in (first, second)))
    assert found.p_value == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue)


def test_the_luck_of_seeds_is_not_taken_for_a_difference():
    chance = np.random.default_rng(0)

    def arm():
        return [score(chance.normal(chance.normal(30, 1), 2, SENTENCES)) for _ in range(3)]

    trials = [(arm(), arm()) for _ in range(200)]
    assert np.mean([difference(a, b).p_value < 0.05 for a, b in trials]) < 0.07
    assert np.mean([difference(a[:1], b[:1]).p_value < 0.05 for a, b in trials]) > 0.5


def method(name, dev, parameters=10):
    return Arm(name=name, dev_chrf=dev, trainable_parameters=parameters)


def test_dev_picks_the_winner_and_test_judges_it():
    rows = [(method("full", 60), 30), (method("lora", 59, 1), 30.2), (method("prefix", 58), 27), (method("mam", 5), 33)]
    verdict = judge(methods, rows)
    assert verdict.startswith("full, the best method on dev, scores 30.0 BLEU on the test set, significantly better")
    for words in (
        "better than prefix.",
        "puts mam significantly ahead",
        "cannot tell it from lora.",
        "lora trains the f",
    ):
        assert words in verdict


def test_a_gap_that_only_an_uncorrected_test_would_see_is_not_called_real():
    rows = [(method("full", 60), 30.65), (method("lora", 59), 30)]
    assert "better than lora" in judge(methods, rows)
    assert "better than lora" not in judge(methods, rows + [(method(f"m{n}", 1), 30.65) for n in range(9)])


@pytest.mark.parametrize(
    ("metric", "value", "words"),
    [("bleu", 20.2, "no significant gain"), ("bleu", 15, "did harm"), ("ter", 15, "significantly better")],
)
def test_tuning_is_judged_against_the_untuned_model(metric, value, words):
    assert words in judge(methods, [(method("lora", 50), value)], metric)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ((22, 26, 28, 30), "doubling the data to 1,600 pairs is likely to bring about +2.0 BLEU"),
        ((22, 30, 30, 30.1), "is unlikely to bring more than +0.3 BLEU"),
        ((22, 30, 28, 26), "did harm"),
    ],
)
def test_what_doubling_would_bring(values, words):
    sizes = 100, 200, 400, 800
    rows = [
        (Arm(name=f"p{n}", series="pretrained", pairs=n, baseline=UNTUNED), v)
        for n, v in zip(sizes, values, strict=True)
    ]
    rows += [(Arm(name=f"s{n}", series="scratch", pairs=n, baseline=f"p{n}"), 22) for n in sizes]
    verdict = judge(size, rows)
    assert words in verdict.split("For the model from scratch")[0]
    assert "significantly better at 200, 400 and 800 pairs" in verdict


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ((30.2, 29.9, 30.3), "never helped: no ratio up to 4 "),
        ((30, 29.8, 27), "alone, and at 4 it did harm"),
        ((32, 34, 34.2), "helps: 2 synthetic pairs for each real one gave +4.0 BLEU, p < 0.001. Past that ratio"),
        ((34, 34.1, 31), "helps: 1 synthetic pair for each real one gave +4.0"),
        ((34, 34.1, 31), "at 4 it did harm"),
        ((32, 34, 36), "has not saturated yet"),
        # No single step is significant, but two together are.
        ((32, 32.6, 33.2), "helps: 2 synthetic"),
    ],
)
def test_the_saturation_point(values, words):
    rows = [(Arm(name="parallel only", pairs=9, ratio=0, baseline=UNTUNED), 30)]
    for ratio, value in zip((1, 2, 4), values, strict=True):
        arm = Arm(name=f"ratio {ratio}", pairs=9, ratio=ratio, baseline="parallel only", series="back-translation")
        rows.append((arm, value))
    assert words in judge(backtranslation, rows)


def test_a_loss_that_rounds_to_nothing_has_no_minus():
    assert SignificanceTests({}, "bleu", None, {}).amount(-0.04, "+") == "+0.0 BLEU"
