"""`tilmach study`: plan the arms, run them from a queue, and compare them."""

from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tilmach import ranks
from tilmach.base.errors import TilmachError
from tilmach.base.files import copy_file
from tilmach.base.progress import log
from tilmach.corpus.in_memory import file_names, with_tables_saved
from tilmach.formats.lines import write_lines
from tilmach.formats.memory import Sources
from tilmach.report.results import Kind, StudySummary
from tilmach.studies.actions import Actions
from tilmach.studies.budget import choose_budget, describe_budget
from tilmach.studies.conclusion import DESIGNS, conclude
from tilmach.studies.estimate import Estimator, announce, watcher
from tilmach.studies.folder import StudyRecord, hold, owned
from tilmach.studies.plan import Plan, Settings, changed
from tilmach.studies.queue import Queue
from tilmach.studies.settings import StudySettings, read_settings
from tilmach.studies.setup import Sets, StudySetup
from tilmach.studies.workers import Workers
from tilmach.text.lines import tidy


def study(
    kind: Kind,
    corpus: Sources,
    *,
    output: str | Path,
    dev: Sources | None = None,
    test: Sources | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> StudySummary:
    """Run the study `methods`, `size` or `backtranslation` into the folder `output`, or resume or extend it.

    `settings` are those of `train`, which all arms share, and the fields of `StudySettings`, such as `seeds`, `jobs`,
    `methods`, `sizes` and `ratios`. They override the TOML file `config`; None stands for not given.
    Under torchrun, every process calls this and takes arms from one queue.
    """
    own, shared = read_settings(kind, with_tables_saved(settings), config)
    sets = Sets(file_names(corpus), file_names(dev) or None, file_names(test) or None)
    return run_study(kind, own, shared, sets, Path(output))


def run_study(kind: Kind, own: StudySettings, shared: Settings, sets: Sets, folder: Path) -> StudySummary:
    first, expected = not ranks.rank(), dict[str, float]()
    # The workers end before the folder is let go.
    with ExitStack() as held, closing(Workers(folder, own.jobs)) as workers:
        with ranks.together(), ranks.alone():
            if first:
                owned(folder).check_free()
                spare = Path(held.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
                setup = StudySetup(kind, own, sets, shared, folder, spare)
                estimator = Estimator(setup, spare)
                record, plan = _plan(setup, folder, estimator)
                held.enter_context(hold(folder, record))
                expected = _start(setup, folder, plan, estimator, workers)
        with ranks.together():
            watch = watcher(queue := Queue(folder), expected)
            for _ in queue.work(Actions(queue).carry_out) if not own.jobs else ():
                watch()
            workers.run(queue, watch)
        ranks.by_first(lambda: conclude(setup, record, plan, queue))
    return StudySummary.read(folder)


def _plan(setup: StudySetup, folder: Path, estimator: Estimator) -> tuple[StudyRecord, Plan]:
    """Nothing is written yet, so bad input leaves nothing behind."""
    tests = setup.test_sets()
    arms = DESIGNS[setup.kind].arms(setup)
    for arm in arms:
        _ = setup.recipe_with(arm.changes).design  # A mistake in the last arm should not wait for its turn.
    record = StudyRecord(
        kind=setup.kind, identity=setup.identity(), fingerprints=setup.fingerprints(), sets=setup.sets, tests=tests
    )
    earlier = record.earlier_in(folder)
    record.identity |= earlier.identity if earlier else {}
    record.budget = earlier.budget if earlier else choose_budget(setup, lambda: estimator.update_seconds(setup.recipe))
    record.settings = setup.settings = changed(setup.settings, record.budget)
    setup.notes.insert(0, describe_budget(setup))
    seeds = range(setup.recipe.seed, setup.recipe.seed + setup.study.seeds)
    return record, Plan(arms, seeds, [test.source for test in tests], Queue.names_in(folder))


def _start(setup: StudySetup, folder: Path, plan: Plan, estimator: Estimator, workers: Workers) -> dict[str, float]:
    """Write what the workers read, say what lies ahead, and return each waiting task's expected seconds."""
    for name, lines in setup.texts.items():
        write_lines(map(tidy, lines), folder / name)
    copy_file(setup.main.data.dropped_file, folder / f"dropped.{setup.main.name}.jsonl")
    queue = Queue.start(folder, list(plan.tasks.values()))
    for note in setup.notes:
        log.info("%s", note)
    if not (waiting := queue.in_state(None)):
        log.info("%s already holds every arm.", folder)
        return {}
    on_cpu = setup.start.hardware.device.type == "cpu"
    if not on_cpu:  # On a CPU, their imports would slow the trial and swell the estimate.
        workers.warm_up(len(waiting))
    try:
        expected = {task.name: estimator.seconds(task) for task in waiting}
    except TilmachError as error:  # Some arms may need less memory than the trial.
        log.warning("There is no estimate of the time, since a trial failed: %s", error)
        return {task.name: 1 for task in waiting}
    # A CPU's cores are divided among the jobs, and the trial had them all.
    announce(expected, len(queue.tasks) - len(waiting), ranks.world_size(), 1 if on_cpu else max(1, setup.study.jobs))
    return expected
