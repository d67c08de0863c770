"""The files of a data set, and the split that each one's name gives it."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tilmach.base.errors import CorpusError
from tilmach.base.wording import some_of
from tilmach.corpus.folders import files_under
from tilmach.formats.memory import MemoryTable, Sources, sources_of
from tilmach.formats.registry import LINES, Format, format_of

Data = Sources | Mapping[str, Sources]
"""A file, a folder, a table in memory, several of them, or one for each named split."""

SPLITS = ("train", "dev", "test")
REPORT_ENDING = ".report.json"

_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation", "trial", "testa"), "dev"),
    **dict.fromkeys(("test", "testing", "testb"), "test"),
}
_SHARD_NUMBER = re.compile(r"(?<!\d)\d+-of-\d+(?:-[0-9a-f]+)?|(?<![\dv.])\d+(?=\.[a-z])")
_NOT_DATA = re.compile(r"(?i)^(licen[cs]e|readme|changelog|citation|dataset_info)|\.(md|py|pdf|ya?ml|report\.json)$")


class Found(NamedTuple):
    path: Path
    split: str | None
    name: Path
    """Relative to the folder that it was found in."""
    table: MemoryTable | None = None


def split_named(word: str) -> str | None:
    return _SPLIT_NAMES.get(word.strip().lower())


def table_format(path: Path) -> Format | None:
    """None for the names that may hold any kind of plain text, as data sets' `.tsv` files do."""
    format = format_of(path)
    return format if format.table and format is not LINES and format.name != "TSV" else None


def label_files_for(path: Path) -> list[Path]:
    """Where the labels of `train_text.txt` would be, or those of `tweets.txt`."""
    if table_format(path):
        return []
    stem, dot, suffix = path.name.partition(".")
    names = (re.sub(r"(?i)(?<![a-z])texts?(?![a-z])", word, path.name, count=1) for word in ("labels", "label"))
    return [path.with_name(name) for name in (*names, f"{stem}_labels{dot}{suffix}") if name != path.name]


def find_files(data: Data) -> tuple[list[Found], list[str]]:
    """Return the files, and notes on those of a folder that are left out."""
    notes: list[str] = []
    if isinstance(data, Mapping) and (unknown := [name for name in data if not split_named(name)]):
        raise CorpusError(f"{unknown[0]!r} is not a split; use train, dev or test.")
    named: Mapping[Any, Any] = data if isinstance(data, Mapping) else {"": data}
    found: list[Found] = []
    for name, sources in named.items():
        for source in sources_of(sources):
            files = _under(Path(source), notes) if isinstance(source, str) else [_in_memory(source, name, len(found))]
            found += [file._replace(split=split_named(name) or file.split) for file in files]
    # A shell's *.txt names the label files too.
    labels = {label for file in found for label in label_files_for(file.path)}
    found = [file for file in dict.fromkeys(found) if file.path not in labels]
    if not found:
        raise CorpusError("No data was named; give a file or a folder.")
    return found, notes


def _in_memory(table: MemoryTable, split: str, place: int) -> Found:
    table.path = Path(f"<{split}>") if split else table.path
    return Found(table.path, None, Path(f"{split or place + 1}.jsonl"), table)


def _under(path: Path, notes: list[str]) -> list[Found]:
    if not path.exists():
        raise CorpusError(f"{path} does not exist; check its name.")
    if not path.is_dir():
        return [Found(path, _split_of(Path(path.name)), Path(path.name))]
    files = [file for file in files_under(path) if not _NOT_DATA.search(file.name)]
    # Neither a label file nor the archive that a file was unpacked from is a second file of the split.
    companions = {other for file in files for other in (*label_files_for(file), Path(f"{file}.gz"))}
    names = [file.relative_to(path) for file in files if file not in companions]
    found = [Found(path / name, _split_of(name), name) for name in names]
    if not found:
        raise CorpusError(f"{path} holds no data files; name another folder, or a file.")
    if any(file.split for file in found):
        if others := [str(file.name) for file in found if not file.split]:
            notes.append(f"Left out of {path}, because their names give no split: {some_of(others)}.")
        found = [file for file in found if file.split]
    # Shards belong together. Other files of one split are likelier to be several languages or formats.
    rivals: defaultdict[str | None, dict[str, str]] = defaultdict(dict)
    for file in found:
        rivals[file.split][_SHARD_NUMBER.sub("", str(file.name))] = str(file.name)
    for split, kinds in rivals.items():
        if len(kinds) > 1:
            raise CorpusError(
                f"{path} holds several {split or 'data'} files ({some_of(kinds.values(), 4)}); "
                "name the file or files that you want."
            )
    return found


def _split_of(name: Path) -> str | None:
    """The last word of the name that is a split, so that `train-set/dev.csv` is dev."""
    return next(filter(None, map(split_named, reversed(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", str(name))))), None)
