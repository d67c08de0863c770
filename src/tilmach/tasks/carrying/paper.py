"""The paper's own ways to label a translation, for comparison with projection. None of them gives gold labels."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from tilmach.base.errors import LanguageError, ModelError
from tilmach.base.extras import import_extra
from tilmach.tasks.carrying.placing import Carried, Pairs
from tilmach.tasks.carrying.settings import ANSWER_MODEL, SPACY_MODEL, CarrySettings
from tilmach.tasks.examples import Example, Kind, entities, iob2, running_text, split_words
from tilmach.text.languages import Language
from tilmach.translation.translator import Translation

_ANSWER_WINDOW = 384
_MOST_WORDS_FOR_ONE = 4


def load_labeller(kind: Kind, language: Language, settings: CarrySettings) -> Callable[[Pairs], list[Carried]]:
    if settings.labeller is None and language.code != "en":
        raise LanguageError(
            f"The paper's model for {kind} reads English; name one for {language.name} with `labeller`, "
            "or leave out `paper`."
        )
    if kind == "qa":
        return _answerer(settings.labeller or ANSWER_MODEL, language, settings.device)
    name = settings.labeller or SPACY_MODEL
    try:
        pipeline = import_extra("spacy", "spacy").load(name, exclude=["parser", "ner", "lemmatizer"])
    except OSError:
        raise ModelError(f"spaCy has no pipeline {name}; run `python -m spacy download {name}`.") from None
    return partial(_spacy_tags, pipeline)


def word_by_word(example: Example, words: Mapping[str, Translation], language: Language) -> Carried:
    """Each word's translation takes the word's tag, in the original's order."""
    new: list[str] = []
    starts = []
    for word in example.words:
        starts.append(len(new))
        text = words[word].text
        # Given one word, models tend to answer with a sentence, and at worst with one of their own.
        text = word if words[word].flags or len(text.split()) > _MOST_WORDS_FOR_ONE else text
        text = text if word.endswith((".", "。")) else text.rstrip(".。")
        new += [text[start:end] for start, end in split_words(text, language)] or [word]
    starts.append(len(new))
    moved = [(starts[start], starts[end], label) for start, end, label in entities(example.tags)]
    tags = iob2(moved, len(new)) if example.tags else ()
    return Carried(replace(example, texts=(running_text(new),), words=tuple(new), tags=tags))


def _spacy_tags(pipeline: Any, pairs: Pairs) -> list[Carried]:
    carried = []
    for (_, new), document in zip(pairs, pipeline.pipe(new.texts[0] for _, new in pairs), strict=True):
        tokens = [token for token in document if not token.is_space]
        if not all(token.pos_ for token in tokens):
            raise ModelError("That spaCy pipeline gives no parts of speech; name another with `labeller`.")
        words, tags = tuple(token.text for token in tokens), tuple(token.pos_ for token in tokens)
        carried.append(Carried(replace(new, words=words, tags=tags)))
    return carried


def _answerer(name: str, language: Language, device: str) -> Callable[[Pairs], list[Carried]]:
    from tilmach.hub.encoders import Encoder
    from tilmach.tasks.networks.heads import Answers
    from tilmach.tasks.networks.inference import predict
    from tilmach.tasks.networks.packed_network import hardware_for, network_for
    from tilmach.tasks.networks.windows import Cutter

    encoder = Encoder(name)
    if not any("QuestionAnswering" in kind for kind in encoder.config.architectures or ()):
        raise ModelError(f"{name} was not trained to answer questions; name such a model with `labeller`.")
    head, cutter = Answers(), Cutter(encoder.tokenizer, encoder.longest(_ANSWER_WINDOW), language.code)
    network = network_for(encoder.load(head.architecture, head.labels), hardware_for(encoder.config, device, "auto"))

    def answer(pairs: Pairs) -> list[Carried]:
        # A model that was trained on SQuAD 1 answers anything, so unanswerable questions are not asked.
        asked = iter(predict(network, head, cutter, [new for old, new in pairs if old.spans]))
        carried = []
        for old, new in pairs:
            spans = next(asked).spans if old.spans else ()
            reason = "the model gave no answer" if old.spans and not spans else ""
            confidence = min((span.confidence for span in spans), default=float(not reason))
            carried.append(Carried(replace(new, spans=spans), not reason, reason, confidence))
        return carried

    return answer
