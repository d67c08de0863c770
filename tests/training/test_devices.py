"""Training as two processes on loopback."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tiny import distance
from training_tools import made_up

import tilmach
from tilmach.training.batches import Update
from tilmach.training.token_cache import TokenStore

SETTINGS = """
source = "en"
target = "de"
model = "scratch"
steps = 24
batch_tokens = 60
dropout = 0
precision = "float32"
device = "cpu"
filters = false
beam = 1
checkpoint_seconds = 0
held_out = {dev = 2, test = 2}
"""
# Python runs sitecustomize.py in every process, so the kill comes at the same step however the machine is loaded.
DIE_AT_SECOND_CHECKPOINT = """
import os, signal, sys

def watch(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("checkpoint.safetensors") and os.path.exists(arguments[1]):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)
"""


def test_the_parts_of_an_update_hold_each_pair_once():
    offsets = np.array([0, 2, 9, 12])
    update = Update(*[TokenStore(np.arange(12, dtype=np.int32), np.diff(offsets))] * 2)
    parts = [update.part(number, 4) for number in range(4)]
    assert sorted(np.concatenate([part.targets.tokens for part in parts])) == list(range(12))
    assert [part.target_tokens for part in parts] == [1, 2, 6, 0]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGKILL")
def test_two_processes_learn_what_one_does_even_if_one_is_killed(tmp_path):
    # Lengths differ so much that the two processes never have equally many tokens.
    rows = [(a[: 4 + 5 * (n % 7)], b[: 4 + 5 * (n % 7)]) for n, (a, b) in enumerate(made_up(200))]
    (corpus := tmp_path / "corpus.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in rows))
    (config := tmp_path / "settings.toml").write_text(SETTINGS)
    shared = tmp_path / "two"
    command = [sys.executable, "-Pm", "tilmach", "train", corpus, "--config", config, "-o", shared, "--devices", "2"]
    (tmp_path / "typer.py").write_text("raise SystemExit('A file of the user was imported.')")

    (hooks := tmp_path / "hooks").mkdir()
    (hooks / "sitecustomize.py").write_text(DIE_AT_SECOND_CHECKPOINT)
    environment = os.environ | {"PYTHONPATH": str(hooks)}
    killed = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert "SIGKILL; repeat the command to resume" in killed.stderr and killed.returncode == 1, killed.stderr
    resumed = subprocess.run(command, capture_output=True, text=True)
    assert resumed.stderr.count("Resuming from step 1.") == resumed.stdout.count("Saved in") == 1, resumed.stderr

    alone = tilmach.train(corpus, output=tmp_path / "one", config=config)
    together = tilmach.train(corpus, output=shared, config=config)
    assert together.steps == alone.steps and together.best_step == alone.best_step > 0
    torch.testing.assert_close(together.losses, alone.losses, atol=1e-3, rtol=0)
    ours, theirs = (load_file(folder / "weights.safetensors") for folder in (shared, tmp_path / "one"))
    assert distance(*(torch.cat([weights[name].flatten() for name in ours]) for weights in (ours, theirs))) < 1e-3


@pytest.mark.slow
def test_two_processes_go_through_every_stage_of_back_translation(tmp_path):
    (corpus := tmp_path / "corpus.tsv").write_text("".join(f"{a[:14]}\t{b[:14]}\n" for a, b in made_up(200)))
    (text := tmp_path / "text.de").write_text("".join(f"{b[:14]}\n" for _, b in made_up(40, seed=1)))
    unfiltered = "backtranslation = {filters = false, check_language = false, beam = 1}"
    (config := tmp_path / "settings.toml").write_text(SETTINGS + unfiltered)
    command = [sys.executable, "-m", "tilmach", "train", corpus, "--config", config, "-o", tmp_path / "run"]
    done = subprocess.run([*command, "--mono", text, "--devices", "2", "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert [each["synthetic_pairs"] > 0 for each in summary["backtranslation"]["rounds"]] == [False, True]
    assert summary == json.loads((tmp_path / "run" / "summary.json").read_text())
    assert (tmp_path / "run" / "report.html").exists()
