import json
import subprocess
import sys
from pathlib import Path

import pytest

from tilmach import score

CASES = Path(__file__).parents[1] / "cases"
WMT22 = Path(__file__).parents[3] / "shared/data/system-outputs/wmt22"


def run(*arguments, text=None):
    command = [sys.executable, "-m", "tilmach", "score", *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, encoding="utf-8")


@pytest.mark.skipif(not WMT22.exists(), reason="needs the WMT22 system outputs")
@pytest.mark.parametrize(
    ("pair", "system", "references", "published"),
    [
        ("de-en", "Lan-Bridge", "A", 33.4488),
        ("de-en", "Online-A", "A", 33.2854),
        ("de-en", "LT22", "A", 26.0071),
        ("de-en", "LT22", "AB", 40.3486),
        ("en-zh", "Online-B", "A", 49.1039),
    ],
)
def test_the_published_wmt22_figures_come_out(pair, system, references, published):
    def file(part):
        return WMT22 / f"generaltest2022.{pair}.{part}.{pair[-2:]}.gz"

    refs = [file(f"ref.{letter}") for letter in references]
    summary = score(file(f"hyp.{system}"), ref=refs, to=pair[-2:], metrics=["bleu"])
    assert round(summary.systems[0].scores["bleu"].value, 4) == published


def test_the_command_scores_files_and_standard_input(tmp_path):
    targets = [line.split("\t")[1] for line in (CASES / "chinese.tsv").read_text("utf-8").splitlines()]
    reference = tmp_path / "reference.zh"
    reference.write_text("\n".join(targets), "utf-8")
    result = run(reference, "-", "--ref", reference, "--to", "Chinese", "--json", text="\n".join(targets[::-1]))
    first, second = json.loads(result.stdout)["systems"]
    assert (first["name"], round(first["bleu"]), first["chrf"], first["ter"]) == (str(reference), 100, 100, 0)
    assert "p_value" not in first
    assert set(second["p_value"]) == {"bleu", "chrf", "ter"}
    assert second["interval"]["bleu"][0] <= second["bleu"] < 100
    table = run(reference, reference, "--ref", reference, "--to", "zh").stdout
    assert all(part in table for part in ["100.00 ± 0.00", "tok:zh", "asian:yes"]) and "p =" not in table


def test_unequal_line_counts_are_refused():
    result = run(CASES / "unequal.en", "--ref", CASES / "unequal.gu", "--to", "gu")
    assert (result.returncode, result.stdout) == (2, "")
    assert "unequal.en has 4 lines" in result.stderr
    assert "unequal.gu has 3" in result.stderr
