"""Fit the general confidence on some sets, and see on others whether it ranks better than log-probability.

python benchmarks/confidence.py
"""

import json
import random
import time

from harness import DATA, T5_SMALL, WORK

from tilmach import load_translator
from tilmach.corpus.reading import open_corpus
from tilmach.text.languages import parse_language

FIT = {
    "news, de": ("parallel/wmt-newstest/de-en/newstest2014", "de", 120),
    "everyday, ro": ("parallel/tatoeba-en-ro/dev", "ro", 250),
    "health, fr": ("formats/tmx/tico19.en-fr.tmx.gz", "fr", 120),
    "interface, de": ("formats/xliff12/focus-ios.de.xliff", "de", 250),
    "manuals, de": ("terms/wmt25.en-de.jsonl", "de", 150),
    "captions, fr": ("parallel/multi30k/val", "fr", 150),
}
HELD_OUT = {
    "news, ro": ("parallel/wmt-newstest/ro-en/newstest2016", "ro", 250),
    "captions, de": ("parallel/multi30k/test_2016_flickr", "de", 300),
    "interface, ro": ("formats/po/django.ro.po", "ro", 300),
    "help with tags, fr": ("markup/salesforce.en-fr.jsonl.gz", "fr", 200),
}


def translated(name, corpus, target, count):
    """Rows of source, reference, translation, score and flags, with the CPU seconds that they took."""
    file = WORK / "confidence" / f"{name}.json"
    if not file.exists():
        pairs = list(open_corpus(str(DATA.parent / corpus), parse_language("en"), parse_language(target)).pairs())
        pairs = random.Random(0).sample(pairs, min(count, len(pairs)))
        translator = load_translator(T5_SMALL, "en", target)
        translator.translate(["A first sentence compiles the kernels."])
        start = time.process_time()
        found = translator.translate_detailed([pair.source for pair in pairs])
        rows = [[*p[:2], *t.candidates[0], sorted(t.flags)] for p, t in zip(pairs, found, strict=True)]
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps([rows, time.process_time() - start]))
    return json.loads(file.read_text())


for name, what in (FIT | HELD_OUT).items():
    print(name, translated(name, *what)[1], flush=True)
