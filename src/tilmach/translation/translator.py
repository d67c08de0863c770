"""The one path from text to text, with the guards that keep anything from being lost on it."""

import copy
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

from tilmach.base.errors import InputError
from tilmach.base.wording import count_of
from tilmach.formats.document import Unit
from tilmach.formats.memory import Sources
from tilmach.search.settings import Searcher, SearchSettings
from tilmach.tokenizer.direction import Direction
from tilmach.translation.alphabet import unsafe_characters
from tilmach.translation.anchors import has_emptied_pair, keeping_anchors
from tilmach.translation.batching import LARGEST_BATCH, growing_batches
from tilmach.translation.capitals import Capitals
from tilmach.translation.checked_search import CheckedSearch
from tilmach.translation.confidence import GENERAL, Weights, confidence_of, features_of
from tilmach.translation.escapes import escaped, unescaped
from tilmach.translation.faults import Flag
from tilmach.translation.glossary import Glossary, Terms, open_glossary
from tilmach.translation.language_check import LanguageCheck, compiled_identifier
from tilmach.translation.layout import Layout, Sentence, derive_seed, is_foreign, lay_out
from tilmach.translation.memory import OUT_OF_CONTEXT, Memory
from tilmach.translation.messages import finished, text_for_model
from tilmach.translation.names import find_names, opens_with_new_name
from tilmach.translation.pairs import encode_pairs
from tilmach.translation.plurals import counted, with_sample_numbers
from tilmach.translation.results import Candidate, Plan, Stage, Translation, translate_layouts
from tilmach.translation.spans import Patterns, compile_patterns
from tilmach.translation.terminology import Terminology

__all__ = ["Candidate", "Plan", "Translation", "Translator"]


class Translator:
    """A model, its tokenizer and a direction. `identity` names the weights and precision, for resuming."""

    _identifier = staticmethod(compiled_identifier)

    def __init__(
        self, searcher: Searcher, direction: Direction, identity: str = "", batch_size: int = LARGEST_BATCH
    ) -> None:
        self.batch_size = batch_size
        """Texts of a file that are searched together, which is also the most that a killed job loses."""
        self.searcher = searcher
        self.direction = direction
        self.identity = identity
        self.beam: int = SearchSettings.beam
        """The model's own, for when none is asked for."""
        self.patterns: tuple[re.Pattern[str], ...] = ()
        """The user's own, for what must stay as it is."""
        self.glossary: Glossary | None = None
        self.memory = Memory(direction.source, direction.target)
        self.confidence_weights: Weights = GENERAL
        self._capitals = Capitals(direction)
        self._words = frozenset(direction.alphabet().words.split())
        language = LanguageCheck(direction.source, direction.target, self._identifier)
        self._search = CheckedSearch(direction, self._capitals, language)

    @property
    def fingerprint(self) -> object:
        """All that its translations depend on, but for the search's settings."""
        direction, terms = self.direction, self.glossary and self.glossary.terms
        model = self.identity, direction.fingerprint, direction.source.tag, direction.target.tag
        memory, patterns = (
            [each.identity for each in self.memory.indices],
            [(p.pattern, p.flags) for p in self.patterns],
        )
        return model, dict(self.confidence_weights), terms, memory, patterns

    def protecting(self, patterns: Iterable[str | re.Pattern[str]]) -> Self:
        """Return a translator that shares this one's model, and also keeps whatever these expressions match."""
        other = copy.copy(self)
        other.patterns = (*self.patterns, *compile_patterns(patterns))
        return other

    def with_glossary(self, glossary: Terms, encoding: str = "utf-8") -> Self:
        """Return a translator that shares this one's model, and uses these terms ahead of any that it has."""
        other = copy.copy(self)
        other.glossary = open_glossary(glossary, self.direction.source, self.direction.target, encoding, self.glossary)
        return other

    def with_memory(self, memory: Sources | Memory, encoding: str = "utf-8") -> Self:
        """Return a translator that shares this one's model, and uses a corpus's translations wherever they match."""
        other = copy.copy(self)
        other.memory = memory if isinstance(memory, Memory) else self.memory.with_corpus(memory, encoding)
        return other

    def search_settings(self, settings: SearchSettings | None, keywords: Mapping[str, Any] = {}) -> SearchSettings:
        """`keywords` over `settings`, or else over the model's own. An n-best list needs the usual beam."""
        own = SearchSettings.beam if keywords.get("n_best") not in (None, 1) else self.beam
        return (settings or SearchSettings(own)).changed(keywords)

    def translate(
        self, texts: Sequence[str], settings: SearchSettings | None = None, *, seed: int = 0, **keywords: Any
    ) -> list[str]:
        """Return one translation for each text, which may be a sentence or several paragraphs.

        Here and in the other methods, `keywords` such as `beam=1` override the fields of `settings`.
        """
        return [translation.text for translation in self.translate_detailed(texts, settings, seed=seed, **keywords)]

    def translate_detailed(
        self,
        texts: Sequence[str | Unit],
        settings: SearchSettings | None = None,
        *,
        seed: int = 0,
        first_index: int = 0,
        **keywords: Any,
    ) -> list[Translation]:
        """Translate with flags, origins, confidence, scores and n-best lists.

        A sample depends on `seed` and on the text's place, counted from `first_index`, so a job gives the
        same samples however it is cut into calls.
        """
        plan = self.plan(texts, self.search_settings(settings, keywords), seed=seed, first_index=first_index)
        try:
            wanted = next(plan)
            while True:
                wanted = plan.send(self.searcher.search(*wanted))
        except StopIteration as end:
            translations: list[Translation] = end.value
            return translations

    def plan(
        self, texts: Sequence[str | Unit], settings: SearchSettings, *, seed: int = 0, first_index: int = 0
    ) -> Plan[list[Translation]]:
        """`translate_detailed`, with the searching left to the caller."""
        if isinstance(texts, str):
            raise InputError("Give a list of texts, such as translate([text]), not a single string.")
        units = [Unit(text, 0) if isinstance(text, str) else text for text in texts]
        recalled = list(map(self.memory.recall, units))
        rest = {index: units[index] for index, found in enumerate(recalled) if not found}
        wanted = {index: counted(unit, text_for_model(unit), self.direction.target) for index, unit in rest.items()}
        made = yield from with_sample_numbers(partial(self._guarded, settings, seed, first_index), wanted)
        self._assess(made, rest, settings.length_penalty)
        return [found or made[i].changed(partial(finished, units[i])) for i, found in enumerate(recalled)]

    def _assess(self, made: dict[int, Translation], units: dict[int, Unit], length_penalty: float) -> None:
        """Add confidence and suggestions to those that the model had a part in."""
        own = [index for index, each in made.items() if each.involves_model]
        rows = features_of(self.direction, [made[i] for i in own], length_penalty)
        for index, row in zip(own, rows, strict=True):
            confidence, suggestion = confidence_of(row, self.confidence_weights), self.memory.suggest(units[index])
            made[index] = made[index]._replace(origin="model", confidence=confidence, suggestion=suggestion)

    def _guarded(
        self, settings: SearchSettings, seed: int, first_index: int, given: dict[int, str]
    ) -> Plan[dict[int, Translation]]:
        """The model's translations of texts, which are known by their places in the call."""
        texts = [unicodedata.normalize("NFC", text) for text in given.values()]
        plain = list(map(unescaped, texts))
        unknown = [self._capitals.still_unsafe(text, unsafe_characters(self.direction, text)) for text in plain]
        seeds = [derive_seed(seed, first_index + index) if settings.sample else 0 for index in given]
        language, script = self.direction.source, self.direction.target.script
        patterns: Patterns = (*self.patterns, self.glossary) if self.glossary else self.patterns
        names = [find_names(text, self._words, self.glossary) for text in plain]
        layouts = [
            lay_out(text, language, lacking, patterns, own_seed, own_names)
            for text, lacking, own_seed, own_names in zip(plain, unknown, seeds, names, strict=True)
        ]
        stage: Stage = partial(self._search.translate, settings)
        if self.glossary:
            stage = partial(Terminology(self.glossary, self.direction).translate, self._search, settings)
        stage = partial(keeping_anchors, stage, script)
        stage = partial(self._capitals.in_ordinary_case, stage)
        recalled = list(map(self._recall_sentences, layouts))
        translations = yield from translate_layouts(layouts, stage, script)
        for index, translation in enumerate(translations):
            if unknown[index] and is_foreign(plain[index], unknown[index], layouts[index], patterns):
                translation = translation.flagged(Flag.UNREADABLE)
            if opens_with_new_name(plain[index], layouts[index], names[index], self._words):
                translation = translation.flagged(Flag.UNSEEN)
            if len(layouts[index]) > 1 and has_emptied_pair(plain[index], translation.text):
                translation = translation.flagged(Flag.TAGS)
            if recalled[index]:
                flags = translation.flags.union(*(each.flags for each in recalled[index]))
                confidence = min(OUT_OF_CONTEXT, *(each.confidence for each in recalled[index]))
                translation = translation._replace(flags=flags, origin="memory", confidence=confidence)
            translations[index] = translation.changed(partial(escaped, source=texts[index]))
        return dict(zip(given, translations, strict=True))

    def _recall_sentences(self, layout: Layout) -> list[Translation]:
        """Put the approved translations of a text's sentences and branches in `layout`, and return them."""
        recalled = []
        for place, part in enumerate(layout) if len(layout) > 1 else ():
            if isinstance(part, Sentence) and (found := self.memory.recall(Unit(part.source, 0))):
                layout[place] = found.text
                recalled.append(found)
        return recalled

    def stream(
        self, texts: Iterable[str], settings: SearchSettings | None = None, *, seed: int = 0, **keywords: Any
    ) -> Iterator[Translation]:
        """Translate any number of texts, in order and in bounded memory."""
        done = 0
        for batch in growing_batches(texts, len):
            yield from self.translate_detailed(batch, settings, seed=seed, first_index=done, **keywords)
            done += len(batch)

    def score(self, sources: Sequence[str], translations: Sequence[str], *, first_index: int = 0) -> list[float]:
        """Return the mean log-probability per token of each translation, given its source."""
        if len(sources) != len(translations):
            counts = f"{count_of(len(sources), 'source')} but {count_of(len(translations), 'translation')}"
            raise InputError(f"The lists have {counts}.")
        encoded = encode_pairs(self.direction, sources, translations)
        for number, pair in enumerate(zip(*encoded, strict=True), first_index + 1):
            if (length := max(map(len, pair))) > self.direction.max_tokens:
                raise InputError(
                    f"Pair {number:,} has {length:,} tokens on one side, but the model scores at most "
                    f"{self.direction.max_tokens:,}; split it into sentences."
                )
        return self.searcher.score(*encoded) if sources else []
