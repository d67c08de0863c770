"""The models that back-translation is given: whether each runs the right way, and what it was tested on."""

from pathlib import Path

from tilmach.base.errors import LanguageError
from tilmach.base.settings import HardwareSettings
from tilmach.corpus.corpus import Pair
from tilmach.text.languages import Language, parse_language
from tilmach.text.lines import read_lines
from tilmach.translation.translator import Translator

Model = str | Path | Translator


def load_between(model: Model, source: Language, target: Language, purpose: str, on: HardwareSettings) -> Translator:
    """`purpose` begins the sentence that refuses a model for another direction."""
    if isinstance(model, Translator):
        own = model.direction
        if (own.source.code, own.target.code) == (source.code, target.code):
            return model
        cause = f"the translator is for {own.source.name} to {own.target.name}"
    else:
        from tilmach.translation.loading import load_translator

        try:
            return load_translator(model, source.given, target.given, **on.hardware)
        except LanguageError as error:
            cause = str(error).rpartition(";")[0] or str(error)  # Its advice is for `translate`.
    raise LanguageError(
        f"{purpose} needs a model that translates {source.name} to {target.name} ({cause}); "
        f"train one from {source.given} to {target.given}, or use `tilmach train` with `mono`."
    )


def own_test_set(model: Model, source: Language, target: Language) -> dict[str, list[Pair]]:
    """The test set that a run from `target` to `source` keeps. The opposite run is likely to share it."""
    if isinstance(model, Translator):
        return {}
    from tilmach.checkpoints.run_folder import RunFolder

    run = RunFolder(model)
    for start, end in (map(parse_language, pair) for pair in (run.read_manifest().directions if run.exists() else [])):
        files = [run.path / f"test.{start.tag}-{end.tag}.{side}.txt" for side in ("reference", "source")]
        if (end.code, start.code) == (source.code, target.code) and all(file.is_file() for file in files):
            rows = zip(*map(read_lines, files), strict=False)
            return {"the model's test set": [Pair(first, second, "", 0) for first, second in rows]}
    return {}
