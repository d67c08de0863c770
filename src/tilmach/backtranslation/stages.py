"""The folder of `train --mono`: a run for each stage, and around them a copy of the best."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice, starmap
from pathlib import Path
from typing import Any

from tilmach import ranks
from tilmach.base.errors import InputError, ModelError
from tilmach.base.files import copy_file, remove_leftovers, write_json
from tilmach.base.owned_folder import OwnedFolder, first_difference
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.metrics.scores import score_texts
from tilmach.metrics.statistics import p_value
from tilmach.metrics.verdicts import Contender, References, verdict_on
from tilmach.training.claim import resumed
from tilmach.training.evaluation import scored_texts
from tilmach.training.recipe import Recipe
from tilmach.training.summary import BacktranslationOutcome, Round, Scores, TrainSummary


class Stages:
    def __init__(self, run: RunFolder) -> None:
        self._run, self._folder = run, run.path / "backtranslation"
        self._plan_file = self._folder / "plan.json"
        self.parallel = self._folder / "parallel"

    def round(self, number: int) -> Path:
        return self._folder / f"round-{number}"

    def resumed(self, recipe: Recipe) -> Recipe:
        planned = {name: value for name, value in self._plan().items() if name != "mono"}
        rounds = len([*self._folder.glob("round-*")]) or 1
        return resumed(recipe, RunFolder(self.parallel), planned | {"rounds": rounds})

    def check(self, plan: Mapping[str, Any]) -> None:
        """Refuse a folder that holds something else. Each stage's run checks the settings that are not in `plan`."""
        run = self._run
        if self.parallel.is_dir():
            run.owned.refuse_if(first_difference(self._plan(), plan))
        elif [*islice(run.path.rglob("*"), 2)] != [self._folder]:  # A kill may have come just after it was made.
            run.owned.check_free()
            run.owned.refuse_if("it has no back-translation stages" if run.exists() else None)

    def _plan(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._plan_file.read_bytes())) if self._plan_file.exists() else {}
        except ValueError:
            raise InputError(f"{self._plan_file} is damaged; delete it and repeat the run's own command.") from None

    def record(self, plan: Mapping[str, Any]) -> None:
        write_json(self._plan_file, plan)

    def best_of(self, runs: Sequence[Path]) -> Path:
        """The earliest of equals, so that synthetic pairs stay only if they gain."""
        return max(runs, key=_dev_score)

    def publish(self, runs: Sequence[Path]) -> TrainSummary:
        """Make the folder an ordinary run, of the best of `runs`: the parallel-only one, then each round's."""
        best = RunFolder(self.best_of(runs))
        outcome = _compare(runs, runs.index(best.path))
        summary = _summary(best.path).model_copy(update={"backtranslation": outcome})
        with ranks.together():
            if ranks.rank() == 0:
                with OwnedFolder(self._folder).held():
                    self._copy(best, summary)
        return summary

    def _copy(self, best: RunFolder, summary: TrainSummary) -> None:
        run, manifest = self._run, best.read_manifest()
        # Without these two it is no run, so nobody can load one model's weights under another's name.
        naming = run.summary_file, run.manifest_file
        files = (file for file in best.path.rglob("[!.]*") if file.is_file())
        copies = {file: copy for file in files if (copy := run.path / file.relative_to(best.path)) not in naming}
        with suppress(FileNotFoundError, ModelError):  # What is missing or damaged is copied again.
            if _summary(run.path) == summary and all(starmap(_is_copied, copies.items())):
                if run.read_manifest() != manifest:  # The base model has moved.
                    run.write_manifest(manifest)
                return
        for file in [*naming, *run.path.glob("report.*"), *run.path.glob("dropped.*.jsonl")]:
            file.unlink(missing_ok=True)
        for folder in run.scratch_base, self._folder:
            remove_leftovers(folder)
        for file, copy in copies.items():
            copy_file(file, copy)
        run.write_manifest(manifest)
        write_json(run.summary_file, summary.to_json())


def _is_copied(file: Path, copy: Path) -> bool:
    """Only a glossary can change once a run is finished."""
    if file.match("glossary.*"):
        return file.read_bytes() == copy.read_bytes()
    return file.stat().st_size <= copy.stat().st_size


def _summary(folder: Path) -> TrainSummary:
    return TrainSummary.read(RunFolder(folder).summary_file)


def _dev_score(folder: Path) -> float:
    return float(RunFolder(folder).read_weights()[1]["chrf"])


def _compare(runs: Sequence[Path], kept: int) -> BacktranslationOutcome:
    _, wanted, outputs = zip(*(scored_texts(RunFolder(folder)) for folder in runs), strict=True)
    references = References(wanted[:1], RunFolder(runs[0]).read_manifest().languages[0][1])
    scores, rounds = [score_texts(lines, references.sets, references.language) for lines in outputs], []
    for number, folder in enumerate(runs):
        main = _summary(folder).directions[0]
        chances = {name: p_value(scores[0][name], score) for name, score in scores[number].items() if number}
        rounds.append(
            Round(
                round=number,
                synthetic_pairs=main.synthetic["kept"] if main.synthetic else 0,
                dev_chrf=_dev_score(folder),
                scores=main.scores.tuned,
                p_values=Scores(**chances) if chances else None,
            )
        )
    verdict = "No synthetic pair passed the filters, so the run keeps the parallel-only model."
    if rounds[1:]:
        # Dev only chooses. Whether the best round differs from the parallel-only model is for the test set to say.
        best, names = max(rounds[1:], key=lambda each: each.dev_chrf), ["parallel-only"]
        names += [f"round {each.round}" for each in rounds[1:]]
        before, after = (Contender(names[n], dict(rounds[n].scores), outputs[n]) for n in (0, best.round))
        said = verdict_on("back-translation", before, after, dict(best.p_values or {}), len(references), references)
        verdict = f"{said} The run keeps the {names[kept]} model, which has the best dev score."
    return BacktranslationOutcome(rounds=rounds, kept_round=kept, verdict=verdict)
