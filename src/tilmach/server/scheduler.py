"""Runs every client's sentences in a common search, which they join and leave between steps."""

import math
import queue
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, cast

from tilmach.base.signals import WAKE_SECONDS
from tilmach.formats.document import Unit
from tilmach.search.settings import Hypothesis, Request, SearchSettings
from tilmach.translation.translator import Plan, Translation, Translator

if TYPE_CHECKING:
    from tilmach.search.engine import Engine, Search

_TURN_SECONDS = 0.25
"""How long a search goes on taking in sentences while another model, direction or setting waits."""
_SENTENCES_PER_SKIPPED_STEP = 8
"""The encoder costs little more for a few sentences than for one, so a busy search takes them in less often."""


class _Lane(NamedTuple):
    """What sentences must have in common to be searched together."""

    engine: "Engine"
    settings: SearchSettings


@dataclass(eq=False)
class _Job:
    translator: Callable[[], Translator]
    plan: Plan[list[Translation]]
    future: Future[list[Translation]] = field(default_factory=Future)
    requests: list[Request] = field(default_factory=list)
    started: int = 0
    found: dict[int, list[Hypothesis]] = field(default_factory=dict)


class Scheduler:
    def __init__(self) -> None:
        self._orders: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._lanes: dict[_Lane, deque[_Job]] = {}
        """The jobs with sentences that have not started. The first lane is next, or running."""
        self._closing = False

    def submit(
        self, translator: Callable[[], Translator], texts: Sequence[str | Unit], settings: SearchSettings | None
    ) -> Future[list[Translation]]:
        """`translator` is called on `run`'s thread, like all that touches a device.

        Cancelling the future drops the sentences that have not started.
        """
        opened = cache(translator)

        def plan() -> Plan[list[Translation]]:
            return (yield from opened().plan(texts, opened().search_settings(settings)))

        self._orders.put(job := _Job(opened, plan()))
        return job.future

    def close(self) -> None:
        """Let `run` return, once it has finished what was submitted."""
        self._orders.put(None)

    def run(self) -> None:
        """Do the work that other threads submit."""
        while self._lanes or not self._closing:
            if self._lanes:
                self._take_turn(next(iter(self._lanes)))
            else:
                with suppress(queue.Empty):
                    self._accept(self._orders.get(timeout=WAKE_SECONDS))

    def _accept(self, job: _Job | None) -> None:
        if job is None:
            self._closing = True
        else:
            self._advance(job)

    def _advance(self, job: _Job) -> None:
        """Run a job's text work, up to its next search or its end."""
        found = [job.found[place] for place in range(len(job.requests))]
        try:
            job.requests, settings = job.plan.send(found) if found else next(job.plan)
        except StopIteration as end:
            with suppress(InvalidStateError):
                job.future.set_result(end.value)
        except Exception as error:
            _fail(job.future, error)
        else:
            job.started, job.found = 0, {}
            self._lanes.setdefault(_Lane(cast("Engine", job.translator().searcher), settings), deque()).append(job)

    def _take_turn(self, lane: _Lane) -> None:
        jobs, owners = self._lanes[lane], dict[int, tuple[_Job, int]]()
        last_call, skipped = math.inf, 0
        try:
            with lane.engine.running(lane.settings) as search:
                while True:
                    while not self._orders.empty():
                        self._accept(self._orders.get())
                    skipped += 1
                    if jobs and skipped * _SENTENCES_PER_SKIPPED_STEP > len(owners) and time.monotonic() < last_call:
                        skipped = 0
                        owners |= _start(jobs, search)
                    if not owners:
                        break
                    if len(self._lanes) > 1:
                        last_call = min(last_call, time.monotonic() + _TURN_SECONDS)
                    for number, hypotheses in search.step().items():
                        job, place = owners.pop(number)
                        job.found[place] = hypotheses
                        if len(job.found) == len(job.requests):
                            self._advance(job)
        except Exception as error:  # such as a device out of memory; the server goes on
            for job in [job for job, _ in owners.values()] or jobs:
                _fail(job.future, error)
            self._lanes[lane] = jobs = deque(job for job in jobs if not job.future.done())
        del self._lanes[lane]
        if jobs:
            self._lanes[lane] = jobs


def _start(jobs: deque[_Job], search: "Search") -> dict[int, tuple[_Job, int]]:
    """Fill the search with a sentence from each job in turn, so that a long document holds nobody up."""
    chosen: list[tuple[_Job, int]] = []
    while jobs and len(chosen) < search.room:
        if not (job := jobs.popleft()).future.done():
            chosen.append((job, job.started))
            job.started += 1
            if job.started < len(job.requests):
                jobs.append(job)
    try:
        return dict(zip(search.add([job.requests[place] for job, place in chosen]), chosen, strict=True))
    except Exception as error:
        for job, _ in chosen:
            _fail(job.future, error)
        raise


def _fail(future: Future[list[Translation]], error: Exception) -> None:
    with suppress(InvalidStateError):  # It was cancelled, or has failed already.
        future.set_exception(error)
