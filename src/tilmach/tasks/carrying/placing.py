"""Gold labels onto translations that have none, by way of the projector."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from tilmach.base.wording import some_of
from tilmach.tasks.examples import SPAN_KINDS, Example, Kind, Span, entities, iob2, word_offsets
from tilmach.tasks.projection.projector import Projector, SpanJob, TagJob

Pairs = Sequence[tuple[Example, Example]]
"""Each example, and its translation without spans or tags."""


@dataclass(frozen=True)
class Carried:
    translated: Example
    """The translation with the labels that could be placed, however few."""
    usable: bool = True
    """False where missing labels would teach something wrong: that an entity is none, or a question unanswerable."""
    reason: str = ""
    """What could not be placed."""
    confidence: float = 1.0
    """From 0 to 1: that of the least sure span, or the mean over a sentence's tags."""
    flags: tuple[str, ...] = ()
    """What the translator doubted about its own output."""

    def teaches(self, keep_flagged: bool) -> bool:
        return self.usable and (keep_flagged or not self.flags)


def span_texts(kind: Kind, example: Example) -> list[str]:
    return [example.texts[-1][span.start : span.end] for span in _spans_of(kind, example)]


def place(kind: Kind, pairs: Pairs, projector: Projector, least: float, hints: Mapping[str, str]) -> list[Carried]:
    """`least` is the confidence that a label needs. `hints` may give the translation of each span's text."""
    if kind in SPAN_KINDS:
        return _place_spans(kind, pairs, projector, least, hints)
    return _place_tags(pairs, projector, least) if kind == "pos" else [Carried(new) for _, new in pairs]


def span_job(kind: Kind, old: Example, new: Example, hints: Mapping[str, str], sure: Sequence[float] = ()) -> SpanJob:
    """For the answers or entities of `old`. `sure` is the confidence of each word's tag, if a model gave them."""
    text, spans = old.texts[-1], _spans_of(kind, old, sure)
    words, targets = (word_offsets(side.texts[0], side.words) if kind == "ner" else None for side in (old, new))
    alone = [hints.get(text[span.start : span.end]) for span in spans]
    return SpanJob(text, new.texts[-1], spans, words, targets, alone, exclusive=kind == "ner")


def projected_tags(pairs: Pairs, projector: Projector) -> Iterator[tuple[tuple[str, ...], tuple[float, ...]]]:
    """Each translation's tags and their confidences. There are none where the example has none."""
    tagged = iter(projector.tags([TagJob(old.words, old.tags, new.words) for old, new in pairs if old.tags]))
    for old, _ in pairs:
        found = next(tagged) if old.tags else []
        yield tuple(tag for tag, _ in found), tuple(confidence for _, confidence in found)


def _spans_of(kind: Kind, example: Example, sure: Sequence[float] = ()) -> list[Span]:
    if kind != "ner":
        return list(example.spans)
    found = entities(example.tags)
    words = word_offsets(example.texts[0], example.words) if found else []
    return [Span.of_run(run, words, sure) for run in found]


def _place_spans(
    kind: Kind, pairs: Pairs, projector: Projector, least: float, hints: Mapping[str, str]
) -> list[Carried]:
    jobs, carried = [span_job(kind, old, new, hints) for old, new in pairs], []
    for (old, new), job, placed in zip(pairs, jobs, projector.spans(jobs), strict=True):
        found = [span if span and span.confidence >= least else None for span in placed]
        spans = tuple(filter(None, found))
        if kind == "qa":
            new, usable = replace(new, spans=spans), bool(spans) or not found
        else:
            tags = iob2((span.run_in(job.target_words or ()) for span in spans), len(new.words)) if old.tags else ()
            new, usable = replace(new, tags=tags), all(found)
        lost = dict.fromkeys(repr(text) for text, span in zip(span_texts(kind, old), found, strict=True) if not span)
        confidence = min((span.confidence for span in spans), default=0.0 if found else 1.0)
        carried.append(Carried(new, usable, f"no place was found for {some_of(lost)}" if lost else "", confidence))
    return carried


def _place_tags(pairs: Pairs, projector: Projector, least: float) -> list[Carried]:
    carried = []
    for (old, new), (tags, sure) in zip(pairs, projected_tags(pairs, projector), strict=True):
        confidence = fmean(sure or [0.0]) if old.tags else 1.0
        reason = "the tags are less sure than `min_confidence`" if confidence < least else ""
        carried.append(Carried(replace(new, tags=tags), not reason, reason, confidence))
    return carried
