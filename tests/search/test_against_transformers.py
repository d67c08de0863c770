import pytest
import standins
import torch
import transformers
from tiny import EXACT, engine, load, sentences

from tilmach.search.settings import Request, SearchSettings

LIMIT = 14
NEWS = ["The committee will meet again on Tuesday.", "Prices rose by 3% in 2019, the bank said.", "Thanks!"]


def generated(reference, direction, source, limit, **settings):
    """What `generate` gives under our settings: (tokens, score) for each hypothesis."""
    start, *forced = direction.prefix
    reference.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=start,
        forced_bos_token_id=forced[0] if forced else None,
        eos_token_id=direction.eos,
        pad_token_id=reference.config.pad_token_id,
        max_new_tokens=limit + len(forced),
        return_dict_in_generate=True,
        output_scores=True,
        **settings,
    )
    banned = torch.tensor(direction.banned)

    def ban(tokens, scores):
        return scores if tokens.shape[1] < len(direction.prefix) else scores.index_fill(1, banned, -torch.inf)

    source = torch.tensor([source])
    found = reference.generate(source, attention_mask=torch.ones_like(source), logits_processor=[ban])
    rows = [[*row[len(direction.prefix) :].tolist(), direction.eos] for row in found.sequences]
    scores = found.sequences_scores.tolist() if settings else [None]
    return [(row[: row.index(direction.eos)], score) for row, score in zip(rows, scores, strict=True)]


def assert_same_search(name, texts, limit):
    model, direction = load(name)
    reference = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
    searcher, sources = engine(model, direction, EXACT), direction.encode_sources(texts)
    requests = [Request(source, limit) for source in sources]

    for source, [ours] in zip(sources, searcher.search(requests, SearchSettings(beam=1)), strict=True):
        assert ours.tokens == generated(reference, direction, source, limit)[0][0]
    for penalty, no_repeat in ((1.0, 0), (0.6, 3)):
        settings = SearchSettings(beam=4, n_best=4, length_penalty=penalty, no_repeat_ngram=no_repeat)
        theirs = {"num_beams": 4, "num_return_sequences": 4, "early_stopping": True}
        theirs |= {"length_penalty": penalty, "no_repeat_ngram_size": no_repeat}
        for source, ours in zip(sources, searcher.search(requests, settings), strict=True):
            tokens, scores = zip(*generated(reference, direction, source, limit, **theirs), strict=True)
            assert [hypothesis.tokens for hypothesis in ours] == list(tokens)
            assert [hypothesis.score for hypothesis in ours] == pytest.approx(scores, abs=1e-3)


@pytest.mark.parametrize("family", standins.FAMILIES)
def test_greedy_and_beam_search_equal_generate(standin, family):
    assert_same_search(standin(family), sentences(4), LIMIT)


@pytest.mark.parametrize(
    "name",
    [
        "google-t5/t5-small",
        "google/flan-t5-small",
        pytest.param("facebook/bart-large-cnn", marks=pytest.mark.slow),
    ],
)
def test_real_weights_search_as_generate_does(name):
    assert_same_search(name, NEWS, 24)
