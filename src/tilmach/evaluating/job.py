"""Translating the test sets with one model after another, and comparing each with the first."""

import copy
import gc
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilmach.base.errors import InputError
from tilmach.base.files import write_json
from tilmach.base.owned_folder import OwnedFolder
from tilmach.base.progress import log
from tilmach.base.settings import read
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.corpus.cleaning import read_held_out
from tilmach.corpus.corpus import Corpus, Pair
from tilmach.corpus.gaps import with_gaps, without_gaps
from tilmach.corpus.ledger import Discarded, Ledger
from tilmach.corpus.reading import open_corpus
from tilmach.corpus.settings import CleaningSettings
from tilmach.evaluating.settings import EvaluateSettings
from tilmach.evaluating.verdict import verdict_on
from tilmach.formats.lines import write_lines
from tilmach.formats.memory import Sources, sources_of
from tilmach.metrics.names import COPY, METRICS
from tilmach.metrics.scores import load_scorers
from tilmach.metrics.scoring import SystemScores, compare_systems
from tilmach.metrics.verdicts import References
from tilmach.report import REPORT
from tilmach.report.evaluation import Evaluated, evaluation_page
from tilmach.text.lines import tidy
from tilmach.training.datasets import check_real
from tilmach.training.exposure import exposure_note
from tilmach.translation.alphabet import normalised_pairs
from tilmach.translation.memory import Memory
from tilmach.translation.models import Model, model_languages, translator_of
from tilmach.translation.translator import Translator


@dataclass(frozen=True)
class EvaluationSummary:
    tests: list[Evaluated]

    @property
    def systems(self) -> list[SystemScores]:
        """On the first test set: the models in their order, and then the copied source."""
        return self.tests[0].scores.systems

    def to_json(self) -> dict[str, object]:
        """The first test set's keys stand at the top too."""
        tests = [{"name": test.name, "verdict": test.verdict, **test.scores.to_json()} for test in self.tests]
        return tests[0] | {"tests": tests}


def evaluate(
    models: Model | Sequence[Model] | Mapping[str, Model],
    *,
    test: Sources,
    source: str | None = None,
    target: str | None = None,
    output: str | Path | None = None,
    **settings: Any,
) -> EvaluationSummary:
    """Score each model on each test set, and test every later one against the first. No glossary or memory is used.

    A mapping gives the models names. The folder `output` gets the report and the translations.
    """
    chosen, named = read(EvaluateSettings, settings), _named(models)
    if not named or not (specs := sources_of(test)):
        raise InputError("There is nothing to evaluate; name at least one model and one `test` set.")
    metrics = [*METRICS, *chosen.metrics]
    load_scorers(metrics)
    runs = {name: RunFolder(m) for name, m in named.items() if not isinstance(m, Translator) and RunFolder(m).exists()}
    # Runs and translators know their languages, and so supply those of any checkpoint beside them.
    found = []
    for name in sorted(named, key=lambda name: name not in runs and not isinstance(named[name], Translator)):
        found.append(model_languages(named[name], source, target))
        source, target = found[0][0].given, found[0][1].given
    languages = found[0]
    tests = [TranslatedTest(open_corpus([spec], *languages, chosen.encoding, chosen.columns)) for spec in specs]

    folder = OwnedFolder(Path(output, "evaluation.json"), "evaluation") if output else None
    with folder.held() if folder else nullcontext():
        for name, model in named.items():
            translator = translator_of(model, source, target, chosen)
            log.info("Translating with %s%s.", name, ", without its glossary" if translator.glossary else "")
            for each in tests:
                each.translate(name, runs.get(name), translator, chosen.beam)
            del translator
            gc.collect()  # The next model needs this one's memory.
        summary = EvaluationSummary([each.scored(metrics) for each in tests])
        if folder:
            write_json(folder.record, summary.to_json())
            for old in folder.path.glob("test-*.txt"):
                old.unlink()
            for number, each in enumerate(tests, 1):
                each.write(folder.path / f"test-{number}")
            evaluation_page(summary.tests, languages).write(folder.path / REPORT)
    return summary


def _named(models: Model | Sequence[Model] | Mapping[str, Model]) -> dict[str, Model]:
    if isinstance(models, Mapping):
        return dict(models)
    named: dict[str, Model] = {}
    for number, model in enumerate([models] if isinstance(models, Model) else models, 1):
        name = "translator" if isinstance(model, Translator) else str(model)
        named[f"{name} ({number})" if name in named else name] = model
    return named


class TranslatedTest:
    """Read as `train` reads a given one, so that both give a run the same scores."""

    def __init__(self, corpus: Corpus) -> None:
        check_real(corpus)
        self._corpus, ledger = corpus, Ledger(Discarded())
        self._rows = with_gaps(read_held_out({"test": corpus}, ledger, CleaningSettings())[0]["test"], corpus)
        self._notes = ledger.notes
        self._outputs: dict[str, list[str]] = {}
        self._as_trained: set[tuple[Pair, ...]] = set()

    def translate(self, name: str, run: RunFolder | None, translator: Translator, beam: int | None = None) -> float:
        """Return the seconds that it took."""
        languages, translator = (self._corpus.source, self._corpus.target), copy.copy(translator)
        translator.glossary, translator.memory = None, Memory(*languages)
        rows = normalised_pairs(translator.direction, self._rows)
        self._as_trained.add(tuple(rows))
        if run and (note := exposure_note(run, name, without_gaps(rows, rows), languages)):
            self._notes.append(note)
        started = time.perf_counter()
        self._outputs[name] = translator.translate([row.source for row in rows], beam=beam)
        return time.perf_counter() - started

    def scored(self, metrics: Sequence[str]) -> Evaluated:
        if len(self._as_trained) == 1:  # Such as lower-cased, if every model was trained so.
            self._rows = list(*self._as_trained)
        rows, outputs = self._rows, self._outputs | {COPY: [row.source for row in self._rows]}
        systems = {name: without_gaps(lines, rows) for name, lines in outputs.items()}
        references = References([without_gaps((row.target for row in rows), rows)], self._corpus.target)
        scores = compare_systems([*systems.items()], references, metrics, self._notes)
        verdict = verdict_on(scores, systems, references)
        numbers = without_gaps(range(1, len(rows) + 1), rows)
        return Evaluated(self._corpus.name, scores, verdict, [*references.sets[0]], [*systems.values()], numbers)

    def write(self, stem: Path) -> None:
        texts = {"source": [row.source for row in self._rows], "reference": [row.target for row in self._rows]}
        texts |= {f"model-{number}": lines for number, lines in enumerate(self._outputs.values(), 1)}
        for name, lines in texts.items():
            write_lines(map(tidy, lines), stem.with_suffix(f".{name}.txt"))
