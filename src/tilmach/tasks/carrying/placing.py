"""Gold labels onto translations that have none, by way of the projector."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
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
        return (_place_answers if kind == "qa" else _place_entities)(pairs, projector, least, hints)
    return _place_tags(pairs, projector, least) if kind == "pos" else [Carried(new) for _, new in pairs]


def _spans_of(kind: Kind, example: Example) -> list[Span]:
    if kind != "ner":
        return list(example.spans)
    found = entities(example.tags)
    words = word_offsets(example.texts[0], example.words) if found else []
    return [Span.of_run(run, words) for run in found]


def _place_answers(pairs: Pairs, projector: Projector, least: float, hints: Mapping[str, str]) -> list[Carried]:
    # A context is aligned once, for all of its questions.
    wanted: defaultdict[tuple[str, str], dict[Span, None]] = defaultdict(dict)
    for old, new in pairs:
        for span in old.spans:
            wanted[old.texts[1], new.texts[1]][span] = None
    jobs = [
        SpanJob(source, target, [*spans], hints=_hints_for(source, spans, hints), exclusive=False)
        for (source, target), spans in wanted.items()
    ]
    placed = {
        (job.source, job.target): dict(zip(job.spans, found, strict=True))
        for job, found in zip(jobs, projector.spans(jobs), strict=True)
    }
    carried = []
    for old, new in pairs:
        found = _sure([placed[old.texts[1], new.texts[1]][span] for span in old.spans], least)
        spans = tuple(filter(None, found))
        usable = bool(spans) or not found
        carried.append(Carried(replace(new, spans=spans), usable, _unplaced("qa", old, found), _least_of(found)))
    return carried


def _place_entities(pairs: Pairs, projector: Projector, least: float, hints: Mapping[str, str]) -> list[Carried]:
    jobs, carried = [], []
    for old, new in pairs:
        spans, texts = _spans_of("ner", old), (old.texts[0], new.texts[0])
        source_words, target_words = map(word_offsets, texts, (old.words, new.words))
        jobs.append(SpanJob(*texts, spans, source_words, target_words, _hints_for(texts[0], spans, hints)))
    for (old, new), job, placed in zip(pairs, jobs, projector.spans(jobs), strict=True):
        found = _sure(placed, least)
        covered = [span.run_in(job.target_words or ()) for span in found if span]
        tags = iob2(covered, len(new.words)) if old.tags else ()
        carried.append(Carried(replace(new, tags=tags), all(found), _unplaced("ner", old, found), _least_of(found)))
    return carried


def _place_tags(pairs: Pairs, projector: Projector, least: float) -> list[Carried]:
    jobs = {index: TagJob(old.words, old.tags, new.words) for index, (old, new) in enumerate(pairs) if old.tags}
    carried = [Carried(new) for _, new in pairs]
    for index, found in zip(jobs, projector.tags(list(jobs.values())), strict=True):
        confidence = fmean([sureness for _, sureness in found] or [0.0])
        tagged = replace(pairs[index][1], tags=tuple(tag for tag, _ in found))
        reason = "the tags are less sure than `min_confidence`" if confidence < least else ""
        carried[index] = Carried(tagged, not reason, reason, confidence)
    return carried


def _hints_for(text: str, spans: Iterable[Span], hints: Mapping[str, str]) -> list[str | None]:
    return [hints.get(text[span.start : span.end]) for span in spans]


def _sure(found: Sequence[Span | None], least: float) -> list[Span | None]:
    return [span if span and span.confidence >= least else None for span in found]


def _least_of(found: Sequence[Span | None]) -> float:
    return min((span.confidence for span in found if span), default=0.0 if found else 1.0)


def _unplaced(kind: Kind, example: Example, found: Sequence[Span | None]) -> str:
    if all(found):
        return ""
    lost = dict.fromkeys(repr(text) for text, span in zip(span_texts(kind, example), found, strict=True) if not span)
    return f"no place was found for {some_of(lost)}"
