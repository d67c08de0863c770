"""A `ctranslate2` export as translators. The export ships this module, and all that it imports at its top."""

import json
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from sentencepiece import SentencePieceProcessor

from tilmach.base.errors import LanguageError, ModelError
from tilmach.base.extras import import_extra
from tilmach.search.by_ctranslate2 import CTranslate2Searcher
from tilmach.text.language_identifier import Identifier
from tilmach.text.languages import Language, Languages
from tilmach.tokenizer.alphabet import Alphabet
from tilmach.tokenizer.direction import Frame
from tilmach.tokenizer.subwords import BytePairs, SentencePieces, Subwords
from tilmach.translation.glossary import Glossary
from tilmach.translation.respelling import RespellingDirection
from tilmach.translation.translator import Translator

DESCRIPTION = "translator.json"
"""What the guards need, and CTranslate2's files lack."""


class StoredSide(BaseModel):
    file: Literal["subwords.spm", "source.spm", "target.spm", "tokenizer.json"]
    textless_rows: set[int]
    by_character: bool


class StoredDirection(BaseModel):
    languages: Languages
    frames: tuple[Frame, Frame]
    target_prefix: tuple[int, ...]  # the part of the target frame's head that CTranslate2 does not add itself
    eos: int
    max_tokens: int
    alphabets: tuple[Alphabet, Alphabet]
    confidence: dict[str, float]
    glossary: dict[str, str]


class ExportDescription(BaseModel):
    format_version: Literal[1] = 1
    fingerprint: str  # of the weights
    beam: int
    compute_type: str
    sides: list[StoredSide]  # one, if the source and the target share it
    directions: list[StoredDirection]


class ExportedModel:
    """Only the folder's data is read, never its code."""

    def __init__(self, path: str | Path, device: str = "auto", precision: str = "auto") -> None:
        self.path, load = Path(path), import_extra("ctranslate2", "ctranslate2").Translator
        self.description = read_description(self.path)
        # A GPU must be asked for, since CTranslate2 needs CUDA libraries that pip does not bring.
        kind, _, index = device.replace("auto", "cpu").partition(":")
        computed = precision.replace("auto", self.description.compute_type)
        try:
            self.network = load(str(path), kind, device_index=int(index or 0), compute_type=computed)
            self.tokens = [self._vocabulary("source"), self._vocabulary("target")]
            self.subwords = list(map(self._subwords, self.description.sides, self.tokens))
        except (OSError, ValueError, KeyError, RuntimeError, MemoryError) as error:
            advice = "check `device` and `precision`, or copy it again"
            raise ModelError(f"Cannot load {path} ({str(error).rstrip('.')}); {advice}.") from None
        self.identity = f"{self.description.fingerprint} {kind} {computed}"

    def between(self, source: Language, target: Language) -> "CTranslate2Translator":
        return CTranslate2Translator(self, source.tag, target.tag)

    def _vocabulary(self, side: str) -> list[str]:
        own = self.path / f"{side}_vocabulary.json"
        return list(json.loads((own if own.exists() else self.path / "shared_vocabulary.json").read_bytes()))

    def _subwords(self, side: StoredSide, tokens: list[str]) -> Subwords:
        names = ["" if row in side.textless_rows else token for row, token in enumerate(tokens)]
        content = (self.path / side.file).read_bytes()
        if side.file.endswith(".json"):
            return BytePairs(names, list(map(tuple, json.loads(content)["model"]["merges"])))
        pieces = SentencePieces(SentencePieceProcessor(model_proto=content), names, tokens.index("<unk>"), None)
        pieces.by_character = side.by_character
        return pieces


class CTranslate2Translator(Translator):
    _identifier = staticmethod(cache(Identifier))
    searcher: CTranslate2Searcher

    def __init__(self, model: ExportedModel, source: str | None, target: str | None) -> None:
        """`source` and `target` are tags, and may be left out where they leave no choice."""
        known = {tuple(side.tag for side in each.languages): each for each in model.description.directions}
        found = [each for tags, each in known.items() if source in (None, tags[0]) and target in (None, tags[1])]
        if len(found) != 1:
            raise LanguageError(f"Choose {' or '.join(map(' to '.join, known))} with `source` and `target`.")
        [stored], subwords = found, (model.subwords[0], model.subwords[-1])
        limits = stored.eos, stored.max_tokens
        direction = RespellingDirection(*stored.languages, *subwords, *stored.frames, *limits, stored.alphabets)
        searcher = CTranslate2Searcher(model.network, model.tokens, direction, stored.target_prefix)
        super().__init__(searcher, direction, model.identity, batch_size=1024)
        self.confidence_weights, self.beam = stored.confidence, model.description.beam
        self.glossary = Glossary(stored.glossary.items(), direction.source) if stored.glossary else None


def read_description(folder: str | Path) -> ExportDescription:
    try:
        return ExportDescription.model_validate_json(Path(folder, DESCRIPTION).read_bytes())
    except (OSError, ValueError):
        raise ModelError(f"{Path(folder, DESCRIPTION)} is damaged or from a newer Tilmach; export again.") from None


def is_export(folder: str | Path) -> bool:
    return Path(folder, DESCRIPTION).is_file()
