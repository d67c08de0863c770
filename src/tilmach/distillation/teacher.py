"""A teacher: a model, or a corpus that another system translated."""

from pathlib import Path
from typing import Any

import torch

from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.corpus.corpus import Pair
from tilmach.corpus.reading import open_corpus
from tilmach.hub.licences import stated_licence
from tilmach.hub.store import Store
from tilmach.model.seq2seq import Seq2Seq
from tilmach.text.languages import parse_language
from tilmach.text.lines import read_lines, tidy
from tilmach.training.lineage import held_out_of
from tilmach.training.recipe import Recipe
from tilmach.translation.exported import CTranslate2Translator
from tilmach.translation.loading import load_translator
from tilmach.translation.translator import Translator


def is_corpus(teacher: Any) -> bool:
    """A folder is a model, and so is a name that stands for no files."""
    if not isinstance(teacher, str | Path):
        return not isinstance(teacher, Translator)
    path = Path(teacher)
    has_files = path.is_file() or any(file.stem == path.name for file in path.parent.glob("*.*") if file.is_file())
    return not path.is_dir() and (has_files or "," in str(teacher) or str(teacher).startswith(("hf:", "opus:")))


class Teacher:
    def __init__(self, given: Any, recipe: Recipe) -> None:
        self.languages = parse_language(recipe.source), parse_language(recipe.target)
        self.name = Path(given).resolve().name if isinstance(given, str | Path) else f"a {type(given).__name__}"
        self.corpus = open_corpus(given, *self.languages, recipe.encoding, recipe.columns) if is_corpus(given) else None
        self.translator = given if isinstance(given, Translator) else None
        self.run = self.licence = self.warning = self.parameters = None
        if not (self.corpus or self.translator):
            self.translator = load_translator(given, recipe.source, recipe.target, **recipe.hardware)
            self.run = RunFolder(given) if RunFolder(given).exists() else None
            if isinstance(self.translator, CTranslate2Translator):
                self.licence = stated_licence(Store(given))
            else:
                base = self.run.open_base() if self.run else open_checkpoint(given)
                self.licence, self.warning = base.licence, base.licence_warning
                with torch.device("meta"):
                    self.parameters = sum(weight.numel() for weight in Seq2Seq(base.spec).parameters())
        if self.translator and recipe.glossary:
            self.translator = self.translator.with_glossary(recipe.glossary, recipe.encoding)
        self.terms = self.translator.glossary.terms if self.translator and self.translator.glossary else []
        # The rest of a translator's identity names its device, which may change.
        weights = self.translator.identity.partition(" ")[0] if self.translator else ""
        self.fingerprint = self.corpus.fingerprint if self.corpus else weights

    def held_out(self) -> dict[str, list[Pair]]:
        """A run's own `dev` and `test` sets, and what else it or an ancestor `held-out`. A side may be blank."""
        if not self.run:
            return {}
        file = self.run.path / f"test.{self.languages[0].tag}-{self.languages[1].tag}.source.txt"
        tested, sets = set(read_lines(file) if file.exists() else ()), dict[str, list[Pair]]()
        for line, pair in enumerate(held_out_of(self.run, *self.languages), 1):
            name = "test" if tidy(pair.source) in tested else "held-out" if "test" in sets else "dev"
            sets.setdefault(name, []).append(pair._replace(file=str(self.run.held_out_file), line=line))
        return sets

    @property
    def licence_note(self) -> str:
        if self.licence:
            return f"The student carries its teacher's licence, {self.licence}. {self.warning or ''}".strip()
        return f"No licence was found for {self.name}; check its terms before you share the student."
