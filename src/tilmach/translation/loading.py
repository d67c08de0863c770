"""From a model's name to a `Translator`."""

from pathlib import Path

from tilmach.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tilmach.checkpoints.direction import Direction
from tilmach.checkpoints.run_folder import RunFolder, Tuned
from tilmach.checkpoints.store import file_digest
from tilmach.errors import LanguageError, ModelError
from tilmach.model.hardware import Hardware, choose_hardware
from tilmach.progress import log
from tilmach.search.engine import Engine
from tilmach.search.settings import Precision
from tilmach.text.languages import Language, parse_language
from tilmach.translation.translator import Translator


def load_translator(
    model: str | Path,
    source: str | None = None,
    target: str | None = None,
    *,
    precision: Precision = "auto",
    device: str = "auto",
) -> Translator:
    """Load a run folder, a Hugging Face name or a checkpoint folder. A run remembers its languages."""
    asked = [None if name is None else parse_language(name) for name in (source, target)]
    run = RunFolder(model)
    if run.exists():
        manifest, base = run.read_manifest(), run.open_base()
        tuned_for = parse_language(manifest.source), parse_language(manifest.target)
        direction = _direction(base, asked, tuned_for)
        if (direction.source.code, direction.target.code) != tuple(language.code for language in tuned_for):
            raise LanguageError(
                f"{model} was tuned for {tuned_for[0].name} to {tuned_for[1].name}; "
                f"leave out --from and --to, or use {base.name} for other directions."
            )
        if not run.summary_file.exists():
            log.warning("%s is not finished, so these are its best weights so far.", model)
        return run_translator(run, base, direction, choose_hardware(base.spec, device, precision))

    base = open_checkpoint(model)
    if not base.translates_untuned:
        raise ModelError(
            f"{model} was never trained to translate; tune it with `tilmach train --model {model}` "
            "and translate with the run folder."
        )
    direction = _direction(base, asked, base.tokenizer().default_languages)
    return base_translator(base, direction, choose_hardware(base.spec, device, precision))


def base_translator(base: Checkpoint, direction: Direction, hardware: Hardware) -> Translator:
    return _translator(
        Tuned(base.load_model(hardware.storage_dtype), None), direction, hardware, base.fingerprint
    )


def run_translator(run: RunFolder, base: Checkpoint, direction: Direction, hardware: Hardware) -> Translator:
    tuned = run.load_model(base, hardware.storage_dtype)
    return _translator(tuned, direction, hardware, base.fingerprint + file_digest(run.weights_file))


def _translator(tuned: Tuned, direction: Direction, hardware: Hardware, weights: str) -> Translator:
    engine = Engine(tuned.model.to(hardware.device), direction, hardware, tuned.kept, owns_model=True)
    return Translator(engine, direction, f"{weights} {hardware.device.type} {hardware.precision}")


def _direction(
    base: Checkpoint, asked: list[Language | None], usual: tuple[Language, Language] | None
) -> Direction:
    source, target = (given or default for given, default in zip(asked, usual or (None, None), strict=True))
    if source is None or target is None:
        raise LanguageError(
            f"{base.name} translates between several languages; name two with --from and --to."
        )
    return base.tokenizer().direction(source, target)
