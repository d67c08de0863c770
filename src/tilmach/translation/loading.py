"""From a model's name to a `Translator`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
import xxhash
from torch import Tensor

from tilmach.base.errors import LanguageError, ModelError
from tilmach.base.progress import log
from tilmach.base.settings import HardwareSettings, read
from tilmach.checkpoints.checkpoint import OWN_BEAM, Checkpoint, open_checkpoint
from tilmach.checkpoints.run_folder import Manifest, RunFolder
from tilmach.corpus.terms import read_terms
from tilmach.formats.pairs import PairRequest
from tilmach.model.hardware import Hardware, choose_hardware
from tilmach.model.seq2seq import Seq2Seq
from tilmach.search.engine import Engine
from tilmach.search.runtime import Runtime
from tilmach.text.languages import Language, Languages, parse_language
from tilmach.tokenizer.extension import Extension
from tilmach.tokenizer.tokenizer import Tokenizer
from tilmach.translation.confidence import GENERAL, Weights
from tilmach.translation.exported import ExportedModel, is_export, read_description
from tilmach.translation.glossary import Terms
from tilmach.translation.respelling import RespellingDirection
from tilmach.translation.translator import Translator


class SavedRun(RunFolder):
    """A run whose files are each read once, so that all is of one moment even while training replaces them."""

    def read_manifest(self) -> Manifest:
        return self._manifest

    def read_weights(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return dict(self._weights[0]), self._weights[1]

    @cached_property
    def _manifest(self) -> Manifest:
        return super().read_manifest()

    @cached_property
    def _weights(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return super().read_weights()

    @property
    def digest(self) -> str:
        """Of what decides the translations. Stored studies hold it, so it must not change."""
        digest = xxhash.xxh3_128(self._manifest.adapters.model_dump_json(exclude={"relative"}).encode())
        for name, weight in sorted(self._weights[0].items()):
            digest.update(name.encode())
            digest.update(weight.flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    @property
    def directions(self) -> list[Languages]:
        return self._manifest.languages

    @property
    def is_tuned(self) -> bool:
        return bool(self._weights[0])

    @property
    def confidence_weights(self) -> dict[str, Weights]:
        """By direction. An unfinished run has none, nor has an older one."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            directions = json.loads(self.summary_file.read_bytes())["directions"]
            fits = {each["name"]: each["confidence"]["weights"] for each in directions}
            return {name: fit for name, fit in fits.items() if fit.keys() == GENERAL.keys()}
        return {}

    def with_terms(self, translator: Translator) -> Translator:
        """Add the glossary that the run keeps for the translator's direction, if any."""
        file = self.glossary_file(translator.direction.source, translator.direction.target)
        return translator.with_glossary(file) if file.exists() else translator

    def warn_of_state(self) -> None:
        if not self.summary_file.exists():
            log.warning("%s is not finished, so these are its best weights so far.", self.path)
        if not self.is_tuned:
            log.warning("No tuned model in %s beat the untuned one on dev, so this is the untuned model.", self.path)


class Translators:
    """One model, made ready once for any number of directions. It reads the weights as they are now."""

    def __init__(
        self,
        model: Seq2Seq,
        tokenizer: Tokenizer,
        hardware: Hardware,
        kept: Tensor | None,
        weights: str | None = None,
    ) -> None:
        """`weights` identifies saved weights. A model loaded from them is given up to the decoder."""
        self.runtime = Runtime(model.to(hardware.device), hardware, kept, owns_model=weights is not None)
        self._tokenizer, self._identity = tokenizer, f"{weights} {hardware.device.type} {hardware.precision}"
        self._confidence_weights: dict[str, Weights] = {}
        self._beam: int | None = None

    @classmethod
    def of_base(cls, base: Checkpoint, hardware: Hardware) -> Self:
        model = base.load_model(hardware.storage_dtype)
        self = cls(model, base.tokenizer(), hardware, base.kept_tokens(), base.fingerprint)
        self._beam = base.config.get(OWN_BEAM)
        return self

    @classmethod
    def of_run(cls, run: RunFolder, base: Checkpoint, hardware: Hardware, extension: Extension | None = None) -> Self:
        saved = run if isinstance(run, SavedRun) else SavedRun(run.path)
        model, tokenizer, kept = saved.load_model(base, hardware.storage_dtype, extension)
        self = cls(model, tokenizer, hardware, kept, base.fingerprint + saved.digest)
        self._confidence_weights, self._beam = saved.confidence_weights, base.config.get(OWN_BEAM)
        return self

    def between(self, source: Language, target: Language) -> Translator:
        direction = RespellingDirection.of(self._tokenizer.direction(source, target))
        batch_size = 1024 if self.runtime.model.device.type == "cpu" else 8192
        translator = Translator(Engine(self.runtime, direction), direction, self._identity, batch_size)
        translator.confidence_weights = self._confidence_weights.get(f"{source.tag}-{target.tag}", GENERAL)
        translator.beam = self._beam or translator.beam
        return translator


def load_translator(
    model: str | Path,
    source: str | None = None,
    target: str | None = None,
    *,
    glossary: Terms | None = None,
    **settings: Any,
) -> Translator:
    """Load a run, an export, a Hugging Face name or a checkpoint folder. A run remembers its languages and terms.

    `settings` are `device` and `precision`.
    """
    if glossary and isinstance(glossary, str | Path):  # A fault in it is found before the model loads.
        glossary = dict(read_terms(Path(glossary), PairRequest(*languages_of(model, source, target))))
    translator = _load(model, source, target, read(HardwareSettings, settings).hardware)
    return translator.with_glossary(glossary) if glossary else translator


def _load(model: str | Path, source: str | None, target: str | None, hardware: dict[str, Any]) -> Translator:
    asked = [None if name is None else parse_language(name) for name in (source, target)]
    if is_export(model):
        languages = languages_of(model, source, target)
        return ExportedModel(model, **hardware).between(*languages)
    if (run := SavedRun(model)).exists():
        languages, base = _tuned_direction(model, run.directions, asked), run.open_base()
        run.warn_of_state()
        return run.with_terms(Translators.of_run(run, base, choose_hardware(base.spec, **hardware)).between(*languages))

    base = open_translating(model)
    start, end = _base_direction(base, asked)
    if not base.knows_untuned(start.code, end.code):
        raise LanguageError(
            f"Untuned, {model} translates only English to German, French and Romanian; "
            f"tune it for {start.name} to {end.name} with `tilmach train`."
        )
    base.tokenizer().direction(start, end)  # A language that it lacks is refused before the weights download.
    return Translators.of_base(base, choose_hardware(base.spec, **hardware)).between(start, end)


def languages_of(model: str | Path, source: str | None, target: str | None) -> Languages:
    """The direction that `load_translator` would choose. No weights are read."""
    asked = [None if name is None else parse_language(name) for name in (source, target)]
    if is_export(model):
        return _tuned_direction(model, [each.languages for each in read_description(model).directions], asked)
    if (run := SavedRun(model)).exists():
        return _tuned_direction(model, run.directions, asked)
    return _base_direction(open_translating(model), asked)


def open_translating(model: str | Path) -> Checkpoint:
    """Open a checkpoint that is to translate as it is."""
    base = open_checkpoint(model)
    if not base.translates_untuned:
        raise ModelError(f"{model} was never trained to translate; tune it with `tilmach train`, and use the run.")
    return base


def _tuned_direction(model: str | Path, directions: list[Languages], asked: list[Language | None]) -> Languages:
    if len(found := _fitting(directions, asked)) != 1:
        advice = "choose one with" if len(directions) > 1 else "leave out"
        raise LanguageError(f"{model} was tuned for {_listed(directions)}; {advice} `source` and `target`.")
    return found[0]


def _base_direction(base: Checkpoint, asked: list[Language | None]) -> Languages:
    """An export or a model of one pair supplies the languages that were left out."""
    tuned, usual = base.tokenizer().tuned_for, base.tokenizer().default_languages
    found = _fitting(tuned, asked)
    supplied = found[0] if len(found) == 1 else usual or (None, None)
    start, end = (given or default for given, default in zip(asked, supplied, strict=True))
    if start is None or end is None:
        raise LanguageError(f"{base.name} translates between several languages; name two with `source` and `target`.")
    if usual and usual[0].code != usual[1].code and start.code == end.code and not all(asked):
        raise LanguageError(f"{base.name} translates {_listed([usual])}; check or leave out `source` and `target`.")
    if tuned and not found:
        log.warning("%s was tuned for %s, not for %s.", base.name, _listed(tuned), _listed([(start, end)]))
    return start, end


def _fitting(pairs: Sequence[Languages], asked: list[Language | None]) -> list[Languages]:
    def by(attribute: str) -> list[Languages]:
        wanted = [(side, getattr(language, attribute)) for side, language in enumerate(asked) if language]
        return [pair for pair in pairs if all(getattr(pair[side], attribute) == value for side, value in wanted)]

    return by("tag") or by("code")


def _listed(pairs: Sequence[Languages]) -> str:
    return ", ".join(f"{source.name} to {target.name}" for source, target in pairs)
