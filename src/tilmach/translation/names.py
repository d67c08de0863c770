"""A student can only guess at a word that it never met. With a capital, such a word is taken for a name."""

from collections import Counter
from collections.abc import Iterable

import regex

from tilmach.text.placeholders import KeptSpan, Kind
from tilmach.translation.glossary import Glossary
from tilmach.translation.layout import Layout, Sentence

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_NAME = regex.compile(r"(?<![\w'’])\p{Lu}\p{M}*\p{Ll}[\p{L}\p{M}]*+(?!\w)")
_MOST_WORDS = 100_000


def met_words(pairs: Iterable[tuple[str, str]], known: str = "") -> str:
    """The sources' words, for `Alphabet.words`. Empty if rare capitalised words are not copied.

    `known` are those of a student that is trained further. They stay unless the pairs speak against copying.
    """
    met, uses, copied, inner = Counter(known.split()), Counter(known.split()), set[str](), set[str]()
    for source, target in pairs:
        for place, word in enumerate(_WORD.findall(source)):
            is_capitalised = _NAME.match(word)
            if is_name := is_capitalised and word in target:
                copied.add(word.lower())
            met[word if is_name else word.lower()] += 1
            uses[word.lower()] += 1
            if is_capitalised and place:  # The first word has a capital whatever it is.
                inner.add(word.lower())
    # Words met once show what becomes of those never met. German's are nouns, and Latvian respells its names.
    once = [word in copied for word in inner if uses[word] == 1]
    are_copied = 2 * sum(once) > len(once) if once else bool(known)
    return " ".join(word for word, _ in met.most_common(_MOST_WORDS)) if are_copied else ""


def find_names(text: str, met: frozenset[str], glossary: Glossary | None) -> list[KeptSpan]:
    """A glossary's terms are left to it."""
    found = [name.span() for name in _NAME.finditer(text) if name[0].lower() not in met] if met else []
    terms = {at for use in glossary.uses(text) for at in range(use.start, use.end)} if found and glossary else ()
    return [KeptSpan(start, end, Kind.IDENTIFIER) for start, end in found if start not in terms]


def opens_with_new_name(text: str, layout: Layout, names: list[KeptSpan], met: frozenset[str]) -> bool:
    """Whether a sentence's first word is one of `names` for its capital alone, which any word would have there."""
    if not (new := {text[start:end] for start, end, _ in names} - met):
        return False
    sentences = (_WORD.findall(part.source) or [""] for part in layout if isinstance(part, Sentence))
    return any(first in new and first not in others for first, *others in sentences)
