"""`tilmach score`: files of translations against files of references."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tilmach.base.errors import CorpusError, InputError
from tilmach.metrics.names import METRICS
from tilmach.metrics.scores import RESAMPLES, SEED, Score, score_texts
from tilmach.metrics.statistics import p_value
from tilmach.text.languages import parse_language
from tilmach.text.lines import lines_of, read_lines

Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class SystemScores:
    name: str
    scores: dict[str, Score]
    p_values: dict[str, float]  # against the first system, for which it is empty


@dataclass(frozen=True)
class ScoreSummary:
    systems: list[SystemScores]
    segments: int

    @property
    def signatures(self) -> dict[str, str]:
        return {metric: score.signature for metric, score in self.systems[0].scores.items()}

    def to_json(self) -> dict[str, object]:
        systems = [
            {
                "name": system.name,
                **{metric: score.value for metric, score in system.scores.items()},
                "interval": {metric: list(score.interval) for metric, score in system.scores.items()},
                **({"p_value": system.p_values} if system.p_values else {}),
            }
            for system in self.systems
        ]
        bootstrap = {"resamples": RESAMPLES, "seed": SEED}
        return {
            "systems": systems,
            "segments": self.segments,
            "signatures": self.signatures,
            "bootstrap": bootstrap,
        }


def score(
    hypotheses: Paths, *, ref: Paths, to: str, encoding: str = "utf-8", metrics: Sequence[str] = METRICS
) -> ScoreSummary:
    """Score each system, and test every later one against the first. The name `-` is standard input."""
    language = parse_language(to)
    system_names, reference_names = _names(hypotheses), _names(ref)
    if not system_names or not reference_names:
        raise InputError("There is nothing to score; name at least one file of translations and one `ref`.")
    texts = {name: _read(name, encoding) for name in dict.fromkeys(reference_names + system_names)}
    # Blank lines at the very end of some files shift nothing.
    shortest = min(map(len, texts.values()))
    if shortest and not any(line.strip() for lines in texts.values() for line in lines[shortest:]):
        texts = {name: lines[:shortest] for name, lines in texts.items()}
    segments = len(texts[reference_names[0]])
    for name, lines in texts.items():
        if len(lines) != segments:
            raise CorpusError(
                f"{name} has {len(lines):,} lines but {reference_names[0]} has {segments:,}; "
                "scoring needs one line for each sentence in every file."
            )
        if name in reference_names and not any(map(str.strip, lines)):
            raise CorpusError(f"{name} is empty; name a file of reference translations.")

    systems: list[SystemScores] = []
    for name in system_names:
        scores = score_texts(texts[name], [texts[reference] for reference in reference_names], language, metrics)
        baseline = systems[0].scores if systems else {}
        systems.append(SystemScores(name, scores, {key: p_value(baseline[key], scores[key]) for key in baseline}))
    return ScoreSummary(systems, segments)


def _names(paths: Paths) -> list[str]:
    return [str(paths)] if isinstance(paths, str | Path) else list(map(str, paths))


def _read(name: str, encoding: str) -> list[str]:
    if name == "-":
        return list(lines_of(sys.stdin.buffer, "standard input", encoding))
    return list(read_lines(Path(name), encoding))
