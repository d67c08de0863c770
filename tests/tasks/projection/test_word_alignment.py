"""Windows, pieces, links and passages, each against a plain way of getting the same."""

from itertools import pairwise, product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from task_standins import tiny_encoder
from transformers import AutoModel

from tilmach.base.errors import ModelError
from tilmach.kernels.cpu import processor
from tilmach.tasks.projection.alignment import jump_weights, link_chances
from tilmach.tasks.projection.encoder import TokenEncoder, window_edges
from tilmach.tasks.projection.passages import MARGIN, match_passages
from tilmach.tasks.projection.words import as_ranges, cut_pieces, spelling, unit

QUICK = settings(derandomize=True, deadline=None, max_examples=60)
TEXTS = st.text("ab Ж.,-'1。北\n\u200c\u0301", max_size=200)


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "distilbert", "albert"])
def test_batched_lower_layers_give_the_stock_models_states(family, tmp_path, monkeypatch):
    monkeypatch.setattr(processor, "HAS_KERNELS", False)
    folder = tiny_encoder(family, tmp_path, num_hidden_layers=5)
    encoder, stock = TokenEncoder(str(folder), "cpu"), AutoModel.from_pretrained(folder).eval()
    texts = ["anna saw rome", "", "we saw a very fine house near kazan ."]
    found = encoder.encode(texts)
    assert [len(tokens.vectors) for tokens in found] == [3, 0, 9]
    with torch.no_grad():
        states = [
            stock(encoder.tokenizer(text, return_tensors="pt")["input_ids"], output_hidden_states=True).hidden_states[3]
            for text in texts
        ]
    shifts = torch.cat([state[0, 1:-1] for state in states]).numpy() - np.concatenate([t.vectors for t in found])
    np.testing.assert_allclose(shifts, shifts[:1].repeat(12, 0), atol=1e-4)


def test_a_text_that_spells_a_special_token_is_only_text(tmp_path):
    (tokens,) = TokenEncoder(str(tiny_encoder("bert", tmp_path)), "cpu").encode(["[SEP]"])
    assert tokens.offsets.tolist() == [[0, 1], [1, 4], [4, 5]]


def test_an_encoder_without_all_its_weights_is_refused(tmp_path):
    config = tiny_encoder("bert", tmp_path) / "config.json"
    config.write_text(config.read_text().replace('"num_hidden_layers": 2', '"num_hidden_layers": 12'))
    with pytest.raises(ModelError, match="do not fit its config"):
        TokenEncoder(str(tmp_path), "cpu")


@QUICK
@given(TEXTS, st.integers(2, 40))
def test_windows_hold_every_token_once_and_fit_the_encoder(text, longest):
    offsets = as_ranges([(at, at + 1) for at, letter in enumerate(text) if not letter.isspace()])
    edges = list(window_edges(text, offsets, longest))
    assert (edges[0], edges[-1]) == (0, len(offsets))
    assert all(0 < end - start <= longest for start, end in pairwise(edges))


def test_each_sentence_gets_a_window_and_an_initial_ends_none():
    text = "It was " + "very " * 20 + "J. Smith " + "very " * 20 + "late. Then " + "more " * 20
    pieces = cut_pieces(text)
    assert [text[slice(*pieces[at])] for at in list(window_edges(text, as_ranges(pieces), 128))[:-1]] == ["It", "Then"]


@QUICK
@given(TEXTS, st.lists(st.integers(0, 200), max_size=8))
def test_pieces_hold_all_but_the_spaces_and_cross_no_given_edge(text, edges):
    words = list(pairwise(sorted(edges)))
    pieces = cut_pieces(text, words)
    assert "".join("".join(text[start:end] for start, end in pieces).split()) == "".join(text.split())
    assert not any(start < edge < end for start, end in pieces for word in words for edge in word)


def test_pieces_keep_numbers_and_marked_letters_whole():
    text = "Ankara'da 3,5 км, ગુજરાત 北京"
    assert [text[a:b] for a, b in cut_pieces(text)] == ["Ankara", "'", "da", "3,5", "км", ",", "ગુજરાત", "北", "京"]


@pytest.mark.parametrize(("one", "other"), [("Felix", "Феликс"), ("Philipp", "Филип"), ("Wilson", "Вилсон")])
def test_a_name_is_spelt_alike_in_two_scripts(one, other):
    assert spelling(one) == spelling(other)


def test_digits_are_not_merged_like_letters():
    assert spelling("1100") == "1100"


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (2, 4), (4, 3)])
def test_link_chances_are_those_of_counting_every_alignment(shape):
    rows, columns = shape
    odds = np.exp(2 * np.random.default_rng(0).normal(size=shape)).astype(np.float32)
    jumps, sums, total = jump_weights(columns + 1), np.zeros(shape), 0
    for place, *links in product(range(columns), *[range(-1, columns)] * rows):
        weight, linked = jumps[0, place + 1], [(row, link) for row, link in enumerate(links) if link >= 0]
        for row, link in linked:
            weight, place = weight * jumps[place + 1, link + 1] * odds[row, link], link
        total += weight
        for link in linked:
            sums[link] += weight
    np.testing.assert_allclose(link_chances(odds), sums / total, rtol=1e-4)


@pytest.mark.parametrize(("inserted", "dropped"), [(0, 0), (2500, 0), (0, 900)])
def test_passages_follow_a_translation_that_adds_or_leaves_out_much(inserted, dropped):
    vectors = unit(np.random.default_rng(0).normal(size=(6000, 64)).astype(np.float32))
    order = [*range(700), *range(3000, 3000 + inserted), *range(700 + dropped, 3000)]
    passages = list(match_passages(vectors[:3000], vectors[order]))
    assert [word for p in passages for word in range(p.source_start, p.source_end)] == list(range(3000))
    assert max(p.target_end - p.target_start for p in passages) <= 600
    near = {word for p in passages for word in order[p.widened()[1]] if p.source_start <= word < p.source_end}
    assert len(near) >= 3000 - dropped - MARGIN * bool(inserted)
