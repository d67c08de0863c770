"""A translator whose model is a Python function, so that tests can make it misbehave at will."""

import re
from dataclasses import replace

from tilmach.search.settings import Hypothesis
from tilmach.text.languages import parse_language
from tilmach.tokenizer.alphabet import Alphabet
from tilmach.translation.translator import Translator

END = 0


class Letters:
    """A direction with one token a character."""

    source_overhead = 1
    prefix = (END,)
    fingerprint = "letters"

    def __init__(self, source="en", target="de", lacks="", max_tokens=512, marks=""):
        self.source, self.target = parse_language(source), replace(parse_language(target), word_punctuation=marks)
        self.lacks, self.max_tokens = set(lacks), max_tokens

    def alphabet(self, *, target=False):
        return Alphabet()

    def respelt(self, text, *, target=False):
        return text

    def encode_sources(self, texts):
        return [[*map(ord, text), END] for text in texts]

    def encode_targets(self, texts):
        return [[END, *tokens] for tokens in self.encode_sources(texts)]

    def decode(self, token_lists):
        return ["".join(chr(token) for token in tokens if token != END) for tokens in token_lists]

    def unknown_characters(self, text, *, target=False):
        return self.lacks & set(text)


def shout(text, request, settings):
    return text.upper()


class FunctionSearcher:
    def __init__(self, model):
        self.model = model
        self.calls = []

    @property
    def seen(self):
        return [text for call in self.calls for text in call]

    def search(self, requests, settings):
        texts = Letters().decode([request.source for request in requests])
        self.calls.append(texts)
        return [self._answer(text, request, settings) for text, request in zip(texts, requests, strict=True)]

    def _answer(self, text, request, settings):
        outputs = self.model(text, request, settings)
        outputs = [outputs] if isinstance(outputs, str) else outputs[: settings.n_best]
        return [
            Hypothesis(list(map(ord, output[: request.max_tokens])), -1.0 - rank, len(output) >= request.max_tokens)
            for rank, output in enumerate(outputs)
        ]

    def score(self, sources, targets):
        return [-abs(len(source) + 1 - len(target)) - 0.5 for source, target in zip(sources, targets, strict=True)]


def fake_translator(model=shout, identity="fake", **direction):
    return Translator(FunctionSearcher(model), Letters(**direction), identity, batch_size=72)


def without_notes(document):
    """A PO or XLIFF 1.2 file without the comments that Tilmach leaves for the reviewer."""
    return re.sub(r'# tilmach: .*\n|\s*<[\w:]*note from="tilmach">[^<]*</[\w:]*note>', "", document)
