"""The places where a span might lie in the translation, and what speaks for and against each."""

from dataclasses import dataclass

import numpy as np
import regex
from rapidfuzz import fuzz, process
from rapidfuzz.distance import Indel

from tilmach.tasks.projection.alignment import Alignment
from tilmach.tasks.projection.words import Floats, Ints, Words, spelling, unit

Features = dict[str, Floats]

_BEST_RANGES = 80
_MOST_SIMILAR_WORDS = 4
_LONGEST_SEARCH = 500
_CONTEXT_WORDS = 5
_TELLING_LETTERS, _LONGEST_ENDING = 5, 6
_KINDS = {
    "mark": regex.compile(r"\W"),
    "stop": regex.compile(r"\p{Terminal_Punctuation}"),
    "dangling": regex.compile(r"[\p{Terminal_Punctuation}\p{Dash}'’/]"),
    "capital": regex.compile(r"\p{Lu}"),
    "small": regex.compile(r"\p{Ll}"),
    "short": regex.compile(r"\p{Ll}{1,3}$"),  # articles and prepositions, mostly
    "number": regex.compile(r"\d"),
    "quote": regex.compile(r'["“”„«»《》「」]'),
    "opening": regex.compile(r"[(\[（]"),
    "closing": regex.compile(r"[)\]）]"),
}


@dataclass(frozen=True)
class SpanCandidates:
    ranges: Ints
    """[candidate, 2] characters of the target."""
    features: Features
    """[candidate] each. `weights.py` says what they mean."""


class _Looks:
    """What a text's words look like. Arrays end in a blank, which indices -1 and len(words) both reach."""

    def __init__(self, words: Words) -> None:
        written = [words.text[start:end] for start, end in words.offsets.tolist()]
        # A sentence's first capital says nothing.
        initial = [word.istitle() and before in ".!?" for before, word in zip([".", *written], written, strict=False)]
        written = [word.lower() if opens else word for word, opens in zip(written, initial, strict=True)]
        self.kinds = {
            kind: np.array([*(bool(pattern.match(word)) for word in written), kind == "mark"], np.float32)
            for kind, pattern in _KINDS.items()
        }
        self.kinds["small"][np.flatnonzero(initial)] = 0
        self.vectors = np.pad(words.vectors, ((0, 1), (0, 0)))
        # How like each word is to the one before it, which is high inside a name or a Chinese word.
        self.cohesion = (self.vectors * np.roll(self.vectors, 1, 0)).sum(1)
        self.cohesion[[0, -1]] = np.median(self.cohesion) / 2
        self.letters = "".join(words.spellings)
        self.letter_edges = np.cumsum([0, *map(len, words.spellings)])


class CandidateFinder:
    """For one aligned passage. Throughout, a candidate is the target's words from `a` up to `b`."""

    def __init__(self, alignment: Alignment, starts: Ints, ends: Ints) -> None:
        """`starts` and `ends` are the target's words at which a span may start, and before which it may end."""
        self._links, self._starts, self._ends = alignment, starts, ends
        self._source, self._target = _Looks(alignment.source), _Looks(alignment.target)

    def gather(self, first: int, last: int, hint: str | None) -> SpanCandidates:
        """For the source's words from `first` up to `last`."""
        source, target = self._source, self._target
        if last - first > 1 and source.kinds["stop"][last - 1] and source.kinds["small"][last - 2]:
            last -= 1  # The sentence's full stop was marked too, and in the translation it may be far away.
        wanted = {
            "spelling": "".join(self._links.source.spellings[first:last]),
            "hint": "".join(map(spelling, (hint or "").split())),
        }
        ranges = np.unique([*self._best_linked(first, last), *self._lookalikes(first, last, wanted)], axis=0)
        a, b = ranges.T
        features = self._from_links(first, last, a, b) | self._from_looks(first, last, a, b)
        letters = [target.letters[start:end] for start, end in target.letter_edges[ranges].tolist()]
        features["recognised"] = np.zeros(len(a), np.float32)
        for name, text in wanted.items():
            # Many languages give a name an ending: Ankara, Анкарадан.
            stems = [own[: len(text)] if len(own) <= len(text) + _LONGEST_ENDING else own for own in letters]
            whole, stem = process.cdist([text], letters + stems, scorer=Indel.normalized_similarity).reshape(2, -1)
            telling = min(len(text) / _TELLING_LETTERS, 1)
            features[name] = telling * whole**4
            recognised = telling * ((np.maximum(whole, stem) - 0.6) / 0.3).clip(0, 1)
            features["recognised"] = np.maximum(features["recognised"], recognised)
        offsets = self._links.target.offsets
        return SpanCandidates(np.stack([offsets[a, 0], offsets[b - 1, 1]], 1), features)

    def _best_linked(self, first: int, last: int) -> Ints:
        links = self._links
        inside = links.backward[first:last].sum(0) + links.forward[first:last].sum(0).clip(max=1)
        gains = inside - 0.2 * links.backward.sum(0) - 0.1
        start, end = np.nonzero(self._starts[:, None] < self._ends)
        a, b = self._starts[start], self._ends[end]
        best = np.argpartition(-_totals(gains, a, b), min(_BEST_RANGES, len(a) - 1))[:_BEST_RANGES]
        return np.stack([a[best], b[best]], 1)

    def _lookalikes(self, first: int, last: int, wanted: dict[str, str]) -> Ints:
        """What resembles the span wherever it stands, in case the links are wrong."""
        similar = np.argsort(-self._links.similarity[first:last].max(0))[:_MOST_SIMILAR_WORDS]
        ranges, edges = [(word, word + 1) for word in similar], self._target.letter_edges
        for text in (text for text in wanted.values() if 0 < len(text) <= _LONGEST_SEARCH):
            if found := fuzz.partial_ratio_alignment(text, self._target.letters, score_cutoff=60):
                ranges.append((edges.searchsorted(found.dest_start, "right") - 1, edges.searchsorted(found.dest_end)))
        a, b = np.array(ranges).T
        a = self._starts[np.maximum(self._starts.searchsorted(a, "right") - 1, 0)]
        b = self._ends[np.minimum(self._ends.searchsorted(b), len(self._ends) - 1)]
        widened: Ints = np.stack([a, b], 1)[a < b]
        return widened

    def _from_links(self, first: int, last: int, a: Ints, b: Ints) -> Features:
        links, source, target = self._links, self._source, self._target
        similar, size = links.similarity[first:last], (b - a).astype(np.float32)
        inside = links.backward[first:last].sum(0)
        outside = links.backward.sum(0) - inside
        likeness = np.append(similar.max(0), np.float32(0))
        rival = np.delete(links.similarity, slice(first, last), 0).max(0, initial=0)
        found = np.array([similar[:, start:end].max(1) for start, end in zip(a, b, strict=True)])
        around = slice(max(first - _CONTEXT_WORDS, 0), last + _CONTEXT_WORDS)
        return {
            "constant": np.ones_like(size),
            "covered": _totals(links.forward[first:last].mean(0), a, b),
            "inside": _totals(inside, a, b) / size,
            "left out": np.log1p(np.maximum(inside.sum() - _totals(inside, a, b), 0)),
            "foreign": np.log1p(np.maximum(_totals(outside, a, b), 0)),
            "edges inside": inside[a] + inside[b - 1],
            "edges foreign": outside[a] + outside[b - 1],
            "meaning": unit(_totals(target.vectors, a, b)) @ unit(source.vectors[first:last].sum(0)),
            "least found": found.min(1),
            "likeness": _totals(likeness, a, b) / size,
            "likeness beyond": likeness[a - 1] + likeness[b],
            "rival": _totals(rival, a, b) / size,
            "context": np.full_like(size, (links.similarity[around] * links.forward[around]).sum(1).mean()),
            "passage": np.full_like(size, links.forward.sum(1).mean()),
            "length": np.log(size),
            "length ratio": abs(np.log(size / (last - first) * len(links.source) / len(links.target))),
        }

    def _from_looks(self, first: int, last: int, a: Ints, b: Ints) -> Features:
        was, now, cohesion = self._source.kinds, self._target.kinds, self._target.cohesion
        # A short word that translates one of the span's own is no article: the mar of mar de Barents.
        unlike = ((0.65 - self._links.similarity[first:last].max(0)) / 0.25).clip(0, 1)
        new_short = now["short"][:-1] * unlike
        linked_short = new_short * self._links.backward[first:last].sum(0)
        more = {kind: _totals(now[kind], a, b) - was[kind][first:last].sum() for kind in _KINDS}
        return {
            "starts with mark": now["mark"][a] * (1 - was["mark"][first]),
            "dangles": now["dangling"][a] * (1 - was["mark"][first])
            + now["dangling"][b - 1] * (1 - was["mark"][last - 1]),
            "starts small": now["small"][a] * was["capital"][first],
            "ends small": now["small"][b - 1] * was["capital"][last - 1],
            "starts short": new_short[a] * (1 - was["short"][first]),
            "ends short": new_short[b - 1] * (1 - was["short"][last - 1]),
            "short left out": np.append(linked_short, np.float32(0))[a - 1],
            "cohesion before": cohesion[a],
            "cohesion after": cohesion[b],
            "mark after": now["mark"][b] * (1 - was["mark"][last]),
            "capital after": now["capital"][b] * (1 - was["capital"][last]),
            "unpaired": more["quote"] % 2 + abs(more["opening"] - more["closing"]).clip(max=1),
            "more stops": more["stop"].clip(0, 2),
            "more capitals": more["capital"].clip(0, 2),
            "other numbers": abs(more["number"]).clip(max=2),
        }


def _totals(values: Floats, a: Ints, b: Ints) -> Floats:
    """The sum of values[a:b] for each range."""
    low = a.min()
    running = np.concatenate([np.zeros_like(values[:1]), values[low : b.max()].cumsum(0)])
    totals: Floats = running[b - low] - running[a - low]
    return totals
