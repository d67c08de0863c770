"""Long jobs in batches, shared among torchrun's processes, that go on where they stopped.

Each process appends the batches that it finishes to its own shard beside the output. A shard's first line names
the job, and each further line holds the index of a batch's first item and the batch's results.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import xxhash

from tilmach import ranks
from tilmach.base.errors import InputError, TilmachError
from tilmach.base.files import is_stream, only_writer, writing
from tilmach.base.progress import log

T = TypeVar("T")


class _Span(NamedTuple):
    first: int
    length: int


class _Place(NamedTuple):
    shard: str
    start: int
    end: int


class Finished(NamedTuple, Generic[T]):
    batches: Iterator[tuple[list[T], Sequence[Any]]]
    """Each with its results, as JSON gives them back, in order."""
    resumed: int = 0
    """Items that an earlier, interrupted run had finished."""


@contextmanager
def shared_work(
    output: Path | None,
    job: str | None,
    batches: Callable[[], Iterable[list[T]]],
    work: Callable[[list[T], int], Sequence[Any]],
    others: Collection[Path] = (),
) -> Iterator[Finished[T] | None]:
    """Do this process's share of the batches, then yield all results on the first rank and None on the others.

    `batches()` must give the same batches in every call and process. `work` gets a batch and the index of its
    first item, and returns one JSON value for each item. `job` identifies all that the results depend on; a job
    of None never resumes. All processes leave the block together, and if it succeeds the shards are deleted.
    `others` are the files that the block writes besides `output`. For a stream, nothing is kept or shared.
    """
    if output is None or is_stream(output):
        yield Finished((batch, work(batch, span.first)) for span, batch in _spans(batches()))
        return
    output = output.resolve()
    title = f"{job}\n".encode()
    if len(set(ranks.gather(job))) > 1:
        raise InputError("The processes differ in their input, model or precision; give every machine the same.")
    with ExitStack() as held:
        places: dict[_Span, _Place] = {}
        with ranks.together():
            if ranks.rank() == 0:
                held.enter_context(only_writer(output, others))
                places = _take_over(output, title, resume=job is not None)
        places = ranks.gather(places)[0]
        with ranks.together():
            if not _shard(output, 0).exists():
                raise InputError(f"Process {ranks.rank()} cannot see {output.parent}; use a folder that all share.")

        resumed = unfinished = 0
        own: dict[_Span, _Place] = {}
        with writing(output), (shard := _shard(output, ranks.rank())).open("ab") as file:
            if not file.tell():
                file.write(title)
            for span, batch in _spans(batches()):
                if span in places:
                    resumed += span.length
                    continue
                # Dealing out only what is left keeps the shares even, whoever did the rest.
                if unfinished % ranks.world_size() == ranks.rank():
                    results = [result for _, result in zip(batch, work(batch, span.first), strict=True)]
                    start = file.tell()
                    file.write(json.dumps([span.first, results], ensure_ascii=False).encode(errors="surrogatepass"))
                    file.write(b"\n")
                    file.flush()
                    own[span] = _Place(shard.name, start, file.tell())
                unfinished += 1
        for share in ranks.gather(own):
            places |= share

        with ranks.together():
            if ranks.rank():
                yield None
                return
            yield Finished(_read_back(batches(), output.parent, places), resumed)
            for shard in _shards(output):
                shard.unlink()


def job_name(facts: object, items: Iterable[object] = ()) -> str:
    """A digest of this release, of the `facts` that decide a job's results, and of its input."""
    digest = xxhash.xxh3_128()
    for each in chain([version("tilmach"), facts], items):
        digest.update(repr(each).encode())
    return digest.hexdigest()


def has_unfinished_job(output: Path) -> bool:
    return _shard(output.resolve(), 0).exists()


def _spans(batches: Iterable[list[T]]) -> Iterator[tuple[_Span, list[T]]]:
    first = 0
    for batch in batches:
        yield _Span(first, len(batch)), batch
        first += len(batch)


def _read_back(batches: Iterable[list[T]], folder: Path, places: dict[_Span, _Place]) -> Iterator[tuple[list[T], Any]]:
    for span, batch in _spans(batches):
        if (place := places.get(span)) is None:
            raise TilmachError("The input changed while the job ran; repeat the command.")
        with (folder / place.shard).open("rb") as file:
            file.seek(place.start)
            results = json.loads(file.readline())[1]
        yield batch, results


def _shard(output: Path, rank: int) -> Path:
    return output.with_name(f".{output.name}.resume{rank or ''}")


def _shards(output: Path) -> list[Path]:
    pattern = re.compile(re.escape(_shard(output, 0).name) + r"\d*")
    return sorted(path for path in output.parent.iterdir() if pattern.fullmatch(path.name))


def _take_over(output: Path, title: bytes, resume: bool) -> dict[_Span, _Place]:
    """Find the batches that earlier runs of this job finished, and clear away all else that was left."""
    places: dict[_Span, _Place] = {}
    for shard in (left := _shards(output)):
        if resume and (found := dict(_finished_batches(shard, title))):
            places |= found
            with shard.open("rb+") as file:
                file.truncate(max(place.end for place in found.values()))
        else:
            shard.unlink()
    if places:
        log.info("Resuming the unfinished job.")
    elif left:
        log.info("An unfinished job had another input, model or settings, or no results, so this one starts afresh.")
    _shard(output, 0).touch()
    return places


def _finished_batches(shard: Path, title: bytes) -> Iterator[tuple[_Span, _Place]]:
    with shard.open("rb") as file:
        if file.readline() != title:
            return
        while (line := file.readline()).endswith(b"\n"):
            try:
                first, results = json.loads(line)
                span = _Span(int(first), len(results))
            except (ValueError, TypeError):  # a power cut can leave rubbish, as a kill can leave half a line
                return
            yield span, _Place(shard.name, file.tell() - len(line), file.tell())
