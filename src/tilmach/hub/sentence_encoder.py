"""Vectors for sentences and their tokens, by which texts in different languages are compared."""

from collections.abc import Iterator, Sequence

import torch

from tilmach.hub.encoders import Encoder, unpadded_batches, use_kernels


class SentenceEncoder:
    """A multilingual encoder, or that share of its layers from the bottom."""

    def __init__(self, name: str, share_of_layers: float = 1.0) -> None:
        self._encoder = Encoder(name)
        layers = max(1, round(share_of_layers * self._encoder.config.num_hidden_layers))
        self._model = self._encoder.load(layers=layers).to("cuda" if torch.cuda.is_available() else "cpu").eval()
        use_kernels(self._model)

    def similarities(self, sources: Sequence[str], targets: Sequence[str]) -> list[float]:
        """The cosine between each pair's mean token states."""
        return torch.cosine_similarity(self._means(sources), self._means(targets)).tolist()

    @torch.no_grad()
    def token_states(self, texts: Sequence[str]) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Text numbers with their [text, token, width] states. Of a text that is too long, only the beginning."""
        encoded = self._encoder.tokenizer(list(texts), truncation=True, max_length=self._encoder.longest())
        for numbers, ids in unpadded_batches(encoded["input_ids"], self._model):
            yield numbers, self._model(input_ids=ids).last_hidden_state.cpu()

    def _means(self, texts: Sequence[str]) -> torch.Tensor:
        vectors = torch.empty(len(texts), self._model.config.hidden_size)
        for numbers, states in self.token_states(texts):
            vectors[numbers] = states.mean(1)
        return vectors
