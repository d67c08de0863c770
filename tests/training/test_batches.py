import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tilmach.training.batches import Batches
from tilmach.training.recipe import Recipe
from tilmach.training.schedule import Progress, rate_factor
from tilmach.training.token_cache import TokenStore


def store(sentences):
    return TokenStore(np.concatenate(sentences).astype(np.int32), np.array(list(map(len, sentences))))


def sentences_of(tokens, lengths):
    return [tuple(part.tolist()) for part in tokens.split(lengths.tolist())]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(2, 30)), min_size=1, max_size=40),
    st.integers(1, 200),
    st.integers(1, 200),
)
def test_an_epoch_holds_every_pair_once_and_aligned(lengths, budget, pass_budget):
    sources, targets = (
        [tuple(range(100 * n, 100 * n + pair[side])) for n, pair in enumerate(lengths)] for side in (0, 1)
    )
    batches, seen = Batches([(store(sources), store(targets))], budget, seed=3), []
    for step in range(batches.per_epoch, 2 * batches.per_epoch):
        assert 0 < batches.update(step).target_tokens <= budget + 30
        for batch in batches.update(step).passes(pass_budget, torch.device("cpu")):
            sides = [
                (batch.source.tokens, batch.source),
                (batch.target.tokens, batch.target),
                (batch.labels, batch.target),
            ]
            seen += zip(*(sentences_of(tokens, packed.lengths) for tokens, packed in sides), strict=True)
    assert sorted(seen) == [(source, target[:-1], target[1:]) for source, target in zip(sources, targets, strict=True)]


def test_short_pairs_are_not_padded_to_a_long_one():
    sentences = store([[1] * 10] * 20 + [[1] * 400])
    passes = Batches([(sentences, sentences)], 1000, seed=0).update(0).passes(5000, torch.device("cpu"))
    assert [batch.source.lengths.tolist() for batch in passes] == [[10] * 20, [400]]


@pytest.mark.parametrize(("temperature", "share"), [(1, 0.1), (2, 0.25), (1000, 0.5)])
def test_the_temperature_sets_each_directions_share(temperature, share):
    corpora = [(store([[token] * 5] * size),) * 2 for token, size in ((0, 9000), (1, 1000))]
    assert Batches(corpora, 800, 0, temperature).update(7).targets.tokens.mean() == pytest.approx(share, abs=0.03)


def test_the_rate_rises_then_falls_by_steps_or_by_the_clock():
    by_steps, by_clock = (
        Recipe(source="en", target="de", steps=1000),
        Recipe(source="en", target="de", minutes=1),
    )
    expected = pytest.approx([0.5, 1, 0.5, 0])
    assert [rate_factor(by_steps, Progress(step=step)) for step in (25, 50, 525, 1000)] == expected
    assert [rate_factor(by_clock, Progress(9, seconds)) for seconds in (1.5, 3, 31.5, 60)] == expected
