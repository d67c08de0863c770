"""Text in capitals, which models hardly know: it is translated in ordinary case, and given its capitals back."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple

import regex

from tilmach.corpus.normalising import lower_case
from tilmach.text.languages import Language, fold_case
from tilmach.text.placeholders import masked, spliced
from tilmach.tokenizer.direction import Direction
from tilmach.translation.alphabet import unsafe_characters
from tilmach.translation.layout import Layout, Sentence
from tilmach.translation.phrases import Phrase, Range, words_of
from tilmach.translation.results import Plan, Stage, Translation, translate_layouts

_WORD = regex.compile(r"(?<![\w\0])\p{LC}[\p{L}\p{M}]*+(?:['’][\p{L}\p{M}]++)*+(?![\w\0])")
_CAPITALS = regex.compile(r"\p{Lu}{2}")
_FIRST_WORD = regex.compile(r"(?:<[^<>]*>|[\p{Pi}\p{Ps}\"*])*+(?P<word>\p{LC}\p{Ll}*+)(?!\w)")
_GREEK_ACCENTS = str.maketrans("ΆΈΉΊΌΎΏ", "ΑΕΗΙΟΥΩ")
_LEAST_LIKENESS = 0.4
# In the units of `Capitals._cost`. A vocabulary overrates capitals, since any word may begin a sentence.
_CAPITAL_COST = 5.0
_COMMON_WORD = 3.0
"""For each letter. A word that costs more is spelt in scraps."""


class _Recased(NamedTuple):
    sentence: Sentence
    stressed: list[Range]
    """The stretches whose translations go back into capitals."""
    is_whole: bool
    """Whether that is all of it."""


class Capitals:
    """A word's ordinary case is the one that the model's vocabulary spells most cheaply, in any language."""

    def __init__(self, direction: Direction) -> None:
        self._direction = direction
        self._is_off = direction.alphabet().capitals
        self._cost = lru_cache(maxsize=1 << 15)(self._cost_of)

    def still_unsafe(self, text: str, unsafe: set[str]) -> set[str]:
        """Leave out the capitals that the vocabulary lacks, where the model will see small letters for them."""
        if self._is_off or not (unsafe and text.isupper()):
            return unsafe
        letters = {letter for word in _WORD.findall(text) for letter in word}.difference(_WORD.sub("", text))
        return {c for c in unsafe if c not in letters or self._cost(lower_case(c, self._direction.source)) == math.inf}

    def in_ordinary_case(self, stage: Stage, sentences: Sequence[Sentence]) -> Plan[list[Translation]]:
        recased = {index: each for index, sentence in enumerate(sentences) if (each := self._recased(sentence))}
        layouts: list[Layout] = [[recased[i].sentence if i in recased else each] for i, each in enumerate(sentences)]
        layouts += [each.sentence.quoting(*stretch) for each in recased.values() for stretch in each.stressed]
        found = yield from translate_layouts(layouts, stage, self._direction.target.script)
        translations, alone = found[: len(sentences)], iter(found[len(sentences) :])
        for index, each in recased.items():
            phrases = [Phrase(each.sentence.source, stretch, next(alone).text) for stretch in each.stressed]
            translations[index] = translations[index].changed(partial(self._restored, sentences[index], each, phrases))
        for index, sentence in enumerate(sentences):
            if not self._is_off and not translations[index].text.isascii():
                translations[index] = translations[index].changed(partial(self._with_initial, sentence.source))
        return translations

    def _with_initial(self, source: str, translation: str) -> str:
        """Give a sentence the first capital that the vocabulary lacks: t5-small can only write `öffnen Sie`."""
        own, first = _FIRST_WORD.match(translation), _FIRST_WORD.match(source)
        if not (own and first and first["word"].istitle() and own["word"].islower()) or own["word"] in source:
            return translation
        # Georgian has capitals, but begins no sentence with one: its title case is the small letter.
        capital: str = own["word"][0].title()
        if len(capital) > 1 or not unsafe_characters(self._direction, capital, target=True):
            return translation
        return translation[: own.start("word")] + capital + translation[own.start("word") + 1 :]

    def continuing(self, source: str, translation: str) -> str:
        """Begin a translation with a small letter if its source does, unless its first word is a name or a noun."""
        word = _WORD.match(translation)
        if not (word and source[0].islower() and word[0].istitle()) or word[0] in source:
            return translation
        small = lower_case(word[0], self._direction.target)
        # Many a word is commoner at the start of a sentence, so a small letter gets the benefit of the doubt.
        is_small = self._cost(small, True) <= self._cost(word[0], True) + 1
        return small + translation[word.end() :] if is_small else translation

    def _recased(self, sentence: Sentence) -> _Recased | None:
        if self._is_off or not _CAPITALS.search(text := masked(sentence.source, sentence.spans, " ")):
            return None
        words = list(_WORD.finditer(text))
        capitals = [word for word in words if _is_in_capitals(word[0])]
        small = [word[0] for word in words if not _is_in_capitals(word[0])]
        forms: dict[Range, str] = {}
        stressed: list[Range] = []
        # Such as `mg` and `McDONALD` may be among capitals.
        is_whole = len(capitals) > 2 * len(small) and not any(len(word) > 3 and word[1:].islower() for word in small)
        if is_whole:
            # A whole sentence is no acronym or name, however rare its words are.
            forms = self._ordinary_forms(capitals, least_letters=4 if len(capitals) < 3 else 0)
        else:
            for is_run, run in groupby(words, lambda word: _is_in_capitals(word[0])):
                if is_run and (own := self._ordinary_forms(list(run), least_letters=5)):
                    forms |= own
                    stressed.append((min(own)[0], max(own)[1]))
        if not forms:
            return None
        letters = list(sentence.source)
        for (start, end), form in forms.items():
            first = titled(form, self._direction.source) if start == words[0].start() and form.islower() else form
            letters[start:end] = first if len(first) == len(form) and self._cost(first) < math.inf else form
        return _Recased(replace(sentence, source="".join(letters)), stressed, is_whole)

    def _ordinary_forms(self, words: Sequence["regex.Match[str]"], least_letters: int) -> dict[Range, str]:
        """Recase a run of words in capitals, unless they are acronyms, as a short one alone is: `WHO`, `AIDS`."""
        forms = {word.span(): form for word in words if (form := self._cheapest(word[0])) != word[0]}
        if any(self._cost(word[0]) == math.inf for word in words):
            return forms
        # A word that is rare even in its ordinary case is a name, and is best copied.
        common = [form for form in forms.values() if self._cost(form) < _COMMON_WORD * max(len(form), 5)]
        return forms if sum(map(len, common)) >= least_letters else {}

    def _cheapest(self, word: str) -> str:
        small = lower_case(word, self._direction.source)
        forms = [form for form in (small, titled(small, self._direction.source), word) if len(form) == len(word)]
        if len(word) == 1 and self._direction.source.code == "en":  # Vocabularies spell a lone letter in odd ways.
            return "a" if word == "A" else word
        return min(forms, key=lambda form: self._cost(form) + _CAPITAL_COST * (form != small))

    def _cost_of(self, word: str, target: bool = False) -> float:
        """Roughly minus the log of a word's frequency, since vocabularies list their pieces commonest first."""
        if unsafe_characters(self._direction, word, target=target):
            return math.inf
        encode = self._direction.encode_targets if target else self._direction.encode_sources
        with_word, without = (sum(math.log(token + 100) for token in tokens) for tokens in encode([f"a {word}", "a"]))
        return with_word - without

    def _restored(self, sentence: Sentence, recased: _Recased, phrases: Sequence[Phrase], translation: str) -> str:
        words = words_of(translation, sentence.protected)
        stretches = [(0, len(translation))] if recased.is_whole else []
        for phrase in phrases:
            best = max(phrase.matches(translation, words), default=None)
            stretches += [(best.start, best.end)] if best and best.likeness >= _LEAST_LIKENESS else []
        # A word that was only copied, such as a name or a unit, is written as in the source.
        copies = {
            recased.sentence.source[start:end]: sentence.source[start:end]
            for start, end in words_of(sentence.source)
            if end - start > 3 or sentence.source[start:end].islower()
        }
        edits = []
        for start, end in words:
            word, is_stressed = translation[start:end], any(first <= start < last for first, last in stretches)
            is_copy = word in copies and (recased.is_whole or not is_stressed)
            if word not in sentence.protected and (is_copy or is_stressed):
                edits.append((start, end, copies[word] if is_copy else upper(word, self._direction.target)))
        return spliced(translation, edits)


def upper(text: str, language: Language) -> str:
    text = text.replace("i", "İ") if fold_case("I", language) == "ı" else text
    return text.upper().translate(_GREEK_ACCENTS)  # Greek in capitals has no accents


def titled(text: str, language: Language) -> str:
    return upper(text[0], language) + text[1:]


def _is_in_capitals(word: str) -> bool:
    return word.replace("ß", "S").isupper()
