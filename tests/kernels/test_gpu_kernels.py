"""The Triton kernels against their plain twins: on a GPU if there is one, or else in Triton's interpreter."""

import pytest
import torch
from tiny import distance, load, pairs

pytest.importorskip("triton")

from tilmach.model.gpu_ops import GpuOps, GpuOutputLayer
from tilmach.model.ops import Ops
from tilmach.model.output import OutputLayer
from tilmach.model.packed import Batch, Packed
from tilmach.model.scope import Cached, Heads, Sentences
from tilmach.model.weights import Norm
from tilmach.training.pass_graphs import GraphFrame

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")
DEVICE, DTYPE, CLOSE = ("cuda", torch.bfloat16, 0.02) if torch.cuda.is_available() else ("cpu", torch.float32, 1e-4)


def random(*shape, dtype=DTYPE):
    return torch.randn(*shape, device=DEVICE).to(dtype).requires_grad_()


def assert_twins(work, *inputs):
    """`work(ops, *inputs)` and its gradients, on the kernels and in float32."""
    found, expected = work(GpuOps(DTYPE), *inputs), work(Ops(), *(x.float() for x in inputs))
    dy = torch.randn_like(expected)
    gradients = [torch.autograd.grad(y, inputs, dy.to(y.dtype)) for y in (found, expected)]
    for ours, plain in zip((found, *gradients[0]), (expected, *gradients[1]), strict=True):
        assert distance(ours, plain) < CLOSE


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("rms", [False, True])
def test_norms(rms):
    norm = Norm(96, rms, 1e-5).to(DEVICE)
    for weight in norm.parameters():
        torch.nn.init.normal_(weight)
    assert_twins(lambda ops, x, *_: ops.norm(x, norm), random(37, 96, dtype=torch.float32), *norm.parameters())


@pytest.mark.parametrize(("kind", "gated"), [("relu", False), ("gelu", False), ("gelu_new", True), ("swish", False)])
def test_activations(kind, gated):
    assert_twins(lambda ops, x: ops.activate(x, kind, gated, 0.0), random(37, 70))


def test_dropout_keeps_the_mean_and_the_backward_pass_draws_the_same_mask():
    ops, x = GpuOps(DTYPE), torch.ones(64, 128, device=DEVICE, dtype=DTYPE, requires_grad=True)
    outputs = ops.dropout(x, 0.25), ops.activate(x, "relu", False, 0.25), ops.add(x.detach() * 0, x, 0.25)
    for y in outputs:
        assert abs((y == 0).float().mean() - 0.25) < 0.02 and abs(y.float().mean() - 1) < 0.03
        assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    assert not torch.equal(outputs[0], outputs[1])


@pytest.mark.parametrize(("causal", "biased", "prefix"), [(False, False, 0), (True, True, 3), (False, True, 0)])
def test_attention(causal, biased, prefix):
    lengths = [3, 40, 1]
    queries = Packed.of([[0] * n for n in lengths], DEVICE)
    keys = queries if causal or biased else Packed.of([[0] * n for n in (35, 2, 7)], DEVICE)

    def work(ops, q, kv, *more):
        scope = Sentences(queries, keys, causal, more[0] if biased else None)
        if prefix:
            scope, kv = scope.with_prefix(more[1], kv)
        return ops.attend(q[:, :48], kv, scope, Heads(2, 0.2, 0.0))

    more = [random(2, 128, dtype=torch.float32)] * biased + [random(3, prefix, 96)] * bool(prefix)
    assert_twins(work, random(44, 64), random(44, 96), *more)


def test_attention_dropout_is_the_same_in_the_backward_pass():
    sentences = Packed.of([[0] * 16], DEVICE)
    kv = torch.cat([random(16, 16), torch.eye(16, device=DEVICE, dtype=DTYPE)], 1)
    weights = GpuOps(DTYPE).attend(random(16, 16), kv, Sentences(sentences, sentences), Heads(1, 0.1, 0.3))
    assert 0.2 < (weights == 0).float().mean() < 0.4
    d_values = torch.autograd.grad(weights, kv, torch.eye(16, device=DEVICE, dtype=DTYPE))[0][:, 16:]
    assert distance(d_values, weights.T) < CLOSE


@pytest.mark.parametrize("biased", [False, True])
def test_cached_attention(biased):
    cells, q = random(1, 90, 96).detach(), random(3, 48).detach()
    lines, lengths = torch.tensor([[4, 0, 4], [1, 35, 16]], device=DEVICE)
    bias = random(2, 128, dtype=torch.float32).detach() if biased else None
    scope = Cached(cells, torch.randint(90, (5, 40), device=DEVICE), lines, lengths, None, bias)
    found = GpuOps(DTYPE).attend_cached(q, cells[0], scope, Heads(2, 0.2, 0.0))
    assert distance(found, Ops().attend_cached(q.float(), cells[0], scope, Heads(2, 0.2, 0.0))) < CLOSE


def test_the_likeliest_tokens(standin):
    model = load(standin("marian"))[0].to(DEVICE)
    states, layers = random(3, model.spec.width), [kind(model, DTYPE) for kind in (GpuOutputLayer, OutputLayer)]
    bans = torch.zeros(layers[0].width, device=DEVICE)
    bans[::3] = -torch.inf
    found, expected = (layer.best(states, 4, bans, torch.inf) for layer in layers)
    torch.testing.assert_close((found.logits, found.normalisers), (expected.logits, expected.normalisers))
    assert (found.columns % 3).all()


@pytest.mark.parametrize(("family", "method"), [("t5", "full"), ("mbart-50", "unipelt")])
def test_a_framed_batch_on_the_kernels_has_the_plain_loss_and_gradients(standin, family, method):
    model, direction = load(standin(family), method)
    model.to(DEVICE)
    texts = pairs(direction, 2)
    sentences, sources, targets = GraphFrame.of(batch := Batch.of(*texts))
    frame = GraphFrame(sentences + 1, sources + 5, targets + 3)
    results = []
    for ops, layer, given in (
        (
            GpuOps(DTYPE),
            GpuOutputLayer(model, DTYPE),
            frame.unpack(torch.tensor(frame.pack(batch), device=DEVICE), 128),
        ),
        (Ops(), OutputLayer(model, torch.float32), Batch.of(*texts, DEVICE)),
    ):
        model.zero_grad()
        loss, gradient = layer.gradient(states := model(ops, given), given.labels, 0.1, 1.0)
        states.backward(gradient)
        results.append((loss, torch.cat([w.grad.flatten() for w in model.parameters() if w.requires_grad])))
    assert all(distance(*twins) < 5 * CLOSE for twins in zip(*results, strict=True))
