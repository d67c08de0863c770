"""Getting a glossary's terms into translations.

The first search reads the sentence as it is, and is steered gently. Where that misses a term, the model is shown
the term's translation in its place in the source. It tends to copy that to the right place, and is steered harder.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from tilmach.search.settings import SearchSettings, Wanted
from tilmach.search.steering import times_found
from tilmach.text.placeholders import masked
from tilmach.text.stems import UNSPACED, folded, stem_of
from tilmach.translation.alphabet import unreadable_characters
from tilmach.translation.capitals import upper
from tilmach.translation.checked_search import CheckedSearch, Steered
from tilmach.translation.faults import Flag
from tilmach.translation.glossary import Glossary, Use
from tilmach.translation.layout import Sentence
from tilmach.translation.results import Plan, Translation

if TYPE_CHECKING:
    from tilmach.tokenizer.direction import Direction


class _Attempt(NamedTuple):
    bonus: float
    shows_terms: bool
    least_beam: int


_ATTEMPTS = _Attempt(4.0, False, 1), _Attempt(6.0, True, 1), _Attempt(14.0, True, 4)
"""Chosen on the dev part of benchmarks/terms.py."""
_SHORTEST_IN_COMPOUNDS = 4


class Terminology:
    def __init__(self, glossary: Glossary, direction: "Direction") -> None:
        self.glossary, self._direction = glossary, direction
        self._wanted = lru_cache(maxsize=1 << 14)(self._wanted_for)

    def translate(
        self, search: CheckedSearch, settings: SearchSettings, sentences: Sequence[Sentence]
    ) -> Plan[list[Translation]]:
        uses = lru_cache(maxsize=None)(lambda each: self.glossary.uses(masked(each.source, each.spans, "\0")))
        best: dict[Sentence, tuple[int, Translation]] = {}
        waiting = list(sentences)
        for attempt in _ATTEMPTS:
            way = replace(settings, beam=max(settings.beam, attempt.least_beam))
            found = yield from search.translate(way, waiting, partial(self._steered, attempt, uses))
            for sentence, translation in zip(waiting, found, strict=True):
                missing, translation = self._judged(translation, self._all_wanted(uses(sentence)))
                fewest, earlier = best.setdefault(sentence, (missing, translation))
                # A term is not worth a lost number or placeholder.
                if missing < fewest and translation.flags - {Flag.UNTRANSLATED} <= earlier.flags:
                    best[sentence] = missing, translation
            if not (waiting := [sentence for sentence in waiting if best[sentence][0]]):
                break
        return [each.flagged(Flag.TERMS) if missing else each for missing, each in map(best.__getitem__, sentences)]

    def _judged(self, translation: Translation, terms: Sequence[Wanted]) -> tuple[int, Translation]:
        """How many terms are missing, and the translation with only the candidates that miss so few."""
        missing = [sum(term.times - times_found(term, text) for term in terms) for text, _ in translation.candidates]
        kept = [each for each, count in zip(translation.candidates, missing, strict=True) if count == min(missing)]
        return min(missing), translation._replace(candidates=kept)

    def _steered(self, attempt: _Attempt, uses: Callable[[Sentence], list[Use]], sentence: Sentence) -> Steered:
        shown = sentence
        for use in reversed(uses(sentence)) if attempt.shows_terms else ():
            if use.term.target and not unreadable_characters(self._direction, use.term.target):
                shown = shown.edited(use.start, use.end, self._in_place_of(use, sentence.source))
        return Steered(shown, self._all_wanted(uses(sentence)), attempt.bonus)

    def _in_place_of(self, use: Use, source: str) -> str:
        target = use.term.target
        return self._titled(target) if use.start == 0 and source[0].isupper() else target

    def _all_wanted(self, uses: Sequence[Use]) -> tuple[Wanted, ...]:
        counts = Counter(use.term.target or use.term.source for use in uses)
        return tuple(term._replace(times=n) for text, n in counts.items() if (term := self._wanted(text)).stem.strip())

    def _wanted_for(self, text: str) -> Wanted:
        direction, language = self._direction, self._direction.target.code
        stem = " ".join(folded(" ".join(stem_of(word, language) for word in text.casefold().split())).split())
        if len(stem) < _SHORTEST_IN_COMPOUNDS and not UNSPACED.match(stem):
            stem = f" {stem}." if text.isascii() and len(stem) < 3 and stem else f" {stem}"
        if unreadable_characters(direction, text, target=True):
            return Wanted(stem, ())
        empty, *spellings = direction.encode_targets(["", text, self._titled(text)])
        return Wanted(stem, tuple(token for tokens in spellings for token in tokens if token not in empty))

    def _titled(self, text: str) -> str:
        return upper(text[0], self._direction.target) + text[1:]
