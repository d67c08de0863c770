"""Finished batches, kept beside the output so that a killed job goes on where it stopped."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from filelock import FileLock, Timeout

from tilmach.errors import InputError
from tilmach.progress import log


class Result(NamedTuple):
    text: str
    flags: list[str]


class Journal:
    """One line names the job, and each further line holds a batch."""

    def __init__(self, file: IO[bytes], job: str | None) -> None:
        self._file = file
        title = f"{job}\n".encode()
        file.seek(0)
        found = file.readline()
        if job is not None and found == title:
            log.info("Resuming the unfinished job.")
            return
        if found:
            log.info("An unfinished job had another input, model or settings, so this one starts afresh.")
        file.truncate(0)
        file.seek(0)
        file.write(title)

    def next_batch(self) -> list[Result] | None:
        """Return the next batch that was finished earlier, or None once they run out."""
        start = self._file.tell()
        line = self._file.readline()
        try:
            if line.endswith(b"\n"):
                return [Result(*result) for result in json.loads(line)]
        except ValueError:  # a power cut can leave rubbish, as a kill can leave half a line
            pass
        self._file.truncate(start)
        self._file.seek(start)
        return None

    def add(self, batch: list[Result]) -> None:
        self._file.write(json.dumps(batch, ensure_ascii=False).encode() + b"\n")
        self._file.flush()

    def texts(self) -> Iterator[str]:
        self._file.seek(0)
        self._file.readline()
        while (batch := self.next_batch()) is not None:
            yield from (result.text for result in batch)


@contextmanager
def open_journal(output: Path, job: str | None) -> Iterator[Journal]:
    """Open the journal of `output`, and delete it once the block succeeds. A job of None never resumes."""
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    path, lock = (output.with_name(f".{output.name}.{suffix}") for suffix in ("resume", "lock"))
    try:
        held = FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another job is writing {output}; wait for it, or name another output.") from None
    try:
        with held:
            with path.open("a+b") as file:
                yield Journal(file, job)
            path.unlink()
    finally:
        lock.unlink(missing_ok=True)
