"""Lines of text from files and pipes, by one set of rules for line ends, encodings and limits."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO
from unicodedata import normalize

from tilmach.base.errors import CorpusError

MAX_LINE_CHARACTERS = 2_000_000
# Text packs about fivefold. A file is refused only if it is both large and packed far beyond that.
MAX_UNPACK_RATIO = 200
ALWAYS_UNPACKED_BYTES = 128 << 20

_nfc = partial(normalize, "NFC")
_BLOCK_BYTES = 1 << 17  # small enough to stay in the processor's cache
_BREAKS = "\n\r\v\f\x85\u2028\u2029"


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """Stream the lines of a plain or gzipped file, without their ends or a BOM and otherwise untouched.

    Lines end at LF or CRLF, or at CR in a file that has no LF.
    """
    return chain.from_iterable(line_batches(path, encoding))


def lines_of(stream: IO[bytes], name: str, encoding: str = "utf-8") -> Iterator[str]:
    """Like `read_lines` for a pipe: each line is yielded as soon as it has arrived."""
    read = getattr(stream, "read1", stream.read)
    return chain.from_iterable(_split(_decode(iter(partial(read, _BLOCK_BYTES), b""), name, encoding), name))


def line_batches(path: Path, encoding: str = "utf-8") -> Iterator[list[str]]:
    """The lines of `read_lines`, some thousands at a time."""
    return _split(text_blocks(path, encoding), str(path))


def text_blocks(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """The text of a file in pieces of any length, line ends included."""
    return _decode(byte_blocks(path), str(path), encoding)


def byte_blocks(path: Path) -> Iterator[bytes]:
    """The bytes of a file, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            packed = file.peek(2).startswith(b"\x1f\x8b")
            stream = gzip.GzipFile(fileobj=file) if packed else file
            size = 0
            while block := stream.read(_BLOCK_BYTES):
                size += len(block)
                if packed and file.seekable():
                    check_unpacked_size(path, size, file.tell())
                yield block
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise CorpusError(f"{path} is a damaged or incomplete gzip file; copy or download it again.") from None
    except OSError as error:
        raise CorpusError(f"Cannot read {path}: {error.strerror}.") from None


def check_unpacked_size(path: Path, unpacked: int, packed: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_UNPACK_RATIO * packed):
        raise CorpusError(
            f"{path} unpacks to over {MAX_UNPACK_RATIO} times its size, which is past the limit; "
            "if it really is text, unpack it first."
        )


def wide_encoding(start: bytes) -> str | None:
    """UTF-16 or UTF-32, if a byte-order mark says so."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else None


def tidy(text: str) -> str:
    """Text as a corpus holds it: NFC, trimmed, and with one space for each line break inside it."""
    text = text.strip()
    if not text.isprintable():
        text = text.replace("\r\n", " ")
        for character in _BREAKS:
            text = text.replace(character, " ")
    return _nfc(text)


def tidy_all(texts: list[str]) -> list[str]:
    """`tidy` for many texts, with no Python code run per text unless one of them holds a line break."""
    joined = "".join(texts)
    if any(character in joined for character in _BREAKS):
        return list(map(tidy, texts))
    return list(map(_nfc, map(str.strip, texts)))


def _decode(blocks: Iterable[bytes], name: str, encoding: str) -> Iterator[str]:
    try:
        "a".encode(encoding)  # also refuses codecs that are not for text, such as base64
    except (LookupError, ValueError):
        raise CorpusError(f"The encoding {encoding} is unknown; use a name such as utf-16 or cp1254.") from None
    blocks = iter(blocks)
    first = next(blocks, b"")
    if not codecs.lookup(encoding).name.startswith(("utf-16", "utf-32")):
        encoding = wide_encoding(first) or encoding
    decoder = codecs.getincrementaldecoder(encoding)()
    feeds = returns = 0
    at_start = True
    for block in chain(filter(None, [first]), blocks, [b""]):
        state = decoder.getstate()
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            decoder.setstate(state)
            bad = len(error.object) - error.start if isinstance(error, UnicodeDecodeError) else len(block)
            good = decoder.decode(block[: max(0, len(block) - bad)])
            line = 1 + (feeds + good.count("\n") or returns + good.count("\r"))
            raise CorpusError(
                f"{name}, line {line}, is not valid {encoding}; "
                "name the file's encoding with `encoding` (such as cp1252), or save it as UTF-8."
            ) from None
        if text and at_start:
            text, at_start = text.removeprefix("\ufeff"), False
        feeds += text.count("\n")
        returns += 0 if feeds else text.count("\r")
        yield text


def _split(blocks: Iterable[str], name: str) -> Iterator[list[str]]:
    def too_long(line: int) -> CorpusError:
        return CorpusError(
            f"{name}, line {line}, is longer than the limit of {MAX_LINE_CHARACTERS:,} characters; "
            "put each sentence or paragraph on its own line."
        )

    end, rest, count = "\n", "", 0
    for block in blocks:
        text = rest + block
        if end == "\r" and "\n" in block:
            raise too_long(1)
        # Past the limit with no LF, the file either ends its lines at CR or is refused.
        if not count and len(text) > MAX_LINE_CHARACTERS and "\n" not in text:
            end = "\r"
        *lines, rest = (text.replace("\r\n", "\n") if "\r" in text else text).split(end)
        # Blocks are far shorter than the limit, so only a line that spans several can be too long.
        if len(lines[0] if lines else rest) > MAX_LINE_CHARACTERS:
            raise too_long(count + 1)
        if lines:
            count += len(lines)
            yield lines
    if rest:
        yield [rest] if count else rest.removesuffix("\r").split("\r")
