"""This process's place among those that torchrun started, and the points where they meet."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from tilmach.base.errors import TilmachError

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")

# One process may wait for another's whole study arm. A dead one is noticed at once, by its closed socket.
_PATIENCE = timedelta(days=7)
_alone = False


def rank() -> int:
    """This process's number among all machines' processes. The first, 0, writes results."""
    return 0 if world_size() == 1 else int(os.environ["RANK"])


def world_size() -> int:
    # Some clusters set WORLD_SIZE for every job, but only a launcher gives each process a local rank.
    return 1 if _alone or "LOCAL_RANK" not in os.environ else int(os.environ.get("WORLD_SIZE", 1))


def local_rank() -> int:
    """This process's number on its machine, which names its GPU. `alone` does not change it."""
    return int(os.environ.get("LOCAL_RANK", 0))


@contextmanager
def alone() -> Iterator[None]:
    """Count as the only process, for work that the others take no part in."""
    global _alone
    before, _alone = _alone, True
    try:
        yield
    finally:
        _alone = before


def connect() -> None:
    """Start the process group, if there are others and it has not started. It ends with the process."""
    if world_size() == 1:
        return
    import torch
    from torch import distributed

    if distributed.is_initialized():
        return
    has_gpu = local_rank() < torch.cuda.device_count() and distributed.is_nccl_available()
    if has_gpu:
        torch.cuda.set_device(local_rank())
    distributed.init_process_group("cpu:gloo,cuda:nccl" if has_gpu else "gloo", timeout=_PATIENCE)
    atexit.register(_disconnect)


def gather(value: T) -> list[T]:
    """Wait for every process, and return each one's `value` in the order of their ranks."""
    if world_size() == 1:
        return [value]
    values: list[Any] = [None] * world_size()
    with _collective() as distributed:
        distributed.all_gather_object(values, value)  # over gloo, so waiting holds no GPU
    return values


def add_up(tensor: "Tensor") -> None:
    """Replace each process's tensor with the sum of all."""
    with _collective() as distributed:
        distributed.all_reduce(tensor)


@contextmanager
def _collective() -> Iterator[Any]:
    from torch import distributed

    connect()
    try:
        yield distributed
    except RuntimeError as error:
        raise TilmachError("Another process of this job has stopped; repeat the command to resume.") from error


def barrier() -> None:
    """Wait until every process is here."""
    gather(None)


@contextmanager
def together() -> Iterator[None]:
    """Leave the block when every process has finished it. A user's error in one is raised in all."""
    try:
        yield
    except (TilmachError, OSError) as error:
        gather(error)
        raise
    outcomes: list[Exception | None] = gather(None)
    for failure in filter(None, outcomes):
        raise failure


def by_first(work: Callable[[], T]) -> T:
    """Let the first process do `work` alone, and give all its result or its error."""
    results = []
    with together():
        if rank() == 0:
            with alone():
                results.append(work())
    return gather(results)[0][0]


def _disconnect() -> None:
    from torch import distributed

    if distributed.is_initialized():
        distributed.destroy_process_group()
