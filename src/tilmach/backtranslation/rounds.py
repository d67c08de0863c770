"""`train --mono`: a parallel-only model, then in each round a reverse model, synthetic pairs and a new model."""

import gc
import json
import math
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from tilmach.backtranslation.job import BacktranslationSummary, Job
from tilmach.backtranslation.keeping import general_text
from tilmach.backtranslation.monolingual import REAL_CORPUS, check_text, open_text
from tilmach.backtranslation.stages import Stages
from tilmach.base.errors import CorpusError, InputError
from tilmach.base.files import has_lines
from tilmach.base.progress import log
from tilmach.base.resumable import has_unfinished_job
from tilmach.base.wording import count_of
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.corpus.corpus import Corpus, Pair
from tilmach.corpus.origin import dropped_file_of, mark_of
from tilmach.formats.memory import Sources
from tilmach.training.datasets import DirectionData, open_datasets
from tilmach.training.job import train_recipe
from tilmach.training.lineage import held_out_of, named_run
from tilmach.training.recipe import MIXING_SETTINGS, MONO_SETTINGS, Recipe
from tilmach.training.summary import TrainSummary
from tilmach.translation.loading import SavedRun
from tilmach.translation.models import load_between

Data = tuple[Sources, Sources | None, Sources | None]
"""The corpus, and any dev and test sets."""
_SPARE = 2
"""Sentences to translate for each synthetic pair that is wanted, since the filters take some."""


def train_reverse(recipe: Recipe, data: Data, folder: Path) -> None:
    """From the target to the source, on the recipe's own split and subset, so it never sees its dev or test set."""
    _train(parallel_only(recipe, both_ways=False), data, folder, backwards=True)


def parallel_only(recipe: Recipe, **changes: Any) -> Recipe:
    """The recipe without anything that makes or mixes synthetic pairs, and then with `changes`."""
    names = *MONO_SETTINGS, *MIXING_SETTINGS, "synthetic"
    return recipe.model_copy(update={name: Recipe.model_fields[name].default for name in names} | changes)


def train_with_mono(
    recipe: Recipe, corpus: Sources, dev: Sources | None, test: Sources | None, output: str | Path
) -> TrainSummary:
    """Train every round's model under `output`, and make `output` the run of whichever is best on dev."""
    if recipe.synthetic_ratio == 0:
        raise InputError("A synthetic ratio of 0 leaves `mono` unused; leave out one of them.")
    data, stages = (corpus, dev, test), Stages(RunFolder(output))
    dataset = open_datasets(*data, recipe)[0]
    if dataset.synthetic:
        raise InputError(f"`mono` makes its own synthetic pairs; leave out either it or {dataset.synthetic.name}.")
    text = open_text(recipe.mono or [], *dataset.languages, recipe.encoding)
    source_text = (
        open_text(recipe.source_mono, text.target, text.source, recipe.encoding) if recipe.source_mono else None
    )
    mixing = {name: getattr(recipe, name) for name in MIXING_SETTINGS}
    plan = mixing | recipe.model_dump(include={"reverse", "backtranslation"}) | {"mono": text.fingerprint}
    stages.check(plan)

    # What is wrong with the input should not wait for two models to be trained.
    for each in filter(None, (text, source_text)):
        check_text(each, known_sets(dataset, each is source_text), recipe.backtranslation)
    if recipe.reverse and not stages.parallel.exists():
        load_between(recipe.reverse, text.target, text.source, "`reverse`", recipe)
    if recipe.minutes:
        models = 1 + 2 * recipe.rounds - bool(recipe.reverse or recipe.both_ways)
        log.info(
            "Each of the %d models trains for %g minutes, %g in all; back-translating and scoring come on top.",
            *(models, recipe.minutes, models * recipe.minutes),
        )

    log.info("Training on the parallel data only.")
    real_pairs = _train(parallel_only(recipe), data, stages.parallel).directions[0].data["kept"]
    stages.record(plan)
    if recipe.synthetic_ratio and not recipe.backtranslation.sentences:
        enough = {"sentences": math.ceil(min(_SPARE * recipe.synthetic_ratio * real_pairs, sys.maxsize // 2))}
        recipe = recipe.model_copy(update={"backtranslation": recipe.backtranslation.model_copy(update=enough)})
    runs, made = [stages.parallel], None
    reverse = recipe.reverse or (str(stages.parallel) if recipe.both_ways else None)
    for number in range(1, recipe.rounds + 1):
        log.info("Round %d of %d.", number, recipe.rounds)
        folder, best = stages.round(number), stages.best_of(runs)
        if made:
            # Without text in the source language, the reverse model learns from its own filtered translations.
            taught = _backtranslate(best, source_text, dataset, recipe, folder, reverse) if source_text else made
            own = {"synthetic": str(taught.output) if taught.kept else None, "tag_synthetic": bool(source_text)}
            log.info("Training the reverse model again, with %s.", count_of(taught.kept, "synthetic pair"))
            reverse = str(folder / "reverse")
            if not _train_mixed(parallel_only(recipe, both_ways=False, **own), data, Path(reverse), backwards=True):
                break
        elif not reverse:
            log.info("Training the reverse model, %s to %s.", text.target.name, text.source.name)
            reverse = str(folder / "reverse")
            train_reverse(recipe, data, Path(reverse))
        made = _backtranslate(reverse, text, dataset, recipe, folder, best)
        log.info("Training with %s.", count_of(made.kept, "synthetic pair"))
        mixed = parallel_only(recipe, synthetic=str(made.output), **mixing)
        if not (made.kept and _train_mixed(mixed, data, folder / "forward")):
            break
        runs.append(folder / "forward")
    return stages.publish(runs)


def _train(recipe: Recipe, data: Data, folder: Path, backwards: bool = False) -> TrainSummary:
    summary = train_recipe(recipe, *data, folder, None if backwards else general_text(recipe), backwards=backwards)
    gc.collect()  # The next model needs this one's memory.
    return summary


def _train_mixed(recipe: Recipe, data: Data, folder: Path, backwards: bool = False) -> bool:
    """Whether there was anything to train on."""
    try:
        _train(recipe, data, folder, backwards)
    except CorpusError as error:  # The real corpus has passed already, so this is about the synthetic one.
        log.warning("The synthetic pairs are of no use: %s", error)
        return False
    return True


def known_sets(dataset: DirectionData, turned: bool = False) -> dict[str, Iterable[Pair]]:
    """What may not come back as synthetic. Sets that are held out of the corpus are covered by it."""
    sets = {"dev": dataset.dev, "test": dataset.test, REAL_CORPUS: dataset.corpus}
    pairs = {name: corpus.pairs() for name, corpus in sets.items() if corpus}
    return {name: map(Pair.turned, each) if turned else each for name, each in pairs.items()}


def _backtranslate(
    model: str | Path, text: Corpus, dataset: DirectionData, recipe: Recipe, folder: Path, forward: str | Path | None
) -> BacktranslationSummary:
    """The corpus is named by a hash of all that it depends on, so one that exists is this very one."""
    settings = recipe.backtranslation
    forward = None if settings.min_round_trip is None else forward
    models = [each and weights_of(each) for each in (model, forward)]
    corpora = [corpus and corpus.fingerprint for corpus in (text, dataset.corpus, dataset.dev, dataset.test)]
    key = xxhash.xxh3_64_hexdigest(repr((models, corpora, settings.model_dump(), recipe.seed)).encode())
    output = folder / f"synthetic.{text.source.tag}-{text.target.tag}.{settings.decoding}.{key}.jsonl"
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):  # What is missing or damaged is made again.
        stored = json.loads(mark_of(output).read_bytes())["summary"]
        if has_lines(output, stored["kept"]) and not has_unfinished_job(output):
            return BacktranslationSummary(**stored | {"output": output, "dropped_file": dropped_file_of(output)})
    log.info("Back-translating %s.", text.name)
    sets, parent = known_sets(dataset, text.target is not dataset.corpus.target), named_run(recipe)
    if parent and not recipe.train_on_parents_sets and (held := held_out_of(parent, text.source, text.target)):
        sets["the parent's dev or test"] = held
    summary = Job(model, text, settings, recipe.seed, forward, recipe).run(sets, output)
    log.info("Kept %s of %s; see %s.", f"{summary.kept:,}", count_of(summary.read, "sentence"), summary.dropped_file)
    gc.collect()
    return summary


def weights_of(model: str | Path) -> str:
    run = SavedRun(model)
    if not run.exists():
        return open_checkpoint(model).fingerprint
    return run.read_manifest().base.fingerprint + run.digest  # Equal weights can be saved as different bytes.
