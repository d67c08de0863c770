"""Windows as the tensors of one pass through a network."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from tilmach.model.packed import Packed, to_device
from tilmach.tasks.networks.windows import Ints, Window


class Inputs(NamedTuple):
    tokens: Packed
    types: Tensor
    read: Packed
    """For each window, the rows of `tokens` whose states the head reads."""
    targets: Tensor

    @classmethod
    def of(cls, windows: Sequence[Window], device: torch.device) -> Self:
        def packed(parts: list[Ints]) -> Packed:
            lengths = np.fromiter(map(len, parts), np.int64)
            return Packed(to_device(np.concatenate(parts, dtype=np.int64), device), lengths)

        tokens = packed([window.tokens for window in windows])
        read = packed([window.read + start for window, start in zip(windows, tokens.offsets[:-1], strict=True)])
        types, targets = packed([w.types for w in windows]), packed([w.targets for w in windows])
        return cls(tokens, types.tokens, read, targets.tokens)


def passes(lengths: Sequence[int], budget: int, padded: bool) -> Iterator[list[int]]:
    """The windows' numbers, longest first, in groups of at most `budget` tokens or else of one window."""
    group: list[int] = []
    used = 0
    for number in sorted(range(len(lengths)), key=lambda n: -lengths[n]):
        if group and used + lengths[group[0] if padded else number] > budget:
            yield group
            group, used = [], 0
        group.append(number)
        used += lengths[group[0] if padded else number]
    if group:
        yield group
