"""What a run takes from its corpus about each language: script, letters to learn or protect, and normalising."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from tilmach.checkpoints.run_folder import SCRATCH
from tilmach.corpus.characters import code_points
from tilmach.text.languages import Language, Languages, parse_language
from tilmach.text.orthography import prose_of, script_of, word_punctuation
from tilmach.tokenizer.alphabet import Alphabet
from tilmach.tokenizer.tokenizer import Tokenizer
from tilmach.training.recipe import Recipe
from tilmach.training.samples import Samples
from tilmach.translation.alphabet import EQUIVALENTS, unsafe_characters
from tilmach.translation.names import met_words
from tilmach.translation.pairs import with_shared_stand_ins

LEAST_SEEN = 10
"""How often a character must be seen to be learned. docs/findings.md has the measurement."""
# A stand-in copies a sign without fail. Learning it pays only if copying is often wrong, or if it is so common that
# even a short run meets it often.
_UNCOPIED_SHARE, _COMMON_COUNT, _COMMON_SHARE = 0.25, 100, 0.02
_PAIRS_FOR_PUNCTUATION = 20_000


class AlphabetTexts:
    """All that a run's corpora hold in one language, each sentence with its translation."""

    def __init__(self, language: Language, pairs: list[tuple[str, str]], prose: Callable[[str], str]) -> None:
        self.pairs, self.prose = pairs, prose
        self.counts = _characters(prose(text) for text, _ in pairs)
        self.language = replace(language, script=script_of(language, self.counts))


def texts_by_language(samples: Samples) -> dict[str, AlphabetTexts]:
    """By tag. Both ways of one corpus count once."""
    languages = {language.tag: language for *both, _ in samples for language in both}
    sides: defaultdict[str, dict[str, list[tuple[str, str]]]] = defaultdict(dict)
    for source, target, pairs in samples:
        sides[source.tag][target.tag] = pairs
        sides[target.tag][source.tag] = [(second, first) for first, second in pairs]
    prose = cache(prose_of)
    return {
        tag: AlphabetTexts(language, [pair for pairs in sides[tag].values() for pair in pairs], prose)
        for tag, language in languages.items()
    }


def learn_alphabets(
    untuned: Tokenizer,
    tuned: Tokenizer,
    directions: Sequence[Languages],
    texts: dict[str, AlphabetTexts],
    recipe: Recipe,
    earlier: Sequence[Alphabet] = (),
) -> tuple[Alphabet, ...]:
    """Return each language's alphabet, given the tokenizer before and after its letters were added.

    `earlier` are those of a run that is trained further.
    """
    added = {piece.text for piece in tuned.extension.pieces if piece.kind != "subword"}
    untrained = defaultdict(set[str], {alphabet.language: set(alphabet.rare) for alphabet in earlier})
    for pair in directions:
        before, after = untuned.direction(*pair), tuned.direction(*pair)
        for target, language in zip((False, True), pair, strict=True):
            counts, old = texts[language.tag].counts, (untuned.target if target else untuned.source).subwords.characters
            unsafe = unsafe_characters(before, " ".join({*counts, *added}), target=target) | added & EQUIVALENTS.keys()
            if recipe.model == SCRATCH:
                unsafe |= {c for c in old if sum(counts[case] for case in {c, c.swapcase()}) < LEAST_SEEN}
            # The model knows a character that is in one of its old pieces, even if it had no token for it alone.
            unsafe -= added & old
            untrained[language.tag] |= unsafe - after.unknown_characters(" ".join(unsafe), target=target)
    settings = {recipe.source: recipe.source_word_punctuation, recipe.target: recipe.word_punctuation}
    given = {parse_language(name).tag: marks for name, marks in settings.items()}
    alphabets = {alphabet.language: alphabet for alphabet in earlier}
    for tag, own in texts.items():
        had = alphabets.get(tag, Alphabet())
        new = _alphabet(own, untrained[tag], given.get(tag), recipe).after(had)
        alphabets[tag] = new.model_copy(update={"words": had.words and met_words(own.pairs, had.words)})
    return tuple(alphabets.values())


def _alphabet(texts: AlphabetTexts, untrained: set[str], marks: str | None, recipe: Recipe) -> Alphabet:
    if marks is None:
        spread = texts.pairs[:: 1 + len(texts.pairs) // _PAIRS_FOR_PUNCTUATION]
        marks = word_punctuation([(texts.prose(text), texts.prose(translation)) for text, translation in spread])
    learned = _learned(texts, untrained)
    upper, lower = (sum(n for c, n in texts.counts.items() if is_case(c)) for is_case in (str.isupper, str.islower))
    return Alphabet(
        language=texts.language.tag,
        script=texts.language.script,
        word_punctuation=marks,
        learned="".join(sorted(learned)),
        rare="".join(sorted(untrained - learned)),
        capitals=2 * upper > lower,
        lowercase=recipe.cleaning.lowercase,
        normalize_punctuation=recipe.cleaning.normalize_punctuation,
    )


def _learned(texts: AlphabetTexts, untrained: set[str]) -> set[str]:
    """Choose the characters that the model will be shown."""
    counts = texts.counts
    # The two cases of a new letter count together, or words that begin with it would be copied.
    often = {c for c in untrained if sum(counts[case] for case in {c, c.swapcase()} & untrained) >= LEAST_SEEN}
    common = max(_COMMON_COUNT, _COMMON_SHARE * len(texts.pairs))
    signs = {c for c in often if not (_is_letter(c) or c in EQUIVALENTS) and counts[c] < common}
    with_signs = (pair for pair in texts.pairs if signs and not signs.isdisjoint(pair[0]))
    uncopied = _characters(prose_of(with_shared_stand_ins(*pair, signs, signs)[0]) for pair in with_signs)
    return often - {sign for sign in signs if uncopied[sign] < max(LEAST_SEEN, _UNCOPIED_SHARE * counts[sign])}


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM"


def _characters(texts: Iterable[str]) -> Counter[str]:
    counts = np.bincount(code_points(["".join(texts)]).units[1:-1])
    return Counter({chr(point): int(counts[point]) for point in np.flatnonzero(counts)})
