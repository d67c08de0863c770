"""`task train`: translate if asked, tune a fresh encoder for each trial, keep the best, and test it."""

import json
import shutil
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from tilmach.base.errors import CorpusError, InputError
from tilmach.base.files import atomic_path, has_lines
from tilmach.base.owned_folder import OwnedFolder
from tilmach.base.progress import log, warn_of
from tilmach.base.settings import take
from tilmach.base.wording import count_of, some_of
from tilmach.formats.lines import write_lines
from tilmach.hub.encoders import Encoder
from tilmach.kernels.cpu.memory import return_freed_memory
from tilmach.tasks.carrying.outcome import label_counts
from tilmach.tasks.data.finding import Data
from tilmach.tasks.data.labels import labels_of
from tilmach.tasks.data.notes import note_about
from tilmach.tasks.data.reading import DataOptions, TaskData
from tilmach.tasks.examples import Example, Kind, punctuation_in_words
from tilmach.tasks.learning.baselines import best_baseline
from tilmach.tasks.learning.card import CARD, WORK, Baseline, Card, TaskSummary, TaskTrial, claim, encoder_of, resumed
from tilmach.tasks.learning.learner import tune
from tilmach.tasks.learning.model import NO_LANGUAGE, TaskModel
from tilmach.tasks.learning.preparing import check_learnable, prepare, settings_from
from tilmach.tasks.learning.scores import headline, tally
from tilmach.tasks.learning.search import next_settings, open_settings
from tilmach.tasks.learning.settings import MULTILINGUAL_ENCODER, NATIVE_ENCODERS, NOT_IDENTITY, SEARCHED, TaskSettings
from tilmach.tasks.learning.translate_test import TaskTranslator
from tilmach.tasks.networks.heads import Answers, Classes, Head, Tags, class_weights, head_for
from tilmach.tasks.networks.inference import predict
from tilmach.tasks.networks.packed_network import hardware_for, network_for
from tilmach.tasks.networks.prediction import trouble_notes
from tilmach.tasks.networks.windows import Cutter, Window
from tilmach.tasks.projection.projector import Projector
from tilmach.text.languages import parse_language
from tilmach.translation.translator import Translator

_MOST_UNKNOWN = 0.05


def train_task(
    kind: Kind,
    data: Data | TaskData,
    *,
    output: str | Path,
    model: str | Path | None = None,
    source: str | None = None,
    target: str | None = None,
    translator: str | Path | Translator | None = None,
    aligner: str | Projector | None = None,
    dev: Data | None = None,
    test: Data | None = None,
    options: DataOptions | None = None,
    **settings: Any,
) -> TaskSummary:
    """Tune the encoder `model` on `data`, whose language is `source`, into the folder `output`, or resume doing so.

    With `target`, the model learns from the data's translation into that language, and is tested as `predict_task`
    would use it.
    """
    options = take(DataOptions, settings, options)
    chosen, folder = settings_from(settings), Path(output)
    languages = [parse_language(name) for name in (source, target) if name]
    if (translator or target) and not (source and target):
        raise InputError("To train on a translation, give the data's `source` and the model's `target` language.")
    if len(languages) == 2 and languages[0].tag == languages[1].tag:
        raise InputError(f"Both languages are {languages[0].name}; leave out `target` to train untranslated.")
    OwnedFolder(folder / CARD).check_free()
    chosen, model = resumed(chosen, folder), model or encoder_of(folder)
    task = prepare(kind, data, {"dev": dev, "test": test}, options, source, chosen)
    if model is None:
        model = NATIVE_ENCODERS.get(languages[-1].code if languages else "", MULTILINGUAL_ENCODER)
        log.info("Starting from %s; `model` names another encoder.", model)
    encoder, via = Encoder(model), None
    if source and target:
        via = TaskTranslator(kind, source, target, translator, aligner, chosen.beam, chosen)
    return TaskJob(task, source, options, encoder, via, chosen, folder).run()


@dataclass
class TaskJob:
    task: TaskData
    source: str | None
    options: DataOptions
    encoder: Encoder
    via: TaskTranslator | None
    settings: TaskSettings
    folder: Path
    predictions_file: Path | None = None
    """Where to keep what the model says about each test example."""
    if_taken: str = OwnedFolder.advice

    def __post_init__(self) -> None:
        self._hardware = hardware_for(self.encoder.config, self.settings.device, self.settings.precision)
        self._work, self._notes = self.folder / WORK, list(self.task.notes)

    def run(self) -> TaskSummary:
        with claim(self.folder, wanted := self._card(), self.if_taken) as card:
            self._check_search(card)
            # The same translator may be in a new place, and cleaning may have left the data as it was.
            card.route, card.encoder = wanted.route, wanted.encoder
            card.social, card.remove_special = wanted.social, wanted.remove_special
            tested = not self.predictions_file or has_lines(self.predictions_file, len(self.task.splits["test"]))
            if card.summary and len(card.trials) >= self.settings.trials and tested:
                log.info("%s already holds this model, finished.", self.folder)
                summary = card.summary
            else:
                card.summary = None
                with self._learning_splits(card) as (train, dev):
                    weights = self._search(card, train, dev)
                    card.summary = summary = self._test(card, weights, train, len(dev))
            card.write(self.folder)
            shutil.rmtree(self._work, ignore_errors=True)
        return summary

    def _check_search(self, card: Card) -> None:
        """The best of other trials than those asked for must not pass for this command's result."""
        done, searched = len(card.trials), open_settings(self.settings)
        if done > self.settings.trials:
            raise InputError(f"{self.folder} holds a search of {done} trials; give `trials={done}` or {self.if_taken}.")
        if done > 1 and card.identity.get("searched") != searched:
            raise InputError(f"{self.folder} holds a search over other settings; {self.if_taken}.")
        card.identity["searched"] = searched

    def _card(self) -> Card:
        language = self.via.target if self.via else self.source and parse_language(self.source)
        tag = language.tag if language else None
        identity = {
            "task": self.task.kind,
            "language": [tag],
            "encoder": self.encoder.fingerprint,
            "translator": self.via.identity if self.via else [],
            **self.settings.model_dump(exclude=NOT_IDENTITY),
            "data set": self.task.fingerprint,  # Last, so that a refusal names the seed and not the split it made.
        }
        return Card(
            kind=self.task.kind,
            language=tag,
            route=self.via.route if self.via else None,
            social=self.options.social,
            remove_special=self.options.remove_special,
            max_tokens=self.encoder.longest(self.settings.max_tokens),
            identity=identity,
            encoder=self.encoder.name,
        )

    @contextmanager
    def _learning_splits(self, card: Card) -> Iterator[tuple[list[Example], list[Example]]]:
        train, dev = self.task.splits["train"], self.task.splits["dev"]
        if not self.via:
            yield train, dev
            return
        with self.via.labelled([*train, *dev], self._work / "translations") as (carried, seconds):
            card.translation_seconds = card.translation_seconds or seconds
            card.write(self.folder)
            lost = [one.translated.id for one in carried if not one.usable]
            self._note(
                *note_about("Left out of train and dev, as their labels found no place in the translation", lost)
            )
            doubted = [one.translated.id for one in carried if one.usable and one.flags]
            keep = self.settings.keep_flagged
            fate = "Learned from" if keep else "Left out, without `keep_flagged`, for"
            self._note(*note_about(f"{fate} a translation that failed one of the translator's guards", doubted))
            parts = carried[: len(train)], carried[len(train) :]
            train, dev = ([one.translated for one in part if one.teaches(keep)] for part in parts)
            if not train or not dev:
                raise CorpusError(
                    "No labels found a place in a sound translation of train or dev; try another translator."
                )
            check_learnable(card.kind, train)
            yield train, dev

    def _note(self, *notes: str) -> None:
        self._notes += warn_of(list(notes))

    def _search(self, card: Card, train: list[Example], dev: list[Example]) -> dict[str, float]:
        """Leave the best trial's model in the folder. Return the classes' weights."""
        labels, own = labels_of(card.kind, train), self.encoder.own_labels()
        # A head that was already tuned on these labels keeps its order, and so what it has learned.
        labels = own if sorted(own) == sorted(labels) else labels
        head, weights = head_for(card.kind, labels), {}
        if isinstance(head, Classes) and (weights := class_weights(train, self.settings.class_weights)):
            head = head_for(card.kind, labels, weights)
            log.info("Class weights: %s.", some_of(f"{label} {weight:.2f}" for label, weight in weights.items()))
        cutter = Cutter(self.encoder.tokenizer, card.max_tokens, card.language or NO_LANGUAGE)
        spread = self.settings.all_subwords
        windows = list(head.windows(cutter, train, spread) if isinstance(head, Tags) else head.windows(cutter, train))
        if isinstance(head, Answers):
            head.fit(windows, train)
            card.longest_answer, card.may_abstain = head.longest, head.may_abstain
        else:
            card.labels = labels
            card.word_punctuation = punctuation_in_words(train, parse_language(card.language or NO_LANGUAGE))
        self._check_readable(windows)
        # A held-out text that is past the limit is refused now, not after the training.
        deque(head.windows(cutter, dev if self.via else [*dev, *self.task.splits["test"]]), 0)
        where = f"on {self._hardware.device} in {self._hardware.precision}"
        amount = f"{count_of(len(train), 'example')} ({count_of(len(windows), 'window')})"
        log.info(f"Tuning {self.encoder.name} on {amount}, {where}.")
        while len(card.trials) < self.settings.trials:
            settings = next_settings(self.settings, card.trials)
            values = settings.model_dump(include=set(SEARCHED))
            if self.settings.trials > 1:
                shown = ", ".join(f"{name.replace('_', ' ')} {value:.3g}" for name, value in values.items())
                log.info("Trial %d of %d: %s.", len(card.trials) + 1, self.settings.trials, shown)
            folder = self._work / "-".join(map(str, ["trial", len(card.trials), *values.values()]))
            card.trials.append(self._trial(card, head, cutter, windows, dev, settings, folder))
            card.write(self.folder)
            shutil.rmtree(folder)
            return_freed_memory()
        return weights

    def _check_readable(self, windows: Sequence[Window]) -> None:
        unknown = sum(int((window.tokens == self.encoder.tokenizer.unk_token_id).sum()) for window in windows)
        if (share := unknown / sum(len(window.tokens) for window in windows)) > _MOST_UNKNOWN:
            self._note(
                f"{self.encoder.name} cannot read {share:.0%} of the tokens; is it an encoder for this language?"
            )

    def _trial(
        self,
        card: Card,
        head: Head,
        cutter: Cutter,
        windows: Sequence[Window],
        dev: Sequence[Example],
        settings: TaskSettings,
        folder: Path,
    ) -> TaskTrial:
        torch.manual_seed(settings.seed)
        network = network_for(self.encoder.load(head.architecture, head.labels), self._hardware)

        def dev_score() -> float:
            return tally(card.kind, dev, predict(network, head, cutter, dev), _code(card.language)).score

        score, progress = tune(network, head, windows, settings, folder, dev_score)
        if all(score > trial.dev_score for trial in card.trials):
            shutil.rmtree(saved := folder / "model", ignore_errors=True)  # A kill may have left half a file there.
            self.encoder.save(network.model, network.stock_weights(), saved)
            for file in saved.iterdir():
                with atomic_path(self.folder / file.name) as scratch:
                    file.replace(scratch)
        return TaskTrial(
            settings=settings.model_dump(include=set(SEARCHED)),
            dev_score=score,
            by_epoch=[validation["score"] for validation in progress.validations],
            seconds=progress.seconds,
            examples_per_second=progress.tokens_per_second,
        )

    def _test(self, card: Card, weights: dict[str, float], train: Sequence[Example], validated: int) -> TaskSummary:
        """Score the model as it was saved, on the original test examples."""
        test, language = self.task.splits["test"], _code(self.source)
        model, started = TaskModel(self.folder, self.settings.device, self.settings.precision), time.monotonic()
        predictions = model.predict(test, self.via)
        seconds = time.monotonic() - started
        self._note(*trouble_notes(list(zip(test, predictions, strict=True))))
        if self.predictions_file:
            rows = ({"id": e.id, "prediction": asdict(p)} for e, p in zip(test, predictions, strict=True))
            write_lines((json.dumps(row, ensure_ascii=False) for row in rows), self.predictions_file)
        counts = tally(card.kind, test, predictions, language)
        name, trivial = best_baseline(card.kind, self.task.splits["train"], test, language)
        if counts.score <= trivial.score:
            self._note(f"The model does no better than {name}; try more data, more epochs or another encoder.")
        return TaskSummary(
            kind=card.kind,
            encoder=self.encoder.name,
            examples={"train": len(train), "dev": validated, "test": len(test)},
            metric=headline(card.kind)[0],
            scores=counts.scores(),
            by_class=counts.by_class(),
            baseline=Baseline(name=name, scores=trivial.scores()),
            class_weights=weights,
            best_trial=max(range(len(card.trials)), key=lambda number: card.trials[number].dev_score),
            trials=card.trials,
            seconds={
                "translation": card.translation_seconds,
                "training": sum(trial.seconds for trial in card.trials),
                "prediction": seconds,
            },
            device=str(self._hardware.device),
            precision=self._hardware.precision,
            notes=self._notes,
            labels=label_counts(card.kind, train),
        )


def _code(language: str | None) -> str:
    return parse_language(language or NO_LANGUAGE).code
