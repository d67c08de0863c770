"""Examples into the language that a model reads, and its predictions back onto the original text."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from tilmach.base.resumable import job_name
from tilmach.base.settings import HardwareSettings
from tilmach.tasks.carrying.carry import Carrier, batches_of, check_target
from tilmach.tasks.carrying.placing import Carried, Pairs, projected_tags, span_job
from tilmach.tasks.carrying.projecting import projector_for
from tilmach.tasks.carrying.resuming import carried_in_batches, contents
from tilmach.tasks.carrying.settings import CarrySettings
from tilmach.tasks.examples import SPAN_KINDS, Example, Kind, Span, iob2
from tilmach.tasks.learning.card import TranslationRoute
from tilmach.tasks.networks.prediction import Prediction
from tilmach.tasks.projection.projector import Projector, SpanJob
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

    def predict(self, examples: Sequence[Example], by: Callable[[list[Example]], list[Prediction]]) -> list[Prediction]:
        """Let a model read the translations, and put its spans and tags back on the examples."""
        carried = self._carrier.carry([replace(example, label=None, spans=(), tags=()) for example in examples])
        predictions = by([one.translated for one in carried])
        labelled = (
            replace(c.translated, spans=p.spans, tags=p.tags) for c, p in zip(carried, predictions, strict=True)
        )
        placed = self._back(list(zip(labelled, examples, strict=True)), predictions)
        return [replace(p, translation=c.translated.texts, flags=c.flags) for p, c in zip(placed, carried, strict=True)]

    def _back(self, pairs: Pairs, predictions: list[Prediction]) -> list[Prediction]:
        if self.kind in SPAN_KINDS:
            jobs = [span_job(self.kind, *pair, {}, p.confidences) for pair, p in zip(pairs, predictions, strict=True)]
            return list(map(self._on_original, jobs, self._projector.spans(jobs)))
        if self.kind == "pos":
            found = projected_tags(pairs, self._projector)
            return [Prediction(tags=tags, confidences=confidences) for tags, confidences in found]
        return predictions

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
