"""Run folders with random learned weights, which are quicker to make than trained ones and differ more."""

import random
import re
from typing import NamedTuple

import pytest
import torch
from tiny import design, sentences

from tilmach.adapters.methods import adapt
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.checkpoints.planning import plan_extension
from tilmach.checkpoints.run_folder import SCRATCH, Base, Manifest, RunFolder
from tilmach.checkpoints.scratch import write_scratch_checkpoint
from tilmach.text.languages import parse_language
from tilmach.tokenizer.extension import Extension

# Made-up words: letters that no stand-in has, dense and common enough to become subwords, and both joiners.
CHUVASH = ["ӑҫӗ", "ӗҫӗ", "ҫӗнӗ", "ӗҫ", "ӳҫӗм", "Ӑшӑ", "кун", "ӳҫ\u200cҫӗр", "ӗҫ\u200dҫӳ", "тата", "12,", "да?"]
# Letters that normalisers rewrite, also under a mark.
CHUVASH += ["laᴴ", "kʷa¹²", "ts´o", "tʼaʰ\u0331", "«น้ำ\u200b…»"]


def texts_in(language, count, seed=0):
    if language != "cv":
        return sentences(count, seed, longest=6)
    chance = random.Random(seed)
    return [" ".join(chance.choices(CHUVASH, k=chance.randint(1, 5))) for _ in range(count)]


class Made(NamedTuple):
    path: object
    sources: dict
    """The test sentences of each direction."""
    training: dict
    """Likewise its training sources."""


@pytest.fixture(scope="session")
def make_run(standin, tmp_path_factory):
    def make(model, method="lora", directions=(("en", "cv"),), trim=False):
        run = RunFolder(tmp_path_factory.mktemp("run"))
        pairs = {pair: list(zip(texts_in(pair[0], 200), texts_in(pair[1], 200, 1), strict=True)) for pair in directions}
        if model == SCRATCH:
            languages = [parse_language(code) for code in dict.fromkeys(sum(directions, ()))]
            texts = [text for rows in pairs.values() for row in rows for text in row]
            write_scratch_checkpoint(run.scratch_base, languages, texts, "tiny", None, 0)
            base, extension = open_checkpoint(run.scratch_base), Extension()
        else:
            base = open_checkpoint(standin(model) if isinstance(model, str) else model)
            extension = plan_extension(base, [(*map(parse_language, pair), rows) for pair, rows in pairs.items()])
        extended = base.extended(extension)
        torch.manual_seed(0)
        learned = adapt(extended.load_model(), design(method), extended.added_rows)
        weights = {name: weight + 0.03 * torch.randn_like(weight) for name, weight in learned.items()}
        kept = None
        if trim:
            names = extended.tokenizer().target.subwords.names
            kept = torch.tensor([row for row, name in enumerate(names) if row % 3 or not name])
        run.write_weights(weights, kept, {"step": 1})
        run.write_manifest(
            Manifest(
                base=Base(name=SCRATCH if model == SCRATCH else base.name, revision=None, fingerprint=base.fingerprint),
                extension=extension, directions=directions, method=method, adapters=design(method),
                recipe={"beam": 2}, data_fingerprints=[], chosen={}, versions={},
            )
        )  # fmt: skip
        for pair, rows in pairs.items():
            for side, lines in zip(("source", "reference"), zip(*rows[:8], strict=True), strict=True):
                (run.path / f"test.{'-'.join(pair)}.{side}.txt").write_text("\n".join(lines), "utf-8")
        sources = {pair: [source for source, _ in rows] for pair, rows in pairs.items()}
        return Made(run.path, {pair: texts[:8] for pair, texts in sources.items()}, sources)

    return make


@pytest.fixture(scope="session")
def usage_of():
    """The code on an export's card."""
    return lambda folder: re.search(r"```python\n(.*?)```", (folder / "README.md").read_text("utf-8"), re.DOTALL)[1]
