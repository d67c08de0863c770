"""Muon, and steps in proportion to the weights."""

import math
from dataclasses import replace

import pytest
import torch
from tiny import EXACT, load, pairs

from tilmach.adapters.methods import adapt
from tilmach.adapters.relative import RATE_PER_SIZE, typical_size
from tilmach.model.seq2seq import CrossAttention, FeedForward
from tilmach.training.batches import Batches
from tilmach.training.learner import Learner
from tilmach.training.muon import orthogonalised
from tilmach.training.optimiser import Optimiser
from tilmach.training.recipe import Recipe
from tilmach.training.token_cache import TokenStore


@pytest.mark.parametrize("shape", [(16, 96), (96, 16), (32, 64)])
def test_the_iteration_comes_near_the_exact_orthogonal_factor(shape):
    torch.manual_seed(0)
    matrices = torch.randn(3, *shape) * torch.tensor([1e-6, 1, 1e4])[:, None, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    along_each = left.mT @ orthogonalised(matrices, torch.float32) @ right.mT
    sizes = along_each.diagonal(dim1=1, dim2=2)
    assert sizes.min() > 0.6 and sizes.max() < 1.4
    assert torch.allclose(along_each, sizes.diag_embed(), atol=1e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("rank", [1, 3, 32])
def test_the_iteration_stays_bounded_in_half_precision(dtype, rank):
    torch.manual_seed(0)
    matrices = torch.randn(50, 32, rank) @ torch.randn(50, rank, 64)
    largest = torch.linalg.matrix_norm(orthogonalised(matrices, dtype).float(), 2)
    assert largest.min() > 0.6 and largest.max() < 1.4


def test_muon_takes_the_matrices_and_leaves_those_with_no_gradient():
    torch.manual_seed(0)
    weights = {name: torch.zeros(8, 32, requires_grad=True) for name in ("matrix", "table", "idle", "unused")}
    for name in "matrix", "table":
        weights[name].grad = torch.randn(8, 32)
    weights["idle"].grad = torch.zeros(8, 32)
    optimiser = Optimiser(weights, EXACT, 1, 0, (0.9, 0.98), {"matrix": 2}, ["table"], muon=True)
    optimiser.step(0.1, torch.zeros(()))
    assert weights["matrix"].square().mean().sqrt().item() == pytest.approx(0.1, rel=0.25)
    assert torch.allclose(weights["table"], -0.1 * weights["table"].grad.sign(), atol=1e-3)
    assert not weights["idle"].any() and not weights["unused"].any()


def test_adamw_steps_and_keeps_its_state_as_pytorchs_does():
    torch.manual_seed(0)
    ours = {"matrix": torch.randn(8, 32), "vector": torch.randn(8), "sometimes": torch.randn(8)}
    theirs = {name: weight.clone() for name, weight in ours.items()}
    optimiser = Optimiser(ours, EXACT, math.inf, 0.1, (0.9, 0.98), {"matrix": 2})
    groups = [{"params": [theirs["matrix"]], "lr": 0.02}, {"params": list(theirs.values())[1:], "weight_decay": 0}]
    twin = torch.optim.AdamW(groups, lr=0.01, betas=(0.9, 0.98), weight_decay=0.1, fused=True)
    for step in range(5):
        for name, weight in ours.items():
            weight.grad = theirs[name].grad = None if name == "sometimes" and step % 2 else torch.randn_like(weight)
        optimiser.step(0.01, torch.zeros(()))
        twin.step()
    expected = {
        f"{kind}/{name}": t for name, w in theirs.items() for kind, t in (twin.state[w] | {"weight": w}).items()
    }
    torch.testing.assert_close(optimiser.state(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("overflowing", ["matrix", "vector"])
def test_an_overflow_in_float16_stops_both_muon_and_adamw(overflowing):
    weights = {"matrix": torch.zeros(8, 8, requires_grad=True), "vector": torch.zeros(8, requires_grad=True)}
    optimiser = Optimiser(weights, replace(EXACT, precision="float16"), 1, 0, (0.9, 0.98), muon=True)
    for factors, moved in ({overflowing: math.nan}, False), ({}, True):
        for name, weight in weights.items():
            weight.grad = optimiser.scaler.scale(torch.full_like(weight, factors.get(name, 1)))
        optimiser.step(0.1, torch.zeros(()))
        assert all((weight < 0 if moved else weight == 0).all() for weight in weights.values())


@pytest.mark.parametrize(("optimiser", "decays"), [("adamw", True), ("muon", False)])
def test_under_adamw_position_tables_decay_as_they_always_did(standin, optimiser, decays):
    model, _ = load(standin("t5"))
    recipe = Recipe(source="en", target="de", method="full", optimiser=optimiser, weight_decay=1)
    table = next(weight for name, weight in adapt(model, recipe.design).items() if name.endswith("relative_bias"))
    before, table.grad = table.detach().clone(), torch.zeros_like(table)
    Learner(model, EXACT, recipe, None).optimiser.step(0.5, torch.zeros(()))
    assert torch.equal(table, before / 2 if decays else before)


def losses_after_rescaling(folder, factor, **settings):
    """The rescaled model computes the same function."""
    model, direction = load(folder)
    with torch.no_grad():
        for block in model.modules():
            if isinstance(block, FeedForward):
                block.up.weight *= factor
                block.down.weight /= factor
            if isinstance(block, CrossAttention):
                block.kv.weight[block.inner :] *= factor
                block.out.weight /= factor
    recipe = Recipe(source="en", target="de", optimiser="muon", dropout=0, clip_norm=1e9, **settings)
    torch.manual_seed(0)
    adapt(model, recipe.design)
    learner, rate = Learner(model, EXACT, recipe, None), RATE_PER_SIZE * typical_size(model)
    batches = Batches([tuple(map(TokenStore.of, pairs(direction, 20)))], 1000, 0)
    return [learner.update(batches.update(step), 4 * rate, step).item() for step in range(6)]


def test_the_default_learns_alike_however_a_model_scales_its_weights(standin):
    usual = losses_after_rescaling(standin("t5"), 1)
    assert usual[-1] < usual[0] - 0.05
    assert losses_after_rescaling(standin("t5"), 16) == pytest.approx(usual, abs=1e-3)
    absolute = [losses_after_rescaling(standin("t5"), factor, adapters={"relative": False}) for factor in (1, 16)]
    assert absolute[0] != pytest.approx(absolute[1], abs=1e-2)
