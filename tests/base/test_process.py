import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import sys, tempfile, threading
from tilmach.cli.app import whole_process

with whole_process():
    left_open = tempfile.TemporaryDirectory(dir=sys.argv[1])
    threading.Timer(0.05, print, ["late"], {"end": ""}).start()
    exec(sys.argv[2])
"""


@pytest.mark.parametrize(("last", "code"), [("", 0), ("sys.exit(3)", 3), ("sys.exit('words')", 1), ("1 / 0", 1)])
def test_the_quick_end_loses_no_output_tidying_or_exit_code(tmp_path, monkeypatch, last, code):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    ended = subprocess.run([sys.executable, "-c", PROGRAM, tmp_path, last], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, list(tmp_path.iterdir())) == (code, "late", [])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
def test_output_that_cannot_be_written_is_a_failure(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with Path("/dev/full").open("w") as full:
        ended = subprocess.run([sys.executable, "-c", PROGRAM, tmp_path, ""], stdout=full, stderr=subprocess.PIPE)
    assert ended.returncode and b"No space left" in ended.stderr
