"""The pairs from which a run learns its vocabulary and alphabets: a corpus's start, and every rare character."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from tilmach.corpus.corpus import Pair, Part, Skipped
from tilmach.corpus.normalising import normalise
from tilmach.corpus.overlap import Overlap, overlap_verdicts
from tilmach.text.languages import Language
from tilmach.training.data_building import Cleaned
from tilmach.training.data_settings import DataSettings
from tilmach.training.datasets import DirectionData, one_way

Samples = list[tuple[Language, Language, list[tuple[str, str]]]]
Row = TypeVar("Row", bound=Pair | Skipped)
_SAMPLE_ROWS = 200_000
# Enough to tell whether a character can be learned, even if cleaning drops most of its rows.
_ROWS_A_CHARACTER = 200


def sample_texts(datasets: Sequence[DirectionData], settings: DataSettings) -> Samples:
    """Each direction's clean, real training pairs, or enough of them to hold all of its characters."""
    samples = {corpus: _sample(dataset, settings) for corpus, dataset in one_way(datasets).items()}
    taught = {d: pairs for d in datasets if d.is_taught for *_, pairs in synthetic_samples([d], settings)}
    return [(*d.languages, _texts(samples[d.corpus], d) + taught.get(d, [])) for d in datasets]


def synthetic_samples(datasets: Sequence[DirectionData], settings: DataSettings) -> Samples:
    """The same of the synthetic pairs, which are not filtered for this."""
    samples = []
    for dataset in datasets:
        if corpus := dataset.synthetic:
            pairs = normalise(list(_start_and_rare(corpus.pairs())), corpus.source, corpus.target, settings.cleaning)
            samples.append((*dataset.languages, _texts(pairs, dataset)))
    return samples


def _sample(dataset: DirectionData, settings: DataSettings) -> list[Pair]:
    corpus = dataset.corpus
    start = replace(corpus, parts=(Part((), lambda: _start_and_rare(corpus.rows())),))
    # A subset is drawn from the whole corpus.
    cleaned = Cleaned(corpus if settings.pairs else start, {"dev": dataset.dev, "test": dataset.test}, settings)
    pairs = cleaned.training_pairs(settings.pairs)
    if settings.pairs or cleaned.rows_read < _SAMPLE_ROWS:
        dataset.cleaned[dataset.cleaning_key(settings)] = cleaned
        return list(_start_and_rare(pairs))
    # The whole corpus is split otherwise, so what was held out here may be trained on.
    return pairs + [pair for held_out in cleaned.split.sets.values() for pair in held_out]


def _start_and_rare(rows: Iterable[Row]) -> Iterator[Row]:
    """Yield the first rows, and of the others those with a character that few rows have had on its side."""
    counts: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    common: tuple[set[str], set[str]] = set(), set()
    for number, row in enumerate(rows):
        if isinstance(row, Pair) and not (common[0].issuperset(row.source) and common[1].issuperset(row.target)):
            for text, seen, enough in zip(row[:2], counts, common, strict=True):
                seen.update(scarce := set(text) - enough)
                enough.update(character for character in scarce if seen[character] >= _ROWS_A_CHARACTER)
        elif number >= _SAMPLE_ROWS:
            continue
        yield row


def _texts(pairs: list[Pair], dataset: DirectionData) -> list[tuple[str, str]]:
    held = overlap_verdicts([Overlap(name, own, dataset.languages) for name, own, _ in dataset.avoid], pairs)
    return [(pair.turned() if dataset.backwards else pair)[:2] for i, pair in enumerate(pairs) if i not in held]
