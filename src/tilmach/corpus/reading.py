"""From what the user typed as CORPUS to a Corpus."""

import codecs
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from tilmach.base.errors import CorpusError
from tilmach.base.progress import log
from tilmach.corpus.corpus import Corpus, Part, Row
from tilmach.corpus.folders import catalogue_parts, files_under, is_named_for, pair_up, sides_of_prefix
from tilmach.corpus.locales import keyed_sides
from tilmach.corpus.origin import is_side_file, marks_among
from tilmach.corpus.tables import read_records, read_table
from tilmach.formats.catalogues import catalogue_files
from tilmach.formats.document import suffix_of
from tilmach.formats.gettext import read_catalogue
from tilmach.formats.memory import MemoryTable, Sources, is_saved_table, sources_of
from tilmach.formats.pairs import NotThisCorpus, PairRequest
from tilmach.formats.registry import LINES, Format, format_of, names_of
from tilmach.text.languages import Language


def open_corpus(
    specs: Sources, source: Language, target: Language, encoding: str = "utf-8", columns: tuple[str, ...] = ()
) -> Corpus:
    """Open files, folders, prefixes, `A,B`, `hf:NAME`, `opus:CORPUS` or tables in memory as one corpus."""
    names = sources_of(specs)
    if not names or not all(names):
        raise CorpusError("No corpus was named; give a file, a folder or the prefix of two aligned files.")
    request = PairRequest(source, target, encoding, columns)
    parts = tuple(part for name in names for part in _parts(name, request))
    with suppress(LookupError):  # reading reports an unknown encoding
        encoding = codecs.lookup(encoding).name
    return Corpus(" + ".join(map(str, names)), source, target, parts, encoding, columns)


def _parts(spec: str | MemoryTable, request: PairRequest) -> list[Part]:
    if isinstance(spec, MemoryTable):
        return [Part((), lambda: read_records(spec.records(), str(spec), request))]
    if spec.startswith(("hf:", "opus:")):
        from tilmach.corpus.downloads import download

        return [download(spec, request)]
    path = _path(spec)
    if path.is_dir():
        return _folder(path, request)
    if path.is_file():
        return [_file(path, request)]
    if path.exists():
        raise CorpusError(f"{path} is a pipe or device, and a corpus is read more than once; save it to a file.")
    halves = [(_path(spec[:at]), _path(spec[at + 1 :].lstrip())) for at, mark in enumerate(spec) if mark == ","]
    for first, second in halves:
        if first.is_file() and second.is_file():
            return [_two_files(*_in_order(first, second, request), request)]
    source, target = sides_of_prefix(path, request)
    if source and target:
        return [_two_files(source, target, request)]
    if found := source or target:
        missing = request.target if source else request.source
        raise CorpusError(f"Found {found} but no {path}.{missing.label}; check `source` and `target`, or give A,B.")
    if halves:
        raise CorpusError(f"There is no file {next(file for file in halves[0] if not file.is_file())}; check the name.")
    raise CorpusError(
        f"There is no file or folder {path}, nor {path}.{request.source.label} "
        f"with {path}.{request.target.label}; check the name."
    )


def _path(text: str) -> Path:
    # The shell expands no ~ after a comma. Path.expanduser would raise for a name like ~notes.tsv.
    return Path(os.path.expanduser(text))  # noqa: PTH111


def _file(path: Path, request: PairRequest) -> Part:
    format = format_of(path)
    if not (read := read_table if format.table else format.read):
        if format.is_monolingual:
            raise CorpusError(f"{path} holds one language; give two {format.name} files as A,B.")
        raise CorpusError(f"{path} cannot be read; unpack it, or save it as XLSX, CSV or TMX.")
    format.check_extra()
    files = catalogue_files(path, request) if read is read_catalogue else (path,)
    return Part(files, partial(read, path, _as_written(request, path)))


def _as_written(request: PairRequest, *files: Path) -> PairRequest:
    """Synthetic pairs are UTF-8 and have a header, whatever holds for the corpus that they join."""
    if marks_among(files):
        return request._replace(encoding="utf-8", columns=())
    return request._replace(encoding="utf-8") if is_saved_table(files[0]) else request


def _in_order(first: Path, second: Path, request: PairRequest) -> tuple[Path, Path]:
    backwards = is_named_for(first, request.target) and is_named_for(second, request.source)
    if backwards and not (is_named_for(first, request.source) or is_named_for(second, request.target)):
        log.warning("By their names, %s and %s were given swapped; reading the second as the source.", first, second)
        return second, first
    return first, second


def _two_files(source: Path, target: Path, request: PairRequest) -> Part:
    read = format_of(source).pair
    if not read or read != format_of(target).pair:
        raise CorpusError(
            f"{source} and {target} cannot be paired; A,B takes two files of lines or of one format "
            f"({names_of(lambda f: f.pair and (f.keyed or not f.table))}), and whole corpora are joined "
            "by naming one after the other."
        )
    return Part((source, target), partial(read, source, target, _as_written(request, source, target)))


def _keyed_parts(formats: dict[Path, Format], request: PairRequest) -> list[Part]:
    parts = []
    for sides in keyed_sides([file for file, format in formats.items() if format.keyed], request):
        files = [file for file in sides if file and formats[file].is_keyed(file, request.encoding)]
        if len(files) == 2:
            parts.append(_two_files(files[0], files[1], request))
        elif files and formats[files[0]].read:
            parts.append(_file(files[0], request))
        elif files:
            log.warning("Left out %s: no file beside it holds the other language.", files[0])
    return parts


def _is_beside_messages(file: Path, format: Format, request: PairRequest) -> bool:
    """Whether a file is another language's messages, or a project's settings, which may be JSON with comments."""
    try:
        return format.is_keyed(file, request.encoding)
    except CorpusError as reason:
        log.warning("Left out: %s", reason)
        return True


def _folder(folder: Path, request: PairRequest) -> list[Part]:
    files = [file for file in files_under(folder) if not is_side_file(file)]
    catalogues = [file for file in files if suffix_of(file) in (".po", ".mo")]
    formats = {file: format_of(file) for file in files}
    parts = _keyed_parts(formats, request)
    if parts:
        formats = {file: f for file, f in formats.items() if not _is_beside_messages(file, f, request)}
    pairs = pair_up([file for file, f in formats.items() if f is LINES or not (f.table or f.read or f.keyed)], request)
    parts += [_two_files(*pair, request) for pair in pairs] + catalogue_parts(catalogues, request)
    tables = [file for file, f in formats.items() if f is not LINES and (f.table or (f.read and not f.pair))]
    parts += [_file(file, request) for file in tables if not (file.suffix == ".gz" and file.with_suffix("").exists())]
    nothing = CorpusError(
        f"{folder} has no corpus files in {request}; check `source` and `target`, or name two files as A,B."
    )
    if not parts:
        raise nothing
    used = tuple(file for part in parts for file in part.files)
    shown = ", ".join(os.path.relpath(file, folder) for file in used[:6]) + (", ..." if len(used) > 6 else "")
    log.info("Reading %s of the %s files in %s: %s", f"{len(used):,}", f"{len(files):,}", folder, shown)

    def read(group: list[Part]) -> Iterator[Row]:
        left_out = 0
        for part in group:
            try:
                yield from part.read()
            except NotThisCorpus as reason:
                if len(files) == 1:
                    raise
                left_out += 1
                log.warning("Left out: %s", reason)
        if left_out == len(group):
            raise nothing

    # Training keeps synthetic pairs apart from real ones.
    real = [part for part in parts if not marks_among(part.files)]
    groups = filter(None, (real, [part for part in parts if marks_among(part.files)]))
    return [Part(tuple(file for part in group for file in part.files), partial(read, group)) for group in groups]
