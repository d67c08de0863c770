"""The directions that a run trains, each with its corpus, its dev and test sets and its tokens."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tilmach.base.errors import InputError
from tilmach.base.progress import log
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.corpus.corpus import Corpus, Pair, Part
from tilmach.corpus.gaps import with_gaps
from tilmach.corpus.origin import by_origin, marks_among
from tilmach.corpus.overlap import OVERLAP, Overlap
from tilmach.corpus.reading import open_corpus
from tilmach.formats.memory import Sources
from tilmach.text.languages import Languages, parse_language
from tilmach.tokenizer.direction import Direction, Frame
from tilmach.tokenizer.tokenizer import Tokenizer
from tilmach.training.data import PreparedData, log_account, prepare_data
from tilmach.training.data_building import Cleaned
from tilmach.training.data_settings import Avoided, DataSettings
from tilmach.training.lineage import held_out_of, in_languages
from tilmach.training.recipe import Recipe


@dataclass(frozen=True)
class DirectionData:
    corpus: Corpus
    dev: Corpus | None
    test: Corpus | None
    backwards: bool = False
    """The corpus is cleaned and split as it stands, so both ways share one split, and then turned round."""
    synthetic: Corpus | None = None
    avoid: Sequence[Avoided] = field(default=(), compare=False)
    is_taught: bool = False
    """The synthetic pairs are a teacher's and most of the data, so they shape the vocabulary too."""
    cleaned: dict[tuple[object, ...], Cleaned] = field(default_factory=dict, compare=False, repr=False)
    """What `sample_texts` leaves for `prepare_datasets`, under `cleaning_key`. The opposite direction shares it."""

    def cleaning_key(self, settings: DataSettings) -> tuple[object, ...]:
        return self.corpus, self.dev, self.test, settings.model_dump_json()

    @property
    def languages(self) -> Languages:
        source, target = self.corpus.source, self.corpus.target
        return (target, source) if self.backwards else (source, target)


class Prepared(NamedTuple):
    direction: Direction
    data: PreparedData
    synthetic: PreparedData | None = None
    test_rows: Sequence[Pair] = ()
    """The test pairs, among any rows of a given test set that cannot be scored."""
    rest: PreparedData | None = None
    """For `train_on_all`: what was held out of the corpus."""
    general: PreparedData | None = None
    """For `keep`: general text with the starting model's translations, less the `probes`."""
    probes: Sequence[Pair] = ()

    @property
    def parts(self) -> list[PreparedData]:
        """Those that identify the run."""
        return [self.data, self.synthetic] if self.synthetic else [self.data]

    @property
    def all_parts(self) -> list[PreparedData]:
        return [*self.parts, *filter(None, (self.rest, self.general))]

    @property
    def held_out_rows(self) -> list[tuple[str, str, str, str]]:
        codes = self.direction.source.code, self.direction.target.code
        return [(*codes, pair.source, pair.target) for pair in (*self.data.dev, *self.data.test)]

    @property
    def name(self) -> str:
        return f"{self.direction.source.tag}-{self.direction.target.tag}"


def open_datasets(
    corpus: Sources, dev: Sources | None, test: Sources | None, recipe: Recipe, backwards: bool = False
) -> list[DirectionData]:
    """With `backwards`, the main corpus runs from the target to the source, on the same split."""
    datasets: list[DirectionData] = []
    listed = [(extra.corpus, extra.dev, extra.test, extra.source, extra.target) for extra in recipe.corpora]
    for training, *held_out, source, target in [(corpus, dev, test, recipe.source, recipe.target), *listed]:
        how = parse_language(source), parse_language(target), recipe.encoding
        if how[0].tag == how[1].tag:
            raise InputError(f"The source and the target are both {how[0].name}; name two languages.")
        columns = () if datasets else recipe.columns
        given = [open_corpus(specs, *how, columns) if specs else None for specs in held_out]
        synthetic = open_corpus(recipe.synthetic, *how) if recipe.synthetic and not datasets else None
        datasets.append(_open_dataset(open_corpus(training, *how, columns), given[0], given[1], synthetic))
    # Turned round, synthetic pairs would teach the model to write like a machine.
    turned = [replace(dataset, backwards=True, synthetic=None) for dataset in datasets]
    if backwards:
        own = open_corpus(recipe.synthetic, *datasets[0].languages) if recipe.synthetic else None
        datasets = [replace(turned[0], synthetic=own), *turned[1:]]
    elif recipe.both_ways:
        datasets += turned
    tags = [tuple(language.tag for language in dataset.languages) for dataset in datasets]
    if repeated := [pair for pair in tags if tags.count(pair) > 1]:
        raise InputError(
            "{} to {} is listed twice; give all of a direction's files as one corpus.".format(*repeated[0])
        )
    return datasets


def check_real(held_out: Corpus) -> None:
    if marks := marks_among(held_out.files):
        raise InputError(f"{held_out.name} is synthetic, as {marks[0]} says; dev and test sets need real pairs.")


def _open_dataset(real: Corpus, dev: Corpus | None, test: Corpus | None, named: Corpus | None) -> DirectionData:
    """Files that `backtranslate` wrote count as synthetic wherever they are named."""
    for corpus in filter(None, (dev, test)):
        check_real(corpus)
    unmarked, marked = by_origin(real)
    if not marked.parts or (dev and test and not unmarked.parts):
        return DirectionData(real, dev, test, synthetic=named)
    mark = marks_among(marked.files)[0]
    if not unmarked.parts:
        raise InputError(
            f"{real.name} is synthetic, as {mark} says, and dev and test sets need real pairs; "
            "name a real corpus too, or give `dev` and `test`."
        )
    log.info("Taking %s as synthetic, as %s says.", marked.name, mark)
    if named:
        marked = replace(marked, name=f"{marked.name} + {named.name}", parts=marked.parts + named.parts)
    return DirectionData(unmarked, dev, test, synthetic=marked)


def one_way(datasets: Sequence[DirectionData]) -> dict[Corpus, DirectionData]:
    """The first direction of each corpus."""
    first: dict[Corpus, DirectionData] = {}
    for dataset in datasets:
        first.setdefault(dataset.corpus, dataset)
    return first


def prepare_datasets(
    datasets: Sequence[DirectionData], tokenizer: Tokenizer, recipe: Recipe, parent: RunFolder | None = None
) -> list[Prepared]:
    def prepare(dataset: DirectionData, avoid: Sequence[Avoided] = ()) -> Prepared:
        corpora, direction = (dataset.corpus, dataset.dev, dataset.test), tokenizer.direction(*dataset.languages)
        cleaned = dataset.cleaned.get(dataset.cleaning_key(recipe.data))
        data = prepare_data(*corpora, direction, recipe.data, backwards=dataset.backwards, avoid=avoid, cleaned=cleaned)
        return Prepared(direction, data)

    if recipe.synthetic_ratio and not any(dataset.synthetic for dataset in datasets):
        raise InputError("`synthetic_ratio` needs synthetic pairs; give `mono` or `synthetic`, or leave it out.")
    first, prepared = one_way(datasets), []
    # Corpora that share a language often share sentences, and one's test set must not be another's training.
    held = {corpus: prepare(dataset).held_out_rows for corpus, dataset in first.items()} if len(first) > 1 else {}
    for dataset in datasets:
        languages = dataset.corpus.source, dataset.corpus.target
        others = (row for corpus, rows in held.items() if corpus is not dataset.corpus for row in rows)
        parents = held_out_of(parent, *languages) if parent and not recipe.train_on_parents_sets else []
        sets = {"another corpus's dev or test": in_languages(others, *languages), "the parent's dev or test": parents}
        elsewhere = [*(Avoided(name, pairs) for name, pairs in sets.items() if pairs), *dataset.avoid]
        each = prepare(dataset, elsewhere)
        if dataset is first[dataset.corpus]:
            log_account(each.data, each.name)
            _note_shortfall(each.data, recipe.pairs, "training")
        rows = with_gaps(each.data.test, dataset.test, dataset.backwards) if dataset.test else each.data.test
        synthetic = _prepare_synthetic(dataset, each, elsewhere, tokenizer, recipe)
        rest = _prepare_rest(dataset, each, recipe, parents) if recipe.train_on_all else None
        prepared.append(each._replace(synthetic=synthetic, test_rows=rows, rest=rest))
    for dataset in datasets:
        dataset.cleaned.clear()
    if recipe.synthetic_only and not any(each.synthetic for each in prepared):
        raise InputError("`synthetic_only` leaves nothing to train on; give `synthetic`, and a ratio above 0.")
    if recipe.train_on_all and not any(each.rest for each in prepared):
        raise InputError(
            "Every dev and test pair was given, or held out by the parent, so `train_on_all` has none to add; "
            "leave it out, or allow the parent's with `train_on_parents_sets`."
        )
    return prepared


def prepare_pairs(
    pairs: list[Pair], name: str, direction: Direction, recipe: Recipe, avoid: Sequence[Avoided] = ()
) -> PreparedData:
    """For pairs that have been filtered already."""
    corpus = Corpus(name, direction.source, direction.target, (Part((), lambda: pairs),))
    settings = recipe.data.model_copy(update={"filters": False, "pairs": None, "drops_from": None})
    return prepare_data(corpus, None, None, direction, settings, avoid=avoid, synthetic=True)


def _prepare_rest(dataset: DirectionData, real: Prepared, recipe: Recipe, parents: list[Pair]) -> PreparedData | None:
    """The pairs that were held out, and those that were dropped for being close to them, but none of `parents`."""
    names = real.data.report["held_out"]
    with real.data.dropped_file.open(encoding="utf-8") as lines:
        rows = [row for row in map(json.loads, lines) if row["reason"].removeprefix(f"{OVERLAP} ") in names]
    close = _as_read([Pair(*map(row.get, Pair._fields)) for row in rows], dataset)
    pairs = [pair for name in names for pair in getattr(real.data, name)] + close
    barred = set(Overlap("parent", _as_read(parents, dataset), dataset.languages).matches(pairs))
    pairs = [pair for index, pair in enumerate(pairs) if index not in barred]
    return prepare_pairs(pairs, "the held-out pairs", real.direction, recipe) if pairs else None


def _prepare_synthetic(
    dataset: DirectionData, real: Prepared, elsewhere: list[Avoided], tokenizer: Tokenizer, recipe: Recipe
) -> PreparedData | None:
    direction, data, ratio = real.direction, real.data, recipe.synthetic_ratio
    if dataset.synthetic is None or ratio == 0:
        return None
    # A model that never met an untagged source would meet its first in use.
    if recipe.tag_synthetic and not recipe.synthetic_only:
        direction = tagged(direction, tokenizer)
    size = None if ratio is None else max(1, round(min(ratio * len(data.targets), 1 << 62)))
    sets = {"dev": data.dev, "test": data.test}
    own = [Avoided(name, _as_read(pairs, dataset), data.close) for name, pairs in sets.items()]
    settings = recipe.data.model_copy(update={"pairs": size})
    synthetic = prepare_data(
        dataset.synthetic,
        None,
        None,
        direction,
        settings,
        backwards=dataset.backwards,
        avoid=own + elsewhere,
        synthetic=True,
    )
    log_account(synthetic, f"{real.name}, synthetic")
    _note_shortfall(synthetic, size, "synthetic")
    return synthetic


def tagged(direction: Direction, tokenizer: Tokenizer) -> Direction:
    """Put the padding token before each source's text.

    Nothing is padded here and no text gives a special token, so it is free to mean "synthetic". A new token
    would change the vocabulary, and so the starting weights and the export.
    """
    specials, (head, tail) = tokenizer.source.specials, direction.source_frame
    tag = specials.get("<pad>", specials.get("<s>", tail[0]))  # MADLAD pads with <s>.
    return replace(direction, source_frame=Frame((*head, tag), tail))


def _note_shortfall(data: PreparedData, wanted: int | None, kind: str) -> None:
    if wanted and len(data.targets) < wanted and not data.report["unused"]:
        log.warning("There are only %s %s pairs, not the %s asked for.", f"{len(data.targets):,}", kind, f"{wanted:,}")


def _as_read(pairs: list[Pair], dataset: DirectionData) -> list[Pair]:
    """A direction's pairs, the way round that its corpus has them."""
    return [pair.turned() for pair in pairs] if dataset.backwards else pairs
