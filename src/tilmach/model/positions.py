"""The families' ways of telling a token where it stands."""

import math
from functools import cache

import torch
from torch import Tensor

from tilmach.model.spec import ModelSpec

FAIRSEQ_OFFSET = 2
"""fairseq counted positions from one past its padding id, and its checkpoints still do."""


@cache
def sinusoids(spec: ModelSpec, device: torch.device) -> Tensor:
    """(max positions, width): sines, then cosines."""
    half = spec.width // 2
    with torch.inference_mode(False):
        if spec.positions == "fairseq_sinusoid":
            frequencies = torch.exp(torch.arange(half) * -(math.log(10000) / (half - 1)))
            angles = (torch.arange(spec.max_positions) + FAIRSEQ_OFFSET)[:, None] * frequencies
        else:
            frequencies = 10000 ** -(torch.arange(half, dtype=torch.float64) / half)
            angles = torch.arange(spec.max_positions)[:, None] * frequencies
        return torch.cat([angles.sin(), angles.cos()], 1).float().to(device)


def relative_buckets(spec: ModelSpec, reach: int, causal: bool, device: torch.device) -> Tensor:
    """(2 * reach,): T5's bucket for each key position minus query position, from `-reach` up."""
    offsets = torch.arange(-reach, reach, device=device)
    buckets = spec.relative_buckets if causal else spec.relative_buckets // 2
    distance = (-offsets).clamp(min=0) if causal else offsets.abs()
    exact = buckets // 2
    share = torch.log(distance.clamp(min=1) / exact) / math.log(spec.relative_distance / exact)
    far = (exact + (share * (buckets - exact)).long()).clamp(max=buckets - 1)
    bucket = distance.where(distance < exact, far)
    return bucket if causal else bucket + buckets * (offsets > 0)
