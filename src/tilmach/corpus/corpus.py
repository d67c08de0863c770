"""A corpus: sentence pairs that know where they came from, and can be read again."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import xxhash

from tilmach.base.progress import log
from tilmach.formats.pairs import Pair, Row, Skipped
from tilmach.text.languages import Language

__all__ = ["Corpus", "Pair", "Part", "Row", "Skipped"]


class Part(NamedTuple):
    """Files that are read together, and the function that reads them from the start."""

    files: tuple[Path, ...]
    read: Callable[[], Iterable[Row]]


@dataclass(frozen=True)
class Corpus:
    name: str
    source: Language
    target: Language
    parts: tuple[Part, ...]
    encoding: str = "utf-8"
    columns: tuple[str, ...] = ()

    def rows(self) -> Iterator[Row]:
        """Stream every pair and every skipped row. Damage raises CorpusError when it is reached."""
        return chain.from_iterable(part.read() for part in self.parts)

    def pairs(self) -> Iterator[Pair]:
        """Stream the pairs with no note, for a corpus whose skipped rows are accounted for elsewhere."""
        return (row for row in self.rows() if isinstance(row, Pair))

    def __iter__(self) -> Iterator[Pair]:
        """Stream the pairs alone; a closing note accounts for the rest."""
        count, first = 0, []
        for row in self.rows():
            if isinstance(row, Pair):
                yield row
            elif (count := count + 1) <= 3:
                first.append(f"{row.file}, line {row.line}: {row.reason}")
        if count:
            log.warning("Rows skipped in %s: %s (%s).", self.name, f"{count:,}", "; ".join(first))

    @property
    def files(self) -> list[Path]:
        return [file for part in self.parts for file in part.files]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, the languages and how it is read. Moving the files does not change it."""
        digest = xxhash.xxh3_128(f"{self.source.tag} {self.target.tag} {self.encoding}".encode())
        digest.update("\0".join(self.columns).encode())
        for path in self.files:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
                digest.update(file.tell().to_bytes(8))
        for part in self.parts:
            for row in () if part.files else part.read():  # a table in memory
                digest.update(ascii((isinstance(row, Pair), row.source, row.target)).encode())
        return digest.hexdigest()
