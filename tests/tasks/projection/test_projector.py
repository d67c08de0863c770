"""Spans and tags, with an encoder that knows a word by its letters read either way, and nothing else."""

from itertools import combinations, product

import numpy as np
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st
from task_standins import tiny_encoder

from tilmach.base.errors import InputError, ModelError
from tilmach.tasks.examples import Span, split_words
from tilmach.tasks.projection import projector as module
from tilmach.tasks.projection import spans as choosing
from tilmach.tasks.projection.projector import Projector, SpanJob, TagJob
from tilmach.tasks.projection.words import Tokens, as_ranges, cut_pieces

QUICK = settings(derandomize=True, deadline=None, max_examples=60)
SYNONYMS = {"北": "north", "京": "capital"}


class MirrorEncoder:
    def __init__(self):
        self.seen = []

    def encode(self, texts):
        self.seen.append(list(texts))
        return [self._tokens(text) for text in texts]

    def _tokens(self, text):
        pieces = cut_pieces(text)
        words = [SYNONYMS.get(text[a:b], text[a:b].lower()) for a, b in pieces]
        seeds = [xxhash.xxh32_intdigest(min(word, word[::-1]).encode()) for word in words]
        vectors = [np.random.default_rng(seed).normal(size=256) for seed in seeds]
        return Tokens(as_ranges(pieces), np.array(vectors, np.float32).reshape(-1, 256))


def mirror_projector():
    projector = Projector("never loaded")
    projector._encoder = MirrorEncoder()
    return projector


def marked(text):
    """Take [brackets] out of a text, and return it with their spans."""
    plain, spans = "", []
    for number, part in enumerate(text.replace("]", "[").split("[")):
        spans += [Span(len(plain), len(plain) + len(part), f"L{number}")] * (number % 2)
        plain += part
    return plain, spans


def project(source, target, projector=None, **options):
    text, spans = marked(source)
    (found,) = (projector or mirror_projector()).spans([SpanJob(text, target, spans, **options)])
    return found


def written(source, target, projector=None, **options):
    return [span and target[span.start : span.end] for span in project(source, target, projector, **options)]


def test_spans_follow_their_words_and_keep_their_labels():
    found = project("[Anna Karenina] left for [Moscow]", "wocsoM rof tfel anineraK annA")
    assert [(span.start, span.end, span.label) for span in found] == [(16, 29, "L1"), (0, 6, "L3")]


@pytest.mark.parametrize("exclusive", [True, False])
def test_a_repeated_word_is_told_apart_by_its_neighbours(exclusive):
    target = "llef emoR retal hcum , esor emoR tsrif ta"
    found = project("at first [Rome] rose , much later [Rome] fell", target, exclusive=exclusive)
    assert [span.start for span in found] == [target.rindex("emoR"), target.index("emoR")]


@pytest.mark.parametrize("target", ["ew was yadretsey", "something else entirely", "", " ", "…"])
def test_what_the_translation_lacks_is_not_invented(target):
    assert written("we saw [Kazan] yesterday", target) == [None]


def test_one_place_goes_to_one_entity_but_may_serve_two_answers():
    text, spans = "we saw Kazan", [Span(7, 12), Span(7, 12)]
    jobs = [SpanJob(text, "ew was nazaK", spans, exclusive=exclusive) for exclusive in (True, False)]
    assert [sum(map(bool, found)) for found in mirror_projector().spans(jobs)] == [1, 2]


def test_a_name_unknown_to_the_encoder_is_found_by_its_letters():
    assert written("we met [Felix] there", "ew ereht Феликсне tem") == ["Феликсне"]


def test_a_hint_places_what_nothing_else_does():
    source, target = "we saw the [bridge] there", "ew was eht ereht köprü"
    assert written(source, target) == [None]
    assert written(source, target, hints=["Köprü"]) == ["köprü"]


def test_results_end_with_the_given_words_or_else_with_pieces():
    source, target = "we saw [Kazan] today", "ew was nazaK'da yadot"
    assert written(source, target, target_words=split_words(target, "tr")) == ["nazaK'da"]
    assert written("we saw [north capital] today", "ew was 在北京了 yadot") == ["北京"]


def test_a_worse_match_has_a_lower_confidence():
    source = "we saw the [Volga River Bridge] today"
    (whole,), (part,) = (project(source, f"ew was eht {name} yadot") for name in ("agloV reviR egdirB", "agloV"))
    assert 0 < part.confidence < whole.confidence <= 1


def test_spans_are_placed_all_through_a_long_text():
    words = [f"w{number}x" for number in np.random.default_rng(0).integers(0, 400, 1500)]
    source = " ".join(f"[{word}]" if at % 149 == 0 else word for at, word in enumerate(words))
    preface = "unrelated " * 200
    found = project(source, preface + " ".join(word[::-1] for word in words), exclusive=False)
    assert [span.start - len(preface) for span in found] == [span.start for span in marked(source)[1]]


def test_a_span_too_long_to_align_is_not_placed(monkeypatch):
    monkeypatch.setattr(choosing, "LONGEST_PASSAGE", 600)
    words = " ".join(f"w{number}" for number in range(900))
    assert written(f"[first] [{words}]", f"tsrif {words}") == ["tsrif", None]


def test_texts_are_encoded_once_and_a_chunk_at_a_time(monkeypatch):
    jobs = [SpanJob(f"we saw Kazan {n % 9}", f"ew was nazaK {n % 9}", [Span(7, 12, str(n))]) for n in range(27)]
    jobs.insert(3, SpanJob("no spans", "snaps on", []))
    together = mirror_projector().spans(jobs)
    monkeypatch.setattr(module, "_SPAN_CHUNK", 60)
    projector = mirror_projector()
    assert projector.spans(jobs) == together
    assert [[span.label for span in found] for found in together] == [[s.label for s in job.spans] for job in jobs]
    assert sum(map(len, projector._encoder.seen)) == 18
    assert max(map(len, projector._encoder.seen)) <= 4


@st.composite
def span_jobs(draw):
    words = st.sampled_from(["Anna", "annA", "saw", "was", "北", ",", "(", "-", "1,5", "\u200b", "é", " ", "\n"])
    source, target = (draw(st.sampled_from(["", " "])).join(draw(st.lists(words, max_size=12))) for _ in range(2))
    places = st.lists(st.integers(0, len(source)), min_size=2, max_size=2).map(sorted)
    spans = [Span(*edges, str(number)) for number, edges in enumerate(draw(st.lists(places, max_size=4)))]
    edges = sorted(draw(st.sets(st.integers(0, len(target)))))
    cuts = draw(st.sampled_from([None, split_words(target, "en"), list(zip(edges[::2], edges[1::2], strict=False))]))
    hints = draw(st.none() | st.lists(words | st.none(), min_size=len(spans), max_size=len(spans)))
    return SpanJob(source, target, spans, None, cuts, hints, draw(st.booleans()))


@settings(QUICK, max_examples=200)
@given(span_jobs())
def test_any_job_gives_well_formed_spans(job):
    (found,) = mirror_projector().spans([job])
    for old, new in zip(job.spans, found, strict=True):
        if new:
            assert job.source[old.start : old.end].strip() and job.target[new.start : new.end].strip()
            assert new.label == old.label and 0 < new.confidence <= 1 and new.end <= len(job.target)
            if job.target_words is not None:
                starts, ends = zip(*job.target_words, strict=True)
                assert new.start in starts and new.end in ends
    if job.exclusive:
        assert all(a.end <= b.start or b.end <= a.start for a, b in combinations(filter(None, found), 2))


OPTION = st.tuples(st.integers(0, 6), st.integers(1, 3), st.floats(0.01, 1))


@QUICK
@given(st.lists(st.lists(OPTION, max_size=3), max_size=4))
def test_the_joint_choice_is_the_best_of_all_without_overlap(spans):
    def worth(choices):
        chosen = [own[at] for own, at in zip(spans, choices, strict=True) if at is not None]
        letters = [letter for start, size, _ in chosen for letter in range(start, start + size)]
        return sum(np.log(chance / choosing._LEAST_CHANCE) for *_, chance in chosen) - 99 * (
            len(letters) > len({*letters})
        )

    options = [
        choosing.Options(as_ranges([(a, a + size) for a, size, _ in own]), np.array([row[2] for row in own]))
        for own in spans
    ]
    found = [choice and choice[0] for choice in choosing.choose_jointly(options)]
    assert worth(found) == pytest.approx(max(map(worth, product(*([None, *range(len(own))] for own in spans)))))


def test_tags_follow_their_words_and_an_added_word_is_least_sure():
    jobs = [TagJob(["we", "saw", "Kazan"], ["P", "V", "N"], ["nazaK", "extra", "ew", "was"]), TagJob([], [], [])]
    found, nothing = mirror_projector().tags(jobs)
    assert [tag for tag, _ in found[:1] + found[2:]] == ["N", "P", "V"] and nothing == []
    assert min(found, key=lambda tagged: tagged[1]) == found[1]


def test_a_word_without_a_counterpart_takes_the_tag_that_other_sentences_give_it():
    jobs = [TagJob(["the", "house"], ["DET", "NOUN"], ["eht", "esuoh"]), TagJob(["go"], ["VERB"], ["eht", "og"])]
    assert [tag for tag, _ in mirror_projector().tags(jobs)[1]] == ["DET", "VERB"]


def test_one_word_keeps_its_two_tags_apart():
    words, tags = ["we", "saw", "the", "old", "saw"], ["PRON", "VERB", "DET", "ADJ", "NOUN"]
    (found,) = mirror_projector().tags([TagJob(words, tags, [word[::-1] for word in words])])
    assert [tag for tag, _ in found] == tags


def test_every_word_of_a_long_sentence_is_tagged():
    words = [f"w{number}x" for number in range(700)]
    tags = [f"T{number % 7}" for number in range(700)]
    (found,) = mirror_projector().tags([TagJob(words, tags, [word[::-1] for word in words])])
    assert [tag for tag, _ in found] == tags


@pytest.mark.parametrize(
    "make",
    [
        lambda: SpanJob("short", "text", [Span(2, 9)]),
        lambda: SpanJob("short", "text", [Span(0, 5)], hints=[]),
        lambda: TagJob(["one"], [], ["eno"]),
        lambda: TagJob([], [], ["eno"]),
    ],
)
def test_a_job_that_contradicts_itself_is_refused(make):
    with pytest.raises(InputError):
        make()


def test_the_encoder_is_not_loaded_until_there_is_work(tmp_path):
    projector = Projector(str(tmp_path / "missing"))
    assert projector.spans([SpanJob("a", "b", [])]) == [[]] and projector.tags([]) == []
    with pytest.raises(ModelError, match="missing"):
        project("[a]", "b", projector)


def test_a_real_network_places_a_span_beyond_its_positions(tmp_path):
    filler = "we saw a very fine house . " * 30
    projector = Projector(str(tiny_encoder("bert", tmp_path)))
    assert written(f"{filler}it was [kazan] .", f"{filler}kazan it was .", projector) == ["kazan"]


@pytest.mark.slow
def test_the_default_encoder_on_real_languages():
    projector, source = Projector(), "Yesterday [Angela Merkel] spoke at the [United Nations] in [New York]."
    for target, wanted in {
        "Вчера в Нью-Йорке Ангела Меркель выступила в ООН.": ["Ангела Меркель", "ООН", "Нью-Йорке"],
        "昨天，默克尔在纽约的联合国发表了讲话。": ["默克尔", "联合国", "纽约"],
        "Gestern sprach Angela Merkel bei den Vereinten Nationen.": ["Angela Merkel", "Vereinten Nationen", None],
    }.items():
        assert written(source, target, projector) == wanted
    job = TagJob(["She", "reads", "old", "books"], ["PRON", "VERB", "ADJ", "NOUN"], ["Lei", "legge", "libri", "vecchi"])
    assert [tag for tag, _ in projector.tags([job])[0]] == ["PRON", "VERB", "NOUN", "ADJ"]
