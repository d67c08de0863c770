"""The search, with a check of every output, and for each fault a second try that suits it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tilmach.search.settings import Hypothesis, Request, SearchSettings, Wanted
from tilmach.text.numbers import changed_numbers
from tilmach.tokenizer.direction import Direction
from tilmach.translation.alphabet import with_own_signs
from tilmach.translation.capitals import Capitals
from tilmach.translation.faults import (
    Flag,
    ends_as_its_source,
    final_punctuation,
    find_fault,
    is_far_shorter,
    length_of,
)
from tilmach.translation.language_check import LanguageCheck
from tilmach.translation.layout import Layout, Sentence, between_stand_ins, derive_seed, in_clauses
from tilmach.translation.protection import STAND_IN
from tilmach.translation.results import Candidate, Plan, Translation, translate_layouts
from tilmach.translation.spans import has_dangling_sign

_RETRY_BEAM = 4
# Models are trained on sentences, and fall apart on inputs far longer even if their positions allow it.
_LONGEST_SENTENCE = 200
# Lengths in tokens. From the first, a sentence has clauses that a model can leave out. From the second, models
# begin to stop wherever they are: t5-small does so after about 113 tokens of output.
_LONG, _VERY_LONG = 24, 64
_VERY_LONG_OUTPUT = 90
# Below these shares of its source's length, a long or very long sentence's translation is compared with its clauses'.
_DOUBTFUL_SHARE, _DOUBTFUL_SHARE_IF_VERY_LONG = 0.7, 0.95
_MENDED_BY_SPLITTING = (Flag.LIMIT, Flag.SHORT, Flag.UNFINISHED, Flag.NUMBERS, Flag.PLACEHOLDERS, Flag.TAGS)


class Steered(NamedTuple):
    """The sentence that the model is shown, and the terms that its search is steered towards."""

    shown: Sentence
    terms: tuple[Wanted, ...] = ()
    bonus: float = 0.0


class _Task(NamedTuple):
    sentence: Sentence
    text: str
    """What the model reads."""
    length: int
    """Its own tokens."""
    request: Request


class _Outcome(NamedTuple):
    candidates: list[Candidate]
    """The sound hypotheses or, if there is a fault, the best one that can be used at all."""
    fault: Flag | None
    tokens: int = 0
    """How many the best has."""


class CheckedSearch:
    def __init__(self, direction: Direction, capitals: Capitals, language: LanguageCheck) -> None:
        self._direction, self._capitals, self._language = direction, capitals, language
        # Room is left for a translation that takes more tokens than its source.
        self._longest_source = min(_LONGEST_SENTENCE, (direction.max_tokens - direction.source_overhead) // 2)
        self._longest_output = direction.max_tokens - len(direction.prefix)
        # Vocabularies cut other scripts finer, some down to single letters.
        self._expansion = 3 if direction.target.script == "Latn" else 5

    def translate(
        self, settings: SearchSettings, sentences: Sequence[Sentence], steer: Callable[[Sentence], Steered] = Steered
    ) -> Plan[list[Translation]]:
        """Search, retry the faulty once, and translate in another form whatever cannot be done as it is."""
        steered = list(map(steer, sentences))
        texts = [each.shown.for_model() for each in steered]
        tasks: dict[int, _Task] = {}
        other_forms: dict[int, Layout] = {}
        for index, tokens in enumerate(self._direction.encode_sources(texts)):
            sentence, length = sentences[index], len(tokens) - self._direction.source_overhead
            if length > self._longest_source and len(sentence.source) > 1:
                other_forms[index] = in_clauses(sentence, min(self._longest_source / length, 0.75))
            else:
                limit = min(self._expansion * length + 12, self._longest_output)
                request = Request(tokens, limit, 0, sentence.seed, steered[index].terms, steered[index].bonus)
                tasks[index] = _Task(sentence, texts[index], length, request)

        outcomes = yield from self._attempt(tasks, settings)
        outcomes |= yield from self._retry(tasks, outcomes, settings)
        other_forms |= {i: form for i, outcome in outcomes.items() if (form := self._other_form(tasks[i], outcome))}
        stage = partial(self.translate, settings, steer=steer)
        found = yield from translate_layouts(list(other_forms.values()), stage, self._direction.target.script)
        others = dict(zip(other_forms, found, strict=True))

        translations = [
            self._choose(tasks[index], outcomes[index], others.get(index)) if index in tasks else others[index]
            for index in range(len(sentences))
        ]
        for index, (sentence, translation) in enumerate(zip(sentences, translations, strict=True)):
            if sentence.is_clause:
                translation = translation.changed(partial(self._as_clause, sentence.source))
            translations[index] = translation._replace(candidates=translation.candidates[: settings.n_best])
        return translations

    def _other_form(self, task: _Task, outcome: _Outcome) -> Layout | None:
        sentence = task.sentence
        if not outcome.candidates and sentence.identifiers:
            return [sentence.holding_identifiers()]
        if self._is_split(task, outcome):
            return in_clauses(sentence, 0.75)
        return between_stand_ins(sentence) if sentence.held and not outcome.candidates else None

    def _is_split(self, task: _Task, outcome: _Outcome) -> bool:
        if task.length < (_LONG if outcome.candidates else _VERY_LONG):
            return False
        if outcome.fault:
            return outcome.fault in _MENDED_BY_SPLITTING
        source, text = task.sentence.source, outcome.candidates[0].text
        if task.length < _VERY_LONG and outcome.tokens < _VERY_LONG_OUTPUT:
            return length_of(text) < _DOUBTFUL_SHARE * length_of(source)
        return not self._ends(source, text) or length_of(text) < _DOUBTFUL_SHARE_IF_VERY_LONG * length_of(source)

    def _choose(self, task: _Task, outcome: _Outcome, other: Translation | None) -> Translation:
        """Choose between a sentence's own translation and that of its other form."""
        (candidates, fault, _), sentence = outcome, task.sentence
        if not candidates:
            if other is None:
                return Translation([Candidate(sentence.source, 0.0)], frozenset({Flag.EMPTY}))
            return other if sentence.identifiers or self._is_split(task, outcome) else other.flagged(Flag.PLACEHOLDERS)
        whole = Translation(candidates, frozenset(filter(None, [fault])))
        if other is None:
            return whole
        gain = length_of(other.text) / length_of(whole.text)
        if fault is Flag.UNFINISHED:
            # The whole may have run on, and is then no measure of length.
            is_full = gain > 0.9 or length_of(other.text) > length_of(sentence.source)
            if self._ends(sentence.source, other.text) and is_full:
                return other
            # Neither has the full stop. A language that we know nothing of may well do without.
            best = other if gain > 1.1 else Translation(candidates)
            is_short = length_of(best.text) < _DOUBTFUL_SHARE * length_of(sentence.source)
            return best.flagged(fault) if self._language.knows_target or is_short else best
        if fault:  # Clauses can be too short to be judged on their own.
            is_mended = not other.flags and not is_far_shorter(other.text, sentence.source)
            return other if fault is Flag.LIMIT or is_mended else whole
        # Clauses lack each other's context, so they must bring something that the whole left out.
        least_gain = 1.15 if self._ends(sentence.source, whole.text) else 1.02
        return other if gain > least_gain and Flag.LOOP not in other.flags else whole

    def _ends(self, source: str, output: str) -> bool | None:
        return ends_as_its_source(source, output, self._direction.target.script)

    def _as_clause(self, source: str, translation: str) -> str:
        """Take back the capital and the full stop with which a model makes a sentence of a clause."""
        ending, own = final_punctuation(source), final_punctuation(translation)
        if own == "." and self._ends(source, "") is None and (not ending or ending in ",;:"):
            translation = translation.removesuffix(own) + ending
        elif not own and ending in (",", ";", ":") and self._direction.target.script == self._direction.source.script:
            translation += ending
        return self._capitals.continuing(source, translation)

    def _retry(
        self, tasks: dict[int, _Task], outcomes: dict[int, _Outcome], settings: SearchSettings
    ) -> Plan[dict[int, _Outcome]]:
        """Search again for each faulty sentence, in a way that suits its fault. Return what got better."""
        beam = max(settings.beam, _RETRY_BEAM)
        wider = replace(settings, beam=beam, n_best=max(beam, settings.n_best))
        groups: defaultdict[SearchSettings, dict[int, _Task]] = defaultdict(dict)
        for index, outcome in outcomes.items():
            (candidates, fault, _), task, way = outcome, tasks[index], wider
            # These are better served by another form of the sentence than by another search.
            if fault in (None, Flag.UNFINISHED) or (task.sentence.identifiers and not candidates):
                continue
            if fault is Flag.NUMBERS and settings.beam == 1 and self._is_split(task, outcome):
                continue  # Its clauses cost half of a beam search.
            request = task.request._replace(seed=derive_seed(task.request.seed, 0))
            if fault is Flag.UNTRANSLATED and settings.beam > 1:
                way = replace(settings, beam=1, n_best=1)  # Beam search favours copies (Ott et al., 2018).
            elif fault is Flag.LOOP:
                way = replace(settings, no_repeat_ngram=min(settings.no_repeat_ngram or 3, 3))
            elif fault is Flag.LIMIT:
                request = request._replace(max_tokens=min(3 * request.max_tokens, self._longest_output))
                way = replace(settings, no_repeat_ngram=settings.no_repeat_ngram or 12)
            elif fault in (Flag.EMPTY, Flag.SHORT):
                request = request._replace(min_tokens=max(task.length // 3, 1))
            groups[way][index] = task._replace(request=request)
        again: dict[int, _Outcome] = {}
        for way, group in groups.items():
            again |= yield from self._attempt(group, way)
        return {
            index: outcome
            for index, outcome in again.items()
            if outcome.fault is None or (outcome.candidates and _is_worse(outcomes[index], outcome))
        }

    def _attempt(self, tasks: dict[int, _Task], settings: SearchSettings) -> Plan[dict[int, _Outcome]]:
        if not tasks:
            return {}
        found = yield [task.request for task in tasks.values()], settings
        flat = [(index, hypothesis) for index, row in zip(tasks, found, strict=True) for hypothesis in row]
        decoded = self._direction.decode([hypothesis.tokens for _, hypothesis in flat])
        outputs = [with_own_signs(output, tasks[index].text) for (index, _), output in zip(flat, decoded, strict=True)]
        sources = [_prose(tasks[index].text, tasks[index].sentence) for index, _ in flat]
        prose = [_prose(output, tasks[index].sentence) for (index, _), output in zip(flat, outputs, strict=True)]
        judged: defaultdict[int, list[_Outcome]] = defaultdict(list)
        languages = self._direction.source, self._direction.target
        for place, wrong_language in enumerate(self._language.faults(sources, prose)):
            index, hypothesis = flat[place]
            outcome = self._judge(tasks[index], hypothesis, outputs[place])
            if not outcome.fault and (wrong_language or changed_numbers(sources[place], prose[place], *languages)):
                outcome = outcome._replace(fault=wrong_language or Flag.NUMBERS)
            sentence = tasks[index].sentence
            if not outcome.fault and has_dangling_sign(sentence.source, sentence.spans, outcome.candidates[0].text):
                outcome = outcome._replace(fault=Flag.TAGS)
            judged[index].append(outcome)
        return {index: _best(judged[index]) for index in tasks}

    def _judge(self, task: _Task, hypothesis: Hypothesis, output: str) -> _Outcome:
        tokens, score, hit_limit = hypothesis
        fault = find_fault(task.text, output, tokens, hit_limit)
        if not fault and task.length >= _LONG and self._ends(task.text, output) is False:
            fault = Flag.UNFINISHED
        text = None if fault is Flag.EMPTY else task.sentence.restored(output, self._direction.target.code)
        if text is None or not _keeps(task.sentence.identifiers, text):
            return _Outcome([], fault or Flag.PLACEHOLDERS)
        return _Outcome([Candidate(text, score)], fault, len(tokens))


def _best(outcomes: Sequence[_Outcome]) -> _Outcome:
    if sound := [outcome for outcome in outcomes if outcome.fault is None]:
        return sound[0]._replace(candidates=[outcome.candidates[0] for outcome in sound])
    return max(outcomes, key=lambda outcome: len(outcome.candidates), default=_Outcome([], Flag.EMPTY))


def _is_worse(first: _Outcome, second: _Outcome) -> bool:
    """Whether the first has no text, or one that is wrecked where the second's has a flaw."""
    wrecked = Flag.LOOP, Flag.LIMIT, Flag.SHORT
    return not first.candidates or (first.fault in wrecked and second.fault not in wrecked)


def _prose(text: str, sentence: Sentence) -> str:
    """Leave out what is the same in every language."""
    for identifier in sentence.identifiers:
        text = text.replace(identifier, " ")
    return STAND_IN.sub(" ", text) if sentence.held else text


def _keeps(identifiers: Sequence[str], text: str) -> bool:
    """Whether each is there as it was, and has not become part of a longer one."""
    return all(
        len(re.findall(rf"(?<![A-Za-z0-9_]){re.escape(identifier)}(?![A-Za-z0-9_]|[./][A-Za-z0-9])", text)) >= count
        for identifier, count in Counter(identifiers).items()
    )
