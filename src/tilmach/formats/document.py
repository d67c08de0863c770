"""A file of any format as texts with keys and places, which can be replaced in the file's own bytes."""

import codecs
import gzip
import io
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import AnyStr, NamedTuple, TextIO, TypeVar

import xxhash

from tilmach.base.errors import CorpusError, InputError
from tilmach.base.files import atomic_path, cache_folder, is_stream
from tilmach.base.wording import count_of
from tilmach.formats.drafts import Approved
from tilmach.text.languages import Language, find_tag, recognise_language
from tilmach.text.lines import byte_blocks, read_lines, text_blocks, wide_encoding
from tilmach.text.plurals import Count

# For what cannot be streamed: a catalogue, a subtitle file, one JSON value, an XML tree.
MAX_DOCUMENT_SIZE = 256_000_000

Span = tuple[int, int]
_T = TypeVar("_T")


class Unit(NamedTuple):
    text: str
    line: int
    """Or the row, in a format that has no lines."""
    part: str = ""
    """The column, sheet or file, where the line alone does not say enough."""
    fault: str = ""
    """What was wrong already on reading."""
    key: Hashable = None
    """What the same text goes by in another language's file, in a format that has keys."""
    message_flags: tuple[str, ...] | None = None
    """For a program's message, which may have an accelerator: its flags, such as c-format."""
    count: Count | None = None  # type: ignore[assignment]  # hides tuple.count
    """For one of the target's plural forms: the sample number to translate it with. See `source_of_form`."""
    context: str = ""
    """What tells this use of the text from others in a memory, such as a msgctxt."""


class Document(ABC):
    is_text = True
    records_review = False
    allows_in_place = False
    """Whether filling the file itself loses nothing."""
    in_place = False
    source_language: Language | None = None
    """The language to translate from, once it is known."""
    target: Language | None = None
    """Kept by `aim_at`, in the formats that need it later."""
    redo = False
    """Whether to translate outdated entries and Tilmach's own unedited drafts again. Set before `aim_at`."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding = path, encoding
        self._state = _state_of(path)

    @abstractmethod
    def units(self) -> Iterator[Unit]:
        """Yield the texts to translate, the same ones each time."""

    def plain_units(self) -> Iterator[Unit]:
        """Yield the texts as a corpus holds them, without marks for the format's own markup."""
        return self.units()

    @abstractmethod
    def write(self, translations: Iterator[str], output: Path) -> None:
        """Write the file again, atomically, with one translation for each unit."""

    def aim_at(self, target: Language) -> None:
        """Learn the target language, and refuse it if the file is for another."""
        self.target = target

    def refuse_other_language(self, stated: str | None, target: Language) -> None:
        """For a file that already holds translations."""
        if is_other_language(stated, target):
            raise InputError(
                f"{self.path} already holds translations into {stated}, not {target.label}; "
                "check `target`, or start from a file with no translations."
            )

    def approved(self) -> Iterator[Approved]:
        """Yield the finished translations, with sources as `units` would give them, to serve as a memory."""
        return iter(())

    def work(self) -> set[tuple[str, bool]]:
        """Return the translations and comments, and whether each is a draft, which a reviewer may have edited."""
        return set()

    def check_replaceable(self, output: Path) -> None:
        """Refuse an existing output that writing would not replace, or only by destroying someone's work."""
        if output.is_dir():
            raise InputError(f"{output} is a folder; name a file to write.")
        if self.records_review and output.stat().st_size:
            finished, drafts, receipt = self._added_in(output)
            if (finished or drafts) and not receipt.exists():
                lost = count_of(finished, "finished translation") if finished else "drafts or comments, perhaps edited,"
                raise InputError(
                    f"{output} holds {lost} that {self.path} lacks; "
                    "give it as the input, name another output, or delete it."
                )

    def leave_receipt(self, output: Path) -> None:
        """Let a later job replace `output` for as long as nobody has edited what this one added."""
        with suppress(OSError):  # Without a receipt, that job only refuses.
            if output.is_file() and not self.in_place:
                receipt = self._added_in(output)[2]
                receipt.parent.mkdir(parents=True, exist_ok=True)
                receipt.touch()

    def _added_in(self, output: Path) -> tuple[int, int, Path]:
        """How many finished translations and drafts only `output` has, and a file named by their hash."""
        added = type(self)(output, "utf-8").work() - self.work()
        finished, drafts = (sorted(text for text, is_draft in added if is_draft == kind) for kind in (False, True))
        name = xxhash.xxh3_128_hexdigest(ascii((finished, drafts)).encode())
        return len(finished), len(drafts), cache_folder() / "receipts" / name

    def check_unchanged(self) -> None:
        """Texts are found again by their places, which an edit in the meantime may have moved."""
        if _state_of(self.path) != self._state:
            raise InputError(f"{self.path} changed while it was being translated; repeat the command.")

    def raw_lines(self) -> Iterator[str]:
        """Yield the file's lines with their ends, numbered as `read_lines` numbers them."""
        deque(read_lines(self.path, self.encoding), maxlen=0)  # refuses endless lines
        end = "\n" if any("\n" in block for block in text_blocks(self.path, self.encoding)) else "\r"
        rest = ""
        for block in text_blocks(self.path, self.encoding):
            *lines, rest = (rest + block).split(end)
            yield from (line + end for line in lines)
        if rest:
            yield rest

    def write_text(self, parts: Iterable[str], output: Path, *, encoding: str | None = None) -> None:
        """Write UTF-8 unless an `encoding` is given, since the input's may lack the target's letters.

        A BOM stays, and also tells a spreadsheet or player that the encoding is no longer the old one.
        """
        self.check_unchanged()
        start = next(byte_blocks(self.path), b"")
        had_bom = start.startswith(codecs.BOM_UTF8) or wide_encoding(start)
        recoded = not codecs.lookup(self.encoding).name.startswith("utf-8")
        with text_files(output, encoding=encoding or ("utf-8-sig" if had_bom or recoded else "utf-8")) as (file,):
            file.writelines(parts)


@contextmanager
def text_files(*paths: Path, encoding: str = "utf-8") -> Iterator[list[TextIO]]:
    """Open files to write, gzipped if their names say so. They appear only if the block succeeds."""
    # Every file is closed before any is renamed, so a full disk cannot leave one new side and one old.
    with ExitStack() as renames, ExitStack() as streams:
        files: list[TextIO] = []
        for path in paths:
            raw = streams.enter_context(renames.enter_context(atomic_path(path)).open("wb"))
            # With no name or time inside, the same text gives the same bytes and fingerprint.
            stream = gzip.GzipFile("", "wb", 4, raw, mtime=0) if is_gzipped(path) else raw
            # Half of a character can come only from a JSON escape, and goes back as one.
            files.append(streams.enter_context(io.TextIOWrapper(stream, encoding, "backslashreplace", newline="")))
        yield files
        streams.close()
        for renamed_later in paths[:-1]:  # After a kill between the renames, a side is missing and not misaligned.
            if not is_stream(renamed_later):
                renamed_later.resolve().unlink(missing_ok=True)


def suffix_of(path: Path) -> str:
    """The lower-case suffix that names a file's format, looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def check_document_size(path: Path, size: int) -> None:
    if size > MAX_DOCUMENT_SIZE:
        raise CorpusError(f"{path} is past the limit of {MAX_DOCUMENT_SIZE // 10**6} MB read at once; split it.")


def within_limit(path: Path, pieces: Iterable[AnyStr]) -> Iterator[AnyStr]:
    """The lines or blocks of a file that is held whole."""
    size = 0
    for piece in pieces:
        check_document_size(path, size := size + len(piece) + 1)
        yield piece


def whole_text(path: Path, encoding: str) -> str:
    return "".join(within_limit(path, text_blocks(path, encoding)))


def is_other_language(stated: str | None, target: Language) -> bool:
    """Whether a file's own statement of its language rules out `target`. A template's states nothing."""
    return bool(stated and recognise_language(stated) and not find_tag(target, [stated]))


def spliced_parts(
    text: str, edits: Iterable[tuple[Span, Iterable[_T]]], kept: Callable[[str], Iterable[_T]], span: Span | None = None
) -> Iterator[_T]:
    """Yield what each edit puts in place of its span, and what `kept` makes of the text around them."""
    done, last = span or (0, len(text))
    for (start, end), new in edits:
        yield from chain(kept(text[done:start]), new)
        done = end
    yield from kept(text[done:last])


def split_end(line: str) -> tuple[str, str]:
    """Separate a line from its end."""
    text = line.rstrip("\r\n")
    return text, line[len(text) :]


def _state_of(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None
