"""The one path from text to text, with the guards that keep anything from being lost on it."""

import copy
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from tilmach.base.errors import InputError
from tilmach.search.settings import Searcher, SearchSettings
from tilmach.translation.alphabet import unsafe_characters
from tilmach.translation.anchors import has_emptied_pair, keeping_anchors
from tilmach.translation.batching import LARGEST_BATCH, growing_batches
from tilmach.translation.capitals import Capitals
from tilmach.translation.checked_search import CheckedSearch
from tilmach.translation.escapes import escaped, unescaped
from tilmach.translation.faults import Flag
from tilmach.translation.layout import derive_seed, is_foreign, lay_out
from tilmach.translation.pairs import encode_pairs
from tilmach.translation.results import Candidate, Plan, Stage, Translation, translate_layouts
from tilmach.translation.spans import Patterns, compile_patterns

if TYPE_CHECKING:
    from tilmach.tokenizer.direction import Direction

__all__ = ["Candidate", "Plan", "Translation", "Translator"]

_DEFAULTS = SearchSettings()


class Translator:
    """A model, its tokenizer and a direction. `identity` names the weights and precision, for resuming."""

    def __init__(
        self, searcher: Searcher, direction: "Direction", identity: str = "", batch_size: int = LARGEST_BATCH
    ) -> None:
        self.batch_size = batch_size
        """Texts of a file that are searched together, which is also the most that a killed job loses."""
        self.searcher = searcher
        self.direction = direction
        self.identity = identity
        self.patterns: Patterns = ()
        """The user's own, for what must stay as it is."""
        self._capitals = Capitals(direction)
        self._search = CheckedSearch(direction, self._capitals)

    def protecting(self, patterns: Iterable[str | re.Pattern[str]]) -> Self:
        """Return a translator that shares this one's model, and also keeps whatever these expressions match."""
        other = copy.copy(self)
        other.patterns = (*self.patterns, *compile_patterns(patterns))
        return other

    def translate(
        self, texts: Sequence[str], settings: SearchSettings = _DEFAULTS, *, seed: int = 0, **keywords: Any
    ) -> list[str]:
        """Return one translation for each text, which may be a sentence or several paragraphs.

        Here and in the other methods, `keywords` such as `beam=1` override the fields of `settings`.
        """
        return [translation.text for translation in self.translate_detailed(texts, settings, seed=seed, **keywords)]

    def translate_detailed(
        self,
        texts: Sequence[str],
        settings: SearchSettings = _DEFAULTS,
        *,
        seed: int = 0,
        first_index: int = 0,
        **keywords: Any,
    ) -> list[Translation]:
        """Translate with flags, scores and n-best lists.

        A sample depends on `seed` and on the text's place, counted from `first_index`, so a job gives the
        same samples however it is cut into calls.
        """
        plan = self.plan(texts, settings.changed(keywords), seed=seed, first_index=first_index)
        try:
            wanted = next(plan)
            while True:
                wanted = plan.send(self.searcher.search(*wanted))
        except StopIteration as end:
            translations: list[Translation] = end.value
            return translations

    def plan(
        self, texts: Sequence[str], settings: SearchSettings, *, seed: int = 0, first_index: int = 0
    ) -> Plan[list[Translation]]:
        """`translate_detailed`, with the searching left to the caller."""
        if isinstance(texts, str):
            raise InputError("Give a list of texts, such as translate([text]), not a single string.")
        texts = [unicodedata.normalize("NFC", text) for text in texts]
        plain = list(map(unescaped, texts))
        unknown = [self._capitals.still_unsafe(text, unsafe_characters(self.direction, text)) for text in plain]
        seeds = [derive_seed(seed, first_index + index) if settings.sample else 0 for index in range(len(texts))]
        language, script = self.direction.source, self.direction.target.script
        layouts = [
            lay_out(text, language, lacking, self.patterns, own_seed)
            for text, lacking, own_seed in zip(plain, unknown, seeds, strict=True)
        ]
        stage: Stage = partial(self._search.translate, settings)
        stage = partial(keeping_anchors, stage, script)
        stage = partial(self._capitals.in_ordinary_case, stage)
        translations = yield from translate_layouts(layouts, stage, script)
        for index, translation in enumerate(translations):
            if unknown[index] and is_foreign(plain[index], unknown[index], layouts[index], self.patterns):
                translation = translation.flagged(Flag.UNREADABLE)
            if len(layouts[index]) > 1 and has_emptied_pair(plain[index], translation.text):
                translation = translation.flagged(Flag.TAGS)
            translations[index] = translation.changed(partial(escaped, source=texts[index]))
        return translations

    def stream(
        self, texts: Iterable[str], settings: SearchSettings = _DEFAULTS, *, seed: int = 0, **keywords: Any
    ) -> Iterator[Translation]:
        """Translate any number of texts, in order and in bounded memory."""
        done = 0
        for batch in growing_batches(texts, len):
            yield from self.translate_detailed(batch, settings, seed=seed, first_index=done, **keywords)
            done += len(batch)

    def score(self, sources: Sequence[str], translations: Sequence[str], *, first_index: int = 0) -> list[float]:
        """Return the mean log-probability per token of each translation, given its source."""
        if len(sources) != len(translations):
            raise InputError(f"There are {len(sources):,} sources but {len(translations):,} translations.")
        encoded = encode_pairs(self.direction, sources, translations)
        for number, pair in enumerate(zip(*encoded, strict=True), first_index + 1):
            if (length := max(map(len, pair))) > self.direction.max_tokens:
                raise InputError(
                    f"Pair {number:,} has {length:,} tokens on one side, but the model scores at most "
                    f"{self.direction.max_tokens:,}; split it into sentences."
                )
        return self.searcher.score(*encoded) if sources else []
