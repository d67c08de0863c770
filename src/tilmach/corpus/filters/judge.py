"""The filters, in the order in which their reasons take precedence."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from tilmach.corpus.characters import LETTER_WIDTH
from tilmach.corpus.corpus import Pair
from tilmach.corpus.filters.content import lookalike_words, numbers_conflict, placeholder_mismatch
from tilmach.corpus.filters.measures import Flags
from tilmach.corpus.filters.sides import Column, Fit, Side, label_name, read_column
from tilmach.corpus.ledger import SWAPPED, Lookalike, Verdict
from tilmach.corpus.settings import CleaningSettings
from tilmach.errors import CorpusError
from tilmach.text.languages import Language

# Added to both lengths, since the lengths of short labels say little: "OK" may be "Подтвердить".
_LENGTH_ALLOWANCE = 12 * LETTER_WIDTH
EXTRA_REPEATS = 3
_PAIRS_FOR_STATISTICS = 100
_SCRIPTS_OF_OTHER_SCALES = {
    "Hans", "Hant", "Hani", "Jpan", "Kore", "Hang", "Thai", "Mymr", "Arab",
    "Deva", "Beng", "Guru", "Gujr", "Orya", "Taml", "Telu", "Knda", "Mlym", "Sinh",
}  # fmt: skip


Finding = tuple[str, Flags, Callable[[int], str]]
"""A reason, the pairs that it fits, and its detail for one of them."""


class Judge:
    """Judges chunks of pairs, from any thread, after a look at a sample of the corpus."""

    def __init__(
        self,
        source: Language,
        target: Language,
        settings: CleaningSettings,
        sample: Sequence[Pair],
        synthetic: bool = False,
    ) -> None:
        self._settings = settings
        self._sides = Side(source, target, settings), Side(target, source, settings)
        self._one_language = source.code == target.code
        self._any_scale = bool({source.script, target.script} & _SCRIPTS_OF_OTHER_SCALES)
        columns = _read_columns(sample)
        self._refuse_swapped_files(sample, *self._orientation(*columns)[1:], is_sample=True)
        self.notes = [note for side, column in zip(self._sides, columns, strict=True) for note in side.adapt(column)]
        self._usual_ratio = 1.0
        if len(sample) >= _PAIRS_FOR_STATISTICS:
            # Languages differ in length beyond what their scripts explain.
            self._usual_ratio = float(np.median(_ratios(*columns)).clip(0.5, 2))
            self.notes += _alignment_notes(*columns, synthetic)

    def judge(self, pairs: Sequence[Pair]) -> tuple[dict[int, Verdict], dict[int, Lookalike]]:
        """The pairs to drop and the pairs with look-alike letters, by index."""
        source, target = _read_columns(pairs)
        verdicts = first_verdicts(self._findings(pairs, source, target))
        lookalikes = {
            i: Lookalike(pairs[i].file, pairs[i].line, words)
            for i in _indices(source.measures.mixed_letters + target.measures.mixed_letters > 0)
            if (words := lookalike_words(f"{source.prose[i]} {target.prose[i]}"))
        }
        return verdicts, lookalikes

    def _findings(self, pairs: Sequence[Pair], source: Column, target: Column) -> Iterator[Finding]:
        settings, first, second = self._settings, source.measures, target.measures
        for column, other in (source, second), (target, first):
            blank = (column.measures.content == 0) & (other.words >= 2) & ~_has_spans(column)
            yield "empty side", blank, lambda i: "only punctuation or invisible characters"

        longest = np.maximum(*(np.fromiter(map(len, column.texts), np.int64) for column in (source, target)))
        yield "too long", longest > settings.max_characters, lambda i: f"{longest[i]:,} characters"

        # Between varieties of one language, a sentence may rightly stay as it is.
        if settings.drop_copies and not self._one_language:
            yield "copy", (first.content == second.content) & (first.is_prose | second.is_prose), lambda i: ""

        fits, swapped, straight = self._orientation(source, target)
        self._refuse_swapped_files(pairs, swapped, straight, is_sample=False)
        yield SWAPPED, swapped, lambda i: ""
        for name, fit, column in zip(("source", "target"), fits, (source, target), strict=True):
            yield from misfits(name, fit, column)

        if settings.check_repetition:
            excess = abs(first.repeats - second.repeats)
            yield "repetition", excess >= EXTRA_REPEATS, lambda i: ""

        ratios = _ratios(source, target) / self._usual_ratio
        ratios = np.maximum(ratios, 1 / ratios)
        yield "length ratio", ratios > settings.max_length_ratio, lambda i: f"{ratios[i]:.2f}"

        if settings.check_placeholders:
            differ = _has_spans(source) | _has_spans(target)
            mismatches = {
                i: placeholder_mismatch(
                    source.texts[i], source.spans.get(i, []), target.texts[i], target.spans.get(i, [])
                )
                for i in _indices(differ)
            }
            differ[differ] = list(map(bool, mismatches.values()))
            yield "placeholders differ", differ, mismatches.__getitem__

        if settings.check_numbers:
            conflict = (first.digits > 0) & (second.digits > 0)
            conflict[conflict] = [
                numbers_conflict(source.prose[i], target.prose[i], any_scale=self._any_scale)
                for i in _indices(conflict)
            ]
            yield "numbers differ", conflict, lambda i: ""

    def _orientation(self, source: Column, target: Column) -> tuple[list[Fit], Flags, Flags]:
        """How each side fits its language; the pairs that are clearly swapped; those that clearly are not."""
        straight = [self._sides[0].fit(source), self._sides[1].fit(target)]
        crossed = [self._sides[0].fit(target), self._sides[1].fit(source)]
        return straight, _only_as(crossed, straight), _only_as(straight, crossed)

    def _refuse_swapped_files(self, pairs: Sequence[Pair], swapped: Flags, straight: Flags, *, is_sample: bool) -> None:
        """Dropping the clear cases would keep a swapped file's short pairs, and teach the wrong direction."""
        end = 0
        for file, rows in groupby(pair.file for pair in pairs) if swapped.any() else ():
            start, end = end, end + len(list(rows))
            count = swapped[start:end].sum()
            # A file is judged by its first rows, of which a later chunk may hold too few.
            judged_here = is_sample or (start > 0 and count >= 3)
            if judged_here and count > max(straight[start:end].sum(), 0.05 * (end - start)):
                line = pairs[start + int(swapped[start:end].argmax())].line
                first, second = (side.language.name for side in self._sides)
                raise CorpusError(
                    f"The columns of {file} look swapped (line {line} has {second} where {first} should be, "
                    "and the reverse); exchange `source` and `target`, or correct the header or file names."
                )


def first_verdicts(findings: Iterable[Finding]) -> dict[int, Verdict]:
    """Each failing pair's first reason, by index."""
    verdicts: dict[int, Verdict] = {}
    for reason, failed, detail in findings:
        for i in _indices(failed):
            if i not in verdicts:
                verdicts[i] = Verdict(reason, detail(i))
    return verdicts


def misfits(name: str, fit: Fit, column: Column) -> Iterator[Finding]:
    yield "wrong script", fit.wrong_script, lambda i: f"the {name}"
    yield (
        "wrong language",
        fit.wrong_language,
        lambda i: f"the {name} looks like {label_name(column.scores[i].argmax())}",
    )


def _alignment_notes(source: Column, target: Column, synthetic: bool) -> Iterator[str]:
    lengths = np.log1p([source.measures.width, target.measures.width])
    # Translations correlate at about 0.9, unless all sentences are about as long as each other.
    if lengths.std(1).min() > 0.2 and (correlation := np.corrcoef(lengths)[0, 1]) < 0.5:
        cause = (
            "the model that back-translated them is probably poor; train it for longer"
            if synthetic
            else "many pairs may be misaligned; look for a missing line, or try the semantic filter"
        )
        yield f"The lengths of the two sides hardly go together (correlation {correlation:.2f}), so {cause}."


def _only_as(right: list[Fit], wrong: list[Fit]) -> Flags:
    return right[0].plausible & right[1].plausible & (wrong[0].wrong | wrong[1].wrong)


def _read_columns(pairs: Sequence[Pair]) -> tuple[Column, Column]:
    return read_column([pair.source for pair in pairs]), read_column([pair.target for pair in pairs])


def _ratios(source: Column, target: Column) -> NDArray[np.float64]:
    return (target.measures.width + _LENGTH_ALLOWANCE) / (source.measures.width + _LENGTH_ALLOWANCE)


def _has_spans(column: Column) -> Flags:
    return np.isin(np.arange(len(column.texts)), list(column.spans))


def _indices(flags: Flags) -> list[int]:
    return list(np.flatnonzero(flags).tolist())
