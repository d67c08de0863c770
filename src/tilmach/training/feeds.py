"""The directions that a run trains, each with its corpus, its dev and test sets and its tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tilmach.checkpoints.direction import Direction
from tilmach.checkpoints.tokenizer import Tokenizer
from tilmach.corpus.corpus import Corpus, Pair, Part
from tilmach.corpus.reading import open_corpus
from tilmach.errors import InputError
from tilmach.text.languages import Language, parse_language
from tilmach.training.data import PreparedData, log_account, prepare_data
from tilmach.training.data_settings import DataSettings
from tilmach.training.recipe import Recipe

Corpora = str | Path | Sequence[str | Path]
Samples = list[tuple[Language, Language, list[tuple[str, str]]]]
_SAMPLE_ROWS = 200_000


@dataclass(frozen=True)
class Feed:
    corpus: Corpus
    dev: Corpus | None
    test: Corpus | None
    backwards: bool = False
    """The corpus is cleaned and split as it stands, so both ways share one split, and then turned round."""

    @property
    def languages(self) -> tuple[Language, Language]:
        source, target = self.corpus.source, self.corpus.target
        return (target, source) if self.backwards else (source, target)


class Prepared(NamedTuple):
    direction: Direction
    data: PreparedData

    @property
    def name(self) -> str:
        return f"{self.direction.source.tag}-{self.direction.target.tag}"


def open_feeds(corpus: Corpora, dev: Corpora | None, test: Corpora | None, recipe: Recipe) -> list[Feed]:
    feeds = []
    listed = [(extra.corpus, extra.dev, extra.test, extra.source, extra.target) for extra in recipe.corpora]
    for training, *held_out, source, target in [(corpus, dev, test, recipe.source, recipe.target), *listed]:
        how = parse_language(source), parse_language(target), recipe.encoding
        if how[0].tag == how[1].tag:
            raise InputError(f"The source and the target are both {how[0].name}; name two languages.")
        given = [open_corpus(specs, *how) if specs else None for specs in held_out]
        feeds.append(Feed(open_corpus(training, *how), given[0], given[1]))
    feeds += [replace(feed, backwards=True) for feed in feeds if recipe.both_ways]
    tags = [tuple(language.tag for language in feed.languages) for feed in feeds]
    if repeated := [pair for pair in tags if tags.count(pair) > 1]:
        raise InputError(
            "{} to {} is listed twice; give all of a direction's files as one corpus.".format(*repeated[0])
        )
    return feeds


def sample_texts(feeds: Sequence[Feed], settings: DataSettings) -> Samples:
    """Each direction's first clean training pairs, from which to learn letters and subwords."""
    from tilmach.training.data_building import training_pairs

    samples: dict[Corpus, list[Pair]] = {}
    for corpus, dev, test in ((feed.corpus, feed.dev, feed.test) for feed in feeds if not feed.backwards):
        start = replace(corpus, parts=(Part((), lambda whole=corpus: islice(whole.rows(), _SAMPLE_ROWS)),))  # type: ignore[misc]
        samples[corpus] = training_pairs(start, {"dev": dev, "test": test}, settings)
    return [
        (*feed.languages, [(pair[feed.backwards], pair[not feed.backwards]) for pair in samples[feed.corpus]])  # type: ignore[misc]
        for feed in feeds
    ]


def prepare_feeds(feeds: Sequence[Feed], tokenizer: Tokenizer, settings: DataSettings) -> list[Prepared]:
    def prepare(feed: Feed, avoid: Sequence[Pair] = ()) -> Prepared:
        direction = tokenizer.direction(*feed.languages)
        data = prepare_data(
            feed.corpus, feed.dev, feed.test, direction, settings, backwards=feed.backwards, avoid=avoid
        )
        return Prepared(direction, data)

    forwards = {}
    if len({feed.corpus for feed in feeds}) > 1:
        # Corpora that share a language often share sentences, and one's test set must not be another's training.
        forwards = {feed.corpus: prepare(feed).data for feed in feeds if not feed.backwards}
    prepared = [prepare(feed, _held_out_elsewhere(feed.corpus, forwards)) for feed in feeds]
    for feed, each in zip(feeds, prepared, strict=True):
        if not feed.backwards:
            log_account(each.data, each.name)
    return prepared


def _held_out_elsewhere(corpus: Corpus, everything: dict[Corpus, PreparedData]) -> list[Pair]:
    found = []
    for other, data in everything.items():
        for pair in [*data.dev, *data.test] if other is not corpus else []:
            texts = {other.source.code: pair.source, other.target.code: pair.target}
            found.append(Pair(texts.get(corpus.source.code, ""), texts.get(corpus.target.code, ""), "", 0))
    return found
