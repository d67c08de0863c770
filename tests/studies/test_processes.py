"""The real command, with worker processes that die."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from filelock import FileLock

pytestmark = pytest.mark.slow


@pytest.fixture
def start(toy, standin, tmp_path):
    (config := tmp_path / "quick.toml").write_text("batch_tokens = 100\nbeam = 1\n[held_out]\ndev = 8\ntest = 8\n")
    command = [sys.executable, "-m", "tilmach", "study", "methods", toy / "corpus.tsv", "-o", tmp_path / "study"]
    command += ["--from", "en", "--to", "de", "--model", standin("t5"), "--no-filters", "--device", "cpu"]
    command += ["--method", "full", "--method", "lora", "--config", config]
    started = []

    def run(*options):
        started.append(subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield run
    for process in started:
        with process:
            process.kill()


def training(folder, method, process):
    """Wait until a worker is training that arm, and return its process id."""
    while not list(folder.glob(f"arms/{method}-*/weights.safetensors")):
        assert process.poll() is None
        time.sleep(0.02)
    [claim] = folder.glob(f"queue/{method}-*.json")
    return int(json.loads(claim.read_text())["worker"].rpartition(":")[2])


def test_a_killed_worker_costs_one_arm_and_a_killed_study_resumes(start, tmp_path):
    folder, first = tmp_path / "study", start("--steps", "60")
    os.kill(training(folder, "full", first), signal.SIGKILL)
    printed = first.communicate()[0]
    assert first.returncode == 1 and "failed" in printed.splitlines()[2] and "leaves out full" in printed
    assert "died" in json.loads((folder / "summary.json").read_text())["arms"][1]["failure"]
    [lora] = folder.glob("arms/lora-*/weights.safetensors")
    written = lora.stat().st_mtime_ns

    second = start("--steps", "60", "--method", "prefix")
    training(folder, "prefix", second)
    second.kill()
    # The worker notices, and lets go of the arm unfinished.
    with FileLock(next(folder.glob("queue/prefix-*.lock")), timeout=60):
        assert not list(folder.glob("queue/prefix-*.json"))

    arms = json.loads(start("--steps", "60", "--method", "prefix", "--json").communicate()[0])["arms"]
    assert [(arm["steps"], arm["failure"]) for arm in arms[1:]] == [(60, None)] * 3
    assert lora.stat().st_mtime_ns == written


def test_an_interrupt_saves_the_arm_in_hand(start, tmp_path):
    folder, process = tmp_path / "study", start("--steps", "100000")
    worker = training(folder, "full", process)
    while "Step " not in next(folder.glob("logs/full-*")).read_text():
        time.sleep(0.05)
    for each in worker, process.pid:  # as a terminal does
        os.kill(each, signal.SIGINT)
    assert process.wait() == 130
    assert list(folder.glob("arms/full-*/checkpoint.safetensors")) and not list(folder.glob("queue/full-*.json"))


def test_ranks_share_the_arms(start, tmp_path):
    process = start("--steps", "40", "--seeds", "2", "--devices", "2", "--json")
    arms = json.loads(process.communicate()[0])["arms"]
    assert process.returncode == 0 and [arm["seeds"] for arm in arms] == [[], [0, 1], [0, 1]]
    claims = [json.loads(file.read_text()) for file in (tmp_path / "study" / "queue").glob("*-seed-*.json")]
    assert len({claim["worker"] for claim in claims}) == 2
