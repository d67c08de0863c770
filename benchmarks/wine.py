"""Runs the main jobs in Python for Windows under Wine, from x86-64 Linux. Wine locks open files as Windows does.

    python benchmarks/wine.py FOLDER

It needs micromamba, and Debian's wine, wine64 and binutils-mingw-w64-x86-64. FOLDER gets conda-forge's win-64 Python,
and the Windows wheels of the dependencies that hold compiled code. The others are taken from this environment.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path

from arm import compiled_dependencies
from harness import ROOT, T5_SMALL, lines

from tilmach.checkpoints.checkpoint import open_checkpoint

JOB = """
import contextlib, platform, unittest.mock, tilmach
print(platform.platform(), flush=True)
short = dict(source="en", target="de", steps=6, validate_every=2, batch_tokens=200)
tilmach.train("pairs.tsv", model="../t5", output="tuned", beam=1, **short)
print("Tuned:", tilmach.load_translator("tuned").translate(["A dog runs on the beach."]), flush=True)
scratch = short | dict(model="scratch", beam=1, checkpoint_seconds=0)
with unittest.mock.patch("tilmach.training.loop.Loop.keep_weights", side_effect=[None, KeyboardInterrupt]):
    with contextlib.suppress(KeyboardInterrupt):
        tilmach.train("pairs.tsv", output="first", **scratch)
tilmach.train("pairs.tsv", output="first", **scratch)
further = scratch | dict(model="first", train_on_all=True, train_on_parents_sets=True)
print("Resumed, and trained further:", tilmach.train("pairs.tsv", output="second", **further).steps_on_all, flush=True)
tilmach.export("tuned", format="ctranslate2", output="export")
print("Exported:", tilmach.load_translator("export").translate(["A dog runs on the beach."]), flush=True)
student = tilmach.distill("tuned", "pairs.tsv", output="student", teacher_beam=1, translations=1, **short)
print("Distilled:", student.pairs, flush=True)
"""


def install(folder):
    if not (root := folder / "root").exists():
        create = ["micromamba", "create", "-y", "-q", "-p", root, "--platform", "win-64", "-c", "conda-forge"]
        python = f"python={sysconfig.get_python_version()}"
        subprocess.run([*create, python], env=os.environ | {"CONDA_OVERRIDE_WIN": "10"}, check=True)
        # Libraries in Rust ask for this function, which Wine 8 has only under an older name.
        (exports := folder / "random.def").write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        link = ["x86_64-w64-mingw32-ld", "-shared", "-e", "0", "-o", root / "bcryptprimitives.dll", exports]
        subprocess.run(link, check=True)
    if not (folder / "wheels").exists():
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--only-binary", ":all:"]
        wanted = compiled_dependencies() | {"ctranslate2": version("ctranslate2")}
        versions = [f"{name}=={number.partition('+')[0]}" for name, number in wanted.items()]
        subprocess.run([*pip, "--platform", "win_amd64", "--target", folder / "wheels", *versions], check=True)
    if not (folder / "t5").exists():
        (model := open_checkpoint(T5_SMALL)).load_model()  # It downloads the weights.
        shutil.copytree(model.tokenizer_files()[0].parent, folder / "t5")


def emulate(folder):
    shutil.rmtree(work := folder / "work", ignore_errors=True)
    work.mkdir()
    pairs = list(zip(lines("multi30k/val.en.gz"), lines("multi30k/val.de.gz"), strict=True))[:150]
    (work / "pairs.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in pairs), encoding="utf-8")
    paths = ROOT / "src", folder / "wheels", sysconfig.get_path("purelib")
    environment = {
        "PYTHONPATH": ";".join(f"Z:{path}" for path in paths),
        "PYTHONPYCACHEPREFIX": f"Z:{folder}/pyc",
        "WINEPATH": f"Z:{folder}/root/Library/bin",
        "WINEPREFIX": str(folder / "prefix"),
        "WINEDEBUG": "-all",
        # Wine 8 lacks calls that NumPy and OpenMP make.
        "WINEDLLOVERRIDES": "ucrtbase=n,b",
        "KMP_AFFINITY": "disabled",
    }
    command, pipes = ["wine", folder / "root/python.exe", "-c", JOB], {"input": b"", "capture_output": True}
    done = subprocess.run(command, cwd=work, env=os.environ | environment, **pipes)
    print((done.stdout + done.stderr).decode("cp1252"))
    return done.returncode


if __name__ == "__main__":
    install(chosen := Path(sys.argv[1]).resolve())
    sys.exit(emulate(chosen))
