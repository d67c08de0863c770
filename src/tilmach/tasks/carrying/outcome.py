"""Where carried data may be written, and the report that goes beside it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tilmach.base.errors import CorpusError, InputError
from tilmach.base.files import is_stream, write_json
from tilmach.base.progress import warn_of
from tilmach.base.summary import Summary
from tilmach.base.wording import some_of
from tilmach.formats.document import is_gzipped, suffix_of
from tilmach.formats.json_records import JsonFile
from tilmach.formats.memory import MemoryTable
from tilmach.formats.registry import format_of
from tilmach.tasks.carrying.placing import Carried
from tilmach.tasks.data.data_file import DataFile
from tilmach.tasks.data.finding import REPORT_ENDING, table_format
from tilmach.tasks.data.labels import classes_of
from tilmach.tasks.data.notes import Problem, note_about, summarise
from tilmach.tasks.data.table_file import TableFile
from tilmach.tasks.examples import Example, Kind
from tilmach.translation.destination import check_output
from tilmach.translation.faults import Flag


@dataclass
class CarrySummary(Summary):
    examples: int = 0
    """Those read."""
    written: int = 0
    unplaced: int = 0
    """Examples with a span or tags that could not be placed."""
    flagged: int = 0
    """Examples whose translation failed one of the translator's guards."""
    labels: dict[str, tuple[int, int]] = field(default_factory=dict)
    """How often each class, entity type or tag was read and written. For qa, the questions with an answer."""
    labelled_by: str = ""
    """Empty where the labels are the gold ones."""
    resumed: int = 0
    """Examples that an earlier, interrupted run had finished."""
    seconds: float = 0.0
    outputs: list[str] = field(default_factory=list)
    report: str = ""
    notes: list[str] = field(default_factory=list)


def report_path(output: Path) -> Path:
    return output.with_name(output.name + REPORT_ENDING) if output.name else report_path(output.resolve())


def check_destination(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    for output in outputs:
        if output.is_dir() or is_stream(output) or str(output) == "-":
            raise InputError(f"{output} is a folder or a pipe; name a file to write with `output`.")
        check_output(output, inputs)


def check_same_format(file: DataFile, output: Path) -> None:
    """Refuse an output whose name promises another format than it would hold."""
    path = Path("rows.jsonl") if isinstance(file, TableFile) and isinstance(file.table, MemoryTable) else file.path
    given, wanted = (format and format.table for format in map(table_format, (path, output)))
    is_packed = format_of(path).extra and is_gzipped(output)
    if is_packed or (wanted != given and (wanted or given is not JsonFile)):
        raise InputError(f"The output has the input's format; end its name in {suffix_of(path) or '.txt'}.")


def label_counts(kind: Kind, examples: Iterable[Example]) -> Counter[str]:
    if kind == "qa":
        return Counter("answered" for example in examples if example.spans)
    return Counter(name or "entity" for example in examples for name in classes_of(kind, example))


def count_labels(kind: Kind, read: Iterable[Example], written: Iterable[Example]) -> dict[str, tuple[int, int]]:
    before, after = label_counts(kind, read), label_counts(kind, written)
    return {name: (before[name], after[name]) for name, _ in (before + after).most_common()}


def labels_text(labels: dict[str, tuple[int, int]]) -> str:
    return some_of((f"{name} {after:,} of {before:,}" for name, (before, after) in labels.items()), 20)


def check_kept(labels: dict[str, tuple[int, int]], carried: Sequence[Carried], least: float) -> None:
    if sum(after for _, after in labels.values()) < least * sum(before for before, _ in labels.values()):
        unplaced, flagged = sum(not c.usable for c in carried), sum(bool(c.flags) for c in carried)
        raise CorpusError(
            f"Too few labels are left ({labels_text(labels)}), so nothing was written. Examples with a label that "
            f"found no place: {unplaced:,}; flagged: {flagged:,}. "
            "Try another `model`, or give `min_kept=0` for what is left and a report on each example."
        )


def write_report(
    summary: CarrySummary, files: Sequence[DataFile], carried: Sequence[Carried], written: Sequence[bool], path: Path
) -> None:
    """Count what was done, say in a few lines what was not, and list every example in a file."""
    summary.examples, summary.written, summary.report = len(carried), sum(written), str(path)
    summary.unplaced, summary.flagged = sum(bool(c.reason) for c in carried), sum(bool(c.flags) for c in carried)
    entries, doubted = [], []
    for one, is_written in zip(carried, written, strict=True):
        example = one.translated
        entry = {"id": example.id, "file": example.file, "line": example.line or None, "written": is_written}
        trouble = {"reason": one.reason, "translation": example.texts} if one.reason else {}
        entries.append(entry | {"confidence": round(one.confidence, 3)} | trouble | {"flags": one.flags})
        doubted += [Problem(example.file, example.line, example.id, Flag(flag).meaning) for flag in one.flags]
    notes = summarise(doubted)
    for is_written, fate in (
        (False, "Left out, as a label found no place"),
        (True, "Written without a label that found no place"),
    ):
        names = [c.translated.id for c, own in zip(carried, written, strict=True) if c.reason and own == is_written]
        notes += note_about(fate, names)
    unsound = [c.translated.id for c, own in zip(carried, written, strict=True) if c.usable and not own]
    notes += note_about("Left out, without `keep_flagged`, as the translation failed a guard", unsound)
    summary.notes += warn_of(notes)
    reading = [problem._asdict() for file in files for problem in file.problems]
    write_json(path, {"summary": summary.to_json(), "reading": reading, "examples": entries})
