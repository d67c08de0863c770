"""Carries spans and tags from texts onto their translations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from tilmach.base.batched import grouped
from tilmach.base.errors import InputError
from tilmach.base.wording import count_of
from tilmach.tasks.examples import Span, running_text, word_offsets
from tilmach.tasks.projection.candidates import SpanCandidates
from tilmach.tasks.projection.spans import choose_alone, choose_jointly, find_candidates, weigh
from tilmach.tasks.projection.tags import project_tags
from tilmach.tasks.projection.words import Offsets, Tokens, Words, cut_pieces

if TYPE_CHECKING:
    from tilmach.tasks.projection.encoder import TokenEncoder

DEFAULT_ENCODER = "sentence-transformers/LaBSE"

# Characters whose vectors are held at once. Sentences with tags help each other, so more of those are.
_SPAN_CHUNK, _TAG_CHUNK = 100_000, 300_000


@dataclass(frozen=True)
class SpanJob:
    source: str
    target: str
    spans: Sequence[Span]
    source_words: Offsets | None = None
    target_words: Offsets | None = None
    """If given, results start and end with these words."""
    hints: Sequence[str | None] | None = None
    """Each span's own translation."""
    exclusive: bool = True
    """True for entities: they are chosen together, and do not overlap. False for answers, each placed alone."""

    def __post_init__(self) -> None:
        if self.hints is not None and len(self.hints) != len(self.spans):
            hints, spans = count_of(len(self.hints), "hint"), count_of(len(self.spans), "span")
            raise InputError(f"The job has {hints} for {spans}; give one for each.")
        for span in self.spans:
            if not 0 <= span.start <= span.end <= len(self.source):
                raise InputError(f"{span.start} to {span.end} is no span of a text of {len(self.source)} characters.")


@dataclass(frozen=True)
class TagJob:
    source_words: Sequence[str]
    tags: Sequence[str]
    target_words: Sequence[str]

    def __post_init__(self) -> None:
        if len(self.tags) != len(self.source_words):
            tags, words = count_of(len(self.tags), "tag"), count_of(len(self.source_words), "word")
            raise InputError(f"The job has {tags} for {words}; give one for each.")
        if self.target_words and not self.source_words:
            raise InputError("A sentence without words has no tags to give to its translation.")


class Projector:
    """`encoder` is a multilingual Hugging Face encoder's name or folder. It is loaded on first use."""

    def __init__(self, encoder: str = DEFAULT_ENCODER, device: str = "auto") -> None:
        self._name, self._device = encoder, device

    def spans(self, jobs: Sequence[SpanJob]) -> list[list[Span | None]]:
        """Each span in its job's target, with its label and a confidence, or None where it cannot be placed."""
        placed: list[list[Span | None]] = [[] for _ in jobs]
        for index, candidates in self.candidates(jobs):
            job = jobs[index]
            options = [weigh(one, job.exclusive) for one in candidates]
            choices = choose_jointly(options) if job.exclusive else map(choose_alone, options)
            for span, own, choice in zip(job.spans, options, choices, strict=True):
                if choice is None:
                    placed[index].append(None)
                else:
                    start, end = own.ranges[choice[0]].tolist()
                    placed[index].append(Span(start, end, span.label, min(choice[1], 1.0)))
        return placed

    def tags(self, jobs: Sequence[TagJob]) -> list[list[tuple[str, float]]]:
        """One of the jobs' tags, and a confidence, for every target word. More jobs at once give better tags."""
        sizes = [len(" ".join([*job.source_words, *job.target_words])) for job in jobs]
        tagged = []
        for chunk in _chunks(sizes, _TAG_CHUNK):
            sides = [words for index in chunk for words in (jobs[index].source_words, jobs[index].target_words)]
            words = self.words(sides)
            tagged += project_tags(words[::2], [jobs[index].tags for index in chunk], words[1::2])
        return tagged

    def candidates(self, jobs: Sequence[SpanJob]) -> Iterator[tuple[int, list[SpanCandidates | None]]]:
        """For each job that has spans, its index and the candidates that `spans` scores."""
        # Jobs with the same texts are encoded and aligned once, wherever they stand.
        groups = list(grouped((_texts_and_words(job), index) for index, job in enumerate(jobs) if job.spans).values())
        firsts = [jobs[group[0]] for group in groups]
        for chunk in _chunks([len(job.source) + len(job.target) for job in firsts], _SPAN_CHUNK):
            tokens = self._encode([text for at in chunk for text in (firsts[at].source, firsts[at].target)])
            for at in chunk:
                found = iter(_candidates_for([jobs[index] for index in groups[at]], tokens))
                for index in groups[at]:
                    yield index, [next(found) for _ in jobs[index].spans]

    def words(self, sentences: Sequence[Sequence[str]]) -> list[Words]:
        """Tokenised sentences with their vectors, as `alignment.align` takes them."""
        texts = [running_text(words) for words in sentences]
        tokens = self._encode(texts)
        return [
            Words.of(text, word_offsets(text, words), tokens[text])
            for text, words in zip(texts, sentences, strict=True)
        ]

    @cached_property
    def _encoder(self) -> "TokenEncoder":
        from tilmach.tasks.projection.encoder import TokenEncoder  # Only this needs PyTorch.

        return TokenEncoder(self._name, self._device)

    def _encode(self, texts: Sequence[str]) -> dict[str, Tokens]:
        distinct = list(dict.fromkeys(texts))
        return dict(zip(distinct, self._encoder.encode(distinct), strict=True))


def _texts_and_words(job: SpanJob) -> tuple[object, ...]:
    cuts = (words if words is None else tuple(map(tuple, words)) for words in (job.source_words, job.target_words))
    return job.source, job.target, *cuts


def _candidates_for(jobs: Sequence[SpanJob], tokens: dict[str, Tokens]) -> list[SpanCandidates | None]:
    """For all the spans of jobs that have the same texts and words."""
    first = jobs[0]
    source = Words.of(first.source, cut_pieces(first.source, first.source_words), tokens[first.source])
    target = Words.of(first.target, cut_pieces(first.target, first.target_words), tokens[first.target])
    spans = [span for job in jobs for span in job.spans]
    hints = [hint for job in jobs for hint in job.hints or [None] * len(job.spans)]
    return find_candidates(source, target, spans, hints, first.target_words)


def _chunks(sizes: Sequence[int], largest: int) -> Iterator[list[int]]:
    """Indices, in runs of about equal size, so that the last is not a small remainder."""
    total = sum(sizes) + 1
    count = -(-total // largest)
    numbers = np.cumsum(sizes) * count // total
    return (list(run) for _, run in groupby(range(len(sizes)), numbers.__getitem__))
