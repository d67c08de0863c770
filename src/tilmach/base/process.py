"""For a process that is all ours. PyTorch and Numba make half a million objects, which stay to its end."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_COLLECTIONS_FOR_A_FULL_ONE = 300


@contextmanager
def whole_process() -> Iterator[None]:
    """Spare Python from walking through those objects while it imports them, and from freeing each one at the end."""
    status: object = "failed"

    def leave() -> None:
        gc.unfreeze()  # If the usual exit follows, frozen objects would outlive Triton, which lists them as leaks.
        if isinstance(status, int):
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(status)

    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS_FOR_A_FULL_ONE)
    atexit.register(leave)  # It runs after the threads have ended, and after every handler that the job adds.
    try:
        yield
        status = 0
    except SystemExit as end:
        status = end.code or 0
        raise
