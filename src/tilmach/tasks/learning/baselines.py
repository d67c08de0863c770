"""What a task scores with no model at all."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from tilmach.tasks.examples import Example, Kind, Span, entities, iob2
from tilmach.tasks.learning.scores import Tally, answer_words, tally
from tilmach.tasks.networks.prediction import Prediction
from tilmach.text.sentences import sentence_starts


def best_baseline(kind: Kind, train: Sequence[Example], test: Sequence[Example], language: str) -> tuple[str, Tally]:
    """The name and the counts of the best of the task's trivial methods."""
    if kind == "qa":
        name, said = "the sentence that shares most words with the question", [_sentence(e, language) for e in test]
    elif kind == "ner":
        name, said = "looking up the training set's entities", _known_entities(train, test)
    elif kind == "pos":
        name, said = "each word's most frequent tag", _usual_tags(train, test)
    else:
        seen, gold = (Counter(example.label or "" for example in split) for split in (train, test))
        guesses = {"the most frequent label": dict(seen.most_common(1)), "guessing by the labels' frequencies": seen}
        tallies = ((name, _expected(kind, weights, gold)) for name, weights in guesses.items())
        return max(tallies, key=lambda each: each[1].score)
    return name, tally(kind, test, said, language)


def _expected(kind: Kind, weights: dict[str, int], gold: Counter[str]) -> Tally:
    """The mean counts of random guessing, in one row. A single draw can be several points off on a small test set."""
    classes, total = sorted({*weights, *gold}), sum(weights.values())
    chances = {name: weights.get(name, 0) / total for name in classes}
    counts = [(chances[name] * gold[name], chances[name] * gold.total(), gold[name]) for name in classes]
    return Tally(kind, classes, csr_array(np.reshape(counts, (1, -1))))


def _sentence(example: Example, language: str) -> Prediction:
    asked, context = set(answer_words(example.texts[0], language)), example.texts[1]
    sentences = [Span(*ends) for ends in pairwise([0, *sentence_starts(context, language), len(context)])]
    best = max(sentences, key=lambda span: len(asked & set(answer_words(context[span.start : span.end], language))))
    return Prediction(spans=(best,))


def _usual_tags(train: Sequence[Example], test: Sequence[Example]) -> list[Prediction]:
    seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for example in train:
        for word, tag in zip(example.words, example.tags, strict=True):
            seen[word][tag] += 1
    usual = {word: tags.most_common(1)[0][0] for word, tags in seen.items()}
    other = Counter(usual.values()).most_common(1)[0][0]
    return [Prediction(tags=tuple(usual.get(word, other) for word in example.words)) for example in test]


def _known_entities(train: Sequence[Example], test: Sequence[Example]) -> list[Prediction]:
    counts = Counter((e.words[start:end], name) for e in train for start, end, name in entities(e.tags))
    known = dict(entity for entity, _ in reversed(counts.most_common()))
    sizes = sorted({len(words) for words in known}, reverse=True)
    predictions = []
    for words in (example.words for example in test):
        found, at = [], 0
        while at < len(words):
            match = next((words[at : at + size] for size in sizes if words[at : at + size] in known), ())
            if match:
                found.append((at, at + len(match), known[match]))
            at += len(match) or 1
        predictions.append(Prediction(tags=iob2(found, len(words))))
    return predictions
