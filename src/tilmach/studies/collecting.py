"""From finished tasks to a study's table."""

from collections.abc import Callable, Sequence
from math import isclose
from pathlib import PurePosixPath
from statistics import fmean
from typing import Any

from tilmach.base.batched import grouped
from tilmach.metrics.names import METRICS
from tilmach.metrics.scores import Score, score_texts
from tilmach.metrics.statistics import interval
from tilmach.metrics.verdicts import Outputs, References
from tilmach.report.results import UNTUNED, Arm, Finding, Measured, TestSet
from tilmach.studies.plan import ArmPlan, Plan, Trial
from tilmach.studies.queue import Outcome, Queue, Task
from tilmach.studies.setup import StudySetup
from tilmach.studies.significance import SignificanceTests
from tilmach.text.lines import read_lines
from tilmach.training.evaluation import read_test_text
from tilmach.training.summary import TrainSummary

_LAST_SHARE = 0.1


class Results:
    def __init__(self, setup: StudySetup, queue: Queue, tests: Sequence[TestSet], plan: Plan) -> None:
        self.setup, self.queue, self.tests, self.metrics = setup, queue, tests, setup.study.scored_by
        self.arms: list[Arm] = []
        self.scores: list[dict[str, list[dict[str, Score]]]] = [{} for _ in tests]
        """By test set, arm, seed and metric."""
        self.outputs: list[dict[str, Outputs]] = [{} for _ in tests]
        language = setup.main.direction.target
        self.references = [References([list(read_lines(queue.study / test.reference))], language) for test in tests]
        self._add(Arm(name=UNTUNED), [plan.untuned])
        for planned in plan.arms:
            trials = plan.trials[planned.name]
            # An arm that would only repeat another was not trained.
            trials = [trial for trial in trials if not self._outcome(trial.tasks[0]).facts.get("skipped")]
            if trials:
                self._add_trained(planned, trials)

    def judge(self, number: int, verdict: Callable[[list[Arm], SignificanceTests], str]) -> tuple[str, list[Finding]]:
        """The verdict on a test set, with the tests behind it. The arms get their p-values on that set."""
        scores, judge_by = self.scores[number], self.setup.study.judge_by
        trained = [arm for arm in self.arms[1:] if arm.name in scores]
        baselines = [(arm.name, str(arm.baseline)) for arm in trained]
        tests = {m: SignificanceTests(scores, m, self.references[number], self.outputs[number], baselines)
                 for m in self.metrics}  # fmt: skip
        said = ""
        if trained and UNTUNED in scores:
            said = tests[judge_by].qualified(verdict(trained, tests[judge_by]), [arm.name for arm in trained])
        for metric, family in tests.items():
            if not family.p_values:
                family.test([])
            for arm, pair in zip(trained, map(frozenset, baselines), strict=True):
                if pair in family.p_values:
                    (arm.second_test if number and arm.second_test else arm).p_values[metric] = family.p_values[pair]
        return said, list(tests[judge_by].findings.values())

    def _outcome(self, task: Task) -> Outcome:
        return self.queue.outcome(task.name) or Outcome(state="failed", failure="It was never run.")

    def _add_trained(self, planned: ArmPlan, trials: list[Trial]) -> None:
        recipe = self.setup.recipe_with(planned.changes)
        arm = Arm(name=planned.name, baseline=planned.baseline, series=planned.series, method=recipe.method)
        by_rate = grouped((trial.rate, trial) for trial in trials if not self._outcome(trial.tasks[0]).failure)
        dev = {rate: fmean(self._facts(each, "dev_chrf")) for rate, each in by_rate.items()}
        arm.dev_by_rate = [(rate, score) for rate, score in dev.items() if rate]
        if dev:
            # A rate that diverged with some seed loses to one that never did.
            rate = max(dev, key=lambda rate: (len(by_rate[rate]), dev[rate]))
            trials, finished = [trial for trial in trials if trial.rate == rate], by_rate[rate]
            arm.dev_chrf, arm.seeds = dev[rate], [trial.seed for trial in finished]
            self._describe(arm, finished, recipe.synthetic_only)
        if self.setup.kind == "backtranslation" and arm.ratio and (asked := recipe.synthetic_ratio):
            # The text may have run out, and then the arm is named for what it really had.
            arm.ratio = asked if isclose(arm.ratio, asked, rel_tol=0.02) else float(f"{arm.ratio:.2g}")
            if any(other.series == arm.series and (other.ratio or 0) >= arm.ratio for other in self.arms):
                return
            arm.name = arm.name.replace(f"ratio {asked:g}", f"ratio {arm.ratio:g}")
        self._add(arm, [trial.tasks for trial in trials])

    def _facts(self, trials: Sequence[Trial], name: str) -> list[Any]:
        return [self._outcome(trial.tasks[0]).facts[name] for trial in trials]

    def _describe(self, arm: Arm, trials: Sequence[Trial], synthetic_only: bool) -> None:
        files = [trial.tasks[0].product for trial in trials]
        runs = [TrainSummary.read(self.queue.study / file) for file in files]
        if unchanged := sum(not run.best_step for run in runs):
            seeds = f" with {unchanged} of its seeds" if runs[1:] else ""
            self.setup.notes.append(f"“{arm.name}” never beat the untuned model on dev{seeds}, so it kept that model.")
        arm.runs = [str(PurePosixPath(file).parent) for file in files]
        arm.trainable_parameters, arm.parameters = runs[0].trainable_parameters, runs[0].parameters
        arm.learning_rate = self._facts(trials, "learning_rate")[0]
        arm.peak_memory_bytes = max(filter(None, self._facts(trials, "peak_memory_bytes")), default=None)
        arm.steps, arm.seconds = round(fmean(run.steps for run in runs)), fmean(run.training_seconds for run in runs)
        arm.loss = fmean(fmean(x for step, x in run.losses if step >= (1 - _LAST_SHARE) * run.steps) for run in runs)
        arm.pairs = 0 if synthetic_only else runs[0].directions[0].data["kept"]
        synthetic = round(fmean((run.directions[0].synthetic or {}).get("kept", 0) for run in runs))
        if synthetic or self.setup.kind == "backtranslation":
            arm.synthetic_pairs, arm.ratio = synthetic, synthetic / arm.pairs if arm.pairs else None

    def _add(self, arm: Arm, seeds: Sequence[Sequence[Task]]) -> None:
        """`seeds` has, for each seed, the task that translated each test set."""
        arm.failure = next(filter(None, (self._outcome(task).failure for tasks in seeds for task in tasks)), None)
        for number, (test, tasks) in enumerate(zip(self.tests, zip(*seeds, strict=True), strict=True)):
            if not (done := [task for task in tasks if not self._outcome(task).failure]):
                continue
            measured: Measured = arm
            if number:
                measured = arm.second_test = Measured()
            measured.translations = [self._outcome(task).facts["translation"] for task in done]
            references, asked = self.references[number], [*METRICS, *self.setup.study.metrics]
            outputs = self.outputs[number][arm.name] = [self._translation(task, test) for task in done]
            each = [score_texts(lines, references.sets, references.language, asked) for lines in outputs]
            self.scores[number][arm.name] = each
            measured.seed_scores = [{metric: score.value for metric, score in seed.items()} for seed in each]
            measured.scores = {metric: fmean(seed[metric].value for seed in each) for metric in self.metrics}
            measured.intervals = {metric: interval([seed[metric] for seed in each]) for metric in self.metrics}
        self.arms.append(arm)

    def _translation(self, task: Task, test: TestSet) -> list[str]:
        study = self.queue.study
        return read_test_text(study / self._outcome(task).facts["translation"], test.pairs, study / task.product)
