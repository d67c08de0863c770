"""Writing that survives a kill, a full disk and a second job: a file with its final name is complete."""

import errno
import json
import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tilmach.base.errors import InputError, TilmachError

# What a kill leaves behind in the middle of a write: our own scratch names, and safetensors'.
LEFTOVER = re.compile(r"\.partial-(base|[0-9a-f]{8}-(?P<name>.+))|\.tmp[0-9A-Za-z]{6}")
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class DiskFullError(TilmachError, OSError):
    pass


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Say where the disk is full, which the system's own error does not."""
    try:
        yield
    except TilmachError:
        raise
    except Exception as error:  # Libraries in Rust pass on the system's words, but not its error type.
        if cause := next((words for words in map(os.strerror, _NO_ROOM) if words in str(error)), None):
            raise DiskFullError(f"{path} could not be written ({cause}); free some space and rerun.") from error
        raise


def scratch_beside(path: Path) -> Path:
    # The suffix stays last because writers choose their format by it.
    return path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path, whose content goes to `path` only if the block succeeds.

    As with a plain write, a file keeps its mode and owner, a link stays a link, and a pipe is written into.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write.")
    if is_stream(path):
        with writing(path), TemporaryDirectory() as folder:
            yield (scratch := Path(folder, path.name))
            with scratch.open("rb") as written, suppress(BrokenPipeError), path.open("ab") as stream:
                shutil.copyfileobj(written, stream)
        return
    with writing(path):
        real = Path(os.path.realpath(path))
        real.parent.mkdir(parents=True, exist_ok=True)
        scratch = scratch_beside(real.with_name(path.name))
        try:
            scratch.touch(0o600 if real.exists() else 0o666)  # What may be private is at no time open to others.
            access = (real if real.exists() else scratch).stat()
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            _copy_access(access, scratch)  # A new file needs it too, since safetensors makes its own private.
            scratch.replace(real)
        finally:
            scratch.unlink(missing_ok=True)


def _copy_access(old: os.stat_result, new: Path) -> None:
    # Only root can give a file away, and some file systems keep neither owners nor modes.
    for owner in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(new, *owner)
    with suppress(OSError):
        new.chmod(old.st_mode & 0o777)


def is_stream(path: Path | None) -> bool:
    """Whether `path` is standard input or output, a pipe or a device: not to be read twice or replaced."""
    if path is None or (path.exists() and not path.is_file() and not path.is_dir()):
        return True
    return path.absolute().parent in (Path("/dev"), Path("/dev/fd"))  # /dev/stdout may lead to a plain file


def copy_file(original: Path, copy: Path) -> None:
    with atomic_path(copy) as scratch:
        shutil.copyfile(original, scratch)


def write_json(path: Path, value: object) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def lock(file: Path, refusal: str) -> AbstractContextManager[object]:
    """Take it at once, or refuse. The system frees a dead process's locks."""
    from filelock import FileLock, Timeout

    with writing(file.parent):
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(file).acquire(timeout=0)
        except Timeout:
            raise InputError(refusal) from None


@contextmanager
def only_writer(output: Path, others: Collection[Path] = ()) -> Iterator[None]:
    """Hold `output` against other jobs, and clear away what killed ones left of it and of the job's `others`."""
    file = output.with_name(f".{output.name}.lock")
    with lock(file, f"Another job is writing {output}; wait for it, or name another output."), writing(output):
        try:
            for path in output, *others:
                remove_leftovers(Path(os.path.realpath(path)).parent, {path.name})
            yield
        finally:
            # While it is still held, or it might be the next job's by now. Windows refuses, and removes it itself.
            with suppress(OSError):
                file.unlink()


def remove_leftovers(folder: Path, names: Collection[str] | None = None) -> None:
    """Of the files `names`, or else of all. Only whoever holds their lock can know that nobody is writing them."""
    for path in folder.glob(".*"):
        if (found := LEFTOVER.fullmatch(path.name)) and (names is None or found["name"] in names):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def has_lines(path: Path, count: int) -> bool:
    """Whether a file that was written with `count` lines is still there, and has not been cut short."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return sum(line.endswith(b"\n") for line in file) == count


private_cache: ContextVar[str] = ContextVar("private_cache", default="")
"""The cache of a job that must leave nothing behind."""
_cache_until_exit = cache(lambda: TemporaryDirectory(prefix="tilmach-"))


def cache_folder() -> Path:
    """Where derived data that can always be rebuilt is kept: in a temporary folder, if the usual cannot be made."""
    # A user with no home keeps the "~", which then names a folder at the root that cannot be made.
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path("/", os.path.expanduser("~/.cache"))  # noqa: PTH111
    folder = Path(private_cache.get() or os.environ.get("TILMACH_CACHE") or Path(user_cache, "tilmach"))
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if nearest != folder and not os.access(nearest, os.W_OK | os.X_OK):
        with suppress(OSError):
            return Path(_cache_until_exit().name)
    return folder
