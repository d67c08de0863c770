import math
import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
from alignment_tools import damaged, made_up_pairs, strict_f1

from tilmach.alignment import meaning as meaning_module
from tilmach.alignment.aligner import _first_path, align_sentences
from tilmach.alignment.form import PlacedSentence, ending_of
from tilmach.alignment.lattice import MATCHED, SHAPES, best_path, lattice_around
from tilmach.alignment.meaning import Meaning
from tilmach.alignment.words import Lexicon


def numbered(texts):
    return [PlacedSentence(text, number=number) for number, text in enumerate(texts)]


def links_of(sources, targets, evidence=()):
    found = align_sentences(numbered(sources), numbered(targets), evidence)
    return [tuple(tuple(each.number for each in side) for side in link[:2]) for link in found]


def whole_lattice(rows, columns):
    return lattice_around(np.array([(0, 0), (rows, columns)]), np.full(2, rows + columns), len(SHAPES))


@pytest.mark.parametrize("seed", range(40))
def test_every_sentence_is_in_one_link_in_order_and_within_its_section(seed):
    draw = random.Random(seed)
    texts = [
        "…",
        "7",
        "a",
        "你好。",
        "word " * 300,
        "Same.",
        *(text for pair in made_up_pairs(5, seed) for text in pair),
    ]
    sides = [
        [
            PlacedSentence(draw.choice(texts), draw.random() < 0.3, section)
            for section in sorted(draw.choices(range(4), k=size))
        ]
        for size in draw.choices([1, 2, 6, 40, 250], k=2)
    ]
    links = align_sentences(*sides)
    for side, sentences in enumerate(sides):
        assert [each for link in links for each in link[side]] == sentences
    for link in links:
        assert len({each.section for each in (*link.source, *link.target)}) == 1
        assert 0 <= link.confidence <= 1 + 1e-5


@pytest.mark.parametrize("seed", range(5))
def test_confidences_and_the_choice_agree_with_listing_every_path(seed):
    draw, lattice = np.random.default_rng(seed), whole_lattice(4, 3)
    lattice.scores[:] = draw.normal(size=lattice.scores.shape)
    transitions = draw.normal(size=(3, len(SHAPES)))

    def name(i, j, m, n):
        return tuple(range(i, i + m)), tuple(range(j, j + n))

    def paths(i, j, state):
        if (i, j) == (4, 3):
            yield [], 1.0
        for shape, (m, n) in enumerate(SHAPES.tolist()):
            if i + m <= 4 and j + n <= 3:
                odds = math.exp(lattice.scores[lattice.origin[i] + j, shape] + transitions[state, shape])
                for rest, more in paths(i + m, j + n, min(shape, MATCHED)):
                    yield [name(i, j, m, n), *rest], odds * more

    listed, posteriors = list(paths(0, 0, MATCHED)), Counter()
    total = sum(odds for _, odds in listed)
    for links, odds in listed:
        posteriors.update(dict.fromkeys(links, odds / total))
    path, confidences = best_path(lattice, transitions)
    found = [name(*start, *size) for start, size in zip(path[:-1], np.diff(path, axis=0), strict=True)]
    assert confidences == pytest.approx([posteriors[link] for link in found], abs=1e-5)
    best = max((links for links, _ in listed), key=lambda links: sum(len(a + b) * posteriors[a, b] for a, b in links))
    assert set(found) == set(best)


def test_a_link_s_word_score_in_a_band_is_the_plain_sum_over_its_words():
    sources, targets, links = damaged(made_up_pairs(45))
    lexicon = Lexicon(sources, targets)
    lexicon.learn(np.array([[(a[0], b[0]), (a[-1] + 1, b[-1] + 1)] for a, b in links if a and b]))
    path = np.cumsum([(0, 0), *((len(a), len(b)) for a, b in links)], 0)
    lattice = lattice_around(path, np.full(len(path), 2), len(SHAPES))
    lexicon.add_to(lattice, 1.0)
    draw = random.Random(0)
    for _ in range(150):
        i, shape = draw.randrange(len(sources)), draw.randrange(MATCHED, len(SHAPES))
        j, (m, n) = draw.randrange(lattice.low[i], lattice.high[i]), SHAPES[shape]
        if i + m <= len(sources) and j + n <= len(targets):
            runs, expected = (slice(i, i + m), slice(j, j + n)), 0
            for side in (0, 1):
                size = np.diff(lexicon.starts[1 - side])[runs[1 - side]].sum()
                ratios = lexicon.support(side, runs[side], runs[1 - side]).sum(1) / size
                expected += np.log(1 - lexicon.trust + lexicon.trust * ratios).sum()
            assert lattice.scores[lattice.origin[i] + j, shape] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_languages_that_share_no_word_are_aligned_by_a_learned_lexicon(seed):
    sources, targets, gold = damaged(made_up_pairs(300, seed), seed)
    assert strict_f1(links_of(sources, targets), gold) > 0.95


def test_numbers_lead_past_a_missing_chapter():
    pairs = [(f"{n} {a}", f"{n} {b}") for n, (a, b) in enumerate(made_up_pairs(900))]
    found = links_of([a for a, _ in pairs], [b for _, b in pairs[:100] + pairs[800:]])
    assert [link for link in found if all(link)] == [((n if n < 100 else n + 700,), (n,)) for n in range(200)]


def test_an_encoder_decides_where_lengths_and_spelling_cannot():
    vectors = np.random.default_rng(0).normal(size=(60, 5, 64)).astype(np.float32)
    kept = [n for n in range(60) if n % 7 != 3]
    meaning = Meaning(list(range(60)), kept, lambda numbers: list(vectors[numbers]))
    found = links_of(["Aaa aaa."] * 60, ["Bbb bbb."] * len(kept), [meaning])
    assert found == [((n,), (kept.index(n),) if n in kept else ()) for n in range(60)]


def test_a_free_translation_stays_linked_where_a_missing_one_is_left_out():
    vectors = np.random.default_rng(0).normal(size=(120, 20, 64)).astype(np.float32)
    kept = [n for n in range(60) if n != 33]
    unlike = [n + 60 if n % 10 == 7 else n for n in kept]
    meaning = Meaning(list(range(60)), unlike, lambda numbers: list(vectors[numbers]))
    found = links_of(["Aaa aaa."] * 60, ["Bbb bbb."] * len(kept), [meaning])
    assert found == [((n,), (kept.index(n),) if n in kept else ()) for n in range(60)]


def test_a_link_s_mutual_matches_and_edges_are_those_of_its_tokens(monkeypatch):
    monkeypatch.setattr(meaning_module, "BLOCK_SENTENCES", 4)
    draw = np.random.default_rng(0)
    # Each token has one counterpart, so what lies outside a block changes nothing.
    vectors = draw.normal(size=(40, 512)).astype(np.float32)
    cuts = [np.r_[0, np.sort(draw.choice(np.arange(1, 40), count, replace=False)), 40] for count in (13, 11)]
    meaning = Meaning(*(np.split(vectors, each[1:-1]) for each in cuts), list)
    meaning.part = 0
    lattice = whole_lattice(14, 12)
    meaning.add_to(lattice, 1.0)
    cosines, _, _ = meaning._compare(0, slice(None), slice(None))
    for i, j, shape in product(range(14), range(12), range(MATCHED, len(SHAPES))):
        m, n = SHAPES[shape]
        if i + m <= 14 and j + n <= 12:
            own, other = range(cuts[0][i], cuts[0][i + m]), range(cuts[1][j], cuts[1][j + n])
            expected = meaning_module._MUTUAL_WEIGHT * len(set(own) & set(other))
            expected += meaning_module._EDGE_WEIGHT * (cosines[own[0], other[0]] + cosines[own[-1], other[-1]])
            expected -= meaning_module._LINK_COST + meaning_module._SENTENCE_COST * (m + n)
            assert lattice.scores[lattice.origin[i] + j, shape] == pytest.approx(expected, abs=1e-3)


def test_the_nodes_searched_grow_linearly_even_with_no_anchor():
    sides = ([PlacedSentence("a")] * size for size in (2_000, 20_000))
    small, large = (lattice_around(*_first_path(side, side, np.zeros((0, 2), int)), 1).scores.size for side in sides)
    assert large < 11 * small


def test_endings_are_seen_through_quotation_marks():
    assert list(map(ending_of, ["He left. »", "好。", "as follows :", "3.5 metres", "a, b"])) == [1, 1, 2, 0, 0]
