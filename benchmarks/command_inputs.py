"""What commands.py gives each command. A maker writes an input of some size, and returns the Python arguments."""

import csv
import random
from collections.abc import Callable
from typing import NamedTuple

from harness import DATA, T5_SMALL, lines

from tilmach.text.lines import read_lines

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TASKS = DATA.parent / "tasks"
EN_RO = {"source": "en", "target": "ro"}
COMMANDS = {}


class Command(NamedTuple):
    words: str
    make: Callable
    small: int
    unit: str


def command(words, small, unit):
    def register(make):
        name = make.__name__.replace("_", "-")
        COMMANDS[name] = Command(words, make, small, unit)
        return make

    return register


def write(path, texts):
    path.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
    return path


def spread(items, size):
    """Evenly through the file, so that both sizes have sentences of about one length."""
    if size > len(items):
        raise SystemExit(f"This data set has {len(items):,} rows, not {size:,}; use a smaller --scale.")
    return items[:: len(items) // size][:size]


def news(size):
    return spread(lines("ntrex128/newstest2019-src.eng.txt.gz"), size)


def wikipedia(folder, size, split="train", joined=False):
    """MLQE-PE has 7,000 pairs, so a `joined` corpus makes each of its rows from two."""
    suffix, draw = ".gz" * (split == "train"), random.Random(0)
    pairs = list(zip(*(lines(f"mlqe-pe-ro-en/{split}.{code}{suffix}") for code in EN_RO.values()), strict=True))
    if joined:
        pairs = [tuple(map(" ".join, zip(*draw.sample(pairs, 2), strict=True))) for _ in range(size)]
    for side, code in enumerate(EN_RO.values()):
        write(folder / f"{split}.{code}", (pair[side] for pair in spread(pairs, size)))
    return str(folder / split)


def sentences(name, size):
    """Of a CoNLL or CoNLL-U file, each with its blank line."""
    return [f"{block}\n" for block in spread("\n".join(read_lines(TASKS / name)).strip().split("\n\n"), size)]


def words_of(blocks):
    rows = ([line.split("\t") for line in block.splitlines()] for block in blocks)
    return [" ".join(row[1].replace(" ", "") for row in block if row[0].isdigit()) for block in rows]


def made_by(name, folder):
    return folder.parents[1] / name / f"shell-{10 * COMMANDS[name].small}" / "out"


@command("clean", 10_000, "pairs")
def clean(folder, size):
    return [wikipedia(folder, size, joined=True)], EN_RO | {"output": folder / "out.tsv"}


@command("score", 700, "lines")
def score(folder, size):
    """Each of two systems is the reference with some words put in other places."""
    references, draw = spread(lines("mlqe-pe-ro-en/train.en.gz"), size), random.Random(0)

    def spoil(text):
        words = text.split()
        return " ".join(draw.choice(words) if draw.random() < 0.3 else word for word in words)

    systems = [write(folder / name, map(spoil, references)) for name in "ab"]
    return [systems], {"ref": write(folder / "ref", references), "to": "en"}


@command("inspect", 2_000, "pairs")
def inspect(folder, size):
    return [T5_SMALL], EN_RO | {"corpus": wikipedia(folder, size, joined=True)}


@command("train", 20, "pairs")
def train(folder, size):
    options = {"model": T5_SMALL, "method": "lora", "steps": size // 20, "output": folder / "out"}
    return [wikipedia(folder, size)], EN_RO | options


@command("train", 2_000, "pairs")
def train_one_step(folder, size):
    """All that grows is the corpus to prepare."""
    options = {"model": T5_SMALL, "steps": 1, "output": folder / "out"}
    options |= {split: wikipedia(folder, 2, split) for split in ("dev", "test")}
    return [wikipedia(folder, size, joined=True)], EN_RO | options


@command("translate", 10, "lines")
def translate(folder, size):
    options = {"source": "en", "target": "de", "output": folder / "out.txt"}
    return [T5_SMALL, write(folder / "in.txt", news(size))], options


@command("backtranslate", 10, "lines")
def backtranslate(folder, size):
    options = {"source": "de", "target": "en", "output": folder / "out.tsv"}
    return [T5_SMALL, write(folder / "in.txt", news(size))], options


@command("align", 10, "sentences")
def align(folder, size):
    files = ("ntrex128/newstest2019-src.eng.txt.gz", "ntrex128/newstest2019-ref.deu.txt.gz")
    documents = [write(folder / f"{n}.txt", spread(lines(name), size)) for n, name in enumerate(files)]
    return documents, {"source": "en", "target": "de", "output": folder / "out.tsv"}


@command("evaluate", 10, "pairs")
def evaluate(folder, size):
    return [[T5_SMALL]], EN_RO | {"test": wikipedia(folder, size, "test"), "output": folder / "out"}


@command("distill", 10, "lines")
def distill(folder, size):
    options = {"text": write(folder / "in.txt", news(size)), "steps": size // 10, "output": folder / "out"}
    options |= {split: wikipedia(folder, 2, split) for split in ("dev", "test")}
    return [T5_SMALL, wikipedia(folder, size)], EN_RO | options


@command("export", 1, "")
def export(folder, _):
    return [made_by("train", folder)], {"output": folder / "out"}


@command("study", 20, "pairs")
def study(folder, size):
    config = write(folder / "study.toml", ['methods = ["lora", "full"]'])
    options = {"model": folder.parents[1] / "translator", "steps": size // 20, "config": config}
    return ["methods", wikipedia(folder, size)], EN_RO | options | {"output": folder / "out"}


@command("task translate", 4, "sentences")
def task_translate(folder, size):
    data = write(folder / "in.conllu", sentences("pos/pud/en_pud-ud-test.conllu.gz", size))
    options = {"model": T5_SMALL, "encoder": MINILM, "output": folder / "out.conllu"}
    return ["pos", data], options | {"source": "en", "target": "fr"}


@command("task project", 15, "sentences")
def task_project(folder, size):
    english, italian = (sentences(f"pos/pud/{code}_pud-ud-test.conllu.gz", size) for code in ("en", "it"))
    options = {"onto": write(folder / "it.txt", words_of(italian)), "encoder": MINILM, "output": folder / "out.conllu"}
    return ["pos", write(folder / "in.conllu", english)], options | {"source": "en", "target": "it"}


@command("task train", 20, "sentences")
def task_train(folder, size):
    data = write(folder / "in.conll", sentences("ner/wikineural-nl/val.conllu.gz", size))
    return ["ner", data], {"model": MINILM, "source": "nl", "epochs": 1, "output": folder / "out"}


@command("task predict", 60, "sentences")
def task_predict(folder, size):
    texts = write(folder / "in.txt", words_of(sentences("ner/wikineural-nl/test.conllu.gz", size)))
    return [made_by("task-train", folder), texts], {"output": folder / "out.jsonl"}


@command("task compare", 60, "texts")
def task_compare(folder, size):
    cases = list(csv.DictReader(read_lines(TASKS / "hate/hatecheck/hatecheck_cases_final_german.csv.gz")))
    rows = (f"{case['test_case']}\t{case['label_gold']}" for case in spread(cases, size))
    options = dict.fromkeys(("native", "translated", "multilingual"), folder.parents[1] / "encoder")
    options |= {"translator": folder.parents[1] / "translator", "source": "de", "epochs": 1, "output": folder / "out"}
    return ["hate", write(folder / "in.tsv", ["text\tlabel", *rows])], options
