import math
from collections import Counter
from copy import deepcopy
from typing import get_args

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import EXACT, INT8, distance, engine, load, needs_kernels, sentences
from torch.utils._python_dispatch import TorchDispatchMode

from tilmach.adapters.settings import Method
from tilmach.model.hardware import Hardware
from tilmach.model.output import Candidates
from tilmach.model.packed import Batch
from tilmach.search import runtime, steppers
from tilmach.search.sampling import sample
from tilmach.search.settings import Request, SearchSettings
from tilmach.search.steppers import Capacity, GraphStepper, KernelGraphStepper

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
    assert error_of_scores(standin(family), method, hardware, 3) < (1e-4 if hardware is EXACT else 0.06)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("has_triton", [True, False], ids=["kernels", "as on a T4"])
@pytest.mark.parametrize(
    ("family", "method", "precision"),
    [("t5", "mam", "bfloat16"), ("nllb", "lora+bottleneck", "float16"), ("marian", "unipelt", "bfloat16")],
)
def test_scores_on_a_gpu_equal_an_uncached_pass(standin, monkeypatch, family, method, precision, has_triton):
    if not has_triton:
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device=None: (7, 5))
        monkeypatch.setattr(Hardware, "runs_gpu_kernels", False)
    assert error_of_scores(standin(family), method, Hardware(torch.device("cuda"), precision), 200) < 0.03


def error_of_scores(folder, method, hardware, count):
    model, direction = load(folder, method)
    requests, how = requests_for(direction, count, limit=18), SearchSettings(beam=3, n_best=3, length_penalty=0)
    found = engine(deepcopy(model).to(hardware.device), direction, hardware).search(requests, how)
    ours, expected = [], []
    for request, hypotheses in zip(requests, found, strict=True):
        for tokens, score, hit_limit in hypotheses:
            batch = Batch.of([request.source], [[*direction.prefix, *tokens, *[direction.eos] * (not hit_limit)]])
            each = model.logits(batch).log_softmax(1).gather(1, batch.labels[:, None])
            ours.append(score)
            expected.append(each[len(direction.prefix) - 1 :].sum().item())
    return distance(torch.tensor(ours), torch.tensor(expected))


@BOTH
@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(1, 4), st.integers(1, 4), st.booleans())
def test_a_result_does_not_depend_on_neighbours_or_on_room(tuned, hardware, seed, beam, slots, sampled):
    model, direction = tuned
    requests, how = requests_for(direction, 7, seed), SearchSettings(beam=beam, sample=sampled)
    searcher = engine(model, direction, hardware)
    alone = [searcher.search([request], how)[0] for request in requests]
    cramped = engine(model, direction, hardware)
    cramped.runtime._capacity = lambda longest, least: Capacity(slots * max(beam, 2), longest, 2 * least)
    with cramped.running(how, requests) as search:
        found = {}
        while search.unfinished:
            found |= search.step()
    assert tokens_of(found[n] for n in range(7)) == tokens_of(alone)
    free, (cell, used) = [], search.beams.free
    while cell >= 0 and len(free) <= used:
        free, cell = [*free, cell], search.beams.next_listed[cell]
    assert sorted(free) == list(range(used)) and used <= search.stepper.capacity.cells


@BOTH
@pytest.mark.parametrize("how", [SearchSettings(beam=1), SearchSettings(beam=3), SearchSettings(sample=True)])
def test_length_limits_and_bans_hold(tuned, hardware, how):
    model, direction = tuned
    requests = [request._replace(min_tokens=9) for request in requests_for(direction, 20, limit=9)]
    for [found] in engine(model, direction, hardware).search(requests, how):
        assert len(found.tokens) == 9 and found.hit_limit
        assert not set(found.tokens) & {direction.eos, *direction.banned}


class Uncaptured(TorchDispatchMode):
    """Stands in for CUDA graphs: a shape's first work is repeated for ever, and may not touch the host's data."""

    def __class_getitem__(cls, _):
        return lambda device: cls()

    def __init__(self):
        super().__init__()
        self.first = {}

    def run(self, shape, values, work):
        given = torch.from_numpy(values)
        if shape not in self.first:
            return self.first.setdefault(shape, work)(given)
        with self:
            return self.first[shape](given)

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        assert operation.overloadpacket.__name__ not in (
            "lift_fresh",
            "_local_scalar_dense",
            "nonzero",
            "masked_select",
        )
        return operation(*arguments, **keywords or {})


def test_the_spare_rows_of_a_graph_change_nothing(tuned, monkeypatch):
    model, direction = tuned
    requests, how = requests_for(direction, 5), SearchSettings(beam=3)
    expected = tokens_of(engine(model, direction).search(requests, how))
    monkeypatch.setattr(steppers, "Graphs", Uncaptured)
    monkeypatch.setattr(runtime, "PlainStepper", GraphStepper)
    assert tokens_of(engine(model, direction).search(requests, how)) == expected


@pytest.mark.skipif(torch.cuda.is_available(), reason="Triton's interpreter is off where there is a GPU")
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")
def test_the_gpu_kernels_search_as_the_plain_path_does(tuned, monkeypatch):
    gpu_ops = pytest.importorskip("tilmach.model.gpu_ops", exc_type=ImportError)
    model, direction = tuned
    requests, how = [Request(r.source[-4:], 2) for r in requests_for(direction, 2)], SearchSettings(beam=2, n_best=2)
    expected = engine(model, direction).search(requests, how)
    monkeypatch.setattr(steppers, "Graphs", Uncaptured)
    monkeypatch.setattr(steppers, "_graph_size", lambda count, per_doubling=0: count + 1)
    monkeypatch.setattr(runtime, "PlainStepper", KernelGraphStepper)
    monkeypatch.setattr(runtime, "MergedOps", gpu_ops.MergedGpuOps)
    monkeypatch.setattr(runtime, "OutputLayer", gpu_ops.GpuOutputLayer)
    (searcher := engine(model, direction)).search([Request(r.source[::-1], 1) for r in requests], how)
    found = searcher.search(requests, how)
    assert tokens_of(found) == tokens_of(expected)
    assert [h.score for row in found for h in row] == pytest.approx([h.score for row in expected for h in row], 1e-4)


def test_searches_of_different_beams_share_one_cache(tuned):
    model, direction = tuned
    searcher, requests, used = engine(model, direction), requests_for(direction, 5), set()
    for how in SearchSettings(beam=1), SearchSettings(beam=4), SearchSettings(beam=2):
        assert searcher.search(requests, how) == engine(model, direction).search(requests, how)
        used.add(searcher.runtime._stepper)
    assert len(used) == 1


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
