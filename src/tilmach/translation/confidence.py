"""A translation's expected chrF++, as a linear fit to what the search and the guards found."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import regex

from tilmach.tokenizer.direction import Direction
from tilmach.translation.faults import Flag, length_of
from tilmach.translation.results import Translation

Weights = Mapping[str, float]
"""Runs store these by name, so a feature that changes its meaning needs a new name. A fit to others is not used."""

GENERAL: Weights = {"constant": 88.24, "doubt_by_letter": -60.82, "signs": 63.84, "flagged": -26.88, "wrecked": -19.2}
"""For a model with no fit of its own. From benchmarks/confidence.py."""
_WRECKED = {Flag.LOOP, Flag.LIMIT, Flag.EMPTY, Flag.SHORT, Flag.LANGUAGE, Flag.UNREADABLE}
_PRIOR_STRENGTH = 2.0
_SIGN = regex.compile(r"[^\p{L}\p{M}\s]")


def features_of(
    direction: Direction, translations: Sequence[Translation], length_penalty: float = 1.0
) -> list[dict[str, float]]:
    rows, encoded = [], direction.encode_targets([translation.text for translation in translations])
    for translation, tokens in zip(translations, encoded, strict=True):
        (text, score), length = translation.candidates[0], max(len(tokens) - len(direction.prefix), 1)
        # For every four letters, since a rare word takes many easy tokens. A score of 0 means the model gave nothing.
        doubt = math.sqrt(abs(score) * length**length_penalty / (length_of(text) / 4 + 1)) or 1.0
        # Digits, punctuation and markup are copied, so they are right however unlikely the model finds them.
        row = {"constant": 1.0, "doubt_by_letter": doubt, "signs": len(_SIGN.findall(text)) / max(len(text), 1)}
        rows.append(row | {"flagged": bool(translation.flags), "wrecked": bool(translation.flags & _WRECKED)})
    return rows


def confidence_of(features: Mapping[str, float], weights: Weights) -> int:
    """From 0 to 99. Only what needs no review gets 100."""
    return round(min(max(sum(weights.get(name, 0) * value for name, value in features.items()), 0), 99))


def fit_weights(
    rows: Sequence[Mapping[str, float]], chrf: Sequence[float], prior: Weights = GENERAL
) -> dict[str, float]:
    """Ridge regression towards `prior`, which so decides what a small dev set cannot, such as a rare flag's cost."""
    features, start = np.array([[row[name] for name in prior] for row in rows]), np.array(list(prior.values()))
    ridge = np.diag([1e-6 if name == "constant" else _PRIOR_STRENGTH for name in prior])
    change = np.linalg.solve(features.T @ features + ridge, features.T @ (np.array(chrf) - features @ start))
    return dict(zip(prior, (start + change).round(2).tolist(), strict=True))


def rank_correlation(values: Sequence[float], chrf: Sequence[float]) -> float | None:
    """Spearman's, or None if either never varies."""
    if min(len(set(values)), len(set(chrf))) < 2:
        return None
    # Ties share a rank. SciPy's statistics take half a second to import.
    lists = ((each, np.sort(each)) for each in (values, chrf))
    ranks = [ordered.searchsorted(each) + ordered.searchsorted(each, "right") for each, ordered in lists]
    return round(float(np.corrcoef(ranks)[0, 1]), 3)
