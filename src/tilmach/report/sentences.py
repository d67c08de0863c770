"""Two systems' translations of one test set: scores by length, and the sentences that changed most."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import regex

from tilmach.corpus.gaps import without_gaps
from tilmach.metrics.scores import Score, score_texts
from tilmach.metrics.verdicts import References
from tilmach.report.page import Block
from tilmach.report.plots import Plot, Point, Series
from tilmach.report.tables import Cell, NumberCell, Table, TextCell, TextRun
from tilmach.text.languages import Language, Languages, fold_case
from tilmach.text.sentences import GRAPHEME

_EXAMPLES = 8
_MOST_GROUPS, _LEAST_IN_GROUP = 5, 15
_UNSPACED = r"[\p{Line_Break=SA}\p{Line_Break=ID}\p{Line_Break=CJ}\p{Tibetan}]"
# Whole words, since a mark inside one would break Arabic's joining and Indic conjuncts.
_TOKEN = regex.compile(rf"(?:(?!{_UNSPACED})(?=\w)\X)+|{GRAPHEME}")


class System(NamedTuple):
    name: str
    lines: list[str]
    scores: dict[str, Score]

    @property
    def sentence_chrf(self) -> np.ndarray:
        return np.array(self.scores["chrf"].by_sentence)


@dataclass(frozen=True)
class Contrast:
    languages: Languages
    sources: list[str]
    references: list[str]
    before: System
    after: System
    line_numbers: Sequence[int] = range(1, 1 << 62)
    """Of the sentences in their files."""

    @classmethod
    def read(
        cls,
        languages: Languages,
        source: Path,
        reference: Path,
        systems: dict[str, Path],
        metrics: Sequence[str] = ("bleu", "chrf"),
    ) -> "Contrast | None":
        """None if a file is gone, or the files no longer line up."""
        try:
            texts = [
                file.read_text("utf-8").removesuffix("\n").split("\n")
                for file in (source, reference, *systems.values())
            ]
        except (OSError, UnicodeError):
            return None
        if len(set(map(len, texts))) > 1:
            return None
        columns: tuple[Sequence[Any], ...] = *texts, range(1, len(texts[0]) + 1)
        sources, references, *outputs, numbers = (without_gaps(each, zip(*texts, strict=True)) for each in columns)
        if not sources:
            return None
        before, after = (
            System(name, lines, score_texts(lines, [references], languages[1], metrics))
            for name, lines in zip(systems, outputs, strict=True)
        )
        return cls(languages, sources, references, before, after, numbers)

    @cached_property
    def checks(self) -> References:
        return References([self.references], self.languages[1])

    def typical(self) -> list[Block]:
        """The middle sentence of each of several equal bands, from the best translated to the worst."""
        chrf, (source, target) = self.after.sentence_chrf, self.languages
        bands = np.array_split(np.argsort(-chrf, kind="stable"), min(_EXAMPLES, len(chrf)))
        rows: list[list[Cell]] = [
            [
                self.line_numbers[n],
                TextCell(self.sources[n], source.tag),
                *(TextCell(lines[n], target.tag) for lines in (self.references, self.after.lines)),
                float(chrf[n]),
            ]
            for n in (int(band[len(band) // 2]) for band in bands)
        ]
        note = "Evenly spaced from the best translated to the worst, so each stands for an equal share of the test set."
        return [Table("Typical sentences", ["Line", "Source", "Reference", "Translation", "chrF++"], rows, note)]

    def by_length(self) -> list[Block]:
        unspaced = sum(bool(regex.search(_UNSPACED, text)) for text in self.sources) > len(self.sources) / 2
        lengths = np.array([len(text if unspaced else text.split()) for text in self.sources])
        groups = _groups(lengths)
        if len(groups) < 2:
            return []
        systems, unit = (self.before, self.after), "Characters" if unspaced else "Words"
        rows: list[list[Cell]] = []
        points: tuple[list[Point], list[Point]] = [], []
        for group in groups:
            low, high = lengths[group].min(), lengths[group].max()
            chrf, bleu = ([system.scores[metric].part(group) for system in systems] for metric in ("chrf", "bleu"))
            figures = [NumberCell(score.value, interval=score.interval) for score in chrf] + [s.value for s in bleu]
            rows.append([f"{low}–{high}" if low < high else str(low), len(group), *figures])
            for line, score in zip(points, chrf, strict=True):
                line.append(Point(float(np.median(lengths[group])), score.value, score.interval))
        curves = [Series(system.name, line) for system, line in zip(systems, points, strict=True)]
        header = [unit, "Sentences", *(f"{title}, {each.name}" for title in ("chrF++", "BLEU") for each in systems)]
        return [Plot("chrF++ by length", f"{unit} in the source sentence", curves), Table("By length", header, rows)]

    def examples(self) -> list[Block]:
        if not (gains := self.after.sentence_chrf - self.before.sentence_chrf).any():
            return [f"“{self.after.name}” and “{self.before.name}” have the same chrF++ on every sentence."]
        blocks: list[Block] = [
            f"By chrF++, “{self.after.name}” beats “{self.before.name}” on {np.sum(gains > 0):,} of {len(gains):,} "
            f"sentences, and loses on {np.sum(gains < 0):,}. Marked words differ between the two; "
            "those in green and underlined are also in the reference. These are the extremes, not typical cases, "
            "and a translation can be right without matching the reference."
        ]
        header = ["Line", "Source", "Reference", self.before.name, self.after.name, "Change in chrF++"]
        for title, sign in (("Most improved", 1), ("Most harmed", -1)):
            lines = [int(n) for n in np.argsort(-sign * gains, kind="stable")[:_EXAMPLES] if sign * gains[n] > 0]
            rows = [[self.line_numbers[n], *self._texts(n), NumberCell(float(gains[n]), "{:+z.1f}")] for n in lines]
            blocks += [Table(title, header, rows)] if rows else []
        return blocks

    def _texts(self, line: int) -> list[Cell]:
        (source, target), reference = self.languages, self.references[line]
        marked = mark_differences(self.before.lines[line], self.after.lines[line], reference, target)
        return [TextCell(self.sources[line], source.tag), TextCell(reference, target.tag), *marked]


def mark_differences(first: str, second: str, reference: str, language: Language) -> list[TextCell]:
    """Both texts. Words that only one has in that place are marked, as `good` if the reference has them."""
    expected = set(_TOKEN.findall(fold_case(reference, language)))
    tokens = _TOKEN.findall(first), _TOKEN.findall(second)
    # Spaces would be the commonest match, and pull unrelated stretches together.
    places = [[n for n, token in enumerate(each) if not token.isspace()] for each in tokens]
    words = [[each[n] for n in own] for each, own in zip(tokens, places, strict=True)]
    shared = SequenceMatcher(None, words[0], words[1], autojunk=False).get_matching_blocks()
    texts = []
    for side, (each, own) in enumerate(zip(tokens, places, strict=True)):
        changed = set(own) - {own[block[side] + n] for block in shared for n in range(block.size)}
        marks = {n: "good" if fold_case(each[n], language) in expected else "other" for n in changed}
        runs = [TextRun(token, marks.get(n, "")) for n, token in enumerate(each)]
        texts.append(TextCell((first, second)[side], language.tag, runs))
    return texts


def _groups(lengths: np.ndarray) -> list[list[int]]:
    """Sentences in groups of about equal size, shortest first. Equal lengths stay together."""
    wanted = max(_LEAST_IN_GROUP, len(lengths) // _MOST_GROUPS)
    groups: list[list[int]] = [[]]
    for length in np.unique(lengths):
        if len(groups[-1]) >= wanted and np.sum(lengths >= length) >= _LEAST_IN_GROUP:
            groups.append([])
        groups[-1] += np.flatnonzero(lengths == length).tolist()
    return groups
