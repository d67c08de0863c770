"""Running a job in a forked child that meets a fault, and comparing what jobs leave on disk.

A moment is the instant before a job changes the file system, so faults at all moments reach every state of a folder.
"""

import json
import os
import re
import resource
import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

import pytest
import xxhash
from safetensors.torch import load_file

from tilmach.base.errors import TilmachError

BATCH = "tests.batch"
"""An audit event for work that is appended to an open file, which raises none of its own."""
DONE, KILLED = "done", "killed"
_VARIES = re.compile("second(?!_test)|memory|worker|resumed")


def outcome_of(job):
    """`DONE`, or the message that the command line would print. What it would show as a traceback is raised."""
    try:
        job()
    except (TilmachError, OSError) as error:
        assert "\n" not in str(error)
        return str(error)
    return DONE


class Child:
    def __init__(self, job, at_moment=lambda number, path: None):
        self._pipe, results = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            self._work(job, at_moment, results)
        os.close(results)

    def _work(self, job, at_moment, results):
        moments = []

        def watch(event, arguments):
            if _changes_files(event, arguments):
                moments.append(str(arguments[0]))
                at_moment(len(moments) - 1, moments[-1])

        try:
            sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
            sys.addaudithook(watch)
            try:
                said = outcome_of(job), None, moments
            except BaseException:
                said = None, traceback.format_exc(), moments
            with os.fdopen(results, "w") as pipe:
                json.dump(said, pipe)
        finally:
            os._exit(0)

    def wait(self):
        with os.fdopen(self._pipe) as pipe:
            said = pipe.read()
        if os.waitpid(self.pid, 0)[1]:
            return KILLED
        outcome, crash, self.moments = json.loads(said)
        return outcome or pytest.fail(crash, pytrace=False)


def _changes_files(event, arguments):
    if event == "open":
        return isinstance(arguments[0], str | Path) and arguments[2] & os.O_CREAT
    if event in ("os.mkdir", "os.remove"):  # Most of these find nothing to do.
        return not os.path.isabs(arguments[0]) or os.path.exists(arguments[0]) == (event == "os.remove")  # noqa: PTH110, PTH117
    return event in ("os.rename", "os.rmdir", BATCH)


def signalled_at(job, moment, number=signal.SIGKILL):
    return Child(job, lambda now, _: now == moment and os.kill(os.getpid(), number))


def killed_after(job, seconds):
    """By the clock, which also reaches into writes."""
    child = Child(job)
    time.sleep(seconds)
    os.kill(child.pid, signal.SIGKILL)
    return child


def without_room(job, moment, room):
    """From that moment on, no file grows past `room` bytes. The system enforces it, on libraries in Rust too."""
    return Child(job, lambda now, _: now == moment and resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))


def stored_files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".lock", ".log"))


def contents(folder):
    """Every file, hidden ones too, without the timings in it."""
    return {str(path.relative_to(folder)): _content(path) for path in stored_files(folder)}


def _content(path):
    if path.stem == "report":
        return "timings"
    with suppress(Exception):  # A damaged file counts by its bytes.
        if path.suffix == ".safetensors":
            return {name: xxhash.xxh3_64_hexdigest(each.numpy().tobytes()) for name, each in load_file(path).items()}
        if path.suffix in (".json", ".synthetic"):
            return json.loads(path.read_bytes(), object_hook=_steady)
    return xxhash.xxh3_64_hexdigest(path.read_bytes())


def _steady(record):
    return {key: value for key, value in record.items() if not _VARIES.search(key)}
