"""The model that a job is given: a name to load, or a translator. PyTorch is imported only for a name."""

from pathlib import Path

from tilmach.base.errors import LanguageError
from tilmach.base.settings import HardwareSettings
from tilmach.text.languages import Language, Languages, parse_language
from tilmach.translation.translator import Translator

Model = str | Path | Translator


def translator_of(model: Model, source: str | None, target: str | None, on: HardwareSettings) -> Translator:
    if isinstance(model, Translator):
        return model
    from tilmach.translation.loading import load_translator

    return load_translator(model, source, target, **on.hardware)


def model_languages(model: Model, source: str | None = None, target: str | None = None) -> Languages:
    """Its direction, which must be the one asked for. No weights are read."""
    if not isinstance(model, Translator):
        from tilmach.translation.loading import languages_of

        return languages_of(model, source, target)
    own = model.direction.source, model.direction.target
    if any(name and parse_language(name).code != side.code for name, side in zip((source, target), own, strict=True)):
        raise LanguageError(f"The translator is for {own[0].name} to {own[1].name}; give one for these languages.")
    return own


def load_between(model: Model, source: Language, target: Language, purpose: str, on: HardwareSettings) -> Translator:
    """For back-translation. `purpose` begins the sentence that refuses a model for another direction."""
    try:
        model_languages(translator := translator_of(model, source.given, target.given, on), source.given, target.given)
    except LanguageError as error:
        cause = str(error).rpartition(";")[0] or str(error)  # Its advice is for `translate`.
        raise LanguageError(
            f"{purpose} needs a model that translates {source.name} to {target.name} ({cause}); "
            f"train one from {source.given} to {target.given}, or use `tilmach train` with `mono`."
        ) from None
    return translator
