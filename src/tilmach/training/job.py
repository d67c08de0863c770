"""`train`: read, clean, split, train, evaluate, save."""

import math
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import torch

from tilmach import ranks
from tilmach.base.errors import InputError, TilmachError
from tilmach.base.files import copy_file, write_json
from tilmach.base.progress import log, warn_of
from tilmach.base.wording import count_of
from tilmach.checkpoints.run_folder import SCRATCH, Base, Manifest, RunFolder, as_reloaded
from tilmach.corpus.corpus import Pair
from tilmach.formats.memory import Sources
from tilmach.kernels.cpu.memory import return_freed_memory
from tilmach.training.claim import claim, resumed
from tilmach.training.data import PreparedData
from tilmach.training.datasets import DirectionData, open_datasets
from tilmach.training.defaults import Chosen
from tilmach.training.evaluation import compare, dev_score, translate_and_fit, translate_tests
from tilmach.training.events import event_log
from tilmach.training.exposure import exposure_note, keep_trained
from tilmach.training.forgetting import GeneralText, drift_of, own_probes, with_general
from tilmach.training.glossary import keep_terms, terms_of
from tilmach.training.learner import SuppressOutOfMemory
from tilmach.training.lineage import keep_held_out
from tilmach.training.loop import Loop
from tilmach.training.mixture import ON_ALL_SHARE, ClosingLoop, OnAllLoop, batches_on_all, epoch_steps, plan_batches
from tilmach.training.recipe import NOT_IDENTITY, Recipe
from tilmach.training.starting_point import StartingModel, keep_scratch_base
from tilmach.training.summary import TrainSummary
from tilmach.translation.loading import Translators

_LIBRARIES = ("tilmach", "torch", "numba", "sentencepiece", "sacrebleu")


def train_recipe(
    recipe: Recipe,
    corpus: Sources | DirectionData,
    dev: Sources | None,
    test: Sources | None,
    output: str | Path,
    general: GeneralText | None = None,
    *,
    backwards: bool = False,
) -> TrainSummary:
    """Train one model into the run folder `output`, resume doing so, or return the finished run's summary.

    With `backwards`, the model translates from the recipe's target to its source, on the same split and subset.
    """
    started, run = time.monotonic(), RunFolder(output)
    recipe, terms = resumed(recipe, run) if run.exists() else recipe, [] if backwards else terms_of(recipe)
    with ExitStack() as held:
        spare = Path(held.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))

        def open_job() -> _Job:
            opened = (
                [corpus] if isinstance(corpus, DirectionData) else open_datasets(corpus, dev, test, recipe, backwards)
            )
            return _Job.open(recipe, opened, spare, run)

        # The first process sets the folder up, so that the others start from its vocabulary and its token cache.
        ranks.barrier()
        with ranks.together():
            if ranks.rank() == 0:
                run.owned.check_free()
                job = open_job()
                if general and not run.exists() and not job.untuned_competes():
                    raise InputError(f"{recipe.model} cannot yet translate these languages, so leave out `keep`.")
                held.enter_context(claim(run, job.manifest(general)))
                keep_terms(terms, recipe, run)
                if not run.summary_file.exists():
                    job.keep_inputs()
        if ranks.by_first(run.summary_file.exists):
            return ranks.by_first(lambda: _finished(run))
        with ranks.together():
            if not run.exists():
                raise InputError(f"Process {ranks.rank()} cannot see {run.path}; use a folder that all share.")
            if ranks.rank():
                job = open_job()
        if len({tuple(each) for each in ranks.gather(job.data_fingerprints)}) > 1:
            raise InputError("The processes read different data; give each the same files and versions.")
        with SuppressOutOfMemory():
            job = job.with_general(general) if general else job
            if not ranks.by_first(run.measured_file.exists):
                facts = job.tune(run.read_manifest(), started)
                return_freed_memory()
                ranks.by_first(lambda: job.measure(facts))
            if recipe.train_on_all:
                job.tune_on_all(run.read_manifest())
            return ranks.by_first(job.finish)
        raise TilmachError(
            'The model and its optimiser do not fit in memory; use a smaller model, `method="lora"` or `device="cpu"`.'
        )


def _finished(run: RunFolder) -> TrainSummary:
    summary = TrainSummary.read(run.summary_file)
    _clear_away(run)  # A kill may have come just before that.
    log.info("%s already holds this run, finished.", run.path)
    return summary


def _clear_away(run: RunFolder) -> None:
    parents = RunFolder(run.parent_copy).weights_file
    for file in run.checkpoint_file, run.on_all_checkpoint_file, run.measured_file, parents:
        file.unlink(missing_ok=True)


class _Job(StartingModel):
    @property
    def data_fingerprints(self) -> list[str]:
        return [data.fingerprint for dataset in self.datasets for data in dataset.parts]

    def manifest(self, general: GeneralText | None) -> Manifest:
        recipe, base = self.recipe, self.base
        name = SCRATCH if self.from_scratch else base.name
        vocabularies = {} if base.revision else base.vocabulary_digests()
        return Manifest(
            base=Base(name=name, revision=base.revision, fingerprint=base.fingerprint, vocabularies=vocabularies),
            extension=self.extension,
            directions=[(dataset.direction.source.given, dataset.direction.target.given) for dataset in self.datasets],
            method=recipe.method,
            adapters=recipe.design,
            recipe=recipe.model_dump(mode="json", exclude=NOT_IDENTITY),
            data_fingerprints=self.data_fingerprints + ([general.corpus.fingerprint] if general else []),
            # Choosing may load the model, and a run that exists keeps its own choice anyway.
            chosen=self.run.read_manifest().chosen if self.run.exists() else self.choose_settings(recipe)._asdict(),
            versions={library: version(library) for library in _LIBRARIES},
            parent=self.parent.record if self.parent else None,
        )

    def keep_inputs(self) -> None:
        if self.from_scratch:
            keep_scratch_base(self.base, self.run)
        if self.parent:
            self.parent.copy_into(self.run)
        for dataset in self.datasets:
            for data, kind in zip(dataset.parts, ("", ".synthetic"), strict=False):
                copy_file(data.dropped_file, self.run.path / f"dropped.{dataset.name}{kind}.jsonl")
        parent = self.parent.folder if self.parent else None
        keep_trained(self.run, (each for d in self.datasets for data in d.parts for each in data.hash_files), parent)
        keep_held_out(self.run, (row for dataset in self.datasets for row in dataset.held_out_rows), parent)
        if not parent:
            return
        for dataset in self.datasets:
            languages = dataset.direction.source, dataset.direction.target
            for kind, pairs in ("dev", dataset.data.dev), ("test", dataset.data.test):
                if note := exposure_note(parent, "the parent", pairs, languages, kind):
                    dataset.data.report["warnings"] += warn_of([f"{note} For a fair measure, give `{kind}`."])

    def with_general(self, text: GeneralText) -> Self:
        first = with_general(self.datasets[0], text, self.untuned, self.recipe, self.run)
        self._note_trained(first.general)
        return_freed_memory()
        return replace(self, datasets=[first, *self.datasets[1:]])

    def _note_trained(self, *more: PreparedData | None) -> None:
        ranks.by_first(lambda: keep_trained(self.run, [f for data in more if data for f in data.hash_files], self.run))

    def _score_untuned(self) -> None:
        # Weights that have learned the test set are of no use to a run that starts over.
        if not self.run.weights_file.exists() or "steps_on_all" in self.run.read_weights()[1]:
            self.run.checkpoint_file.unlink(missing_ok=True)
            self.run.on_all_checkpoint_file.unlink(missing_ok=True)
            untuned = dev_score(self.untuned(), self.datasets, self.recipe.validation_pairs)
            log.info("%s: dev chrF++ %.1f", "Parent" if self.parent else "Untuned", untuned)
            parent = self.tuned_parent
            weights, kept = self.adapted(self.load_to_train(), parent) if parent else ({}, None)
            notes = {"step": 0, "chrf": untuned if self.untuned_competes() else -1, "untuned": untuned}
            self.run.write_weights(weights, kept, notes)
            return_freed_memory()

    def tune(self, manifest: Manifest, started: float) -> dict[str, Any]:
        """Leave the best weights in the run folder, and return the summary's facts about training."""
        recipe, run, datasets, hardware = self.recipe, self.run, self.datasets, self.hardware
        ranks.by_first(self._score_untuned)
        chosen = Chosen(**manifest.chosen)
        batches, closing = plan_batches(datasets, recipe, chosen.batch_tokens)
        unseen = replace(self, datasets=[each._replace(rest=None) for each in datasets])  # Or `trim` would keep it.
        learner, parameters = unseen.learner(self.tuned_parent, chosen, steps=epoch_steps(recipe, batches))
        model, kept, trainable = learner.model, learner.output.kept, sum(w.numel() for w in learner.weights.values())
        where = f"on {hardware.device} in {hardware.precision}"
        log.info(f"Tuning {trainable:,} parameters ({recipe.method}) of a model of {parameters:,}, {where}.")

        def score_now() -> float:
            with learner.resting():
                reloaded, tokenizer = as_reloaded(model, hardware.storage_dtype), self.extended.tokenizer()
                return dev_score(Translators(reloaded, tokenizer, hardware, kept), datasets, recipe.validation_pairs)

        return_freed_memory()
        parts = learner, batches.update, chosen, run.checkpoint_file, score_now
        kind = partial(ClosingLoop, real=closing) if closing else Loop
        loop = kind(*parts, run=run, epochs_at=lambda step: step / batches.per_epoch)
        if (untuned := ranks.by_first(lambda: run.read_weights()[1].get("untuned"))) is not None:
            loop.progress.add_validation(untuned)  # A checkpoint's own curve replaces this one.
        with ExitStack() as logs:
            if recipe.tensorboard and ranks.rank() == 0:
                loop.watch = logs.enter_context(event_log(run.path))
            loop.train()
        progress = loop.progress
        return {
            "parent": manifest.parent and manifest.parent.name,
            "beam": recipe.beam,
            "parameters": parameters,
            "trainable_parameters": trainable,
            "added": self.extension.notes(),
            "output_vocabulary": learner.output.size,
            "steps": progress.step,
            "best_step": ranks.by_first(lambda: run.read_weights()[1]["step"]),
            "epochs": progress.step / batches.per_epoch,
            "training_seconds": progress.seconds,
            "seconds_to_first_step": loop.first_step_done and loop.first_step_done - started,
            "target_tokens_per_second": progress.tokens_per_second,
            "peak_gpu_bytes": torch.cuda.max_memory_allocated(model.device) if model.device.type == "cuda" else None,
            "device": str(hardware.device),
            "precision": hardware.precision,
            "validations": progress.validations,
            "losses": progress.losses,
        }

    def tune_on_all(self, manifest: Manifest) -> None:
        """Go on from the best weights, at half the rate, unless the untuned model was best."""
        run, chosen = self.run, Chosen(**manifest.chosen)
        summary, (weights, notes) = ranks.by_first(lambda: TrainSummary.read(run.measured_file)), run.read_weights()
        if weights:
            self._note_trained(*(dataset.rest for dataset in self.datasets))
        if weights and "steps_on_all" not in notes:
            steps = max(2, math.ceil(ON_ALL_SHARE * (summary.best_step or summary.steps)))
            log.info("Closing with %s on the whole corpus.", count_of(steps, "update"))
            learner, _ = self.learner(run, chosen, steps=steps, minutes=None)
            batches = batches_on_all(self.datasets, self.recipe, chosen.batch_tokens)
            chosen = chosen._replace(learning_rate=chosen.learning_rate / 2)
            parts = learner, batches.update, chosen, run.on_all_checkpoint_file, lambda: math.nan
            OnAllLoop(*parts, run=run, epochs_at=lambda _: summary.epochs).train()

    def finish(self) -> TrainSummary:
        summary = TrainSummary.read(self.run.measured_file)
        summary.steps_on_all = self.run.read_weights()[1].get("steps_on_all", 0)
        write_json(self.run.summary_file, summary.to_json())
        _clear_away(self.run)
        return summary

    def measure(self, facts: dict[str, Any]) -> None:
        """Score the base model and the run, each loaded just as `translate` loads it."""
        datasets, beam = self.datasets, self.recipe.beam
        test_pairs = sum(len(dataset.data.test) for dataset in datasets)
        log.info("Translating %s, untuned and tuned.", count_of(test_pairs, "test pair"))
        untuned, probes = self._before_tuning(bool(facts["best_step"]))
        return_freed_memory()
        model = Translators.of_run(self.run, self.base, self.hardware)
        tuned = (translate_and_fit(model, dataset, beam, self.recipe.validation_pairs) for dataset in datasets)
        scored = [compare(d, old, *new, self.run.path) for d, old, new in zip(datasets, untuned, tuned, strict=True)]
        drift = drift_of(model, datasets[0], probes) if probes else None
        write_json(self.run.measured_file, TrainSummary(**facts, directions=scored, drift=drift).to_json())

    def _before_tuning(self, changed: bool) -> tuple[list[list[str]], list[Pair]]:
        """The starting model's translations of each test set and, if the run has `changed` it, of general text."""
        model, first = self.untuned(), self.datasets[0]
        outputs = translate_tests(model, self.datasets, self.recipe.beam)
        if not (changed and self.untuned_competes()):
            return outputs, []
        # Tilmach's own come first, so that runs with and without `keep` can be compared.
        return outputs, own_probes(model, first, outputs[0], None if self.parent else self.base) or [*first.probes]
