"""`tilmach study pairs`: the same methods study on each of several language pairs, in one table."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tilmach import ranks
from tilmach.base.errors import InputError
from tilmach.base.files import write_json
from tilmach.base.owned_folder import OwnedFolder
from tilmach.base.progress import log
from tilmach.base.summary import Summary
from tilmach.corpus.in_memory import file_names
from tilmach.report import REPORT
from tilmach.report.results import FORMAT_VERSION, SUMMARY_FILE, StudySummary
from tilmach.report.study import pairs_page
from tilmach.studies.job import run_study
from tilmach.studies.plan import changed
from tilmach.studies.settings import read_settings
from tilmach.studies.setup import Sets
from tilmach.training.datasets import open_datasets
from tilmach.training.recipe import read_recipe


class PairsSummary(BaseModel, Summary):
    format_version: int = FORMAT_VERSION
    studies: dict[str, StudySummary]
    """By direction, such as `tr-en`, which is also the name of the study's folder."""


def study_pairs(*, config: str | Path, output: str | Path, **settings: Any) -> PairsSummary:
    """Run a methods study on each `[[corpora]]` table of the TOML file `config` alone, or resume or extend them.

    `settings` are those of `study`, and hold for all pairs.
    """
    own, shared = read_settings("methods", settings, config)
    if single := sorted(shared.keys() & {"source", "target", "synthetic"} | own.model_fields_set & {"second_test"}):
        raise InputError(f"`{single[0]}` would hold for every language pair; leave it out.")
    # Reading them all first keeps a mistake in the last pair from waiting for its turn.
    if not (listed := read_recipe(shared | {"source": "und", "target": "und"}).corpora):
        raise InputError(f"{config} names no language pairs; give each a [[corpora]] table.")
    first, *others = listed
    together = read_recipe(shared | {"source": first.source, "target": first.target, "corpora": others})
    datasets = open_datasets(first.corpus, first.dev, first.test, together)

    folder, studies = Path(output), {}
    (owned := OwnedFolder(folder / "pairs.json", "study")).check_free()
    ranks.by_first(lambda: write_json(owned.record, {"format_version": FORMAT_VERSION}))
    for pair, dataset in zip(listed, datasets, strict=False):
        log.info("The study of %s.", name := "-".join(language.tag for language in dataset.languages))
        sets = Sets(file_names(pair.corpus), file_names(pair.dev) or None, file_names(pair.test) or None)
        alone = changed(shared, {"corpora": None, "source": pair.source, "target": pair.target})
        studies[name] = run_study("methods", own, alone, sets, folder / name)
    summary = PairsSummary(studies=studies)
    ranks.by_first(lambda: write_json(folder / SUMMARY_FILE, summary.to_json()))
    ranks.by_first(lambda: pairs_page(studies).write(folder / REPORT))
    return summary
