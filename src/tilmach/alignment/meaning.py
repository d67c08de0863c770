"""Evidence from a multilingual encoder. Its token vectors serve every link, so each sentence is encoded once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tilmach.alignment.lattice import LONGEST, MATCHED, SHAPES, Floats, Ints, Lattice
from tilmach.alignment.words import BLOCK_SENTENCES, WordEvidence
from tilmach.base.compiling import compiled
from tilmach.base.progress import progress_bar
from tilmach.base.wording import count_of
from tilmach.text.languages import Language, find_tag

LABSE = "sentence-transformers/LaBSE"
# From its model card.
_LABSE_LANGUAGES = """af sq am ar hy as az eu be bn bs bg my ca ceb zh co hr cs da nl en eo et fi fr fy gl ka de el gu
ht ha haw he hi hmn hu is ig id ga it ja jv kn kk km rw ko ku ky lo la lv lt lb mk mg ms ml mt mi mr mn ne no ny or fa
pl pt pa ro ru sm gd sr st sn si sk sl so es su sw sv tl tg ta tt te th bo tr tk ug uk ur uz vi cy wo xh yi yo zu"""
_SHARE_OF_LAYERS = 0.5  # Higher ones blend a sentence into one vector, and cost as much again.
_SHARPNESS = 25.0
_CHUNK_SENTENCES, _ANCHORS, _SAMPLED_LINKS, _NEARBY = 1000, 500, 100, 20
_PRIOR_LINKS = 20  # Of which one is a free translation.
# Set on dev data. The costs offset what matches by chance, of which a larger link holds more.
_MUTUAL_WEIGHT, _EDGE_WEIGHT, _LINK_COST, _SENTENCE_COST = 1.4, 3.0, 0.8, 0.6

Encode = Callable[[Sequence[str]], list[Floats]]
"""Gives each text's [token, width] vectors."""


def labse_knows(language: Language) -> bool:
    return find_tag(language, _LABSE_LANGUAGES.split()) is not None


def load_encoder(name: str) -> Encode:
    from tilmach.hub.sentence_encoder import SentenceEncoder

    encoder = SentenceEncoder(name, _SHARE_OF_LAYERS)

    def encode(texts: Sequence[str]) -> list[Floats]:
        found: dict[int, Floats] = {}
        for numbers, states in encoder.token_states(texts):
            # Without [CLS] and [SEP], unless there is nothing else.
            found.update(zip(numbers, (states[:, 1:-1] if states.shape[1] > 2 else states).numpy(), strict=True))
        return [found[number] for number in range(len(texts))]

    return encode


class Meaning(WordEvidence):
    trust, part = 0.5, 0.5
    free = -np.log(_PRIOR_LINKS)

    def __init__(self, sources: Sequence[str], targets: Sequence[str], encode: Encode) -> None:
        self._tokens = [list(_encoded(texts, encode)) for texts in (sources, targets)]
        self.starts = [np.cumsum([0, *map(len, side)]) for side in self._tokens]

    def support(self, side: int, sentences: slice, others: slice) -> Floats:
        cosines, _, columns = self._compare(side, sentences, others)
        likeness = np.exp(_SHARPNESS * cosines)
        # Chance is measured nearby, where the subject is the same.
        return np.asarray(np.add.reduceat(likeness, columns, 1) / likeness.mean(1, keepdims=True))

    def add_to(self, lattice: Lattice, weight: float) -> None:
        """Also count the tokens that choose each other, and compare how a link's two sides begin and end."""
        super().add_to(lattice, weight)
        for first in range(0, len(self._tokens[0]), BLOCK_SENTENCES):
            end = min(first + BLOCK_SENTENCES, len(self._tokens[0]))
            top, left = max(first - LONGEST, 0), max(lattice.low[first] - LONGEST, 0)
            sources, targets = slice(top, end + LONGEST), slice(left, lattice.high[end - 1] + LONGEST)
            cosines, rows, columns = self._compare(0, sources, targets)
            likeness = np.exp(_SHARPNESS * cosines)
            mutual = likeness / likeness.sum(0) * (likeness / likeness.sum(1, keepdims=True))
            matches = np.add.reduceat(np.add.reduceat(mutual, columns, 1), rows)
            # A sentence's last token stands just before the next one's first.
            openings, closings = (cosines[np.ix_(np.roll(rows, n) + n, np.roll(columns, n) + n)] for n in (0, -1))
            _add_matches(lattice, first, end, top, left, np.stack([matches, openings, closings]))

    def _compare(self, side: int, sentences: slice, others: slice) -> tuple[Floats, Ints, Ints]:
        """[token, other token] cosines, and the row or column where each sentence starts."""
        own, other = self._tokens[side][sentences], self._tokens[1 - side][others]
        rows, columns = (np.cumsum([0, *map(len, each)])[:-1] for each in (own, other))
        return _unit(np.concatenate(own)) @ _unit(np.concatenate(other)).T, rows, columns

    def learn(self, links: Ints) -> None:
        """Trust the encoder as far as it accounts for these links' tokens, which in some languages is little."""
        found = [np.ones(1)]
        for (i, j), (k, n) in links[:: len(links) // _SAMPLED_LINKS + 1]:
            first = max(j - _NEARBY, 0)
            support = self.support(0, slice(i, k), slice(first, n + _NEARBY))[:, j - first : n - first]
            found.append(support.sum(1) / (self.starts[1][n] - self.starts[1][j]))
        ratios, share = np.concatenate(found), 0.5
        for _ in range(10):  # EM
            share = float(np.mean(share * ratios / (1 - share + share * ratios)))
        # Where nearly every token has a counterpart, one with none is strong evidence of a wrong link.
        self.trust = min(1 - (1 - share) ** np.interp(share, (0.7, 0.9), (1, 4)), 0.9999)
        # Links that are sure though their tokens speak against them: free translations, or a caption run in.
        free = sum(np.log(1 - self.trust + self.trust * each).sum() < 0 for each in found[1:])
        self.free = np.log((free + 1) / (len(found) + _PRIOR_LINKS))

    def anchors(self) -> Ints:
        """Mutual nearest neighbours, of a sample so that the time stays linear."""
        sources, targets = (_unit(np.stack([each.sum(0, np.float32) for each in side])) for side in self._tokens)
        sample = np.arange(0, len(sources), len(sources) // _ANCHORS + 1)
        nearest = (sources[sample] @ targets.T).argmax(1)
        return np.asarray(np.stack([sample, nearest], 1)[(targets[nearest] @ sources.T).argmax(1) == sample])


def _encoded(texts: Sequence[str], encode: Encode) -> Iterator[NDArray[np.int8]]:
    """Each token's direction in 8 bits, a quarter of the memory."""
    with progress_bar("Encoding") as update:
        for start, end in pairwise(np.linspace(0, len(texts), len(texts) // _CHUNK_SENTENCES + 2, dtype=int)):
            update(start / len(texts), f"{start:,} of {count_of(len(texts), 'sentence')}")
            chunk = encode(texts[start:end])
            # A language's vectors all lean one way, which makes any two of its words look alike.
            lean = np.sum([each.sum(0) for each in chunk], 0) / (sum(map(len, chunk)) + 50)
            for vectors in (each - lean for each in chunk):
                yield np.rint(127 * vectors / np.abs(vectors).max(1, keepdims=True)).astype(np.int8)


def _unit(vectors: Floats | NDArray[np.int8]) -> Floats:
    floats = vectors.astype(np.float32)
    floats /= np.sqrt(np.einsum("ij,ij->i", floats, floats))[:, None] + 1e-9
    return floats


@compiled()
def _add_matches(lattice: Lattice, first: int, end: int, top: int, left: int, tables: Floats) -> None:
    """Score the links of rows `first` to `end`. The [3, source, target] tables start at sentences `top` and `left`."""
    for i in range(first, end):
        for j in range(lattice.low[i], min(lattice.high[i], left + tables.shape[2])):
            for shape in range(MATCHED, lattice.scores.shape[1]):
                m, n = SHAPES[shape]
                link = tables[:, i - top : i - top + m, j - left : j - left + n]
                score = _MUTUAL_WEIGHT * link[0].sum() + _EDGE_WEIGHT * (link[1, 0, 0] + link[2, -1, -1])
                lattice.scores[lattice.origin[i] + j, shape] += score - _LINK_COST - _SENTENCE_COST * (m + n)
