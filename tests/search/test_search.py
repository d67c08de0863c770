import math
from collections import Counter
from typing import get_args

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import EXACT, INT8, distance, engine, load, needs_kernels, sentences

from tilmach.adapters.settings import Method
from tilmach.model.output import Candidates
from tilmach.model.packed import Batch
from tilmach.search import runtime
from tilmach.search.sampling import sample
from tilmach.search.settings import Request, SearchSettings
from tilmach.search.steppers import Capacity, GraphStepper, PlainStepper

BOTH = pytest.mark.parametrize("hardware", [EXACT, pytest.param(INT8, marks=needs_kernels)], ids=["exact", "int8"])


@pytest.fixture(scope="module")
def tuned(standin):
    return load(standin("nllb"), "lora+bottleneck", prefix={"length": 3, "gated": True})


def requests_for(direction, count, seed=0, limit=10):
    return [Request(source, limit, seed=n) for n, source in enumerate(direction.encode_sources(sentences(count, seed)))]


def tokens_of(results):
    return [[hypothesis.tokens for hypothesis in found] for found in results]


@BOTH
@pytest.mark.parametrize("method", get_args(Method))
@pytest.mark.parametrize("family", ["t5", "flan-t5", "mbart-cc25", "nllb", "marian"])
def test_cached_scores_equal_an_uncached_pass(standin, family, method, hardware):
    model, direction = load(standin(family), method)
    requests = requests_for(direction, 3, limit=18)
    found = engine(model, direction, hardware).search(requests, SearchSettings(beam=3, n_best=3, length_penalty=0))
    ours, expected = [], []
    for request, hypotheses in zip(requests, found, strict=True):
        for tokens, score, hit_limit in hypotheses:
            batch = Batch.of([request.source], [[*direction.prefix, *tokens, *[direction.eos] * (not hit_limit)]])
            each = model.logits(batch).log_softmax(1).gather(1, batch.labels[:, None])
            ours.append(score)
            expected.append(each[len(direction.prefix) - 1 :].sum().item())
    assert distance(torch.tensor(ours), torch.tensor(expected)) < (1e-4 if hardware is EXACT else 0.06)


@BOTH
@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(1, 4), st.integers(1, 4), st.booleans())
def test_a_result_does_not_depend_on_neighbours_or_on_room(tuned, hardware, seed, beam, slots, sampled):
    model, direction = tuned
    requests, how = requests_for(direction, 7, seed), SearchSettings(beam=beam, sample=sampled)
    searcher = engine(model, direction, hardware)
    alone = [searcher.search([request], how)[0] for request in requests]
    cramped = engine(model, direction, hardware)
    cramped.runtime._capacity = lambda beam, longest, least: Capacity(slots, beam, longest, 2 * least)
    assert tokens_of(cramped.search(requests, how)) == tokens_of(alone)
    stepper = cramped.runtime._stepper
    assert sorted(stepper.beams.free.tolist()) == list(range(stepper.capacity.cells))


@BOTH
@pytest.mark.parametrize("how", [SearchSettings(beam=1), SearchSettings(beam=3), SearchSettings(sample=True)])
def test_length_limits_and_bans_hold(tuned, hardware, how):
    model, direction = tuned
    requests = [request._replace(min_tokens=9) for request in requests_for(direction, 20, limit=9)]
    for [found] in engine(model, direction, hardware).search(requests, how):
        assert len(found.tokens) == 9 and found.hit_limit
        assert not set(found.tokens) & {direction.eos, *direction.banned}


def test_the_padded_inputs_of_a_graph_change_nothing(tuned, monkeypatch):
    class Uncaptured(GraphStepper):
        def step(self, count):
            return self._run(*map(torch.from_numpy, self.padded_inputs(count)))[:count]

    model, direction = tuned
    requests, results = requests_for(direction, 5), []
    for kind in (PlainStepper, Uncaptured):
        monkeypatch.setattr(runtime, "PlainStepper", kind)
        results.append(tokens_of(engine(model, direction, EXACT).search(requests, SearchSettings(beam=3))))
    assert results[0] == results[1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_graphs_search_as_the_cpu_does(standin):
    model, direction = load(standin("t5"), "lora+bottleneck")
    requests, how = requests_for(direction, 40), SearchSettings(beam=3)
    expected = tokens_of(engine(model, direction, EXACT).search(requests, how))
    gpu = type(EXACT)(torch.device("cuda"), "float32")
    assert tokens_of(engine(model.cuda(), direction, gpu).search(requests, how)) == expected


@BOTH
def test_scoring_a_found_translation_gives_its_search_score(tuned, hardware):
    model, direction = tuned
    searcher, requests = engine(model, direction, hardware), requests_for(direction, 30, limit=40)
    found = searcher.search(requests, SearchSettings())
    ended = [(request.source, best) for request, [best] in zip(requests, found, strict=True) if not best.hit_limit]
    assert ended
    targets = [[*direction.prefix, *best.tokens, direction.eos] for _, best in ended]
    scores = searcher.score([source for source, _ in ended], targets)
    assert scores == pytest.approx([best.score for _, best in ended], abs=1e-4 if hardware is EXACT else 0.1)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0.5, 0.25, 0.15, 0.1]),
        ({"temperature": 0.5}, [0.25, 0.0625, 0.0225, 0.01]),
        ({"top_k": 3}, [0.5, 0.25, 0.15, 0]),
        ({"top_p": 0.7}, [0.5, 0.25, 0, 0]),
    ],
)
def test_samples_follow_the_asked_distribution(options, weights):
    logits = torch.tensor([9.0, 0.5, 0.25, 0.15, 0.1]).log().expand(1000, -1)
    bans, draws = torch.tensor([-math.inf, 0, 0, 0, 0]), torch.arange(1000) / 1000
    found: Candidates = sample(logits, bans, draws, SearchSettings(sample=True, **options), spares=0)
    counts = Counter(found.columns[:, 0].tolist())
    assert [counts[n] / 1000 for n in range(5)] == pytest.approx([0, *(w / sum(weights) for w in weights)], abs=0.002)


def test_seeds_and_sample_numbers_give_different_samples(tuned):
    model, direction = tuned
    [request], how = requests_for(direction, 1), SearchSettings(sample=True, n_best=3, temperature=3)
    first, again, other = tokens_of(
        engine(model, direction, EXACT).search([request, request, request._replace(seed=9)], how)
    )
    assert first == again and len({*map(tuple, first + other)}) == 6


@BOTH
@pytest.mark.parametrize("how", [SearchSettings(), SearchSettings(sample=True)])
def test_a_trimmed_vocabulary_offers_only_its_own_and_the_sources_tokens(tuned, hardware, how):
    model, direction = tuned
    kept, requests = torch.tensor(sorted({direction.eos, *range(10, 40)})), requests_for(direction, 12)
    found, copied = engine(model, direction, hardware, kept).search(requests, how), set()
    for request, [best] in zip(requests, found, strict=True):
        assert set(best.tokens) <= {*kept.tolist(), *request.source} - set(direction.banned)
        copied |= set(best.tokens) - set(kept.tolist())
    assert copied
