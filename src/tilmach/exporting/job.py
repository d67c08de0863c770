"""`export`: a run as a stock checkpoint, checked in the other runtime before it gets its name."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tilmach.base.errors import InputError, ModelError
from tilmach.base.extras import import_extra
from tilmach.base.files import only_writer, scratch_beside, writing
from tilmach.base.progress import log
from tilmach.base.settings import read
from tilmach.exporting import argos
from tilmach.exporting.card import model_card
from tilmach.exporting.check import check_exact, check_quantised
from tilmach.exporting.guards import write_guards
from tilmach.exporting.in_transformers import InTransformers
from tilmach.exporting.methods import export_refusal
from tilmach.exporting.settings import ExportSettings
from tilmach.exporting.stock_checkpoint import write_checkpoint
from tilmach.exporting.stock_tokenizer import StockTokenizer
from tilmach.exporting.tuned_run import TunedRun
from tilmach.hub.licences import CARD
from tilmach.hub.quiet import quiet
from tilmach.translation.destination import check_output
from tilmach.translation.exported import DESCRIPTION
from tilmach.translation.loading import SavedRun


def export(run: str | Path, *, output: str | Path, **settings: Any) -> Path:
    """Write the run folder `run` to `output`: a new folder for transformers or CTranslate2, or a file for Argos."""
    folder, output, chosen = SavedRun(run), Path(output), read(ExportSettings, settings)
    if chosen.format != "hf":
        import_extra("ctranslate2", "ctranslate2")
    if not folder.exists():
        raise ModelError(f"{run} is not a run folder; name one that `tilmach train` wrote.")
    if refusal := export_refusal(folder.read_manifest().adapters):
        raise ModelError(refusal)
    if chosen.format == "argos" and output.suffix != ".argosmodel":
        raise InputError("An Argos package is one file; end `output` in .argosmodel.")

    with _new_folder(output) as draft, quiet():
        tuned = TunedRun(folder)
        tokenizer = StockTokenizer(tuned)
        card = model_card(tokenizer, chosen.format, chosen.quantization)
        if chosen.format == "argos":
            argos.check_fits(tuned.directions[0])
            _write_ctranslate2(converted := draft.with_name("converted"), tokenizer, chosen.quantization)
            argos.write_package(draft, converted, tuned, card)
        elif chosen.format == "ctranslate2":
            _write_ctranslate2(draft, tokenizer, chosen.quantization)
            write_guards(draft, ["tokenizers"] * ("tokenizer.json" in tokenizer.subword_files))
        else:
            draft.mkdir()
            write_checkpoint(draft, tuned, tokenizer)
            check_exact(tuned, InTransformers(draft, tokenizer))
        if draft.is_dir():
            (draft / CARD).write_text(card, "utf-8")
    if chosen.format == "argos":
        log.warning("Argos runs none of Tilmach's guards, so placeholders and markup may be lost there.")
    if chosen.format != "ctranslate2" and any(folder.glossary_file(*pair).exists() for pair in folder.directions):
        log.warning('The glossary of the run is left out; `format="ctranslate2"` keeps it.')
    if tuned.kept:
        log.warning("The vocabulary is trimmed, so other runtimes cannot copy a token that was trimmed away.")
    if tuned.base.licence_warning:
        log.warning(tuned.base.licence_warning)
    return output


@contextmanager
def _new_folder(output: Path) -> Iterator[Path]:
    """Yield a folder or file to make, with room beside it. It becomes `output` only if the block succeeds."""
    whole = output.resolve()
    inside = f"name a new folder with `output`, such as {output / 'model'}"
    if whole in (Path.cwd(), whole.parent):  # The user's shell would be left in a folder that is gone.
        raise InputError(f"An export cannot take the place of {whole}; {inside}.")
    check_output(output, [])
    # The folders above it are made last, so that a failure leaves none.
    nearest = next(parent for parent in whole.parents if parent.exists())
    name = nearest / "-".join(whole.relative_to(nearest).parts)
    with only_writer(name), writing(output):
        if whole.exists() and (not whole.is_dir() or any(whole.iterdir())):
            raise InputError(f"{output} already exists; give a new name with `output`.")
        scratch = scratch_beside(name)
        if whole.exists():
            try:
                whole.rename(scratch).rename(whole)
            except OSError as error:  # A mount point, or another user's.
                raise InputError(f"An export cannot take the place of {output} ({error.strerror}); {inside}.") from None
        try:
            scratch.mkdir()
            yield (draft := scratch / "draft")
            whole.parent.mkdir(parents=True, exist_ok=True)
            if whole.exists():
                whole.rmdir()
            draft.rename(whole)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _write_ctranslate2(folder: Path, tokenizer: StockTokenizer, quantization: str) -> None:
    from tilmach.exporting.in_ctranslate2 import InCTranslate2, StockConverter, describe

    run, checkpoint = tokenizer.run, folder.with_name("checkpoint")
    spec = run.model.spec
    if spec.encoder.heads != spec.decoder.heads:
        raise ModelError(
            'CTranslate2\'s converter needs as many heads in the decoder as in the encoder; use `format="hf"`.'
        )
    if spec.positions == "relative" and quantization in ("float16", "int8_float16"):
        raise InputError(
            f'T5 models overflow in float16; use `quantization="{quantization.replace("float", "bfloat")}"`.'
        )
    checkpoint.mkdir()
    write_checkpoint(checkpoint, run, tokenizer)

    def convert(kind: str) -> InCTranslate2:
        shutil.rmtree(folder, ignore_errors=True)
        StockConverter(checkpoint, run).convert(str(folder), quantization=kind)
        tokenizer.write(folder)
        (folder / DESCRIPTION).write_text(describe(tokenizer, folder / "model.bin", kind).model_dump_json(), "utf-8")
        return InCTranslate2(folder, run)

    # Quantisation's noise could hide a fault, so the exact model is checked first.
    check_exact(run, convert("float32"))
    if quantization != "float32":
        check_quantised(run, convert(quantization), quantization)
