"""`tilmach task project`: gold labels onto a translation that the user has."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from tilmach import ranks
from tilmach.base.errors import InputError
from tilmach.base.progress import warn_of
from tilmach.base.resumable import job_name
from tilmach.base.settings import read, take
from tilmach.formats.document import suffix_of
from tilmach.tasks.carrying.carry import batches_of, sound_hints
from tilmach.tasks.carrying.given import read_translations
from tilmach.tasks.carrying.outcome import (
    CarrySummary,
    check_destination,
    check_same_format,
    count_labels,
    report_path,
    write_report,
)
from tilmach.tasks.carrying.placing import Carried, place, span_texts
from tilmach.tasks.carrying.resuming import carried_in_batches, contents
from tilmach.tasks.carrying.settings import ProjectionSettings
from tilmach.tasks.data.conll import ConllFile, write_words_and_tags
from tilmach.tasks.data.finding import Data, table_format
from tilmach.tasks.data.reading import DataOptions, read_task
from tilmach.tasks.examples import PROJECTED_KINDS, SPAN_KINDS, WORD_KINDS, Example, Kind, is_unspaced
from tilmach.tasks.projection.projector import DEFAULT_ENCODER, Projector
from tilmach.text.languages import parse_language
from tilmach.translation.models import translator_of
from tilmach.translation.translator import Translator

_BATCH = 1024
_MOST_WORDS_FOR_ONE = 2.5


def project_task(
    kind: Kind,
    labelled: Data,
    *,
    onto: Data,
    source: str,
    target: str,
    output: str | Path,
    options: DataOptions | None = None,
    encoder: str | Projector | None = None,
    model: str | Path | Translator | None = None,
    **settings: Any,
) -> CarrySummary:
    """Put the labels of the file `labelled` on its translation `onto`, and write that to `output`.

    For ner and pos, `onto` has one space-tokenised sentence a line, and every sentence is written, as word and
    tag. For qa it has the translated questions and contexts under the same ids; its own answers are ignored.
    A `model` translates each span by itself, as further evidence of its place.
    """
    options, chosen = take(DataOptions, settings, options), read(ProjectionSettings, settings)
    _, language = parse_language(source), parse_language(target)
    output, report = Path(output), report_path(Path(output))
    task = read_task(kind, labelled, options)
    if len(task.files) > 1:
        raise InputError(f"The data holds {len(task.files)} files, and `onto` translates one; name that one.")
    file = task.files[0][1]
    examples = file.examples
    if not task.labels and not any(example.spans for example in examples):
        raise InputError(f"{file.path} has no labels to project; say where with `label_column` or `tag_column`.")
    given = read_translations(kind, file, onto, options)
    if kind in WORD_KINDS and is_unspaced(language):
        counts = [(len(old.words), len(new.words)) for old, new in zip(examples, given, strict=True) if new]
        if sum(old for old, _ in counts) > _MOST_WORDS_FOR_ONE * sum(new for _, new in counts):
            raise InputError(
                "The translation is not cut into words, so whole phrases would get one tag; put spaces in it."
            )
    keeps_conllu = isinstance(file, ConllFile) and file.is_conllu and suffix_of(output) == ".conllu"
    as_two_columns = kind in WORD_KINDS and not keeps_conllu and not table_format(output)
    if not as_two_columns:
        check_same_format(file, output)
    outputs = [output] if as_two_columns else file.written_files(output)
    check_destination([*outputs, report], [*file.read_files(), *([Path(onto)] if isinstance(onto, str | Path) else [])])
    summary = CarrySummary(notes=list(task.notes), outputs=list(map(str, outputs)))
    if kind == "qa" and all(new.texts[0] == old.texts[0] for old, new in zip(examples, given, strict=True) if new):
        summary.notes.append(f"{onto} does not translate the questions, so they stay in their own language.")
    warn_of(summary.notes)

    translator = translator_of(model, source, target, chosen) if model is not None and kind in SPAN_KINDS else None
    start = time.perf_counter()
    projector, encoder_name = projector_for(kind, encoder, chosen.device)

    def work(batch: list[int]) -> list[Carried]:
        pairs = [(examples[index], new) for index in batch if (new := given[index])]
        texts = list(dict.fromkeys(text for old, _ in pairs for text in span_texts(kind, old)))
        hints = sound_hints(zip(texts, translator.translate_detailed(texts), strict=True)) if translator else {}
        placed = iter(place(kind, pairs, projector, chosen.min_confidence, hints))
        return [next(placed) if given[index] else _untranslated(examples[index]) for index in batch]

    facts = kind, source, target, encoder_name, chosen.min_confidence, translator and translator.fingerprint
    job = None if encoder_name is None else job_name(facts, contents([*examples, *filter(None, given)]))
    with carried_in_batches("Projecting", report, job, examples, batches_of(kind, examples, _BATCH), work) as finished:
        if finished:
            carried, summary.resumed = finished
            # Sentences stay in line with the user's text. A question without its answer would seem unanswerable.
            written = [one.usable or (kind in WORD_KINDS and bool(one.translated.words)) for one in carried]
            kept = [one.translated for one, is_written in zip(carried, written, strict=True) if is_written]
            if as_two_columns:
                write_words_and_tags(kept, output, file.separator if isinstance(file, ConllFile) else "\t")
            else:
                file.write(kept, output)
            summary.labels = count_labels(kind, examples, kept)
            summary.seconds = time.perf_counter() - start
            write_report(summary, [file], carried, written, report)
    return ranks.gather(summary)[0]


def projector_for(kind: Kind, encoder: str | Projector | None, device: str) -> tuple[Projector, str | None]:
    """The projector, and the name that a resumed job knows it by: None for a ready one, and "" if it is not used."""
    if encoder is None or isinstance(encoder, str):
        projector = Projector(name := encoder or DEFAULT_ENCODER, device)
        return projector, name if kind in PROJECTED_KINDS else ""
    return encoder, None if kind in PROJECTED_KINDS else ""


def _untranslated(example: Example) -> Carried:
    bare = replace(example, texts=(), spans=(), words=(), tags=())
    return Carried(bare, False, "the translation has no text with this id", 0.0)
