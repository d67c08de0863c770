"""Folders as a run and a study leave them, made without training, with awkward text in every place."""

import json
import shutil
from pathlib import Path

import pytest

from tilmach.metrics.names import METRICS
from tilmach.metrics.scores import score_texts
from tilmach.metrics.statistics import p_value
from tilmach.report.results import Arm, Finding, StudySummary
from tilmach.report.results import TestSet as HeldOut
from tilmach.text.languages import parse_language

STORED = Path(__file__).parents[1] / "training/stored/format-1"
MARKUP = '<img src=x onerror="document.title=1"></td><script>document.title=1</script> &amp; {{ 7*7 }} | **b**'
WORDS = ["ذهب", "الولد", "إلى", "المدرسة", "في", "الصباح", "مع", "أخته", "الصغيرة", "وقرأ", "كتابا", "جديدا"]
ENGLISH = ["the", "boy", "went", "to", "school", "in", "the", "morning", "with", "his", "little", "sister"]


def _texts():
    """English to Arabic. Tuning mends most lines, and spoils the first two."""
    lengths = [3 + n % 9 for n in range(60)]
    texts = {
        "source": [" ".join(ENGLISH[:n]) + "." for n in lengths],
        "reference": [" ".join(WORDS[:n]) + "." for n in lengths],
        "untuned": [" ".join(["جاء", *WORDS[1 : n - 1], "أمس"]) + "." for n in lengths],
        "tuned": [" ".join(WORDS[: n - n % 2]) + "." for n in lengths],
    }
    texts["source"][0], texts["tuned"][0] = MARKUP, MARKUP
    texts["reference"][1] = texts["untuned"][1] = "iPhone هو هاتف جديد من الشركة."
    texts["source"][1], texts["tuned"][1] = "iPhone is the firm's new phone.", "iPhone كان " + "x" * 200
    return texts


def _edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), "utf-8")


@pytest.fixture
def edit():
    return _edit


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "run"))


@pytest.fixture
def run(stored):
    texts = _texts()
    for name, lines in texts.items():
        (stored / f"test.en-ar.{name}.txt").write_text("\n".join(lines) + "\n", "utf-8")
    scores = {arm: score_texts(texts[arm], [texts["reference"]], parse_language("ar")) for arm in ("untuned", "tuned")}
    [direction] = json.loads((stored / "summary.json").read_bytes())["directions"]
    direction |= {
        "name": "en-ar",
        "test_pairs": 60,
        "scores": {arm: {name: score.value for name, score in row.items()} for arm, row in scores.items()},
        "p_values": {name: p_value(scores["untuned"][name], scores["tuned"][name]) for name in METRICS},
    }
    direction["data"] |= {"read": 334, "dropped": {"duplicate": 5, "copy": 1}, "warnings": [MARKUP]}
    row = {"file": "/data/<b>.tsv", "line": 7, "detail": "", "source": MARKUP, "target": "نعم " * 500}
    lines = (json.dumps(row | {"reason": reason}) + "\n" for reason in ["duplicate"] * 5 + ["copy"])
    (stored / "dropped.en-ar.jsonl").write_text("".join(lines), "utf-8")
    _edit(stored / "summary.json", directions=[direction])
    _edit(stored / "run.json", directions=[["English", "ar"]])
    return stored


@pytest.fixture
def study(run):
    """`study(kind)` gives a folder whose arms all point at one run, and have made-up figures."""

    def arm(name, bleu, baseline="untuned", **fields):
        scores = {"bleu": bleu, "chrf": bleu + 20, "ter": 90 - bleu}
        untuned = name == "untuned"
        trained = {
            "baseline": baseline, "p_values": dict.fromkeys(scores, 0.001), "seeds": [0], "runs": ["run"],
            "seed_scores": [scores], "trainable_parameters": 5_000_000, "parameters": 60_000_000, "steps": 200,
            "learning_rate": 3e-4, "dev_chrf": bleu + 19, "loss": 2.0, "seconds": 4000, "peak_memory_bytes": 2 * 10**9,
        }  # fmt: skip
        return Arm(
            name=name,
            scores=scores,
            intervals={metric: (value - 1, value + 1.5) for metric, value in scores.items()},
            translations=[f"run/test.en-ar.{'untuned' if untuned else 'tuned'}.txt"],
            **({} if untuned else trained | fields),
        )

    methods = {"lora": 0.6, "lora+bottleneck": 4, "foldable": 4.1, "serial": 3, "prefix": 9, "adamix": 0.4, "full": 60}
    arms = {
        "methods": [arm(name, 20 + n**0.3, trainable_parameters=int(n * 1e6)) for name, n in methods.items()],
        "size": [
            arm(f"{series}, {pairs:,}", start + pairs**0.3, series=series, pairs=pairs)
            for series, start in (("pretrained", 12), ("scratch", -5))
            for pairs in (4000, 500, 1000, 2000)
        ],
        "backtranslation": [
            arm("parallel only", 20, pairs=500, ratio=0),
            *(arm(f"{r}:1", 23 - abs(r - 2), "parallel only", series="filtered", ratio=r) for r in (1, 2, 4)),
            arm("synthetic only", 15, "parallel only", series="filtered", pairs=0, synthetic_pairs=2000),
        ],
    }

    def folder_of(kind, **changes):
        summary = StudySummary(
            kind=kind,
            verdict=f"One arm won. {MARKUP}",
            arms=[arm("untuned", 10), *arms[kind], Arm(name="<i>broken", failure=MARKUP)],
            findings=[
                Finding(
                    arm=arms[kind][0].name,
                    against="untuned",
                    metric="bleu",
                    difference=-1,
                    interval=(-2, 1),
                    p_value=0.3,
                )
            ],
            source="en",
            target="ar",
            model="facebook/nllb-200-distilled-600M",
            test=HeldOut(
                name="en-ar", pairs=60, source="run/test.en-ar.source.txt", reference="run/test.en-ar.reference.txt"
            ),
            signatures={"bleu": "nrefs:1|tok:13a"},
            settings={"minutes": 2, "cleaning": {"semantic_model": MARKUP}},
            fingerprints={"corpus": "0123abcd"},
            data=json.loads((run / "summary.json").read_bytes())["directions"][0]["data"],
        )
        (run.parent / "summary.json").write_text(summary.model_copy(update=changes).model_dump_json(), "utf-8")
        return run.parent

    return folder_of
