"""Scores with intervals.

For BLEU, chrF++ and TER, sacreBLEU supplies the tokenizers, the formulas and the signatures. The per-sentence
statistics, which take nearly all of its time, are counted here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.metrics.ter import TER

from tilmach.base.errors import InputError
from tilmach.base.wording import count_of
from tilmach.metrics.names import LEARNED_METRICS, METRICS, parse_metrics
from tilmach.metrics.ngrams import character_matches, word_matches
from tilmach.metrics.ter import LONGEST_WITH_MOVES, count_edits
from tilmach.text.languages import Language, parse_language
from tilmach.text.lines import tidy_all

if TYPE_CHECKING:
    from tilmach.metrics.learned.scorer import Scorer

# sacreBLEU's own, so that intervals are the same as its.
RESAMPLES, SEED = 1000, 12345

_CHINESE_SCRIPTS = {"Hans", "Hant", "Hani"}
_UNSPACED_SCRIPTS = {"Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Yiii", "Lana", "Tale", "Talu"}
_SENTENCES_AT_ONCE = 256  # keeps the arrays in the processor's cache
_LINES_REMEMBERED = 1 << 16
_13A = BLEU().tokenizer

Statistics = NDArray[np.float64]
Streams = list[list[str]]  # the hypotheses, then each set of references


@dataclass(frozen=True, eq=False)
class Score:
    value: float
    signature: str
    statistics: Statistics = field(repr=False)  # a row for each sentence, in sacreBLEU's layout or else (score, 1)
    formula: Callable[[list[float]], float] = field(repr=False)  # from the sum of any rows to their score
    note: str = ""  # where it may differ from sacreBLEU's

    @cached_property
    def resampled(self) -> Statistics:
        """The score on each bootstrap sample. Test sets of one size get the same samples, so they pair up."""
        random, size = np.random.default_rng(SEED), self.statistics.shape[0]
        draws = (np.bincount(random.integers(size, size=size), minlength=size) for _ in range(RESAMPLES))
        return np.array([self.formula((times @ self.statistics).tolist()) for times in draws])

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval. sacreBLEU prints half of its width after the ± sign."""
        ordered, tail = np.sort(self.resampled), RESAMPLES // 40
        return float(ordered[tail]), float(ordered[-1 - tail])

    @property
    def by_sentence(self) -> list[float]:
        return list(map(self.formula, self.statistics.tolist()))

    def part(self, sentences: Sequence[int]) -> "Score":
        """The score of these sentences alone, numbered from 0."""
        statistics = self.statistics[list(sentences)]
        return Score(self.formula(statistics.sum(axis=0).tolist()), self.signature, statistics, self.formula)


def score_texts(
    hypotheses: Sequence[str],
    references: Sequence[Sequence[str]],
    language: str | Language,
    metrics: Sequence[str] = METRICS,
) -> dict[str, Score]:
    """Score one system against one or more sets of references, in this thread. `chrf` is chrF++.

    A learned metric may name its model, as in `bleurt=FOLDER`. Its key in the result is still `bleurt`.
    """
    models = parse_metrics(metrics)
    language = parse_language(language) if isinstance(language, str) else language
    if isinstance(hypotheses, str):
        raise InputError("Give a list of translations, such as [text], not a single string.")
    if len(hypotheses) == 0 or len(references) == 0:
        raise InputError("There is nothing to score; give at least one translation and its reference.")
    if any(isinstance(texts, str) or len(texts) != len(hypotheses) for texts in references):
        wanted = count_of(len(hypotheses), "text")
        raise InputError(f"Each set of references must be a list of {wanted}, one per translation.")
    streams = [tidy_all(list(texts)) for texts in (hypotheses, *references)]
    return {
        name: _learned_score(name, model, streams) if name in LEARNED_METRICS else _score(name, streams, language)
        for name, model in models.items()
    }


@lru_cache(maxsize=len(LEARNED_METRICS))
def load_scorer(name: str, model: str = "") -> "Scorer":
    """A learned metric's model, which is kept for the next system."""
    if name == "bleurt":
        from tilmach.metrics.learned.bleurt import Bleurt

        return Bleurt(model)
    from tilmach.metrics.learned.bertscore import BertScore

    return BertScore(model)


def load_scorers(metrics: Sequence[str]) -> None:
    """Before a job's long work, so that a learned metric that cannot be had is found at once."""
    for name, model in parse_metrics(metrics).items():
        if name in LEARNED_METRICS:
            load_scorer(name, model)


def _learned_score(name: str, model: str, streams: Streams) -> Score:
    scorer = load_scorer(name, model)
    values = np.array(scorer.score(streams[0], _filled(streams)[1:]))
    statistics = np.column_stack([values, np.ones_like(values)])
    signature = f"nrefs:{len(streams) - 1}|{scorer.signature}"
    return Score(float(values.mean()), signature, statistics, lambda totals: totals[0] / totals[1])


def _filled(streams: Streams) -> Streams:
    """A blank reference is a missing one, so another of the sentence's stands in. BLEU would excuse any brevity."""
    given = [next(filter(None, texts), "") for texts in zip(*streams[1:], strict=True)]
    return [streams[0], *([text or other for text, other in zip(own, given, strict=True)] for own in streams[1:])]


def _score(name: str, streams: Streams, language: Language) -> Score:
    chinese, japanese = language.script in _CHINESE_SCRIPTS, language.script == "Jpan"
    unspaced = language.script in _UNSPACED_SCRIPTS
    metric: Any
    lowercase, note = name.endswith("-lc"), ""
    if name.startswith("bleu"):
        # Japanese goes by character because sacreBLEU's other choice needs MeCab and a dictionary.
        tokenizer = "zh" if chinese else "char" if japanese or unspaced else "13a"
        metric, count = BLEU(lowercase=lowercase, tokenize=tokenizer), _bleu
    elif name.startswith("chrf"):
        metric, count = CHRF(lowercase=lowercase, word_order=0 if "plain" in name else 2), _chrf
    else:
        metric, count = TER(normalized=chinese or japanese, asian_support=chinese or japanese), _ter
        if unspaced:  # TER's tokenizer would take a whole Thai sentence for one word
            streams, metric.tokenizer_signature = [list(map(" ".join, texts)) for texts in streams], "char"
        if long := sum(max(map(len, row)) > LONGEST_WITH_MOVES for row in zip(*_words(metric, streams), strict=True)):
            note = (
                f"TER tries no moves of words on lines of over {LONGEST_WITH_MOVES} words ({long:,} here), "
                "so it may be higher than sacreBLEU's."
            )
    if lowercase:
        streams = [list(map(str.lower, texts)) for texts in streams]
    filled = _filled(streams)
    metric.num_refs = len(streams) - 1 if filled == streams else -1  # which sacreBLEU signs as nrefs:var
    streams = streams if name == "ter" else filled  # TER takes their mean length, so none may count twice

    def formula(totals: list[float]) -> float:
        return float(metric._compute_score_from_stats(totals).score)

    chunks = range(0, len(streams[0]), _SENTENCES_AT_ONCE)
    counted = [count(metric, [texts[at : at + _SENTENCES_AT_ONCE] for texts in streams]) for at in chunks]
    statistics = np.concatenate(counted, dtype=np.float64)
    return Score(formula(statistics.sum(axis=0).tolist()), str(metric.get_signature()), statistics, formula, note)


@lru_cache(maxsize=_LINES_REMEMBERED)
def _by_word_13a(text: str) -> str:
    """No rule of 13a reaches across a space, and most words need none."""
    return " ".join([word if word.isalnum() else _13A(word) for word in text.split(" ")])


def _words(metric: Any, streams: Streams) -> list[list[list[str]]]:
    tokenize = _by_word_13a if metric.tokenizer_signature == "13a" else metric.tokenizer
    return [[tokenize(text).split() for text in texts] for texts in streams]


def _bleu(metric: Any, streams: Streams) -> NDArray[Any]:
    orders = list(word_matches(_words(metric, streams), metric.max_ngram_order))
    length, reference_lengths = orders[0].totals[0], np.sort(orders[0].totals[1:], axis=0)
    closest = np.abs(reference_lengths - length).argmin(axis=0)  # the shorter of two that are equally close
    reference_length = reference_lengths[closest, np.arange(len(length))]
    matches, totals = [order.with_any for order in orders], [order.totals[0] for order in orders]
    return np.column_stack([length, reference_length, *matches, *totals])


def _chrf(metric: Any, streams: Streams) -> NDArray[Any]:
    characters = [["".join(text.split()) for text in texts] for texts in streams]
    words = [list(map(metric._remove_punctuation, texts)) for texts in streams]
    columns = []
    for totals, matches, _ in (
        *character_matches(characters, metric.char_order),
        *word_matches(words, metric.word_order),
    ):
        columns += [totals[0] * (totals[1:] > 0), totals[1:], matches]
    by_reference = np.stack(columns, axis=-1).swapaxes(0, 1)  # (sentences, references, statistics)
    if len(streams) == 2:
        return by_reference[:, 0]
    return np.array([max(choices, key=metric._compute_f_score) for choices in by_reference.tolist()])


def _ter(metric: Any, streams: Streams) -> NDArray[Any]:
    rows = []
    for hypothesis, *given in zip(*_words(metric, streams), strict=True):
        references = list(filter(None, given)) or given
        edits = min(_edits(" ".join(hypothesis), " ".join(reference)) for reference in references)
        rows.append((edits, sum(map(len, references)) / len(references)))
    return np.array(rows)


@lru_cache(maxsize=_LINES_REMEMBERED)
def _edits(hypothesis: str, reference: str) -> int:
    """Remembered, since a run's summary, its report and its study all score the same lines."""
    return count_edits(hypothesis.split(), reference.split())
