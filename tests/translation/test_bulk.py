"""Jobs shared among real processes on loopback, and the shards that let them resume."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from fake_translator import fake_translator
from hypothesis import given, settings
from hypothesis import strategies as st

from tilmach import InputError, ranks, translate
from tilmach.base.resumable import shared_work

LINES = [f"line number {number}" for number in range(500)]
# Every Python process that finds this as `sitecustomize` translates with a model that keeps a diary.
FAKE_MODEL = """
import os, signal, sys, time, types
from pathlib import Path

def model(text, request, _):
    from tilmach import ranks
    if text == os.environ.get("DIE_AT"):
        while not Path(".out.txt.resume").read_bytes().count(b"\\n") == 5:  # the first process has done its share
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)
    with open(f"diary{ranks.rank()}", "a") as diary:
        print(text, file=diary)
    drawn = "".join(chr(97 + int(digit)) for digit in str(request.seed % 10**9))  # Digits would be flagged.
    return "" if text == "line number 100" else f"{text.replace('line number', 'Zeile Nummer')} {drawn}"

def load_translator(*_, **__):
    from fake_translator import fake_translator
    from tilmach.base import progress
    progress._SECONDS_BETWEEN_LOG_LINES = float("inf")  # or a slow machine would add notes to standard error
    return fake_translator(model)

sys.modules["tilmach.translation.loading"] = types.SimpleNamespace(load_translator=load_translator)
"""


@pytest.fixture
def tilmach(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAKE_MODEL)
    (tmp_path / "in.txt").write_text("".join(f"{line}\n" for line in LINES))

    def run(*arguments, **environment):
        for diary in tmp_path.glob("diary*"):
            diary.unlink()
        environment["PYTHONPATH"] = os.pathsep.join(map(str, [tmp_path, Path(__file__).parents[1]]))
        command = [sys.executable, "-m", "tilmach", "translate", "model", "in.txt", "--sample", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)
        # Whether kernels are still to be compiled depends on the tests that ran before.
        done.stderr = "".join(line for line in done.stderr.splitlines(True) if not line.startswith("Compiling kernels"))
        return done

    return run


def diary(folder, rank):
    return list(dict.fromkeys((folder / f"diary{rank}").read_text().splitlines()))


@pytest.mark.slow
def test_two_processes_write_what_one_does(tilmach, tmp_path):
    done = tilmach("-o", "out.txt", "--devices", "2", "--json")
    summary = json.loads(done.stdout)
    assert (summary["segments"], [flag["line"] for flag in summary["flags"]]) == (500, [101])
    assert len(done.stderr.splitlines()) == 1
    assert diary(tmp_path, 1) == LINES[72:144] + LINES[216:288] + LINES[360:432]
    assert sorted(diary(tmp_path, 0) + diary(tmp_path, 1)) == sorted(LINES)
    assert (tmp_path / "out.txt").read_text() == tilmach().stdout
    assert not list(tmp_path.glob(".out*"))


@pytest.mark.parametrize("devices", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_killing_a_worker_loses_and_repeats_nothing(tilmach, tmp_path, devices):
    killed = tilmach("-o", "out.txt", "--devices", "2", DIE_AT=LINES[220])
    assert (killed.returncode, killed.stderr) == (
        1,
        "Error: Process 1 was ended by SIGKILL; repeat the command to resume.\n",
    )
    assert not (tmp_path / "out.txt").exists()
    done = tilmach("-o", "out.txt", "--devices", str(devices), "--json")
    assert json.loads(done.stdout)["resumed"] == 500 - 2 * 72
    assert [line for rank in range(devices) for line in diary(tmp_path, rank)] == LINES[216:288] + LINES[360:432]
    assert (tmp_path / "out.txt").read_text() == tilmach().stdout
    assert not list(tmp_path.glob(".out*"))


def test_a_users_error_is_told_once(tilmach):
    done = tilmach("--devices", "2")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "cannot share a pipe" in done.stderr


def test_a_process_can_count_as_the_only_one(monkeypatch, tmp_path):
    for name, value in {"RANK": "5", "WORLD_SIZE": "8", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    (file := tmp_path / "in.txt").write_text("one\n")
    with ranks.alone():
        assert (ranks.rank(), ranks.world_size(), ranks.local_rank()) == (0, 1, 1)
        assert translate(fake_translator(), file, output=tmp_path / "out.txt").segments == 1
    assert (ranks.rank(), ranks.world_size()) == (5, 8)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.text(), max_size=12), st.integers(1, 4), st.integers(1, 4), st.integers(0, 200))
def test_any_cut_shard_and_any_batches_resume_to_the_same_results(tmp_path_factory, items, before, after, cut):
    out = tmp_path_factory.mktemp("bulk") / "out"

    def job(size):
        def work(batch, first):
            return [[first + place, item] for place, item in enumerate(batch)]

        return shared_work(out, "job", lambda: (items[at : at + size] for at in range(0, len(items), size)), work)

    with pytest.raises(InputError), job(before):
        raise InputError
    shard = out.with_name(".out.resume")
    shard.write_bytes(shard.read_bytes()[:cut])
    with job(after) as finished:
        assert [tuple(result) for _, results in finished.batches for result in results] == list(enumerate(items))
    assert not list(out.parent.iterdir())
