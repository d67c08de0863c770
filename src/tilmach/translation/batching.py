"""Batches from a stream: small at first so that an answer comes soon, then large for speed."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import TypeVar

from tilmach.base.signals import WAKE_SECONDS
from tilmach.formats.document import Unit
from tilmach.formats.lines import line_unit
from tilmach.text.lines import lines_of
from tilmach.translation.destination import standard_input

T = TypeVar("T")

FIRST_BATCH = 8
LARGEST_BATCH = 4096
_GROWTH = 8
_MOST_CHARACTERS = 500_000
# Long enough for a writer that is keeping up to be scheduled, and too short for a person to notice.
_PATIENCE_SECONDS = 0.02


def growing_batches(
    items: Iterable[T],
    characters: Callable[[T], int],
    more_is_ready: Callable[[], bool] = lambda: True,
    first: int = FIRST_BATCH,
    largest: int = LARGEST_BATCH,
) -> Iterator[list[T]]:
    batch: list[T] = []
    size, room = first, _MOST_CHARACTERS
    for item in items:
        batch.append(item)
        room -= characters(item)
        full = len(batch) >= size or room <= 0
        if full or not more_is_ready():
            yield batch
            batch, size, room = [], min(size * _GROWTH, largest) if full else size, _MOST_CHARACTERS
    if batch:
        yield batch


def arriving_batches(lines: Iterable[str]) -> Iterator[list[str]]:
    """Batch the lines of a pipe, and never hold one back to wait for the next."""
    arrived: queue.Queue[str | Exception | None] = queue.Queue(maxsize=256)
    ahead: list[str | Exception | None] = []

    def read() -> None:
        try:
            for line in lines:
                arrived.put(line)
            arrived.put(None)
        except Exception as error:  # raised again in the thread that asked
            arrived.put(error)

    def take() -> Iterator[str]:
        while True:
            if not (ahead or more_is_ready(WAKE_SECONDS)):
                continue
            if (item := ahead.pop()) is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item

    def more_is_ready(seconds: float = _PATIENCE_SECONDS) -> bool:
        try:
            ahead.append(arrived.get(timeout=seconds))
        except queue.Empty:
            return False
        return True

    threading.Thread(target=read, daemon=True).start()
    return growing_batches(take(), len, more_is_ready)


def pipe_batches(path: Path | None, encoding: str) -> Iterator[list[Unit]]:
    """The lines of a pipe or, with no `path`, of standard input."""

    def lines() -> Iterator[str]:
        with path.open("rb") if path else standard_input() as stream:
            yield from lines_of(stream, str(path or "Standard input"), encoding)

    numbers = count(1)
    return ([line_unit(line, next(numbers)) for line in batch] for batch in arriving_batches(lines()))
