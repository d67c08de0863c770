"""Chosen fields of JSON Lines and Parquet records. `a.b` names a nested field; lists are looked through."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tilmach.errors import CorpusError
from tilmach.extras import import_extra
from tilmach.files import atomic_path
from tilmach.text.lines import check_unpacked_size, read_lines
from tilmach.translation.documents.columns import match_names, missing_columns
from tilmach.translation.documents.document import Document, Unit

_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+"?)(\s*:)?|[{}]')
_DECODER = json.JSONDecoder(strict=False, parse_int=str)
_MOST_FIELD_NAMES = 10_000
_ROWS_A_BATCH = 8192


class JsonLines(Document):
    """Strings are replaced in the line itself, so numbers, key order and spacing stay as they were typed."""

    def __init__(self, path: Path, encoding: str, columns: Sequence[str]) -> None:
        super().__init__(path, encoding)
        names: dict[str, None] = {}
        for number, line in enumerate(read_lines(path, encoding), 1):
            try:
                _DECODER.decode(line.strip() or "0")
            except (ValueError, RecursionError):
                raise CorpusError(
                    f"{path}, line {number}, is not valid JSON; mend it, or copy the file again."
                ) from None
            if len(names) < _MOST_FIELD_NAMES:
                names.update(dict.fromkeys(name for name, _ in _json_strings(line)))
        self._fields = _choose_fields(path, columns, list(names))

    def units(self) -> Iterator[Unit]:
        for number, line in enumerate(read_lines(self.path, self.encoding), 1):
            for name, token in _json_strings(line):
                if name in self._fields:
                    text = _DECODER.decode(token[1])
                    if text != text.encode(errors="replace").decode():
                        raise CorpusError(f"{self.path}, line {number}, has half of an escaped character; mend it.")
                    yield Unit(text, number, name)

    def write(self, translations: Iterator[str], output: Path) -> None:
        def parts() -> Iterator[str]:
            for line in self.raw_lines():
                done = 0
                for name, token in _json_strings(line):
                    if name in self._fields and (text := next(translations)) != _DECODER.decode(token[1]):
                        yield line[done : token.start()] + json.dumps(text, ensure_ascii=False)
                        done = token.end()
                yield line[done:]

        self.write_text(parts(), output, allow_bom=False)


class ParquetTable(Document):
    is_text = False

    def __init__(self, path: Path, encoding: str, columns: Sequence[str]) -> None:
        super().__init__(path, encoding)
        self._arrow = import_extra("pyarrow", "parquet")
        self._parquet = import_extra("pyarrow.parquet", "parquet")
        with self._open() as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_unpacked_size(path, sum(group.total_byte_size for group in groups), path.stat().st_size)
            homes = {name: top.name for top in file.schema_arrow for name in self._text_fields(top.type, top.name)}
        self._fields = _choose_fields(path, columns, list(homes))
        self._columns = list(dict.fromkeys(home for name, home in homes.items() if name in self._fields))

    def units(self) -> Iterator[Unit]:
        with self._open() as file:
            batches = file.iter_batches(_ROWS_A_BATCH, columns=self._columns)
            for number, record in enumerate((row for batch in batches for row in self._records(batch)), 1):
                yield from (Unit(text, number, name) for name, text in self._texts(record))

    def write(self, translations: Iterator[str], output: Path) -> None:
        with atomic_path(output) as scratch, self._open() as file:
            codec = file.metadata.row_group(0).column(0).compression if file.num_row_groups else "SNAPPY"
            codec = {"UNCOMPRESSED": "NONE"}.get(codec, codec)
            with self._parquet.ParquetWriter(scratch, file.schema_arrow, compression=codec) as writer:
                for batch in file.iter_batches(_ROWS_A_BATCH):
                    records = [self._mapped(row, "", lambda *_: next(translations)) for row in self._records(batch)]
                    arrays = [
                        self._arrow.array([record[field.name] for record in records], field.type)
                        if field.name in self._columns
                        else array
                        for field, array in zip(batch.schema, batch.columns, strict=True)
                    ]
                    writer.write_batch(self._arrow.record_batch(arrays, schema=batch.schema))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with self._parquet.ParquetFile(self.path) as file:
                yield file
        except (self._arrow.ArrowInvalid, UnicodeError):
            raise CorpusError(f"{self.path} is not a complete Parquet file; copy or export it again.") from None

    def _text_fields(self, kind: Any, name: str) -> Iterator[str]:
        if self._arrow.types.is_struct(kind):
            for field in kind:
                yield from self._text_fields(field.type, f"{name}.{field.name}")
        elif hasattr(kind, "value_type"):  # a list or a dictionary
            yield from self._text_fields(kind.value_type, name)
        elif "string" in str(kind) and not kind.num_fields:
            yield name

    def _records(self, batch: Any) -> Iterable[dict[str, Any]]:
        records: list[dict[str, Any]] = batch.select(self._columns).to_pylist()
        return records

    def _texts(self, record: dict[str, Any]) -> list[tuple[str, str]]:
        found: list[tuple[str, str]] = []
        self._mapped(record, "", lambda name, text: found.append((name, text)))
        return found

    def _mapped(self, value: Any, name: str, change: Callable[[str, str], object]) -> Any:
        if isinstance(value, dict):
            return {key: self._mapped(item, f"{name}.{key}" if name else key, change) for key, item in value.items()}
        if isinstance(value, list):
            return [self._mapped(item, name, change) for item in value]
        return change(name, value) if isinstance(value, str) and name in self._fields else value


def _choose_fields(path: Path, wanted: Sequence[str], names: list[str]) -> set[str]:
    indices = match_names(wanted, names)
    if indices is None:
        raise missing_columns(path, wanted, names)
    return {names[index] for index in indices}


def _json_strings(line: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield each string value of a valid JSON text, with the keys that lead to it."""
    keys: list[str] = []
    for token in _JSON_TOKEN.finditer(line):
        if token[0] == "{":
            keys.append("")
        elif token[0] == "}":
            keys.pop()
        elif token[2]:
            keys[-1] = _DECODER.decode(token[1])
        else:
            yield ".".join(keys), token
