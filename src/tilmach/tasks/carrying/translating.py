"""`tilmach task translate`: a labelled data set in, the same set in another language out."""

import time
from collections.abc import Mapping
from itertools import compress, islice
from pathlib import Path
from typing import Any

from tilmach import ranks
from tilmach.base.errors import InputError
from tilmach.base.progress import warn_of
from tilmach.base.resumable import job_name
from tilmach.base.settings import read, take
from tilmach.formats.memory import sources_of
from tilmach.tasks.carrying.carry import Carrier, batches_of, check_target
from tilmach.tasks.carrying.outcome import (
    CarrySummary,
    check_destination,
    check_kept,
    check_same_format,
    count_labels,
    report_path,
    write_report,
)
from tilmach.tasks.carrying.projecting import projector_for
from tilmach.tasks.carrying.resuming import carried_in_batches, contents
from tilmach.tasks.carrying.settings import CarrySettings
from tilmach.tasks.data.finding import Data
from tilmach.tasks.data.reading import DataOptions, TaskData, read_task
from tilmach.tasks.examples import Kind
from tilmach.tasks.projection.projector import Projector
from tilmach.text.languages import parse_language
from tilmach.translation.models import translator_of
from tilmach.translation.translator import Translator


def translate_task(
    kind: Kind,
    data: Data,
    *,
    model: str | Path | Translator,
    source: str | None = None,
    target: str | None = None,
    output: str | Path,
    options: DataOptions | None = None,
    encoder: str | Projector | None = None,
    **keywords: Any,
) -> CarrySummary:
    """Translate `data` into `output`, in the same format: a file for a file, and a folder for a folder or several.

    Answers, entities and tags are projected with the multilingual `encoder`, or with `paper` made by a model.
    An example whose labels find no place is left out, and `OUTPUT.report.json` says why.
    """
    options, settings = take(DataOptions, keywords, options), read(CarrySettings, keywords)
    settings.check(kind)
    if source:
        parse_language(source)
    if target:
        check_target(kind, parse_language(target), settings)

    def read_in(language: str | None) -> TaskData:
        return read_task(kind, data, options.model_copy(update={"language": options.language or language}))

    task = read_in(source)
    outputs = _outputs(task, data, Path(output))
    warn_of(task.notes)

    model = translator_of(model, source, target, settings)
    if options.social and not source:  # Only the model knows the language, which says how letters are lowered.
        task = read_in(model.direction.source.tag)
    files = [file for _, file in task.files]
    start = time.perf_counter()
    projector, encoder_name = projector_for(kind, encoder, settings.device)
    carrier = Carrier(kind, model, projector, settings)
    examples = [example for file in files for example in file.examples]
    # What is kept is decided afterwards, so a stopped job can go on with another choice.
    facts = kind, model.fingerprint, encoder_name, settings.model_dump(exclude={"keep_flagged", "min_kept"})
    job = job_name(facts, contents(examples)) if model.identity and encoder_name is not None else None
    batches = batches_of(kind, examples, model.batch_size)
    summary = CarrySummary(labelled_by=settings.labelled_by(kind), notes=list(task.notes))
    report = report_path(Path(output))
    written = [path for file, own in zip(files, outputs, strict=True) for path in file.written_files(own)]
    with carried_in_batches(
        "Translating", report, job, examples, batches, lambda rows: carrier.carry([examples[i] for i in rows]), written
    ) as finished:
        if finished:
            carried, summary.resumed = finished
            # A test set without its hard examples would flatter every model.
            test = set(map(id, task.splits.get("test", [])))
            kept = [c.teaches(settings.keep_flagged or id(e) in test) for e, c in zip(examples, carried, strict=True)]
            translations = [one.translated for one in carried]
            summary.labels = count_labels(kind, examples, compress(translations, kept))
            check_kept(summary.labels, carried, settings.min_kept)
            remaining = zip(translations, kept, strict=True)
            for file, path in zip(files, outputs, strict=True):
                own = [one for one, is_kept in islice(remaining, len(file.examples)) if is_kept]
                file.write(own, path, summary.labelled_by)
            summary.outputs, summary.seconds = list(map(str, written)), time.perf_counter() - start
            write_report(summary, files, carried, kept, report)
    return ranks.gather(summary)[0]


def _outputs(task: TaskData, data: Data, output: Path) -> list[Path]:
    """Where each file's translation goes. It is checked before a model is loaded."""
    names = [name for own in (data.values() if isinstance(data, Mapping) else [data]) for name in sources_of(own)]
    folders = [Path(name) for name in names if isinstance(name, str) and Path(name).is_dir()]
    if len(task.files) == 1 and not output.is_dir() and (not folders or output.suffix):
        outputs = [output]
        check_same_format(task.files[0][1], output)
    elif output.is_file() or output.suffix.lower() == task.files[0][0].name.suffix.lower() != "":
        raise InputError(f"The data is {len(task.files)} files; name a folder for their translations with `output`.")
    else:
        outputs = [output / found.name for found, _ in task.files]
    if len(set(outputs)) < len(outputs):
        raise InputError("Two of the files have the same name; translate them one at a time.")
    written = [path for (_, file), own in zip(task.files, outputs, strict=True) for path in file.written_files(own)]
    read = [path for _, file in task.files for path in file.read_files()]
    check_destination([*written, report_path(output)], [*read, *folders])
    return outputs
