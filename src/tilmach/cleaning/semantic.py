"""The optional filter for misaligned pairs, by the cosine between the sides' sentence embeddings."""

from collections.abc import Sequence

import numpy as np

from tilmach.corpus.cleaning import SecondOpinion
from tilmach.corpus.corpus import Pair
from tilmach.corpus.ledger import Ledger, Verdict
from tilmach.corpus.settings import CleaningSettings

_PAIRS_TO_CALIBRATE = 20
_SHARE_OF_GOOD_SCORE = 0.4


def semantic_filter(settings: CleaningSettings, ledger: Ledger) -> SecondOpinion | None:
    """The filter, if the settings ask for it."""
    if not settings.semantic:
        return None
    from tilmach.hub.sentence_encoder import SentenceEncoder

    encoder, threshold = SentenceEncoder(settings.semantic_model), settings.min_similarity

    def judge(pairs: Sequence[Pair]) -> dict[int, Verdict]:
        nonlocal threshold
        scores = encoder.similarities([pair.source for pair in pairs], [pair.target for pair in pairs])
        if threshold is None:
            # True translations score about 0.9 in languages that the encoder knows well, and 0.5 in others.
            good = float(np.quantile(scores, 0.75)) if len(scores) >= _PAIRS_TO_CALIBRATE else 1.0
            threshold = _SHARE_OF_GOOD_SCORE * good
            if good < 0.8:
                ledger.notes.append(
                    f"Three pairs in four have a similarity under {good:.2f}: if the encoder knows these "
                    f"languages poorly, good pairs are among those dropped for being under {threshold:.2f}."
                )
        return {
            i: Verdict("different meaning", f"similarity {score:.2f}")
            for i, score in enumerate(scores)
            if score < threshold
        }

    return judge
