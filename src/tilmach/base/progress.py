"""Notes and progress bars. Both go to standard error, so that standard output holds results alone."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
log = logging.getLogger("tilmach")

_SECONDS_BETWEEN_LOG_LINES = 15


def warn_of(notes: list[str]) -> list[str]:
    """Show each note now, and return them for the job's summary."""
    for note in notes:
        log.warning("%s", note)
    return notes


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float | None, str], None]]:
    """Yield `update(share_done, detail)`. Off a terminal, an occasional note stands in for the bar."""
    if console.is_terminal and log.isEnabledFor(logging.INFO) and threading.current_thread() is threading.main_thread():
        from rich.progress import BarColumn, Progress, TextColumn

        columns = (TextColumn(title, markup=False), BarColumn(20), TextColumn("{task.description}", markup=False))
        with Progress(*columns, console=console, transient=True, refresh_per_second=2) as bar:
            task = bar.add_task("", total=None)
            yield lambda share, detail: bar.update(
                task, total=None if share is None else 1, completed=share, description=detail
            )
        return

    last_note = time.monotonic()

    def note(share: float | None, detail: str) -> None:
        nonlocal last_note
        if time.monotonic() - last_note >= _SECONDS_BETWEEN_LOG_LINES:
            last_note = time.monotonic()
            log.info("%s%s: %s", title, "" if share is None else f" {share:.0%}", detail)

    yield note
