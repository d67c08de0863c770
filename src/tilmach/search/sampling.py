"""Drawing tokens at random, in a way that no other sentence can influence."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tilmach.model.output import Candidates
from tilmach.search.settings import SearchSettings

_USUAL_NUCLEUS = 128


def draws_for(seed: int, sample: int, count: int) -> NDArray[np.float32]:
    """A uniform number for each step of one sample."""
    return np.random.default_rng([seed % (1 << 64), sample]).random(count, np.float32)


def sample(logits: Tensor, bans: Tensor, draws: Tensor, settings: SearchSettings, spares: int) -> Candidates:
    """Each row's drawn column, then `spares` of its likeliest in case the search forbids that one."""
    logits = logits.float()
    normalisers, allowed = logits.logsumexp(1), logits + bans
    weights = (allowed / settings.temperature).softmax(1)
    if settings.top_k or settings.top_p < 1:
        weights, columns = _nucleus(weights, settings)
        drawn = columns.gather(1, _invert(weights, draws))
    else:
        drawn = _invert(weights, draws)
    chosen = torch.cat([drawn, allowed.topk(spares).indices], 1) if spares else drawn
    return Candidates(allowed.gather(1, chosen), chosen, normalisers)


def _nucleus(weights: Tensor, settings: SearchSettings) -> tuple[Tensor, Tensor]:
    """The weights that top-k and then top-p leave, and their columns."""
    count = min(settings.top_k or _USUAL_NUCLEUS, weights.shape[1])
    top, columns = weights.topk(count)
    if settings.top_k:
        top = top / top.sum(1, keepdim=True)
    # Sorting the whole vocabulary costs more than the rest of the step, so go only as deep as needed.
    while not settings.top_k and count < weights.shape[1] and top.sum(1).min() < settings.top_p:
        top, columns = weights.topk(count := min(8 * count, weights.shape[1]))
    return top.masked_fill(top.cumsum(1) - top >= settings.top_p, 0), columns


def _invert(weights: Tensor, draws: Tensor) -> Tensor:
    running = weights.cumsum(1)
    # Staying just under the total means that a column of zero weight is never the answer.
    return torch.searchsorted(running, draws[:, None] * running[:, -1:] * (1 - 1e-6), right=True)
