"""Pairs that teach a model from scratch to copy names, numbers and stand-ins, of which most texts have too few."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

import regex

from tilmach.corpus.corpus import Pair
from tilmach.text.languages import Languages
from tilmach.text.number_words import number_words
from tilmach.text.orthography import script_of
from tilmach.text.placeholders import spliced

_WORD = regex.compile(r"(?<!\S)\p{L}[\p{L}\p{M}]{0,29}+(?=[.,!?:;।]?(?!\S))")
_LONGEST_TEXT = 400
_LEAST_DICE = 0.5
_Span = tuple[int, int]


def copying_examples(pairs: Sequence[Pair], count: int, languages: Languages, seed: int) -> Iterator[tuple[str, str]]:
    """Put the same made-up strings on both sides of `pairs`, in place of words that translate each other.

    Names are made only between languages of one script. Others spell a name anew, as the teacher shows.
    """
    draw, links = random.Random(seed), _links(pairs)
    scripts = {script_of(language, Counter("".join(str(p[n]) for p in pairs))) for n, language in enumerate(languages)}
    words = sorted({word.lower() for pair in pairs for word in _WORD.findall(pair.source)}) if len(scripts) == 1 else []
    marks = [number_words(language).decimal_mark or "." for language in languages]
    for number in range(count):
        (source, target, *_), linked = pairs[number % len(pairs)], links[number % len(pairs)]
        places = sorted(draw.sample(linked, min(len(linked), draw.choice((1, 1, 2, 3, 6)))))
        if not places or draw.random() < 0.1:  # Scripts without spaces have no such words.
            made = _made_up(draw, words, 1)
            form = draw.choice(("{0} {1}", "{0}: {1}", "{1} {0}", "{1} ({0})"))
            yield form.format(made.replace(".", marks[0]), source), form.format(made.replace(".", marks[1]), target)
            continue
        first = draw.choice((1, 1, 1, draw.randint(2, 20)))
        edits = [(place, _made_up(draw, words, first + n)) for n, place in enumerate(places)]
        source, target = (
            spliced(text, sorted((*place[side], made.replace(".", marks[side])) for place, made in edits))
            for side, text in enumerate((source, target))
        )
        yield source, target


def _made_up(draw: random.Random, words: Sequence[str], stand_in: int) -> str:
    def digits(most: int) -> str:
        return "".join(draw.choices("0123456789", k=draw.randint(1, most)))

    def name() -> str:
        pieces = (word[draw.randrange(len(word)) :][: draw.randint(1, 4)] for word in draw.choices(words, k=4))
        return "".join(list(pieces)[: draw.randint(2, 4)]).capitalize()

    if words and draw.random() < 0.5:
        return draw.choice((name(), name(), name(), f"{name()} {name()}", name()[:4].upper()))
    if draw.random() < 0.5:
        return f"X{stand_in}"
    return draw.choice((digits(4), digits(7), digits(3) + draw.choice("..:-/") + digits(2)))


def _links(pairs: Sequence[Pair]) -> list[list[tuple[_Span, _Span]]]:
    """For each pair, where it has two words that seldom come without each other, by Dice's coefficient."""
    rows = [(_single_words(pair.source), _single_words(pair.target)) for pair in pairs]
    sources, targets = (Counter(word for row in rows for word in row[side]) for side in (0, 1))
    together = Counter(both for row in rows for both in product(*row))
    links = []
    for source, target in rows:
        # One meeting is taken off, since two rare words in a pair meet by chance.
        dice = {(a, b): 2 * (together[a, b] - (a != b)) / (sources[a] + targets[b]) for a, b in product(source, target)}
        best = sorted((both for both in dice if dice[both] >= _LEAST_DICE), key=dice.__getitem__, reverse=True)
        links.append([(source.pop(a), target.pop(b)) for a, b in best if a in source and b in target])
    return links


def _single_words(text: str) -> dict[str, _Span]:
    found = list(_WORD.finditer(text)) if len(text) <= _LONGEST_TEXT else []
    counts = Counter(word[0].lower() for word in found)
    return {word[0].lower(): word.span() for word in found if counts[word[0].lower()] == 1}
