"""Carrying out one task. Each action returns the facts that the study's table needs from it."""

import logging
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from tilmach import pipeline, ranks
from tilmach.backtranslation.job import Job
from tilmach.backtranslation.monolingual import open_text
from tilmach.backtranslation.rounds import known_sets, train_reverse
from tilmach.base.errors import TilmachError
from tilmach.base.files import has_lines
from tilmach.base.progress import log
from tilmach.base.settings import validate
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.corpus.corpus import Part
from tilmach.formats.lines import write_lines
from tilmach.model.hardware import choose_hardware
from tilmach.search.settings import SearchSettings
from tilmach.studies.folder import StudyRecord
from tilmach.studies.memory import measure_peak
from tilmach.studies.plan import Settings, changed
from tilmach.studies.queue import Queue, Task
from tilmach.studies.setup import decoding_settings
from tilmach.text.lines import read_lines, tidy
from tilmach.training.datasets import open_datasets
from tilmach.training.evaluation import scored_texts
from tilmach.training.recipe import MONO_SETTINGS, Recipe
from tilmach.training.starting_point import starting_point
from tilmach.translation.loading import Translators, load_translator

Facts = dict[str, Any]


class Actions:
    def __init__(self, queue: Queue) -> None:
        self._queue, self._folder, self._record = queue, queue.study, StudyRecord.read(queue.study)
        self._tasks = {task.name: task for task in queue.tasks}

    def carry_out(self, task: Task) -> Facts:
        (self._folder / "logs").mkdir(exist_ok=True)
        log.addHandler(notes := logging.FileHandler(self._folder / "logs" / f"{task.name}.log", encoding="utf-8"))
        try:
            with ranks.alone():
                facts: Facts = getattr(self, f"_{task.action}")(task, self._folder / task.product)
            return facts
        except Exception as error:
            if not isinstance(error, TilmachError | OSError):
                log.exception("%s failed.", task.title)
            raise
        finally:
            log.removeHandler(notes)
            notes.close()

    def _settings(self, task: Task) -> Settings:
        return changed(self._record.settings, task.arguments.get("changes", {}))

    def _recipe(self, task: Task) -> Recipe:
        return validate(Recipe, self._settings(task))

    def _input(self, task: Task) -> Path:
        return self._folder / self._tasks[str(task.needs)].product

    def _train(self, task: Task, product: Path) -> Facts:
        settings = {name: value for name, value in self._settings(task).items() if name not in MONO_SETTINGS}
        if task.needs and (made := self._queue.outcome(task.needs)):
            if made.facts["kept"] < task.arguments["worthwhile_from"]:
                return {"skipped": task.arguments}
            if not has_lines(pairs := self._input(task), made.facts["kept"]):
                raise TilmachError(f"{pairs} is damaged or cut short; delete it and rerun.")
            settings["synthetic"] = str(pairs)
        run, (corpus, dev, test) = RunFolder(product.parent), self._record.sets
        reused, peak = product.exists(), measure_peak()
        summary = pipeline.train(corpus, output=run.path, dev=dev, test=test, **settings)
        *split, tuned = scored_texts(run)
        shared, direction = self._record.tests[0], summary.directions[0]
        if split != [list(read_lines(self._folder / name)) for name in (shared.source, shared.reference)]:
            raise TilmachError(f"{run.path} has another test set than the study; the data changed while the study ran.")
        translation = str(PurePosixPath(task.product).with_name(f"test.{direction.name}.tuned.txt"))
        if direction.unscored_rows:  # The study's own texts have no gaps.
            write_lines(tuned, self._folder / (translation := translation.replace(".tuned.txt", ".scored.txt")))
        return {
            "translation": translation,
            "peak_memory_bytes": summary.peak_gpu_bytes if reused else peak(summary.peak_gpu_bytes),
            "dev_chrf": run.read_weights()[1]["chrf"],
            "learning_rate": run.read_manifest().chosen["learning_rate"],
        }

    def _reverse(self, task: Task, product: Path) -> Facts:
        train_reverse(self._recipe(task), self._record.sets, product.parent)
        return {"dev_chrf": RunFolder(product.parent).read_weights()[1]["chrf"]}

    def _backtranslate(self, task: Task, product: Path) -> Facts:
        recipe, arguments = self._recipe(task), task.arguments
        dataset = open_datasets(*self._record.sets, recipe)[0]
        whole = open_text(self._folder / arguments["text"], *dataset.languages)
        text = replace(whole, parts=(Part((), lambda: islice(whole.rows(), arguments["sentences"])),))
        model, how = recipe.reverse or self._input(task).parent, decoding_settings(recipe, arguments["decoding"])
        made = Job(model, text, how, recipe.seed, None, recipe).run(known_sets(dataset), product)
        if not made.kept:
            raise TilmachError(
                f"No back-translation passed the filters ({', '.join(made.dropped)}); "
                "the reverse model needs more updates or more pairs."
            )
        return {"kept": made.kept, "translated": made.translated}

    def _translate(self, task: Task, product: Path) -> Facts:
        """With the run that the task needs, or else with the untuned model, loaded as `train` loads it."""
        recipe = self._recipe(task)
        if task.needs and not self._input(task).exists():
            return {"skipped": task.arguments}
        with TemporaryDirectory(ignore_cleanup_errors=True) as spare:
            if task.needs:
                how = recipe.source, recipe.target
                run = self._input(task).parent
                translator = load_translator(run, *how, **recipe.hardware)
                translator.glossary = None  # Models are compared without their terms.
            else:
                datasets = open_datasets(*self._record.sets, recipe)
                base, extension = starting_point(recipe, datasets, RunFolder(spare), Path(spare, "base"))
                hardware = choose_hardware(base.spec, recipe.device, recipe.precision)
                untuned = Translators.of_base(base.extended(extension.codes_only()), hardware)
                translator = untuned.between(*datasets[0].languages)
            sources = list(read_lines(self._folder / task.arguments["source"]))
            write_lines(map(tidy, translator.translate(sources, SearchSettings(beam=recipe.beam))), product)
        return {"translation": task.product}
