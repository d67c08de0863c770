"""Carrying as a long job: shared among processes, and resumed where it stopped."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tilmach.base.progress import progress_bar
from tilmach.base.resumable import shared_work
from tilmach.base.wording import count_of
from tilmach.tasks.carrying.placing import Carried
from tilmach.tasks.examples import Example, Span


def contents(examples: Iterable[Example]) -> Iterator[object]:
    """What a job on these examples depends on."""
    return ((example.texts, example.spans, example.words, example.tags) for example in examples)


@contextmanager
def carried_in_batches(
    title: str,
    output: Path,
    job: str | None,
    examples: Sequence[Example],
    batches: Sequence[list[int]],
    work: Callable[[list[int]], list[Carried]],
    others: Sequence[Path] = (),
) -> Iterator[tuple[list[Carried], int] | None]:
    """Yield a result for each example and how many were resumed, on the first rank, and None on the others."""
    with progress_bar(title) as update:

        def step(batch: list[int], first: int) -> list[Any]:
            results = [_packed(carried) for carried in work(batch)]
            update((first + len(batch)) / len(examples), count_of(first + len(batch), "example"))
            return results

        with shared_work(output, job, lambda: batches, step, others) as finished:
            if finished is None:
                yield None
                return
            results = dict(pair for batch, done in finished.batches for pair in zip(batch, done, strict=True))
            yield [_unpacked(example, results[index]) for index, example in enumerate(examples)], finished.resumed


def _packed(carried: Carried) -> list[Any]:
    new = carried.translated
    spans = [(int(span.start), int(span.end), span.label, float(span.confidence)) for span in new.spans]
    verdict = carried.usable, carried.reason, float(carried.confidence)
    return [new.texts, spans, new.words, new.tags, verdict, carried.flags]


def _unpacked(example: Example, packed: list[Any]) -> Carried:
    texts, spans, words, tags, (usable, reason, confidence), flags = packed
    placed = tuple(Span(*span) for span in spans)
    new = replace(example, texts=tuple(texts), spans=placed, words=tuple(words), tags=tuple(tags))
    return Carried(new, usable, reason, confidence, tuple(flags))
