"""Tokenised corpora on disk: built once, mapped into memory, and evicted when long unused."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import xxhash
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from tilmach.base.files import cache_folder, writing
from tilmach.base.progress import log

MAX_CACHE_BYTES = 16 << 30
MAX_CACHE_ENTRIES = 200


@dataclass(frozen=True, eq=False)
class TokenStore:
    """One side of a corpus, with its sentences end to end."""

    tokens: NDArray[np.int32]
    lengths: NDArray[np.int64]

    @classmethod
    def open(cls, stem: Path) -> "TokenStore":
        lengths = np.fromfile(stem.with_suffix(".lengths"), np.int32).astype(np.int64)
        return cls(np.memmap(stem.with_suffix(".tokens"), np.int32, "r"), lengths)

    @classmethod
    def of(cls, sentences: list[list[int]]) -> "TokenStore":
        lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
        return cls(np.fromiter(chain.from_iterable(sentences), np.int32, int(lengths.sum())), lengths)

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        return np.concatenate([[0], self.lengths.cumsum()])

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> NDArray[np.int32]:
        return self.tokens[self.offsets[index] : self.offsets[index + 1]]

    def select(self, wanted: NDArray[np.bool_]) -> "TokenStore":
        return TokenStore(self.tokens[wanted.repeat(self.lengths)], self.lengths[wanted])


class TokenWriter:
    """Appends to the files that `TokenStore.open(stem)` reads."""

    def __init__(self, stem: Path) -> None:
        self._paths = stem.with_suffix(".tokens"), stem.with_suffix(".lengths")
        self._digests = xxhash.xxh3_128(), xxhash.xxh3_128()

    def append(self, chunk: TokenStore) -> None:
        columns = chunk.tokens, chunk.lengths.astype(np.int32)
        for path, digest, values in zip(self._paths, self._digests, columns, strict=True):
            with path.open("ab") as file:
                file.write(values.data)
            digest.update(values.data)

    @property
    def fingerprint(self) -> str:
        return "".join(digest.hexdigest() for digest in self._digests)


@contextmanager
def cache_entry(key: str, build: Callable[[Path], None]) -> Iterator[Path]:
    """Yield the entry's folder, which `build` fills if need be. Nobody evicts it during the block."""
    entry = cache_folder() / "tokens" / key
    lock = _lock(entry)
    try:
        held = lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another process that is preparing data.")
        held = lock.acquire()
    with held:
        if not _is_whole(entry):
            with writing(entry.parent):
                _build(entry, build)
        os.utime(entry)
        _evict(entry)
        yield entry


def _lock(entry: Path) -> FileLock:
    # Lock files cannot safely be deleted, so entries share a fixed number of them.
    folder = entry.parent.with_name("token-locks")
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / entry.name[:2], is_singleton=True)


def _listing(entry: Path) -> str:
    return repr(sorted((file.name, file.stat().st_size) for file in entry.iterdir() if file.name != "listing"))


def _is_whole(entry: Path) -> bool:
    """False also after a cache cleaner has taken some of the files."""
    return (entry / "listing").exists() and (entry / "listing").read_text() == _listing(entry)


def _build(entry: Path, build: Callable[[Path], None]) -> None:
    shutil.rmtree(entry, ignore_errors=True)
    entry.mkdir(parents=True)
    try:
        build(entry)
        for path in entry.iterdir():
            with path.open("rb+") as written:
                os.fsync(written.fileno())
        (entry / "listing").write_text(_listing(entry))
    except BaseException:
        shutil.rmtree(entry, ignore_errors=True)
        raise


def _evict(newest: Path) -> None:
    """Delete the least recently used entries beyond the limits. Runs that have mapped them go on working."""
    entries = []
    for entry in newest.parent.iterdir():
        with suppress(OSError):  # another process is evicting too
            entries.append((entry.stat().st_mtime, sum(file.stat().st_size for file in entry.iterdir()), entry))
    total = 0
    for rank, (_, size, entry) in enumerate(sorted(entries, reverse=True)):
        total += size
        if entry != newest and (total > MAX_CACHE_BYTES or rank >= MAX_CACHE_ENTRIES):
            with suppress(Timeout), _lock(entry).acquire(timeout=0):
                shutil.rmtree(entry, ignore_errors=True)
