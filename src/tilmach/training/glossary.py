"""The glossary that a run keeps. It is no training data, and dev and test are translated without it."""

import csv
from collections.abc import Sequence
from pathlib import Path

from tilmach.base.files import atomic_path
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.corpus.terms import read_terms
from tilmach.formats.pairs import PairRequest
from tilmach.text.languages import parse_language
from tilmach.training.recipe import Recipe


def terms_of(recipe: Recipe) -> list[tuple[str, str]]:
    request = PairRequest(parse_language(recipe.source), parse_language(recipe.target), recipe.encoding)
    return read_terms(Path(recipe.glossary), request) if recipe.glossary else []


def keep_terms(terms: Sequence[tuple[str, str]], recipe: Recipe, run: RunFolder) -> None:
    """Replace the run's terms, even if it is finished. With none, it keeps what it has."""
    if terms:
        path = run.glossary_file(parse_language(recipe.source), parse_language(recipe.target))
        with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([("source", "target"), *terms])
