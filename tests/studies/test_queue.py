"""The queue's promises, with tasks that only write a file."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tilmach.base.errors import TilmachError
from tilmach.studies.queue import Queue, Task


def task(name, needs=None):
    return Task(name=name, title=name, action="train", arguments={}, product=name, needs=needs)


def drain(folder, trouble=None):
    taken = []

    def carry_out(task):
        assert not task.needs or (folder / task.needs).exists()
        taken.append(task.name)
        if trouble and task.name in trouble:
            raise trouble[task.name]
        time.sleep(0.002)
        (folder / task.product).touch()
        return {}

    list(Queue(folder).work(carry_out))
    return taken


def test_many_workers_take_each_task_once_and_in_its_turn(tmp_path):
    tasks = [task(f"t{n}", f"t{n % 4}" if n >= 4 else None) for n in range(24)]
    queue = Queue.start(tmp_path, tasks)
    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(drain, [tmp_path] * 4))
    assert sorted(name for share in shares for name in share) == sorted(each.name for each in tasks)
    assert queue.in_state("done") == tasks


def test_a_new_start_repeats_only_what_failed_stopped_or_was_deleted(tmp_path):
    tasks = [task("kept"), task("deleted"), task("bad"), task("after", "bad"), task("bug"), task("stopped")]
    queue = Queue.start(tmp_path, tasks)
    with pytest.raises(KeyboardInterrupt):
        drain(tmp_path, {"bad": TilmachError("No room."), "bug": KeyError("x"), "stopped": KeyboardInterrupt()})
    assert [queue.outcome(name).failure for name in ("bad", "after", "bug")] == [*["No room."] * 2, "KeyError: 'x'"]
    (tmp_path / "deleted").unlink()
    Queue.start(tmp_path, tasks)
    assert drain(tmp_path) == ["deleted", "bad", "after", "bug", "stopped"]


def test_a_dead_workers_task_fails_and_nobody_waits_for_it(tmp_path):
    queue = Queue.start(tmp_path, [task("fatal"), task("after", "fatal"), task("other")])
    script = "import os, pathlib, sys; from tilmach.studies.queue import Queue;"
    script += "list(Queue(pathlib.Path(sys.argv[1])).work(lambda task: os._exit(9)))"
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    assert drain(tmp_path) == ["other"]
    assert "died" in queue.outcome("fatal").failure and "died" in queue.outcome("after").failure
