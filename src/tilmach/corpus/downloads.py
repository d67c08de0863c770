"""Corpora fetched by name: `hf:NAME[:CONFIG[:SPLIT]]` and `opus:CORPUS[:RELEASE]`."""

import re
import shutil
import zipfile
from collections.abc import Iterator
from functools import partial
from http.client import HTTPException
from itertools import starmap
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from tilmach.base.errors import CorpusError
from tilmach.base.extras import import_extra
from tilmach.base.files import atomic_path, cache_folder
from tilmach.base.progress import log
from tilmach.corpus.corpus import Part, Row
from tilmach.corpus.tables import read_records
from tilmach.formats.lines import read_aligned
from tilmach.formats.pairs import PairRequest
from tilmach.formats.table import Record
from tilmach.text.languages import best_tags, parse_language
from tilmach.text.lines import check_unpacked_size


def download(spec: str, request: PairRequest) -> Part:
    return _from_hub(spec, request) if spec.startswith("hf:") else _from_opus(spec, request)


def _from_hub(spec: str, request: PairRequest) -> Part:
    datasets = import_extra("datasets", "hf")
    name, config, split = [*spec.split(":", 3)[1:], "", ""][:3]
    try:
        config = config or _config_for(datasets.get_dataset_config_names(name), spec, request)
        dataset = datasets.load_dataset(name, config, split=split or "train")
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise _failed(spec, error) from None

    def read() -> Iterator[Row]:
        return read_records(starmap(Record, enumerate(dataset.to_iterable_dataset(), 1)), spec, request)

    return Part(tuple(Path(file["filename"]) for file in dataset.cache_files), read)


def _config_for(configs: list[str], spec: str, request: PairRequest) -> str:
    if len(configs) == 1:
        return configs[0]
    fitting = {}
    for config in configs:
        sides = config.split("-") if "-" in config else config.split("_")
        if len(sides) == 2 and all(sides) and (backwards := request.is_reversed(*sides)) is not None:
            fitting[config] = sides[::-1] if backwards else sides
    for side, language in enumerate([request.source, request.target]):
        tags = {pair[side] for pair in fitting.values()}
        if language.territory:  # Another country's variety is taken only if it is named.
            tags = {tag for tag in tags if parse_language(tag).territory in ("", language.territory)}
        best = best_tags(language, tags)
        fitting = {config: pair for config, pair in fitting.items() if pair[side] in best}
    if fitting:
        return next(iter(fitting))
    raise CorpusError(
        f"{spec} has no configuration named for {request} (it has {', '.join(configs[:12])}); "
        "choose one as hf:NAME:CONFIG."
    )


def _from_opus(spec: str, request: PairRequest) -> Part:
    parts = re.fullmatch(r"opus:(\w[\w.-]*)(?::(\w[\w.-]*))?", spec, re.ASCII)
    if not parts:
        raise CorpusError(f"{spec} is not a corpus name; write opus:Tatoeba, or opus:Tatoeba:v2023-04-12.")
    name, release = parts[1], parts[2] or "latest"
    codes = ["_".join(filter(None, [side.code, side.territory])) for side in (request.source, request.target)]
    folder = cache_folder() / "opus" / name / release / "-".join(sorted(codes))
    source, target = (folder / f"{name}.{code}" for code in codes)
    if not (source.exists() and target.exists()):
        try:
            _fetch_moses(name, release, {codes[0]: source, codes[1]: target})
        except (OSError, HTTPException, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise _failed(spec, error) from None
    return Part((source, target), partial(read_aligned, source, target, request))


def _fetch_moses(name: str, release: str, files: dict[str, Path]) -> None:
    opustools = import_extra("opustools", "opus")
    cache_folder().mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=cache_folder()) as scratch:
        # Some corpora write pt_BR and zh_CN, and others pt_br and zh_cn.
        for codes in dict.fromkeys([tuple(sorted(files)), tuple(sorted(map(str.lower, files)))]):
            index = opustools.OpusGet(*codes, name, release, "moses", download_dir=scratch)
            if listed := [entry for entry in index.get_corpora_data()[0] if entry["url"].endswith(".txt.zip")]:
                break
        else:
            raise CorpusError(f"OPUS has no {name} ({release}) for {' and '.join(files)}; check the name.")
        log.info("Downloading %s from OPUS.", listed[0]["url"])
        # The library's own download reports a failure only by printing it, and keeps the partial file.
        packed = Path(scratch, "corpus.zip")
        with urlopen(listed[0]["url"], timeout=60) as response, packed.open("wb") as copy:
            shutil.copyfileobj(response, copy)
        with zipfile.ZipFile(packed) as archive:
            members = {member.filename.rpartition(".")[2].lower(): member for member in archive.infolist()}
            for code, path in files.items():
                member = members[code.lower()]
                check_unpacked_size(packed, member.file_size, member.compress_size)
                with archive.open(member) as text, atomic_path(path) as new, new.open("wb") as copy:
                    shutil.copyfileobj(text, copy)


def _failed(spec: str, error: Exception) -> CorpusError:
    reason = str(error).partition("\n")[0].rstrip(".")
    return CorpusError(f"Could not fetch {spec} ({reason}); check the name and the connection.")
