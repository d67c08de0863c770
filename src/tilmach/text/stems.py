"""The part of a word that inflection leaves alone, guessed for any language without a dictionary."""

import unicodedata
from functools import lru_cache

import regex
from anyascii import anyascii

from tilmach.text.sentences import UNSPACED

_ACCENTS = regex.compile("[\u0300-\u036f]")
_NO_LETTER = regex.compile(r"[^\p{L}\p{M}\p{N}]")
_VOWELS = frozenset("aeiouy'")  # The last is the Cyrillic soft sign.
# Endings of dictionary forms that have a consonant, and that other forms replace.
_CITATION_ENDINGS = {
    **dict.fromkeys(("de", "nl"), ("en",)),
    **dict.fromkeys(("es", "pt", "ca"), ("ar", "er", "ir")),
    **dict.fromkeys(("ru", "uk", "be"), ("ть", "ти")),
    "fr": ("er", "ir"),
    "it": ("are", "ere", "ire"),
    "el": ("οσ", "ησ", "ασ", "όσ", "ήσ"),
    "pl": ("ć",),
    "tr": ("mek", "mak"),
}
_ENGLISH_ENDINGS = ("s", "es", "ed", "ing")
_SHORTEST_STEM, _LONGEST_ENDING = 4, 5


def folded(text: str) -> str:
    """Without case or accents, which inflection changes too, and with a space for whatever is no letter."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", text.casefold().replace("ı", "i")))
    return str(_NO_LETTER.sub(" ", bare))


def stem_of(word: str, language: str) -> str:
    """`word` is in small letters."""
    for ending in _CITATION_ENDINGS.get(language, ()):
        if word.endswith(ending) and len(word) - len(ending) >= _SHORTEST_STEM:
            return word.removesuffix(ending)
    for shortest in _SHORTEST_STEM - 1, _SHORTEST_STEM:
        if len(word) > shortest and _is_vowel(word[-1]):
            word = word[:-1]
    return word


def key_of(word: str, language: str) -> str:
    """What a dictionary form is filed under, so that `keys_for` its inflected forms find it."""
    return word if language == "en" else stem_of(word, language)


def keys_for(word: str, language: str) -> list[str]:
    """The keys of all that `word` may be a form of, the nearest first."""
    if language != "en":
        # The shorter a stem, the likelier that a longer word only happens to begin with it.
        return [word[: len(word) - cut] for cut in range(min(_LONGEST_ENDING, (len(word) - 1) // 2) + 1)]
    keys = [word]
    for ending in _ENGLISH_ENDINGS if word.endswith(_ENGLISH_ENDINGS) else ():
        if word.endswith(ending) and len(stem := word.removesuffix(ending)) > 2:
            if ending in ("ed", "ing"):
                keys += [stem + "e", stem] + [stem[:-1]] * (stem[-1] == stem[-2])
            elif ending == "s" or stem.endswith(("s", "x", "z", "ch", "sh", "o")):
                keys.append(stem)
            keys += [stem[:-1] + "y"] * stem.endswith("i")
    return keys


@lru_cache(maxsize=4096)
def _is_vowel(letter: str) -> bool:
    return not UNSPACED.match(letter) and _VOWELS.issuperset(anyascii(letter) or "x")
