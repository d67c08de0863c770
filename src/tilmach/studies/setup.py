"""What all arms share: the settings, the base model and the split. It is checked before anything is written."""

import heapq
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import xxhash

from tilmach.backtranslation.keeping import general_text
from tilmach.backtranslation.monolingual import Known, open_text, screen
from tilmach.backtranslation.rounds import known_sets, weights_of
from tilmach.base.errors import InputError
from tilmach.base.owned_folder import with_unstated
from tilmach.base.settings import validate
from tilmach.base.wording import count_of
from tilmach.checkpoints.run_folder import SCRATCH
from tilmach.corpus.chunks import chunked
from tilmach.corpus.corpus import Corpus, Pair
from tilmach.corpus.ledger import Discarded, Ledger
from tilmach.corpus.overlap import Overlap
from tilmach.corpus.reading import open_corpus
from tilmach.metrics.scores import load_scorers
from tilmach.report.results import Kind, TestSet
from tilmach.studies.folder import settings_begun_with
from tilmach.studies.plan import Settings, changed
from tilmach.studies.settings import StudySettings
from tilmach.training.datasets import Prepared, check_real, one_way, open_datasets
from tilmach.training.defaults import Chosen
from tilmach.training.lineage import named_run
from tilmach.training.recipe import NOT_IDENTITY, Recipe, note_default_model, read_recipe
from tilmach.training.starting_point import StartingModel
from tilmach.training.synthetic_settings import BacktranslationSettings
from tilmach.translation.alphabet import normalised_pairs
from tilmach.translation.models import load_between

_SHAPE = "size", "vocabulary_size"


class Sets(NamedTuple):
    """As the user named them."""

    corpus: list[str]
    dev: list[str] | None
    test: list[str] | None


class StudySetup:
    def __init__(self, kind: Kind, study: StudySettings, sets: Sets, settings: Settings, folder: Path, spare: Path):
        self.kind, self.study, self.sets = kind, study, sets
        begun, shape = settings_begun_with(folder), {}
        if kind == "size" and study.scratch and settings.get("model", begun.get("model")) != SCRATCH:
            shape = {name: each.pop(name) for each in (begun, settings) for name in _SHAPE if name in each}
        recipe = read_recipe(settings | ({"pairs": max(study.sizes)} if study.sizes else {}))
        self.recipe = recipe = with_unstated(recipe, begun)
        note_default_model(recipe)
        if recipe.train_on_all:
            raise InputError("A study needs its dev and test sets unseen; leave out `train_on_all`.")
        if named_run(recipe):
            raise InputError(
                f"A study starts from a base model, and {recipe.model} is a run; give its export as `model`."
            )
        if recipe.mono and kind != "backtranslation":
            raise InputError(
                "`mono` is for `study backtranslation`; here, give `synthetic` the pairs from `tilmach backtranslate`."
            )
        if recipe.seed + study.seeds > 1 << 32:
            raise InputError(f"{study.seeds} seeds from {recipe.seed} on pass the largest; give a smaller `seed`.")
        self.datasets = open_datasets(*sets, recipe)
        load_scorers(study.metrics)
        self.settings = recipe.model_dump(mode="json", exclude_unset=True) | {"model": recipe.model}
        """Those of `recipe` that the user gave."""
        self.scratch_shape = {name: value for name, value in shape.items() if value != getattr(recipe, name)}
        """Settings for a size study's arms from scratch, which its pretrained arms would refuse."""
        # Arms of a back-translation study mix in synthetic pairs each in their own way.
        real = recipe.model_copy(update={"synthetic_ratio": 0}) if kind == "backtranslation" else recipe
        self.start = StartingModel.open(real, self.datasets, spare)
        self.notes: list[str] = []
        self.texts: dict[str, list[str]] = {}
        """Files that the workers will read, by their names in the study's folder."""
        self._drawn: list[str] = []
        self._second_test: list[Pair] = []

    @property
    def from_scratch(self) -> bool:
        return self.recipe.model == SCRATCH

    @property
    def main(self) -> Prepared:
        """The direction that is scored. Any others only join in the training."""
        return self.start.datasets[0]

    @property
    def pairs(self) -> int:
        """The real training pairs of the largest arm."""
        return len(self.main.data.targets)

    def recipe_with(self, changes: Settings) -> Recipe:
        return validate(Recipe, changed(self.settings, changes))

    def chosen(self, changes: Settings) -> Chosen:
        """What `train` would choose for an arm that had all the data."""
        return self.start.choose_settings(self.recipe_with(changes))

    def subsets(self, sizes: Iterable[int]) -> dict[int, int | None]:
        """Rising sizes, each with its value of `pairs`. Those past the corpus's end become the whole corpus."""
        available = self.pairs + self.main.data.report["unused"]
        return {min(size, available): size if size < available else None for size in sorted(sizes) if size}

    def identity(self) -> Settings:
        """The shared settings that decide results. Seeds and subsets are the arms' own, and may be added to."""
        free = NOT_IDENTITY - {"adapters", "backtranslation"} | {"seed"}
        free |= set() if self.kind == "methods" else {"pairs"}
        return self.recipe.model_dump(mode="json", exclude=free) | self.scratch_shape

    def fingerprints(self) -> dict[str, str]:
        found = {"base model": SCRATCH if self.from_scratch else self.start.base.fingerprint}
        for dataset in one_way(self.datasets).values():
            sets = {
                "corpus": dataset.corpus,
                "dev set": dataset.dev,
                "test set": dataset.test,
                "synthetic": dataset.synthetic,
            }
            pair = "" if dataset is self.datasets[0] else f"{dataset.corpus.source.tag}-{dataset.corpus.target.tag} "
            found |= {pair + name: corpus.fingerprint for name, corpus in sets.items() if corpus}
        if self.recipe.mono:
            found["monolingual text"] = self._mono().fingerprint
        if general := general_text(self.recipe):
            found["general text"] = general.corpus.fingerprint
        if reverse := self.recipe.reverse:
            found["reverse model"] = weights_of(reverse)
        return found

    def test_sets(self) -> list[TestSet]:
        sets = [(self.main.name, self.main.data.test)]
        if self.study.second_test:
            self._second_test = normalised_pairs(self.main.direction, self._read_second_test())
            sets.append((" + ".join(self.study.second_test), self._second_test))
        return [
            TestSet(
                name=name,
                pairs=len(pairs),
                source=self._keep("source", [pair.source for pair in pairs]),
                reference=self._keep("reference", [pair.target for pair in pairs]),
            )
            for name, pairs in sets
        ]

    def gather_text(self, most: int) -> int:
        """Draw up to `most` sentences to back-translate, in a random order, and return their number."""
        recipe, text, ledger = self.recipe, self._mono(), Ledger(Discarded())
        if recipe.reverse:
            load_between(recipe.reverse, text.target, text.source, "`reverse`", recipe)
        sets = {"the second test set": self._second_test} if self._second_test else {}
        known = Known(known_sets(self.datasets[0]) | sets, text, recipe.backtranslation)
        usable = (pair.target for pairs in screen(text, known, recipe.backtranslation, ledger) for pair in pairs)
        self._drawn = heapq.nsmallest(most, usable, key=lambda sentence: xxhash.xxh3_64_intdigest(sentence.encode()))
        unfit = f", less {ledger.dropped.total():,} that are unfit ({ledger.reasons()})" if ledger.dropped else ""
        sentences = count_of(ledger.read, "sentence")
        self.notes.append(f"{text.name} has {sentences}{unfit}; {len(self._drawn):,} are back-translated.")
        return len(self._drawn)

    def text_of(self, sentences: int) -> str:
        """The name of a file with the first ones drawn. It stays the same when a larger size draws more."""
        return self._keep("mono", self._drawn[:sentences])

    def _mono(self) -> Corpus:
        return open_text(self.recipe.mono or [], *self.datasets[0].languages, self.recipe.encoding)

    def _keep(self, kind: str, lines: list[str]) -> str:
        name = f"texts/{kind}-{xxhash.xxh32_hexdigest(chr(10).join(lines).encode())}.txt"
        self.texts[name] = lines
        return name

    def _read_second_test(self) -> list[Pair]:
        """Its pairs, less those that the arms could have learned from the corpus or `keep`."""
        corpus = self.datasets[0].corpus
        languages = corpus.source, corpus.target
        named = open_corpus(self.study.second_test, *languages, self.recipe.encoding)
        check_real(named)
        pairs = list(named)
        if not pairs:
            raise InputError(f"{named.name} holds no sentence pairs; give another `second_test`, or none.")
        search, general = Overlap(named.name, pairs, languages), general_text(self.recipe)
        real = (each.pairs() for each in (corpus, self.datasets[0].synthetic) if each)
        chunks = chunked(chain(*real, map(Pair.turned, general.corpus.pairs() if general else ())))
        unseen = [pair for pair, times in zip(pairs, search.found_in(chunks)[0], strict=True) if not times]
        if not unseen:
            raise InputError(f"Every pair of {named.name} shares a sentence with training; give another `second_test`.")
        if left_out := len(pairs) - len(unseen):
            self.notes.append(
                f"{left_out:,} of the {len(pairs):,} pairs of the second test set share a sentence with training, "
                "and are not scored."
            )
        return unseen


def decoding_settings(recipe: Recipe, decoding: str) -> BacktranslationSettings:
    unused = set() if decoding == "sample" else {"temperature", "top_k", "top_p"}
    return validate(BacktranslationSettings, recipe.backtranslation.model_dump(exclude=unused) | {"decoding": decoding})
