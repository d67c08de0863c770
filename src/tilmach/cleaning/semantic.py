"""The optional filter for misaligned pairs, by the cosine between the sides' sentence embeddings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tilmach.corpus.cleaning import SecondOpinion
from tilmach.corpus.corpus import Pair
from tilmach.corpus.ledger import Ledger, Verdict
from tilmach.corpus.settings import CleaningSettings

if TYPE_CHECKING:
    from torch import Tensor

_PAIRS_TO_CALIBRATE = 20
_SHARE_OF_GOOD_SCORE = 0.4


def semantic_filter(settings: CleaningSettings, ledger: Ledger) -> SecondOpinion | None:
    """The filter, if the settings ask for it."""
    if not settings.semantic:
        return None
    encoder, threshold = SentenceEncoder(settings.semantic_model), settings.min_similarity

    def judge(pairs: Sequence[Pair]) -> dict[int, Verdict]:
        nonlocal threshold
        scores = encoder.similarities(pairs)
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


class SentenceEncoder:
    """A multilingual encoder whose mean token state stands for the sentence."""

    def __init__(self, name: str) -> None:
        import torch

        from tilmach.hub.encoders import Encoder

        self._encoder = Encoder(name)
        self._model = self._encoder.load().to("cuda" if torch.cuda.is_available() else "cpu").eval()

    def similarities(self, pairs: Sequence[Pair]) -> list[float]:
        sources, targets = self.embed([pair.source for pair in pairs]), self.embed([pair.target for pair in pairs])
        return (sources * targets).sum(1).tolist()

    def embed(self, texts: list[str]) -> "Tensor":
        """[text, width] unit vectors. A text too long for the encoder is judged by its beginning."""
        import torch

        from tilmach.hub.encoders import unpadded_batches

        encoded = self._encoder.tokenizer(texts, truncation=True, max_length=self._encoder.longest())["input_ids"]
        vectors = torch.empty(len(texts), self._model.config.hidden_size)
        with torch.no_grad():
            for numbers, ids in unpadded_batches(encoded, self._model):
                vectors[numbers] = self._model(input_ids=ids).last_hidden_state.mean(1).cpu()
        return torch.nn.functional.normalize(vectors)
