"""Examples into the language that a model reads, and its predictions back onto the original text."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from tilmach.base.resumable import job_name
from tilmach.base.settings import HardwareSettings
from tilmach.tasks.carrying.carry import Carrier, batches_of, check_target
from tilmach.tasks.carrying.placing import Carried
from tilmach.tasks.carrying.projecting import projector_for
from tilmach.tasks.carrying.resuming import carried_in_batches, contents
from tilmach.tasks.carrying.settings import CarrySettings
from tilmach.tasks.examples import PROJECTED_KINDS, Example, Kind, Span, entities, iob2, word_offsets
from tilmach.tasks.learning.card import TranslationRoute
from tilmach.tasks.networks.prediction import Prediction
from tilmach.tasks.projection.projector import Projector, SpanJob, TagJob
from tilmach.text.languages import parse_language
from tilmach.translation.models import model_languages, translator_of
from tilmach.translation.translator import Translator


def _from_anywhere(model: str) -> str:
    """The name for a model's card, which is read again from other working folders."""
    return str(Path(model).resolve()) if Path(model).is_dir() else model


class TaskTranslator:
    def __init__(
        self,
        kind: Kind,
        source: str,
        target: str,
        translator: str | Path | Translator | None,
        aligner: str | Projector | None,
        beam: int,
        on: HardwareSettings,
    ) -> None:
        self.kind, self.target = kind, parse_language(target)
        source_language, settings = parse_language(source), CarrySettings(beam=beam, **on.hardware)
        check_target(kind, self.target, settings)
        model = translator or f"Helsinki-NLP/opus-mt-{source_language.code}-{self.target.code}"
        self._translator = translator_of(model, source, target, on)
        model_languages(self._translator, source, target)
        name = None if isinstance(model, Translator) else _from_anywhere(str(model))
        aligner = _from_anywhere(aligner) if isinstance(aligner, str) and aligner else aligner
        self._projector, known_as = projector_for(kind, aligner, on.device)
        self._carrier = self._labeller = Carrier(kind, self._translator, self._projector, settings)
        self._labelled_by: list[str] = []
        self._finished: dict[str, tuple[list[Carried], float]] = {}
        self.route = TranslationRoute(source=source_language.tag, translator=name, beam=beam, aligner=known_as or None)

    def labelling_as(self, settings: CarrySettings) -> Self:
        """With other labels to learn from. What the model is asked about is translated as before."""
        other = copy(self)
        other._labeller = Carrier(self.kind, self._translator, self._projector, settings)
        other._labelled_by = [settings.labelled_by(self.kind)]
        return other

    @property
    def identity(self) -> list[Any]:
        """Without the device and the precision, which may change when a run resumes."""
        weights = self._translator.identity.partition(" ")[0]
        return [weights, self.route.source, self.target.tag, self.route.beam, self.route.aligner, *self._labelled_by]

    @contextmanager
    def labelled(self, examples: Sequence[Example], beside: Path) -> Iterator[tuple[list[Carried], float]]:
        """Yield the carried examples and the seconds taken. The work is kept beside a file until the block succeeds."""
        if (name := job_name(self.identity, contents(examples))) in self._finished:  # for another seed
            yield self._finished[name]
            return
        started, batches = time.monotonic(), batches_of(self.kind, examples, self._translator.batch_size)

        def work(batch: list[int]) -> list[Carried]:
            return self._labeller.carry([examples[index] for index in batch])

        with carried_in_batches("Translating", beside, name, examples, batches, work) as done:
            assert done is not None
            carried, resumed = done
            # What an interrupted run had translated is taken to have gone at the same pace.
            fresh = len(examples) - resumed
            self._finished[name] = carried, fresh and (time.monotonic() - started) * len(examples) / fresh
            yield self._finished[name]

    def unlabelled(self, examples: Sequence[Example]) -> list[Carried]:
        return self._carrier.carry([replace(example, label=None, spans=(), tags=()) for example in examples])

    def back(
        self, originals: Sequence[Example], translations: Sequence[Example], predictions: Sequence[Prediction]
    ) -> list[Prediction]:
        results, rows = list(predictions), list(zip(originals, translations, predictions, strict=True))
        if self.kind == "pos":
            tagged = {n: TagJob(new.words, p.tags, old.words) for n, (old, new, p) in enumerate(rows) if p.tags}
            for n, found in zip(tagged, self._projector.tags(list(tagged.values())), strict=True):
                results[n] = Prediction(tags=tuple(t for t, _ in found), confidences=tuple(c for _, c in found))
        elif self.kind in PROJECTED_KINDS:
            jobs = [self._job(*row) for row in rows]
            results = list(map(self._on_original, jobs, self._projector.spans(jobs)))
        return results

    def _job(self, original: Example, translation: Example, prediction: Prediction) -> SpanJob:
        texts = translation.texts[-1], original.texts[-1]
        if self.kind == "qa":
            return SpanJob(*texts, prediction.spans, exclusive=False)
        words, targets = (word_offsets(side.texts[0], side.words) for side in (translation, original))
        spans = [Span.of_run(run, words, prediction.confidences) for run in entities(prediction.tags)]
        return SpanJob(*texts, spans, words, targets)

    def _on_original(self, job: SpanJob, placed: Sequence[Span | None]) -> Prediction:
        pairs = list(zip(job.spans, placed, strict=True))
        unplaced = tuple(job.source[old.start : old.end] for old, new in pairs if not new)
        spans = [replace(new, confidence=old.confidence * new.confidence) for old, new in pairs if new]
        if self.kind == "qa":
            return Prediction(spans=tuple(spans), unplaced=unplaced)
        words = job.target_words or ()
        found, confidences = [span.run_in(words) for span in spans], [1.0] * len(words)
        for (start, end, _), span in zip(found, spans, strict=True):
            confidences[start:end] = [span.confidence] * (end - start)
        return Prediction(tags=iob2(found, len(words)), confidences=tuple(confidences), unplaced=unplaced)
