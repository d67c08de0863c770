"""Fit the general confidence on some sets, and see on others whether it ranks better than log-probability.

python benchmarks/confidence.py
"""

import json
import random
import time

import numpy as np
from harness import DATA, T5_SMALL, WORK

from tilmach import Flag, Translation, load_translator, score_texts
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.corpus.reading import open_corpus
from tilmach.text.languages import parse_language
from tilmach.translation.confidence import GENERAL, confidence_of, features_of, fit_weights, rank_correlation
from tilmach.translation.results import Candidate

FIT = {
    "news, de": ("parallel/wmt-newstest/de-en/newstest2014", "de", 120),
    "everyday, ro": ("parallel/tatoeba-en-ro/dev", "ro", 250),
    "health, fr": ("formats/tmx/tico19.en-fr.tmx.gz", "fr", 120),
    "interface, de": ("formats/xliff12/focus-ios.de.xliff", "de", 250),
    "manuals, de": ("terms/wmt25.en-de.jsonl", "de", 150),
    "captions, fr": ("parallel/multi30k/val", "fr", 150),
    "interface, ro": ("formats/po/django.ro.po", "ro", 300),
}
HELD_OUT = {
    "news, ro": ("parallel/wmt-newstest/ro-en/newstest2016", "ro", 250),
    "captions, de": ("parallel/multi30k/test_2016_flickr", "de", 300),
    "interface, fr": ("/usr/share/locale/fr/LC_MESSAGES/gtk20.mo", "fr", 300),  # Debian's libgtk2.0-common
    "help with tags, fr": ("markup/salesforce.en-fr.jsonl.gz", "fr", 200),
    "news, fr": ("parallel/wmt-newstest/fr-en/newstest2014", "fr", 500),
    "captions, fr, test": ("parallel/multi30k/test_2016_flickr", "fr", 600),
    "interface, de, Django": ("formats/po/django.de.po", "de", 600),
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


def measured(name, corpus, target, count):
    rows, seconds = translated(name, corpus, target, count)
    rows = [row for row in rows if row[3] or row[4]]  # The others had nothing to translate, and get 100.
    sources, references, texts, scores, _ = zip(*rows, strict=True)
    found = [Translation([Candidate(text, score)], frozenset(map(Flag, flags))) for _, _, text, score, flags in rows]
    direction = open_checkpoint(T5_SMALL).tokenizer().direction(parse_language("en"), parse_language(target))
    features_of(direction, sources[:1], found[:1])
    start = time.process_time()
    features = features_of(direction, sources, found)
    confidence = [confidence_of(row, GENERAL) for row in features]
    share = (time.process_time() - start) / seconds
    return features, score_texts(texts, [references], target, ["chrf"])["chrf"].by_sentence, scores, confidence, share


features, chrf = ([row for name, what in FIT.items() for row in measured(name, *what)[side]] for side in (0, 1))
# Few translations are flagged, so those two weights start from a guess.
print("GENERAL =", fit_weights(features, chrf, dict.fromkeys(GENERAL, 0) | {"flagged": -10, "wrecked": -20}))
for name, what in HELD_OUT.items():
    _, chrf, scores, confidence, share = measured(name, *what)
    samples = np.random.default_rng(0).integers(len(chrf), size=(300, len(chrf)))
    gains = [
        rank_correlation(c, y) - rank_correlation(s, y)
        for c, s, y in np.array([confidence, scores, chrf])[:, samples].swapaxes(0, 1)
    ]
    print(
        f"{name} ({len(chrf)}): log-probability {rank_correlation(scores, chrf)}, "
        f"confidence {rank_correlation(confidence, chrf)}, gain {np.percentile(gains, [2.5, 97.5]).round(3)}; "
        f"mean {np.mean(confidence):.0f} for chrF++ {np.mean(chrf):.0f}; {share:.2%} of the time"
    )
