"""Labelled examples through a translator, in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tilmach.base.batched import grouped
from tilmach.base.errors import LanguageError
from tilmach.search.settings import SearchSettings
from tilmach.tasks.carrying.paper import load_labeller, word_by_word
from tilmach.tasks.carrying.placing import Carried, place, span_texts
from tilmach.tasks.carrying.settings import CarrySettings
from tilmach.tasks.examples import SPAN_KINDS, WORD_KINDS, Example, Kind, Span, is_unspaced, split_words
from tilmach.tasks.projection.projector import Projector
from tilmach.text.languages import Language
from tilmach.translation.translator import Translation, Translator


def batches_of(kind: Kind, examples: Sequence[Example], size: int) -> list[list[int]]:
    """Indices, with all that share a context or premise in one batch, so that it is translated once."""
    batches: list[list[int]] = []
    for indices in grouped((example.texts[kind == "qa"], index) for index, example in enumerate(examples)).values():
        if not batches or len(batches[-1]) >= size:
            batches.append([])
        batches[-1] += indices
    return batches


def sound_hints(translations: Iterable[tuple[str, Translation]]) -> dict[str, str]:
    """A span has no sentence around it, so its translation goes wrong more often, and then is no evidence."""
    return {text: translation.text for text, translation in translations if not translation.flags}


def check_target(kind: Kind, target: Language, settings: CarrySettings) -> None:
    """An entity can be tagged letter by letter, but a letter has no part of speech."""
    if kind == "pos" and not settings.paper and is_unspaced(target):
        raise LanguageError(
            f"{target.name} is written without spaces, so a translation has no words to tag; cut one into words "
            "yourself and use `tilmach task project pos`."
        )


class Carrier:
    def __init__(self, kind: Kind, translator: Translator, projector: Projector, settings: CarrySettings) -> None:
        check_target(kind, translator.direction.target, settings)
        self._kind, self._translator, self._projector, self._settings = kind, translator, projector, settings
        self._target = translator.direction.target
        if settings.word_punctuation is not None:
            self._target = replace(self._target, word_punctuation=settings.word_punctuation)
        self._needs_hints = kind in SPAN_KINDS and not settings.paper
        has_labeller = settings.paper and kind in ("qa", "pos")
        self._labeller = load_labeller(kind, translator.direction.target, settings) if has_labeller else None

    def carry(self, examples: Sequence[Example]) -> list[Carried]:
        if self._kind == "ner" and self._settings.paper:
            words = self._translate(word for example in examples for word in example.words)
            return [word_by_word(example, words, self._target) for example in examples]
        spans = [text for example in examples for text in span_texts(self._kind, example)] if self._needs_hints else []
        done = self._translate([*(text for example in examples for text in example.texts), *spans])
        pairs = [(example, self._bare(example, [done[text].text for text in example.texts])) for example in examples]
        flags = [sorted({str(flag) for text in example.texts for flag in done[text].flags}) for example in examples]
        hints, least = sound_hints((text, done[text]) for text in spans), self._settings.min_confidence
        labelled = self._labeller(pairs) if self._labeller else place(self._kind, pairs, self._projector, least, hints)
        return [
            replace(one, translated=self._with_whole_answers(one.translated), flags=tuple(own))
            for one, own in zip(labelled, flags, strict=True)
        ]

    def _with_whole_answers(self, example: Example) -> Example:
        """An answer may begin or end at any punctuation, but not at a mark that is one of its word's letters."""
        marks, context = self._target.word_punctuation, example.texts[-1]
        if not (marks and example.spans):
            return example
        words = [(a, b) for a, b in split_words(context, self._target) if not set(marks).isdisjoint(context[a:b])]

        def widened(span: Span) -> Span:
            edges = [edge for a, b in words if a < span.end and span.start < b for edge in (a, b)]
            return replace(span, start=min([span.start, *edges]), end=max([span.end, *edges]))

        return replace(example, spans=tuple(map(widened, example.spans)))

    def _translate(self, texts: Iterable[str]) -> dict[str, Translation]:
        distinct = list(dict.fromkeys(texts))
        search = SearchSettings(beam=self._settings.beam)
        return dict(zip(distinct, self._translator.translate_detailed(distinct, search), strict=True))

    def _bare(self, example: Example, texts: list[str]) -> Example:
        cuts = split_words(texts[0], self._target) if self._kind in WORD_KINDS else []
        words = tuple(texts[0][start:end] for start, end in cuts)
        return replace(example, texts=tuple(texts), spans=(), words=words, tags=())
