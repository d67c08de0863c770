"""`tilmach train` from end to end: the settings, the training, and the report."""

from pathlib import Path
from typing import Any

from tilmach import ranks
from tilmach.backtranslation.keeping import general_text
from tilmach.backtranslation.rounds import train_with_mono
from tilmach.backtranslation.stages import Stages
from tilmach.base.progress import log
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.corpus.in_memory import with_tables_saved
from tilmach.exporting.methods import export_refusal
from tilmach.formats.memory import Sources, sources_of
from tilmach.report import REPORT
from tilmach.training.claim import resumed
from tilmach.training.events import write_events
from tilmach.training.job import train_recipe
from tilmach.training.recipe import note_default_model, read_recipe
from tilmach.training.summary import TrainSummary


def train(
    corpus: Sources,
    *,
    output: str | Path,
    dev: Sources | None = None,
    test: Sources | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> TrainSummary:
    """Tune a model on `corpus` into the run folder `output`, or resume doing so.

    `settings` are the fields of `Recipe`, such as `source`, `target`, `model`, `method` and `minutes`.
    They override the TOML file `config`; None stands for not given. With `mono`, text in the target language is
    back-translated, and the run keeps whichever model is best on dev.
    """
    corpus, dev, test = map(sources_of, (corpus, dev, test))
    recipe, run = read_recipe(with_tables_saved(settings), config), RunFolder(output)
    recipe = Stages(run).resumed(recipe) if recipe.mono else resumed(recipe, run)
    note_default_model(recipe)
    if refusal := export_refusal(recipe.design):
        log.info("%s", refusal)
    if recipe.mono:
        summary = train_with_mono(recipe, corpus, dev, test, output)
    else:
        summary = train_recipe(recipe, corpus, dev, test, output, general_text(recipe))
    if ranks.by_first(lambda: _needs_report(run)):
        from tilmach.report.run import write_run_report

        ranks.by_first(lambda: write_run_report(Path(output)))
    if recipe.tensorboard:
        ranks.by_first(lambda: write_events(Path(output)))
    return summary


def _needs_report(run: RunFolder) -> bool:
    report = run.path / REPORT
    return not report.exists() or report.stat().st_mtime_ns < run.summary_file.stat().st_mtime_ns
