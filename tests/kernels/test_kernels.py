"""Each kernel against its plain twin, forwards and backwards."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from task_standins import tiny_encoder
from tiny import distance, load, needs_kernels, pairs

from tilmach.base.batched import grouped
from tilmach.hub.encoders import Encoder, use_kernels
from tilmach.kernels.cpu import processor
from tilmach.kernels.cpu.matmul import PackedMatrix, weight_gradient
from tilmach.model.hardware import Hardware
from tilmach.model.kernel_ops import KernelOps
from tilmach.model.merged_kernel_ops import MergedKernelOps
from tilmach.model.ops import Ops
from tilmach.model.output import Int8OutputLayer, KernelOutputLayer, OutputLayer
from tilmach.model.packed import Batch, Packed
from tilmach.model.scope import Cached, Heads, Sentences
from tilmach.model.tracking import track
from tilmach.model.weights import Linear, Norm
from tilmach.search.runtime import Runtime
from tilmach.search.steppers import Capacity, RecordedStepper, Stepper

pytestmark = needs_kernels
quick = settings(max_examples=25, derandomize=True, deadline=None)
KERNELS = KernelOps(torch.float32, int8=False)
INT8_ERROR = 0.015 if processor.HAS_VNNI else 0.025


def random(*shape):
    return torch.randn(*shape).requires_grad_()


def assert_twins_agree(operation, *inputs):
    results = []
    for ops in (KERNELS, Ops()):
        output = operation(ops)
        probe = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
        results.append([output, *torch.autograd.grad(output, inputs, probe)])
    torch.testing.assert_close(*results, atol=2e-4, rtol=1e-4)


def packed(lengths):
    return Packed.of([[0] * length for length in lengths])


@quick
@given(st.integers(1, 40), st.sampled_from([16, 48, 384, 4096 + 512]), st.integers(1, 150), st.booleans())
def test_int8_products_are_close_for_any_shape(rows, inputs, outputs, wide):
    torch.manual_seed(0)
    x, weight = torch.randn(rows, inputs), torch.randn(outputs, inputs)
    matrix = PackedMatrix.of(weight, wide=wide)
    bias, out = torch.randn(matrix.outputs), torch.empty(rows, matrix.outputs)
    matrix.apply(x, bias, out)
    assert ((out - bias)[:, :outputs] - x @ weight.T).abs().max() < 6 * (0.001 if wide else INT8_ERROR) * inputs**0.5
    assert torch.equal(out[:, outputs:], bias[outputs:].expand(rows, -1))


@quick
@given(st.sampled_from([1, 17, 300, 4200]), st.sampled_from([16, 48]), st.integers(1, 40), st.booleans())
def test_transposed_operands_are_read_in_place(tokens, inputs, outputs, half):
    torch.manual_seed(0)
    x, dy = (torch.randn(tokens, n).to(torch.bfloat16 if half else torch.float32) for n in (inputs, 48))
    found = weight_gradient(dy[:, :outputs], x, torch.ones(outputs, inputs), accumulate=True)
    assert distance(found - 1, dy[:, :outputs].float().T @ x.float()) < 2 * INT8_ERROR


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("inputs", [16, 256, 4096])
def test_int8_products_of_a_row_with_itself_do_not_overflow(inputs, wide):
    torch.manual_seed(0)
    # The rotation makes every value of a one-hot row its largest.
    x, out = torch.cat([torch.eye(8, inputs), torch.randn(8, inputs) * inputs**-0.5]), torch.empty(16, 16)
    for scale in (1e-12, 1, -1e6):
        PackedMatrix.of(x, wide=wide).apply(x * scale, None, out)
        torch.testing.assert_close(out / scale, x @ x.T, atol=2 * INT8_ERROR, rtol=0)


@quick
@given(st.integers(1, 9), st.sampled_from([16, 40, 208]), st.integers(1, 70), st.booleans())
def test_a_matrix_that_first_meets_sparse_inputs_is_exact_for_any(rows, inputs, outputs, biased):
    torch.manual_seed(0)
    ops, layer = MergedKernelOps({}), Linear(inputs, outputs, biased).requires_grad_(False)
    for weight in layer.parameters():
        weight.copy_(torch.randn(weight.shape).half())
    for share in (0, 0.1, 1):
        x = torch.randn(rows, inputs) * (torch.rand(rows, inputs) < share)
        found = ops.linear(torch.nn.functional.pad(x, (0, -inputs % 16)), layer)
        torch.testing.assert_close(found[:, :outputs], Ops().linear(x, layer), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("family", "method"), [("t5", "lora+bottleneck"), ("marian", "full")])
@torch.inference_mode()
def test_the_recorded_encoder_fills_the_cache_as_the_unrecorded_one(standin, family, method):
    model, _ = load(standin(family), method)
    stepper = RecordedStepper(model, Runtime(model, Hardware(model.device, "int8")).ops, Capacity(4, 40, 1200))
    for lengths in [3, 17], [40] * 30, [1], [9, 2, 33]:
        sources = Packed.of([range(5, 5 + length) for length in lengths])
        cells, found = np.arange(sum(lengths))[::-1].copy(), []
        for kind in (RecordedStepper, Stepper):
            stepper.cells.zero_()
            found.append((kind._encode(stepper, sources, cells).clone(), stepper.cells.clone()))
        torch.testing.assert_close(*found, atol=0, rtol=0)


@pytest.mark.parametrize(("wide", "error"), [(False, INT8_ERROR), (True, 0.0005)])
@pytest.mark.parametrize(("family", "ffn"), [("xlm-roberta", 64), ("albert", 64), ("bert", 40)])
@torch.no_grad()
def test_a_stock_encoder_gives_its_own_states_on_the_kernels(family, ffn, wide, error, tmp_path):
    model = Encoder(tiny_encoder(family, tmp_path, intermediate_size=ffn)).load().eval()
    tokens = torch.arange(5, 19).view(2, 7)
    expected = model(tokens).last_hidden_state
    use_kernels(model, wide=wide)
    assert 0 < distance(model(tokens).last_hidden_state, expected) < error


def test_one_huge_feature_does_not_drown_the_others():
    torch.manual_seed(0)
    x, weight, out = torch.randn(8, 512), torch.randn(64, 512), torch.empty(8, 64)
    x[:, 7], weight[:, 7] = 100, 0
    PackedMatrix.of(weight).apply(x, None, out)
    assert distance(out, x @ weight.T) < 5 * INT8_ERROR  # It is 0.23 without the rotation.


@pytest.mark.parametrize("rms", [False, True])
def test_norms(rms):
    norm, x = Norm(48, rms, 1e-5), random(7, 48)
    for weight in norm.parameters():
        torch.nn.init.normal_(weight)
    assert_twins_agree(lambda ops: ops.norm(x + 3, norm), x, *norm.parameters())


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_new", "swish"])
def test_activations(activation, gated):
    x = (torch.randn(5, 64) * torch.tensor([0.1, 1, 3, 10, 30])[:, None]).requires_grad_()
    assert_twins_agree(lambda ops: ops.activate(x, activation, gated, 0), x)


@quick
@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=5),
    st.booleans(),
    st.booleans(),
)
def test_packed_attention(lengths, causal, biased):
    torch.manual_seed(0)
    queries = packed([length for length, _ in lengths])
    keys = queries if causal else packed([length for _, length in lengths])
    q, kv, bias = random(len(queries.tokens), 96), random(len(keys.tokens), 192), random(3, 2 * 56)
    scope = Sentences(queries, keys, causal, bias if biased else None)
    assert_twins_agree(lambda ops: ops.attend(q, kv, scope, Heads(3, 0.2, 0)), q, kv, *[bias] * biased)


@quick
@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.booleans())
def test_cached_attention_reads_only_the_listed_cells(lengths, biased):
    torch.manual_seed(0)
    rows, cells = len(lengths), torch.full((1, 101, 128), torch.nan, dtype=torch.float16)
    KERNELS.store(torch.randn(100, 128), cells[0], torch.randperm(100))
    table, line, length = torch.randint(100, (rows, 40)), torch.randperm(rows), torch.tensor(lengths)
    table[line] = table[line].where(torch.arange(40) < length[:, None], 100)
    scope, q = (
        Cached(cells, table, line, length, bias=torch.randn(2, 112) if biased else None),
        torch.randn(rows, 64),
    )
    found, expected = (ops.attend_cached(q, cells[0], scope, Heads(2, 0.3, 0)) for ops in (KERNELS, Ops()))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_dropout_has_the_right_rate_and_no_pattern():
    torch.manual_seed(0)
    first, second = (KERNELS.dropout(torch.ones(1000, 512), 0.1) for _ in range(2))
    torch.testing.assert_close(first.unique(), torch.tensor([0, 1 / 0.9]))
    assert abs(first.mean() - 1) < 0.003
    for other in (second, first.roll(1, 0), first.roll(1, 1)):
        assert abs(np.corrcoef(first.flatten(), other.flatten())[0, 1]) < 0.006


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: KERNELS.add(x, x * x, 0.3),
        lambda x: KERNELS.activate(x, "gelu", True, 0.3),
        lambda x: KERNELS.attend(x[:, :32], x[:, 32:], Sentences(*[packed([20, 3])] * 2), Heads(2, 0.2, 0.3)),
    ],
)
def test_the_backward_pass_redraws_the_same_dropout(operation):
    def value(x):
        torch.manual_seed(1)
        return operation(x).double().sin().sum()

    torch.manual_seed(0)
    x, step = random(23, 96), torch.randn(23, 96) * 1e-3
    (gradient,) = torch.autograd.grad(value(x), x)
    assert (value(x + step) - value(x - step)).item() / 2 == pytest.approx((gradient * step).sum().item(), rel=0.01)


class ExactBackward(KernelOps):
    def project(self, x, layer):
        with torch.no_grad():
            rounded = super().project(x, layer)
        return track(rounded, lambda dy: [dy], torch.nn.functional.linear(x.float(), layer.weight, layer.bias))


class ExactOutputBackward(Int8OutputLayer):
    def _states_gradient(self, d_logits):
        return d_logits[:, : self.size].float() @ self._matrix

    def _add_product(self, d_logits, x, gradient):
        gradient += d_logits.float().T @ x.float()


def gradients(model, ops, output, batch):
    model.zero_grad()
    output.chunk_rows = 50
    loss, gradient = output.gradient(states := model(ops, batch), batch.labels, 0.1, 0.5)
    states.backward(gradient)
    return loss, torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.requires_grad])


@pytest.mark.parametrize("method", ["full", "lora+bottleneck", "unipelt", "mam", "foldable"])
@pytest.mark.parametrize("family", ["t5", "flan-t5", "mbart-cc25", "marian"])
def test_every_path_gives_the_gradient_of_the_textbook_loss(standin, family, method):
    model, direction = load(standin(family), method)
    batch = Batch.of(*pairs(direction, 8))
    logits = model.logits(batch)
    (0.5 * torch.nn.functional.cross_entropy(logits, batch.labels, label_smoothing=0.1, reduction="sum")).backward()
    expected = torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.requires_grad])
    expected_loss = torch.nn.functional.cross_entropy(logits, batch.labels, reduction="sum")

    for ops, output, tolerance in [(Ops(), OutputLayer, 1e-4), (KERNELS, KernelOutputLayer, 3e-3)]:
        loss, found = gradients(model, ops, output(model, ops.dtype), batch)
        assert distance(loss, expected_loss) < tolerance / 20
        assert distance(found, expected) < tolerance

    # Most of the error comes from the forward pass, whose rounding flips ReLUs and shifts a random model's sharp
    # attention. So each weight's gradient is also held against the exact one of the same, rounded, forward pass.
    loss, found = gradients(model, KernelOps(torch.bfloat16, int8=True), Int8OutputLayer(model, torch.bfloat16), batch)
    exact = gradients(
        model, ExactBackward(torch.bfloat16, int8=True), ExactOutputBackward(model, torch.bfloat16), batch
    )
    assert loss == exact[0] and distance(loss, expected_loss) < INT8_ERROR
    sizes = {name: weight.numel() for name, weight in model.named_parameters() if weight.requires_grad}
    # A gate's gradient is a sum of terms that nearly cancel, so its relative error says little. Nor does that of a few
    # numbers, so the narrowest biases are judged together.
    places = zip(sizes, torch.arange(len(found)).split([*sizes.values()]), strict=True)
    for name, own in grouped((n if len(at) > 4 else "narrow", at) for n, at in places if ".gate." not in n).items():
        assert distance(found[torch.cat(own)], exact[1][torch.cat(own)]) < 2.5 * INT8_ERROR, name
    assert distance(found, exact[1]) < 1.6 * INT8_ERROR and distance(found, expected) < 6 * INT8_ERROR


def test_rounding_pushes_no_state_along_what_all_embeddings_share(standin):
    model, _ = load(standin("marian"))
    torch.manual_seed(0)
    model.embedding.data, model.logits_bias = torch.randn(3001, 64), torch.zeros(3001)
    model.embedding.data[:, 0] = 10
    model.requires_grad_(False)
    states, labels = 0.1 * torch.randn(40, 64), torch.randint(3001, (40,))
    found, expected = (
        kind(model, torch.float32, torch.arange(3001)).gradient(states, labels, 0.0, 1.0)[1]
        for kind in (Int8OutputLayer, OutputLayer)
    )
    torch.testing.assert_close(found[:, 0], expected[:, 0], atol=1e-3, rtol=0)


@pytest.mark.parametrize("count", [1, 6])
def test_the_fused_scan_finds_the_best_allowed_tokens(standin, count):
    model, _ = load(standin("marian"))
    torch.manual_seed(0)
    model.embedding.data = torch.randn(3001, 64)
    model.logits_bias = torch.randn(3001)
    output = Int8OutputLayer(model, torch.float32, kept=torch.arange(3001))
    states, bans = torch.randn(9, 64), torch.where(torch.rand(output.width) < 0.3, -torch.inf, 0.0)
    plain = OutputLayer(model, torch.float32, output.kept)
    logits = plain.logits(states)
    expected = (*(logits + bans).topk(count), logits.logsumexp(1))
    torch.testing.assert_close(tuple(plain.best(states, count, bans, torch.inf)), expected)
    found = output.best(states, count, bans, torch.inf)
    torch.testing.assert_close(found.logits, (logits + bans).gather(1, found.columns))
    assert torch.equal(found.columns[:, 0], expected[1][:, 0])
    # Rounding may settle a near tie for the last place the other way.
    torch.testing.assert_close(found.logits, expected[0], atol=5 * INT8_ERROR, rtol=0)
    torch.testing.assert_close(found.normalisers, expected[2], atol=15 * INT8_ERROR, rtol=0)


@pytest.mark.parametrize("extras", ["", ",+avxvnni", ",+avx512f,+avx512bw"])
def test_older_processors_get_right_answers(extras, request):
    features = "+avx,+avx2,+fma,+f16c" + extras
    if not set(features.replace("+", "").split(",")) <= processor.FEATURES:
        pytest.skip("this processor cannot stand in for that one")
    pretend = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": features}
    chosen = "int8_products or huge_feature or fused_scan or cached_attention or sparse_inputs"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", chosen]
    done = subprocess.run(command, env=pretend, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
