"""`train`: read, clean, split, train, evaluate, save."""

import gc
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from tilmach.adapters.methods import adapt
from tilmach.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tilmach.checkpoints.direction import Direction
from tilmach.checkpoints.run_folder import Base, Manifest, RunFolder
from tilmach.corpus.corpus import Pair
from tilmach.corpus.reading import open_corpus
from tilmach.errors import InputError
from tilmach.files import atomic_path, write_json
from tilmach.metrics.scores import METRICS, Score, p_value, score_texts
from tilmach.model.hardware import Hardware, choose_hardware
from tilmach.model.seq2seq import Seq2Seq
from tilmach.progress import log
from tilmach.search.engine import Engine
from tilmach.search.settings import SearchSettings
from tilmach.settings_file import read_toml, validate
from tilmach.text.languages import parse_language
from tilmach.text.lines import tidy
from tilmach.training.batches import Batches
from tilmach.training.claim import check_free, claim
from tilmach.training.data import PreparedData, prepare_data
from tilmach.training.data_settings import DataSettings
from tilmach.training.learner import Learner
from tilmach.training.loop import Loop
from tilmach.training.recipe import EXECUTION_SETTINGS, Chosen, Recipe, choose_settings
from tilmach.training.summary import TrainSummary
from tilmach.training.trimming import needed_tokens
from tilmach.translation.loading import base_translator, run_translator
from tilmach.translation.translator import Translator

Corpora = str | Path | Sequence[str | Path]
_LIBRARIES = ("tilmach", "torch", "numba", "sentencepiece", "sacrebleu")


def train(
    corpus: Corpora,
    *,
    output: str | Path,
    dev: Corpora | None = None,
    test: Corpora | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> TrainSummary:
    """Tune a model on `corpus` into the run folder `output`, or resume doing so.

    `settings` are the fields of `Recipe`, such as `source`, `target`, `model`, `method` and `minutes`.
    They override the TOML file `config`; None stands for not given.
    """
    started = time.monotonic()
    given = {name: str(value) if isinstance(value, Path) else value for name, value in settings.items()}
    given = (read_toml(config) if config else {}) | {k: v for k, v in given.items() if v is not None}
    if not {"source", "target"} <= given.keys():
        raise InputError("Name the corpus's two languages with --from and --to.")
    recipe, run = validate(Recipe, given, config), RunFolder(output)
    languages = parse_language(recipe.source), parse_language(recipe.target)
    check_free(run)
    training = open_corpus(corpus, *languages, recipe.encoding)
    held_out = [open_corpus(specs, *languages, recipe.encoding) if specs else None for specs in (dev, test)]

    # A resumed run keeps its revision, even if the hub has a newer one by now.
    before = run.read_manifest().base if run.exists() else None
    base = open_checkpoint(recipe.model, before.revision if before and before.name == recipe.model else None)
    direction = base.tokenizer().direction(*languages)
    hardware = choose_hardware(base.spec, recipe.device, recipe.precision)
    data_settings = DataSettings(**{name: getattr(recipe, name) for name in DataSettings.model_fields})
    data = prepare_data(training, held_out[0], held_out[1], direction, data_settings)

    job = _Job(recipe, run, base, direction, hardware, data)
    with claim(run, job.manifest()) as manifest:
        if run.summary_file.exists():
            log.info("%s already holds this run, finished.", run.path)
            return TrainSummary.model_validate_json(run.summary_file.read_bytes())
        with atomic_path(run.path / data.dropped_file.name) as scratch:
            shutil.copyfile(data.dropped_file, scratch)
        facts = job.tune(Chosen(**manifest.chosen), started)
        gc.collect()  # The learner's memory must be free before the saved run is loaded.
        summary = TrainSummary(**facts, **job.compare())
        write_json(run.summary_file, summary.to_json())
        run.checkpoint_file.unlink()
    return summary


@dataclass(frozen=True)
class _Job:
    recipe: Recipe
    run: RunFolder
    base: Checkpoint
    direction: Direction
    hardware: Hardware
    data: PreparedData

    def manifest(self) -> Manifest:
        recipe, base, targets = self.recipe, self.base, self.data.targets
        on_cpu = self.hardware.device.type == "cpu"
        return Manifest(
            base=Base(name=base.name, revision=base.revision, fingerprint=base.fingerprint),
            source=recipe.source,
            target=recipe.target,
            method=recipe.method,
            adapters=recipe.adapters,
            recipe=recipe.model_dump(mode="json", exclude=EXECUTION_SETTINGS),
            data_fingerprint=self.data.fingerprint,
            chosen=choose_settings(recipe, base.spec, on_cpu, len(targets), len(targets.tokens))._asdict(),
            versions={library: version(library) for library in _LIBRARIES},
        )

    def tune(self, chosen: Chosen, started: float) -> dict[str, Any]:
        """Leave the best weights in the run folder, and return the summary's facts about training."""
        recipe, run, data, hardware = self.recipe, self.run, self.data, self.hardware
        model = self.base.load_model(torch.float32 if recipe.method == "full" else hardware.storage_dtype)
        parameters = sum(weight.numel() for weight in model.parameters())
        if recipe.dropout is not None:
            _set_dropout(model, recipe.dropout)
        if not run.weights_file.exists():
            untuned = self._dev_score(model.to(hardware.device), None)
            log.info("Untuned: dev chrF++ %.1f", untuned)
            run.write_weights({}, None, {"step": 0, "chrf": untuned})

        torch.manual_seed(recipe.seed)
        trainable = sum(weight.numel() for weight in adapt(model, recipe.method, recipe.adapters).values())
        kept = needed_tokens(self.direction, data.targets) if recipe.trim else None
        learner = Learner(model, hardware, recipe, kept)
        log.info(
            "Tuning %s of %s parameters (%s) on %s in %s.",
            *(f"{trainable:,}", f"{parameters:,}", recipe.method, hardware.device, hardware.precision),
        )
        batches = Batches(data.sources, data.targets, chosen.batch_tokens, recipe.seed)
        loop = Loop(learner, batches, chosen, run, lambda: self._dev_score(model, kept))
        loop.train()
        progress = loop.progress
        return {
            "parameters": parameters,
            "trainable_parameters": trainable,
            "output_vocabulary": learner.output.size,
            "steps": progress.step,
            "best_step": run.read_weights()[1]["step"],
            "epochs": progress.step / batches.per_epoch,
            "training_seconds": progress.seconds,
            "seconds_to_first_step": loop.first_step_done and loop.first_step_done - started,
            "target_tokens_per_second": progress.tokens_per_second,
            "device": str(hardware.device),
            "precision": hardware.precision,
            "data": data.report,
            "validations": progress.validations,
            "losses": progress.losses,
        }

    def _dev_score(self, model: Seq2Seq, kept: torch.Tensor | None) -> float:
        dev, count = self.data.dev, min(self.recipe.validation_pairs, len(self.data.dev))
        pairs = [dev[n * len(dev) // count] for n in range(count)]
        translator = Translator(Engine(model.eval(), self.direction, self.hardware, kept), self.direction)
        outputs = translator.translate([pair.source for pair in pairs], SearchSettings(beam=1))
        return self._score(outputs, pairs, ["chrf"])["chrf"].value

    def _score(
        self, outputs: list[str], pairs: list[Pair], metrics: Sequence[str] = METRICS
    ) -> dict[str, Score]:
        return score_texts(outputs, [[pair.target for pair in pairs]], self.direction.target, metrics)

    def compare(self) -> dict[str, Any]:
        """Score the base model and the run on the test set, each loaded just as `translate` loads it."""
        test, settings = self.data.test, SearchSettings(beam=self.recipe.beam)
        log.info("Translating %s test pairs, untuned and tuned.", f"{len(test):,}")
        texts = {"source": [pair.source for pair in test], "reference": [pair.target for pair in test]}
        loading = self.base, self.direction, self.hardware
        texts["untuned"] = base_translator(*loading).translate(texts["source"], settings)
        texts["tuned"] = run_translator(self.run, *loading).translate(texts["source"], settings)
        for name, lines in texts.items():
            with atomic_path(self.run.path / f"test.{name}.txt") as scratch:
                scratch.write_text("".join(f"{tidy(line)}\n" for line in lines), encoding="utf-8")
        scores = {arm: self._score(texts[arm], test) for arm in ("untuned", "tuned")}
        return {
            "scores": {
                arm: {name: score.value for name, score in row.items()} for arm, row in scores.items()
            },
            "p_values": {name: p_value(scores["untuned"][name], scores["tuned"][name]) for name in METRICS},
            "signatures": {name: score.signature for name, score in scores["tuned"].items()},
            "test_pairs": len(test),
            "beam": settings.beam,
        }


def _set_dropout(model: Seq2Seq, rate: float) -> None:
    spec = model.spec
    spec = replace(
        spec,
        dropout=rate,
        attention_dropout=spec.attention_dropout and rate,
        activation_dropout=spec.activation_dropout and rate,
    )
    for module in model.modules():
        if hasattr(module, "spec"):
            module.spec = spec  # type: ignore[assignment]
