"""`task compare`: train each arm, and score all on the same test rows against the original language's gold."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from tilmach.base.errors import InputError, LanguageError, ModelError
from tilmach.base.files import write_json
from tilmach.base.owned_folder import OwnedFolder
from tilmach.base.progress import log, warn_of
from tilmach.base.settings import take
from tilmach.hub.encoders import Encoder
from tilmach.kernels.cpu.memory import return_freed_memory
from tilmach.metrics import statistics
from tilmach.metrics.verdicts import why_no_verdict
from tilmach.tasks.carrying.outcome import label_counts
from tilmach.tasks.carrying.settings import CarrySettings
from tilmach.tasks.comparing.grid import COMPARISON, MARKER, write_grid
from tilmach.tasks.comparing.results import FORMAT_VERSION, Comparison, Difference, TaskArm, difference, score_of
from tilmach.tasks.data.finding import Data
from tilmach.tasks.data.reading import DataOptions, TaskData
from tilmach.tasks.examples import Kind
from tilmach.tasks.learning.card import CARD, TaskSummary, encoder_of, resumed
from tilmach.tasks.learning.preparing import prepare, settings_from
from tilmach.tasks.learning.scores import Tally, headline, tally
from tilmach.tasks.learning.settings import MULTILINGUAL_ENCODER, NATIVE_ENCODERS, CompareSettings
from tilmach.tasks.learning.training import TaskJob
from tilmach.tasks.learning.translate_test import TaskTranslator
from tilmach.tasks.networks.prediction import read_prediction
from tilmach.tasks.projection.projector import Projector
from tilmach.text.languages import parse_language
from tilmach.translation.translator import Translator

NONE = "none"
"""In place of an arm's encoder: leave the arm out."""
_PAIRS = [("translated", "native"), ("translated", "multilingual"), ("multilingual", "native")]
_PAIRS += [("paper", "native"), ("paper", "translated")]
_IF_TAKEN = "give this comparison a `name` of its own"


class _Tested(NamedTuple):
    summary: TaskSummary
    counts: Tally
    translator: str | None


def compare_task(
    kind: Kind,
    data: Data | TaskData,
    *,
    source: str,
    output: str | Path,
    target: str = "en",
    native: str | Path | None = None,
    translated: str | Path | None = None,
    multilingual: str | Path | None = None,
    translator: str | Path | Translator | None = None,
    aligner: str | Projector | None = None,
    name: str | None = None,
    dev: Data | None = None,
    test: Data | None = None,
    options: DataOptions | None = None,
    **settings: Any,
) -> Comparison:
    """Train and score three arms on `data`, or resume doing so, and add them to the grid in `output/report.html`.

    `native`, `translated` and `multilingual` name the arms' encoders, or are "none" to leave an arm out. `name`
    tells apart two data sets of one language and task. `settings` are those of `train_task` and of `CompareSettings`.
    """
    options, asked = take(DataOptions, settings, options), take(CompareSettings, settings)
    if (metric := headline(kind, asked.judge_by)[0]) not in tally(kind, [], [], "en").scores():
        raise InputError(f"{kind} has no {metric}; give `judge_by` one of its scores, such as f1.")
    chosen, root, language, pivot = settings_from(settings), Path(output), *map(parse_language, (source, target))
    if language.tag == pivot.tag:
        raise InputError(f"The data is already in {pivot.name}; name another language with `target`.")
    # The report's files lie beside the comparisons' folders.
    if name is not None and not re.fullmatch(r"(?i)\w[\w.-]{0,99}(?<!\.html|\.json)(?<!\.md)", name):
        raise InputError(f"The name {name!r} cannot name a folder; use letters, digits and hyphens.")
    OwnedFolder(root / MARKER).check_free()
    folder = root / (name or f"{language.tag}-{kind}")
    for card in sorted(folder.glob(f"*/{CARD}")):
        chosen = resumed(chosen, card.parent)
    labelling = CarrySettings(paper=asked.paper, labeller=asked.labeller, beam=chosen.beam, **chosen.hardware)
    labelling.check(kind)
    task = prepare(kind, data, {"dev": dev, "test": test}, options, source, chosen)

    given = {"native": native, "translated": translated, "multilingual": multilingual}
    defaults = {
        "native": NATIVE_ENCODERS.get(language.code),
        "translated": NATIVE_ENCODERS.get(pivot.code, MULTILINGUAL_ENCODER),
        "multilingual": MULTILINGUAL_ENCODER,
    }
    encoders, left_out, routes = {}, {}, {}
    for arm, model in given.items():
        if model == NONE:
            left_out[arm] = "It was not asked for."
        elif not (model := model or encoder_of(folder / arm) or defaults[arm]):
            left_out[arm] = f"No encoder is known for {language.name}; name one with `native`."
        else:
            with _left_out_if_missing(arm, given[arm] is None, left_out):
                encoders[arm] = Encoder(model)
    if "translated" in encoders:
        with _left_out_if_missing("translated", translator is None, left_out):
            routes["translated"] = TaskTranslator(kind, source, target, translator, aligner, chosen.beam, chosen)
    encoders = {arm: encoder for arm, encoder in encoders.items() if arm not in left_out}
    if asked.paper and routes:
        encoders["paper"], routes["paper"] = encoders["translated"], routes["translated"].labelling_as(labelling)
    elif asked.paper:
        left_out["paper"] = "It needs the translated arm."
    reasons = [f"The {arm} arm is left out. {why}" for arm, why in left_out.items()]
    if len(encoders) < 2:
        raise InputError(f"A comparison needs two arms. {' '.join(reasons)}")
    warn_of(reasons)

    write_json(root / MARKER, {"format_version": FORMAT_VERSION})
    tested: dict[str, list[_Tested]] = {arm: [] for arm in encoders}
    seeds = list(range(chosen.seed, chosen.seed + asked.seeds))
    for seed, (arm, encoder) in product(seeds, encoders.items()):
        log.info("The %s arm, with %s and seed %d.", arm, encoder.name, seed)
        home, own = folder if seed == chosen.seed else folder / f"seed-{seed}", routes.get(arm)
        file, seeded = home / f"{arm}.predictions.jsonl", chosen.model_copy(update={"seed": seed})
        summary = TaskJob(task, source, options, encoder, own, seeded, home / arm, file, _IF_TAKEN).run()
        with file.open(encoding="utf-8") as lines:
            predictions = [read_prediction(json.loads(line)["prediction"]) for line in lines]
        counts = tally(kind, task.splits["test"], predictions, language.code)
        tested[arm].append(_Tested(summary, counts, own.route.translator if own else None))
        return_freed_memory()
    comparison = _compare(task, tested, metric, name=folder.name, language=language.tag, left_out=left_out, seeds=seeds)
    write_json(folder / COMPARISON, comparison.to_json())
    write_grid(root)
    return comparison


@contextmanager
def _left_out_if_missing(arm: str, is_default: bool, left_out: dict[str, str]) -> Iterator[None]:
    """A default model may not exist for the language. One that the user named must."""
    try:
        yield
    except (ModelError, LanguageError) as error:
        if not is_default:
            raise
        left_out[arm] = str(error)


def _compare(task: TaskData, tested: dict[str, list[_Tested]], metric: str, **facts: Any) -> Comparison:
    """`facts` are the comparison's other fields."""
    test, baseline = task.splits["test"], next(iter(tested.values()))[0].summary.baseline
    scores = {arm: [score_of(run.counts, test, metric) for run in runs] for arm, runs in tested.items()}
    arms = {
        arm: TaskArm(
            name=arm,
            translator=runs[0].translator,
            scores=_means([run.counts.scores() for run in runs]),
            seed_scores=[score.value for score in scores[arm]],
            interval=statistics.interval(scores[arm]),
            seconds=_means([run.summary.seconds for run in runs]),
            notes=list(dict.fromkeys(note for run in runs for note in run.summary.notes if note not in task.notes)),
            **runs[0].summary.model_dump(include={"encoder", "examples", "device", "labels"}),
        )
        for arm, runs in tested.items()
    }

    def between(arm: str, other: str) -> Difference:
        trivial = max(arms[arm].scores[metric], arms[other].scores[metric]) <= baseline.scores[metric]
        failing = f"does no better than {baseline.name}" if trivial else ""
        points, interval, _ = statistics.difference(scores[arm], scores[other])
        return difference(arm, other, points, interval, why_no_verdict(len(test), "even the better arm", failing))

    differences = [between(arm, other) for arm, other in _PAIRS if arm in tested and other in tested]
    return Comparison(
        kind=task.kind,
        metric=metric,
        examples={split: len(examples) for split, examples in task.splits.items()},
        arms=list(arms.values()),
        baseline=baseline,
        differences=differences,
        verdict=differences[0].verdict,
        **facts,
        notes=task.notes,
        labels={split: label_counts(task.kind, examples) for split, examples in task.splits.items()},
    )


def _means(seeds: list[dict[str, float]]) -> dict[str, float]:
    return {key: fmean(seed[key] for seed in seeds) for key in seeds[0]}
