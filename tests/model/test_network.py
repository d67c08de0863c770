import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import load, pairs

from tilmach.base.errors import InputError
from tilmach.kernels.cpu import processor
from tilmach.model.hardware import choose_hardware
from tilmach.model.ops import MergedOps, Ops, attend_flash
from tilmach.model.output import OutputLayer
from tilmach.model.packed import Batch, Packed
from tilmach.model.scope import Heads, Sentences


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 99), min_size=1, max_size=9), min_size=1, max_size=6))
def test_packing_keeps_every_token_in_its_place(sentences):
    packed = Packed.of(sentences)
    grid = packed.pad(packed.tokens[:, None])
    assert [row[: len(sentence), 0].tolist() for row, sentence in zip(grid, sentences, strict=True)] == sentences
    assert packed.positions.tolist() == [place for sentence in sentences for place in range(len(sentence))]
    assert torch.equal(packed.unpad(grid)[:, 0], packed.tokens)


def test_merged_lora_computes_the_same_as_unmerged(standin):
    (model, direction), (base, _) = load(standin("mbart-50"), "lora"), load(standin("mbart-50"))
    batch = Batch.of(*pairs(direction, 3))
    torch.testing.assert_close(model(MergedOps(torch.float32), batch), model(Ops(), batch), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(model(Ops(), batch), base(Ops(), batch), atol=0.01)


@pytest.mark.parametrize("family", ["t5", "mbart-50"])
def test_a_step_never_reads_a_value_back_from_the_device(standin, family):
    model, direction = load(standin(family), "lora+bottleneck")
    model.to("meta").train()  # Meta tensors have no values, so any read would raise.
    batch = Batch.of(*pairs(direction, 3), device="meta")
    states = model(Ops(torch.bfloat16), batch)
    states.backward(OutputLayer(model, torch.bfloat16).gradient(states, batch.labels, 0.1, 1.0)[1])
    assert all(weight.grad is not None for weight in model.parameters() if weight.requires_grad)


@pytest.mark.parametrize(
    ("family", "capability", "precision"),
    [("t5", (9, 0), "bfloat16"), ("nllb", (7, 5), "float16"), ("t5", (7, 5), "float32")],
)
def test_a_gpu_gets_the_precision_that_suits_it(standin, monkeypatch, family, capability, precision):
    spec = load(standin(family))[0].spec
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert choose_hardware(spec).precision == precision


def test_a_processor_without_kernels_gets_plain_pytorch(standin, monkeypatch):
    monkeypatch.setattr(processor, "HAS_KERNELS", False)
    model, _ = load(standin("t5"))
    hardware = choose_hardware(model.spec, "cpu")
    assert hardware.precision == "float32" and not hardware.runs_kernels(model.spec)
    with pytest.raises(InputError, match="overflow in float16"):
        choose_hardware(model.spec, "cpu", "float16")


@pytest.mark.parametrize(("size", "fits"), [(32, True), (26, False), (264, False)])
def test_heads_that_flash_attention_refuses_go_the_padded_way(size, fits, monkeypatch):
    calls = []
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.backends.cuda, "is_flash_attention_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr("tilmach.model.ops.attend_flash", lambda *given: calls.append(given))
    sentences = Packed.of([[0] * 3])
    q, kv = torch.randn(3, 6 * size, dtype=torch.bfloat16).split([2 * size, 4 * size], 1)
    Ops().attend(q, kv, Sentences(sentences, sentences), Heads(2, 0.2, 0.0))
    assert bool(calls) == fits


@pytest.mark.parametrize("causal", [False, True])
def test_the_flash_call_fits_pytorchs_signature_and_on_a_gpu_its_plain_twin(causal):
    device = "cuda" if torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8, 0) else "meta"
    sentences = Packed.of([[0] * length for length in (3, 40, 1)], device)
    scope, heads = Sentences(sentences, sentences, causal), Heads(2, 0.2, 0.0)
    q, kv = torch.randn(44, 192, device=device, dtype=torch.bfloat16).split([64, 128], 1)
    found, expected = attend_flash(q, kv, scope, heads), Ops().attend(q.float(), kv.float(), scope, heads)
    torch.testing.assert_close(found.float(), expected, atol=0.03, rtol=0.03)
