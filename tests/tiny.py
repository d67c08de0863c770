"""Tiny models and sentences for tests of the network, the search and training."""

import random

import pytest
import torch

from tilmach.adapters.methods import adapt
from tilmach.adapters.settings import AdapterSettings
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.kernels.cpu import processor
from tilmach.model.hardware import Hardware
from tilmach.search.engine import Engine
from tilmach.search.runtime import Runtime
from tilmach.text.languages import parse_language

needs_kernels = pytest.mark.skipif(not processor.HAS_KERNELS, reason="the CPU kernels need AVX2")
EXACT, INT8 = (Hardware(torch.device("cpu"), precision) for precision in ("float32", "int8"))
TEXT = "A man in a blue shirt is on the old ladder, and two young children play with their small dog."


def design(method, **changes):
    return AdapterSettings(**changes).applied_to(method)


def engine(model, direction, hardware=EXACT, kept=None):
    return Engine(Runtime(model, hardware, kept), direction)


def load(folder, method=None, **changes):
    """A model and its English to German direction. Adapters get random weights, so that they matter."""
    checkpoint = open_checkpoint(folder)
    model = checkpoint.load_model()
    if method:
        torch.manual_seed(0)
        for weight in adapt(model, design(method, **changes)).values():
            if method != "full":
                torch.nn.init.normal_(weight, std=0.03)
    return model.eval(), checkpoint.tokenizer().direction(parse_language("en"), parse_language("de"))


def sentences(count, seed=0, longest=12):
    chance, words = random.Random(seed), TEXT.split()
    return [" ".join(chance.choices(words, k=chance.randint(1, longest))) for _ in range(count)]


def pairs(direction, count, seed=0):
    targets = sentences(count, seed + 1)
    return direction.encode_sources(sentences(count, seed)), direction.encode_targets(targets)


def distance(found, expected):
    return float((found.detach().float() - expected.detach().float()).norm() / expected.detach().float().norm())
