"""The one path from text to text, with the guards that keep anything from being lost on it."""

import unicodedata
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import xxhash

from tilmach.errors import InputError
from tilmach.search.settings import Hypothesis, Request, Searcher, SearchSettings
from tilmach.translation.alphabet import unsafe_characters
from tilmach.translation.batching import LARGEST_BATCH, growing_batches
from tilmach.translation.faults import Flag, find_fault
from tilmach.translation.layout import (
    Layout,
    Sentence,
    between_stand_ins,
    in_clauses,
    is_foreign,
    join,
    lay_out,
)
from tilmach.translation.pairs import encode_pairs

if TYPE_CHECKING:
    from tilmach.checkpoints.direction import Direction

_DEFAULTS = SearchSettings()
_RETRY_BEAM = 4
# Models are trained on sentences, and fall apart on inputs far longer even if their positions allow it.
_LONGEST_SENTENCE = 200
_LONG_SENTENCE = 50

T = TypeVar("T")
Plan = Generator[tuple[list[Request], SearchSettings], list[list[Hypothesis]], T]
"""Work that yields each search it needs and is sent the answer, so that a server can run many in one batch."""


class Candidate(NamedTuple):
    text: str
    score: float
    """The search's score, averaged over the text's sentences; 0 if there was nothing to translate."""


class Translation(NamedTuple):
    candidates: list[Candidate]
    """Best first. At most `n_best`: hypotheses that fail a guard are left out."""
    flags: frozenset[Flag] = frozenset()

    @property
    def text(self) -> str:
        return self.candidates[0].text


class _Task(NamedTuple):
    sentence: Sentence
    text: str
    """What the model reads."""
    request: Request


class _Outcome(NamedTuple):
    candidates: list[Candidate]
    """The sound hypotheses or, if there is a fault, the best one that can be used at all."""
    fault: Flag | None


class Translator:
    """A model, its tokenizer and a direction. `identity` names the weights and precision, for resuming."""

    def __init__(
        self, searcher: Searcher, direction: "Direction", identity: str = "", batch_size: int = LARGEST_BATCH
    ) -> None:
        self.batch_size = batch_size
        """Texts of a file that are searched together, which is also the most that a killed job loses."""
        self.searcher = searcher
        self.direction = direction
        self.identity = identity
        # Room is left for a translation that takes more tokens than its source.
        self._longest_source = min(_LONGEST_SENTENCE, (direction.max_tokens - direction.source_overhead) // 2)
        self._longest_output = direction.max_tokens - len(direction.prefix)
        # Vocabularies cut other scripts finer, some down to single letters.
        self._expansion = 3 if direction.target.script == "Latn" else 5

    def translate(
        self, texts: Sequence[str], settings: SearchSettings = _DEFAULTS, *, seed: int = 0, **keywords: Any
    ) -> list[str]:
        """Return one translation for each text, which may be a sentence or several paragraphs.

        Here and in the other methods, `keywords` such as `beam=1` override the fields of `settings`.
        """
        return [translation.text for translation in self.translate_detailed(texts, settings, seed=seed, **keywords)]

    def translate_detailed(
        self,
        texts: Sequence[str],
        settings: SearchSettings = _DEFAULTS,
        *,
        seed: int = 0,
        first_index: int = 0,
        **keywords: Any,
    ) -> list[Translation]:
        """Translate with flags, scores and n-best lists.

        A sample depends on `seed` and on the text's place, counted from `first_index`, so a job gives the
        same samples however it is cut into calls.
        """
        plan = self.plan(texts, settings.changed(keywords), seed=seed, first_index=first_index)
        try:
            wanted = next(plan)
            while True:
                wanted = plan.send(self.searcher.search(*wanted))
        except StopIteration as end:
            translations: list[Translation] = end.value
            return translations

    def plan(
        self, texts: Sequence[str], settings: SearchSettings, *, seed: int = 0, first_index: int = 0
    ) -> Plan[list[Translation]]:
        """`translate_detailed`, with the searching left to the caller."""
        if isinstance(texts, str):
            raise InputError("Give a list of texts, such as translate([text]), not a single string.")
        texts = [unicodedata.normalize("NFC", text) for text in texts]
        unknown = [unsafe_characters(self.direction, text) for text in texts]
        language = self.direction.source.code
        layouts = [lay_out(text, language, lacking) for text, lacking in zip(texts, unknown, strict=True)]
        seeds = [_derive(seed, first_index + index) if settings.sample else 0 for index in range(len(texts))]
        translations = yield from self._translate_layouts(layouts, seeds, settings)
        for index, lacking in enumerate(unknown):
            if lacking and is_foreign(texts[index], lacking, layouts[index]):
                translations[index] = _flagged(translations[index], Flag.UNREADABLE)
        return translations

    def stream(
        self, texts: Iterable[str], settings: SearchSettings = _DEFAULTS, *, seed: int = 0, **keywords: Any
    ) -> Iterator[Translation]:
        """Translate any number of texts, in order and in bounded memory."""
        done = 0
        for batch in growing_batches(texts, len):
            yield from self.translate_detailed(batch, settings, seed=seed, first_index=done, **keywords)
            done += len(batch)

    def score(self, sources: Sequence[str], translations: Sequence[str], *, first_index: int = 0) -> list[float]:
        """Return the mean log-probability per token of each translation, given its source."""
        if len(sources) != len(translations):
            raise InputError(f"There are {len(sources):,} sources but {len(translations):,} translations.")
        encoded = encode_pairs(self.direction, sources, translations)
        for number, pair in enumerate(zip(*encoded, strict=True), first_index + 1):
            if (length := max(map(len, pair))) > self.direction.max_tokens:
                raise InputError(
                    f"Pair {number:,} has {length:,} tokens on one side, but the model scores at most "
                    f"{self.direction.max_tokens:,}; split it into sentences."
                )
        return self.searcher.score(*encoded) if sources else []

    def _translate_layouts(
        self, layouts: Sequence[Layout], seeds: Sequence[int], settings: SearchSettings
    ) -> Plan[list[Translation]]:
        if not layouts:
            return []
        distinct: dict[tuple[str, int, int], tuple[Sentence, int]] = {}
        keys: list[list[tuple[str, int, int]]] = []
        for layout, seed in zip(layouts, seeds, strict=True):
            keys.append(row := [])
            for place, part in enumerate(layout):
                if isinstance(part, Sentence):
                    own_seed = _derive(seed, place) if settings.sample else 0
                    row.append(key := (part.source, len(part.held), own_seed))
                    distinct[key] = part, own_seed
        translations = yield from self._translate_sentences(list(distinct.values()), settings)
        done = dict(zip(distinct, translations, strict=True))
        return [self._assemble(layout, [done[key] for key in row]) for layout, row in zip(layouts, keys, strict=True)]

    def _assemble(self, layout: Layout, sentences: Sequence[Translation]) -> Translation:
        if len(layout) == len(sentences) == 1:
            return sentences[0]
        candidates = []
        for rank in range(max((len(sentence.candidates) for sentence in sentences), default=1)):
            chosen = [sentence.candidates[min(rank, len(sentence.candidates) - 1)] for sentence in sentences]
            text = join(layout, (candidate.text for candidate in chosen), self.direction.target.script)
            candidates.append(Candidate(text, fmean([candidate.score for candidate in chosen] or [0.0])))
        return Translation(candidates, frozenset(flag for sentence in sentences for flag in sentence.flags))

    def _translate_sentences(
        self, sentences: Sequence[tuple[Sentence, int]], settings: SearchSettings
    ) -> Plan[list[Translation]]:
        """Search, retry the faulty once, and translate in pieces whatever cannot be done whole."""
        texts = [sentence.for_model() for sentence, _ in sentences]
        encoded = self.direction.encode_sources(texts) if texts else []
        tasks: dict[int, _Task] = {}
        pieces: dict[int, Layout] = {}
        for index, (sentence, seed) in enumerate(sentences):
            length = len(encoded[index]) - self.direction.source_overhead
            if length > self._longest_source and len(sentence.source) > 1:
                pieces[index] = in_clauses(sentence, min(self._longest_source / length, 0.75))
            else:
                limit = min(self._expansion * length + 12, self._longest_output)
                tasks[index] = _Task(sentence, texts[index], Request(encoded[index], limit, seed=seed))

        outcomes = yield from self._attempt(tasks, settings)
        outcomes |= yield from self._retry(tasks, outcomes, settings)

        translations: dict[int, Translation] = {}
        for index, (candidates, fault) in outcomes.items():
            sentence, _, request = tasks[index]
            if fault is None:
                translations[index] = Translation(candidates[: settings.n_best])
            elif sentence.held and not candidates:
                pieces[index] = between_stand_ins(sentence)
            elif fault is Flag.LIMIT and len(request.source) - self.direction.source_overhead > _LONG_SENTENCE:
                pieces[index] = in_clauses(sentence, 0.75)
            elif not candidates:
                translations[index] = Translation([Candidate(sentence.source, 0.0)], frozenset({Flag.EMPTY}))
            else:
                translations[index] = Translation(candidates, frozenset({fault}))

        pieced = yield from self._translate_layouts(list(pieces.values()), [sentences[i][1] for i in pieces], settings)
        for index, translation in zip(pieces, pieced, strict=True):
            lost_stand_ins = index in outcomes and tasks[index].sentence.held and not outcomes[index].candidates
            translations[index] = _flagged(translation, Flag.PLACEHOLDERS) if lost_stand_ins else translation
        return [translations[index] for index in range(len(sentences))]

    def _retry(
        self, tasks: dict[int, _Task], outcomes: dict[int, _Outcome], settings: SearchSettings
    ) -> Plan[dict[int, _Outcome]]:
        """Search again for each faulty sentence, in a way that suits its fault. Return what got better."""
        beam = max(settings.beam, _RETRY_BEAM)
        wider = replace(settings, beam=beam, n_best=max(beam, settings.n_best))
        groups: defaultdict[SearchSettings, dict[int, _Task]] = defaultdict(dict)
        for index, (_, fault) in outcomes.items():
            if fault is None:
                continue
            request, way = tasks[index].request, wider
            if fault is Flag.LOOP:
                way = replace(settings, no_repeat_ngram=min(settings.no_repeat_ngram or 3, 3))
            elif fault is Flag.LIMIT:
                request = request._replace(max_tokens=min(3 * request.max_tokens, self._longest_output))
                way = replace(settings, no_repeat_ngram=settings.no_repeat_ngram or 12)
            elif fault in (Flag.EMPTY, Flag.SHORT):
                length = len(request.source) - self.direction.source_overhead
                request = request._replace(min_tokens=max(length // 3, 1))
            groups[way][index] = tasks[index]._replace(request=request._replace(seed=_derive(request.seed, 0)))
        again: dict[int, _Outcome] = {}
        for way, group in groups.items():
            again |= yield from self._attempt(group, way)
        return {
            index: outcome
            for index, outcome in again.items()
            if outcome.fault is None or (outcome.candidates and not outcomes[index].candidates)
        }

    def _attempt(self, tasks: dict[int, _Task], settings: SearchSettings) -> Plan[dict[int, _Outcome]]:
        if not tasks:
            return {}
        found = yield [task.request for task in tasks.values()], settings
        decoded = iter(self.direction.decode([hypothesis.tokens for row in found for hypothesis in row]))
        outcomes = {}
        for (index, task), hypotheses in zip(tasks.items(), found, strict=True):
            sound, faulty = [], []
            for tokens, score, hit_limit in hypotheses:
                output = next(decoded)
                fault = find_fault(task.text, output, tokens, hit_limit)
                text = None if fault is Flag.EMPTY else task.sentence.restored(output)
                if text is None:
                    faulty.append(_Outcome([], fault or Flag.PLACEHOLDERS))
                elif fault:
                    faulty.append(_Outcome([Candidate(text, score)], fault))
                else:
                    sound.append(Candidate(text, score))
            least_bad = max(faulty, key=lambda outcome: len(outcome.candidates), default=_Outcome([], Flag.EMPTY))
            outcomes[index] = _Outcome(sound, None) if sound else least_bad
        return outcomes


def _flagged(translation: Translation, flag: Flag) -> Translation:
    return translation._replace(flags=translation.flags | {flag})


def _derive(seed: int, place: int) -> int:
    return xxhash.xxh3_64_intdigest(f"{seed} {place}".encode()) >> 1
