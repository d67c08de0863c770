"""A process that takes tasks from a study's queue: `python -m tilmach.studies.worker STUDY`."""

import gc
import logging
import os
import signal
import sys
from _thread import interrupt_main
from contextlib import suppress
from pathlib import Path
from threading import Thread, Timer

from tilmach.base.process import whole_process


def main(study: Path) -> None:
    # Ctrl-C also reaches the parent, which passes it on. Heard twice, it would skip the last checkpoint.
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs start with it ignored.
    from tilmach.base.progress import log
    from tilmach.studies.actions import Actions
    from tilmach.studies.memory import CAN_START_AFRESH
    from tilmach.studies.queue import Queue

    # On Windows, loading SciPy's libraries hangs while a thread waits on standard input, so the pipe moves off it.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if not (process := os.read(pipe, 32)):
        return
    # Python drops an interrupt that lands in a `__del__`, so it is sent again.
    sys.unraisablehook = lambda e: Timer(0.1, interrupt_main).start() if e.exc_type is KeyboardInterrupt else None
    Thread(target=_stop_with_parent, args=[pipe], daemon=True).start()
    log.setLevel(logging.INFO)
    log.addHandler(logging.NullHandler())  # Each task has a log of its own.
    queue = Queue(study, int(process))
    gc.freeze()  # A run collects garbage many times, and each would walk through all the libraries' objects.
    for outcome in queue.work(Actions(queue).carry_out):
        # A failure may leave the device unusable, so a new process takes over.
        if outcome.failure or not CAN_START_AFRESH:
            return


def _stop_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    interrupt_main()


if __name__ == "__main__":
    with whole_process(), suppress(KeyboardInterrupt):
        main(Path(sys.argv[1]))
