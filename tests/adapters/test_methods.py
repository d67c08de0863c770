import json
from typing import get_args

import pytest
import torch
from tiny import design, load, pairs
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import tilmach
from tilmach.adapters.bottleneck import Bottleneck
from tilmach.adapters.methods import adapt, fold_into_ffn
from tilmach.adapters.relative import relative_rates, typical_size
from tilmach.adapters.settings import Method
from tilmach.base.errors import InputError
from tilmach.model.ops import Ops
from tilmach.model.output import OutputLayer
from tilmach.model.packed import Batch

METHODS = get_args(Method)
CLOSE = {"atol": 2e-4, "rtol": 1e-4}


@pytest.fixture(scope="module")
def cc25_config(standin, tmp_path_factory):
    config = json.loads((standin("mbart-cc25") / "config.json").read_text())
    config |= {"d_model": 1024, "vocab_size": 250027}
    for stack in ("encoder", "decoder"):
        config |= {f"{stack}_layers": 12, f"{stack}_attention_heads": 16, f"{stack}_ffn_dim": 4096}
    folder = tmp_path_factory.mktemp("cc25")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize(
    ("method", "changes", "count"),
    [
        (None, "", 29_921_280),
        ("lora+bottleneck", "", 30_733_824),
        ("full", "", 610_851_840),
        ("lora", "", 2_359_296),
        ("lora", "lora.rank = 4", 589_824),
        ("lora", "lora.rank = 8", 1_179_648),
        ("bottleneck", "", 6_343_680),
        ("bottleneck", "ffn = false", 3_171_840),
        ("bottleneck", "attention = false", 3_171_840),
        ("bottleneck", "ffn.reduction = 8\nattention.reduction = 8", 12_638_208),
        ("bottleneck", "ffn.reduction = 2\nattention.reduction = 2", 50_405_376),
        ("serial", "", 25_227_264),
        ("parallel", "", 25_202_688),
        ("prefix", "", 39_489_024),
        ("prefix", "prefix.hidden = 0", 2_211_840),
        ("mam", "", 86_810_976),
        ("unipelt", "", 43_914_372),
        ("adamix", "", 1_992_192),
        ("adamix", "ffn.width = 64", 7_895_040),
    ],
)
def test_the_published_counts_come_from_a_config_alone(cc25_config, tmp_path, method, changes, count):
    (tmp_path / "settings.toml").write_text(f"[adapters]\n{changes}\n")
    found = tilmach.inspect(cc25_config, method=method, config=tmp_path / "settings.toml")
    assert (found.parameters, found.trainable_parameters) == (610_851_840, count)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", ["flan-t5", "marian"])
def test_nothing_leaks_from_neighbours_or_from_the_future(standin, family, method):
    model, direction = load(standin(family), method)
    sources, targets = pairs(direction, 4)
    together = model.logits(Batch.of(sources, targets)).split([len(target) - 1 for target in targets])
    for source, target, logits in zip(sources, targets, together, strict=True):
        alone = model.logits(Batch.of([source], [target[: len(target) // 2 + 1]]))
        torch.testing.assert_close(logits[: len(alone)], alone, **CLOSE)


@pytest.mark.parametrize("method", [method for method in METHODS if not design(method).prefix])
def test_adapters_start_as_the_identity(standin, method):
    model, direction = load(standin("marian"))
    batch = Batch.of(*pairs(direction, 3))
    before = model.logits(batch)
    assert adapt(model, design(method))
    torch.testing.assert_close(model.logits(batch), before, atol=1e-6, rtol=0)


@pytest.mark.parametrize("family", ["t5", "flan-t5", "mbart-50", "marian"])
def test_foldable_folds_exactly_into_a_wider_ffn(standin, family):
    model, direction = load(standin(family), "foldable", lora={"targets": ["k", "out", "ffn_up", "ffn_down"]})
    batch = Batch.of(*pairs(direction, 3))
    before = model.logits(batch)
    fold_into_ffn(model)
    assert not any(isinstance(module, Bottleneck) for module in model.modules())
    torch.testing.assert_close(model.logits(batch), before, **CLOSE)
    assert not torch.allclose(before, load(standin(family))[0].logits(batch), atol=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_flops_agree_with_pytorchs_counter(standin, method):
    model, _ = load(standin("mbart-50"), method)
    found, batch = tilmach.inspect(standin("mbart-50"), method=method), Batch.of([[5] * 32], [[5] * 33])
    model.train()
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as forward:
        logits = model.logits(batch)
    with FlopCounterMode(display=False) as backward:
        logits.sum().backward()
    assert sum(found.forward_flops.values()) == forward.get_total_flops()
    assert sum(found.backward_flops.values()) == pytest.approx(backward.get_total_flops(), rel=0.01)
    assert found.exportable == (method in ("full", "lora", "foldable"))


@pytest.mark.parametrize("family", ["t5", "flan-t5", "marian-separate"])
def test_new_rows_get_the_gradient_that_full_tuning_gives_them(standin, family):
    (model, direction), (whole, _) = load(standin(family)), load(standin(family), "full")
    tables = {"embedding", model.decoder_table, model.output_table}
    adapt(model, design("lora"), dict.fromkeys(tables, 150))
    batch = Batch.of(*pairs(direction, 6))
    for each in (model, whole):
        states = each(Ops(), batch)
        states.backward(OutputLayer(each, torch.float32).gradient(states, batch.labels, 0.1, 0.5)[1])
    for name in tables:
        torch.testing.assert_close(model.new_rows[name].grad, whole.get_parameter(name).grad[-150:], **CLOSE)


def test_a_design_must_fit_its_method():
    for method, changes in (("full", {"lora": {}}), ("lora", {"lora": False})):
        with pytest.raises(InputError, match="takes no adapters"):
            design(method, **changes)


def test_matrices_of_zeros_do_not_stop_adapters_from_learning(standin):
    model, _ = load(standin("marian-big"), "foldable")
    for name, weight in model.named_parameters():
        if not weight.requires_grad and not name.endswith("up.weight"):
            weight.zero_()
    assert typical_size(model) > 0 and min(relative_rates(model).values()) > 0
