"""Evidence from words: how much likelier a sentence's words are beside a link's other side than beside any text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import regex
from anyascii import anyascii
from scipy.sparse import csr_array

from tilmach.alignment.lattice import SHAPES, Floats, Ints, Lattice
from tilmach.base.compiling import compiled
from tilmach.text.sentences import SPACED_LETTER, UNSPACED, UNSPACED_LETTERS

_WORD = regex.compile(rf"[{UNSPACED_LETTERS}]\p{{M}}*|\d+|{SPACED_LETTER}+|[^\s.,]")
_SOUNDS = str.maketrans("cqwyjzg", "kkviisk", "h'`")
BLOCK_SENTENCES, _STEM_LETTERS, _EM_ROUNDS = 16, 4, 4
_MOST_WORD_PAIRS = 2_000_000
_DISCOUNT = 0.3  # Taken off every count, since words that met once mostly met by chance.


class WordEvidence(ABC):
    """IBM Model 1 in both directions, as a ratio to chance. Side 0 is the source."""

    trust: float
    """The most of a word's probability that the other side may account for."""
    free = -np.inf
    """The log odds of a sentence whose words say nothing, and so the most that one can count against a link."""
    part = 1.0
    """How much of that evidence counts, where a subclass adds more of its own."""
    starts: list[Ints]
    """For each side, the number of each sentence's first word, and then the count of words."""

    @abstractmethod
    def support(self, side: int, sentences: slice, others: slice) -> Floats:
        """[word of `sentences`, other sentence]: a ratio that is 1 by chance, summed over the other's words."""

    @abstractmethod
    def anchors(self) -> Ints:
        """[anchor, 2]: sentences that probably belong together, wherever they stand."""

    @abstractmethod
    def learn(self, links: Ints) -> None:
        """Learn from [link, start or end, side]."""

    def add_to(self, lattice: Lattice, weight: float) -> None:
        columns = np.arange(lattice.high[-1])
        turned = np.searchsorted(lattice.high, columns, "right"), np.searchsorted(lattice.low, columns, "right")
        longest = SHAPES[: lattice.scores.shape[1]].max()
        for side, (low, high) in enumerate([lattice[:2], turned]):
            own, sizes = self.starts[side], np.diff(self.starts[1 - side])
            for first in range(0, len(own) - 1, BLOCK_SENTENCES):
                starts = own[first : first + BLOCK_SENTENCES + 1]
                reach = high[first + len(starts) - 2] + longest - 1
                others = slice(low[max(first - longest + 1, 0)], min(reach, len(sizes)))
                support = self.support(side, slice(first, first + len(starts) - 1), others).astype(np.float32, "C")
                gains = weight * _gains(support, starts - starts[0], sizes[others], longest, self.trust)
                _spread(lattice, self.part * np.logaddexp(gains, self.free), side, first, others.start, low, high)


class Lexicon(WordEvidence):
    """Words that are spelt alike, such as names and numbers, and translations learned from the texts themselves.

    Given a model's translations in place of one side, most words are spelt alike.
    """

    trust = 0.9

    def __init__(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        stems: dict[str, int] = {}
        numbers: dict[str, int] = {}
        self.starts, self._words = [], []
        for texts in (sources, targets):
            found = [_WORD.findall(text) or ["."] for text in texts]
            for word in (word for words in found for word in words if word not in numbers):
                numbers[word] = stems.setdefault(_stem(word), len(stems))
            rows = [sorted({numbers[word] for word in words}) for words in found]
            self.starts.append(np.cumsum([0, *map(len, rows)]))
            self._words.append(np.concatenate(rows))
        self._size = len(stems)
        self._counts = [np.bincount(words, minlength=self._size) for words in self._words]
        self._rarities = [
            csr_array((len(words) / counts[words], words, starts), (len(starts) - 1, self._size))
            for words, counts, starts in zip(self._words, self._counts, self.starts, strict=True)
        ]
        self.learn(np.zeros((0, 2, 2), np.int64))

    def support(self, side: int, sentences: slice, others: slice) -> Floats:
        starts = self.starts[side]
        translations = self._translations[side][starts[sentences.start] : starts[sentences.stop]]
        known = (translations @ self._rarities[1 - side][others].T).toarray()
        return np.asarray(
            known + np.outer(1 - translations.sum(1), np.diff(self.starts[1 - side][others.start : others.stop + 1]))
        )

    def anchors(self) -> Ints:
        rare = (self._counts[0] == self._counts[1]) & (self._counts[0] <= 3)
        return np.stack([each[:, rare].tocsc().indices for each in self._rarities], 1).astype(np.int64)

    def learn(self, links: Ints) -> None:
        first, end = (np.stack([self.starts[side][links[:, at, side]] for side in (0, 1)]) for at in (0, 1))
        pairs = (end - first).prod(0)
        # An even sample keeps the cost of a long text down.
        chosen = np.flatnonzero(pairs < 10_000)
        chosen = chosen[:: pairs[chosen].sum() // _MOST_WORD_PAIRS + 1]
        link = np.repeat(chosen, pairs[chosen])
        within = np.arange(len(link)) - np.repeat(np.cumsum(pairs[chosen]) - pairs[chosen], pairs[chosen])
        places = first[:, link] + np.divmod(within, (end - first)[1, link])
        words = [self._words[side][places[side]] for side in (0, 1)]
        _, entry = np.unique(words[0] * self._size + words[1], return_inverse=True)
        seen = [np.bincount(each, minlength=len(self._words[side])) > 0 for side, each in enumerate(places)]
        counts = [np.bincount(self._words[side][seen[side]], minlength=self._size) for side in (0, 1)]
        shares = np.zeros(len(link))
        dice = np.bincount(entry)[entry].astype(float)
        for _ in range(_EM_ROUNDS):  # EM, in which both directions must agree
            dice = (dice + (words[0] == words[1])) / (counts[0][words[0]] + counts[1][words[1]] + 2)
            shares = dice / np.sqrt(np.bincount(places[0], dice)[places[0]] * np.bincount(places[1], dice)[places[1]])
            dice = np.bincount(entry, shares)[entry]

        self._translations = []
        for side, own in enumerate(self._words):
            shape, kept = (len(own), self._size), dice > np.maximum(_DISCOUNT, 0.02 * counts[side][words[side]])
            shared, other = shares[kept], words[1 - side][kept]
            table = csr_array((shared, (words[side][kept], other)), (self._size, self._size))
            # Each word is judged by the other sentences alone, or a wrong link would confirm itself.
            table = table[own] - csr_array((shared, (places[side][kept], other)), shape)
            table.data = np.maximum(table.data - _DISCOUNT, 0)
            # A word that the other text has too counts as its own translation once.
            table += csr_array((self._counts[1 - side][own] > 0, own, np.arange(len(own) + 1)), shape)
            total = np.maximum(counts[side][own] - seen[side] + 1, table.sum(1))
            table.data /= np.repeat(total, np.diff(table.indptr))
            self._translations.append(table)


def _stem(word: str) -> str:
    """A word's beginning, roughly as it sounds, so that a name survives another alphabet and an ending."""
    if UNSPACED.match(word):
        return word
    plain = anyascii(word).lower()
    return plain if word.isdigit() else plain.translate(_SOUNDS)[:_STEM_LETTERS]


@compiled(fastmath=True, error_model="numpy")
def _gains(support: Floats, starts: Ints, sizes: Ints, longest: int, trust: float) -> Floats:
    """[sentence, n, j]: the log ratio of a sentence's words, beside the n other sentences from j on."""
    gains = np.zeros((len(starts) - 1, longest + 1, len(sizes)))
    scale = np.zeros((longest + 1, len(sizes)))
    for n in range(1, longest + 1):
        for j in range(len(sizes) - n + 1):
            scale[n, j] = trust / sizes[j : j + n].sum()
    total, product = np.empty(len(sizes)), np.ones(scale.shape)
    for sentence in range(len(gains)):
        for word in range(starts[sentence], starts[sentence + 1]):
            total[:] = 0
            for n in range(1, longest + 1):
                row = support[word, n - 1 :]
                for j in range(len(row)):
                    total[j] += row[j]
                    product[n, j] *= 1 - trust + scale[n, j] * total[j]
            if word % 32 == 0 or word == starts[sentence + 1] - 1:  # Few logarithms, yet before any overflow.
                gains[sentence] += np.log(product)
                product[:] = 1
    return gains


@compiled()
def _spread(lattice: Lattice, gains: Floats, side: int, first: int, first_other: int, low: Ints, high: Ints) -> None:
    """Add each sentence's gain to every link that holds it."""
    for sentence in range(first, first + len(gains)):
        for shape in range(2, lattice.scores.shape[1]):
            row = gains[sentence - first, SHAPES[shape, 1 - side]]
            for start in range(max(sentence - SHAPES[shape, side] + 1, 0), sentence + 1):
                for other in range(low[start], min(high[start], first_other + len(row))):
                    node = lattice.origin[other] + start if side else lattice.origin[start] + other
                    lattice.scores[node, shape] += row[other - first_other]
