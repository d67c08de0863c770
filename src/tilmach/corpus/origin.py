"""Telling synthetic pairs from real ones, by a small file beside the corpus. It suits every format."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tilmach.base.files import write_json
from tilmach.corpus.corpus import Corpus

_MARK, _DROPPED, _LINKS = ".synthetic", ".dropped.jsonl", ".links.jsonl"


def mark_of(path: Path) -> Path:
    return path.with_name(path.name + _MARK)


def dropped_file_of(path: Path) -> Path:
    return path.with_name(path.name + _DROPPED)


def links_file_of(path: Path) -> Path:
    return path.with_name(path.name + _LINKS)


def is_side_file(path: Path) -> bool:
    """Dropped rows have a source and a target too, and would be read back as pairs."""
    return path.name.endswith((_MARK, _DROPPED, _LINKS))


def mark_synthetic(path: Path, notes: Mapping[str, Any]) -> None:
    write_json(mark_of(path), dict(notes))


def marks_among(files: Iterable[Path]) -> list[Path]:
    # A file that was packed or unpacked since keeps its mark.
    paths = (file.with_name(file.name.removesuffix(".gz") + packed) for file in files for packed in ("", ".gz"))
    return [mark for mark in map(mark_of, paths) if mark.is_file()]


def by_origin(corpus: Corpus) -> tuple[Corpus, Corpus]:
    """The real and the synthetic parts of a corpus. Either may have none."""
    synthetic = tuple(part for part in corpus.parts if marks_among(part.files))
    real = tuple(part for part in corpus.parts if part not in synthetic)
    name = " + ".join(str(part.files[0]) for part in synthetic)
    return replace(corpus, parts=real), replace(corpus, name=name, parts=synthetic)
