"""Writing a corpus in the format that its name asks for."""

from contextlib import AbstractContextManager
from pathlib import Path

from tilmach.base.errors import CorpusError
from tilmach.formats.document import is_gzipped
from tilmach.formats.lines import aligned_files
from tilmach.formats.pairs import WritePair
from tilmach.formats.registry import FORMATS, LINES, format_of
from tilmach.text.languages import Language


def corpus_writer(path: Path, source: Language, target: Language) -> AbstractContextManager[WritePair]:
    """Yield `write(source_text, target_text)`. The files appear only if the block succeeds.

    The suffix picks the format; with any other name, `path` is the prefix of two aligned files.
    """
    format = format_of(path)
    if source.tag == target.tag:
        raise CorpusError(f"Both sides are {source.tag}; tell them apart, as in en-US and en-GB.")
    if not format.create or (format.extra and is_gzipped(path)):
        suffixes = ", ".join(f.suffixes.split()[0] for f in FORMATS if f.create)
        raise CorpusError(f"Cannot write a corpus as {path.name}; end the name in one of {suffixes}.")
    if path.is_dir():
        raise CorpusError(f"{path} is a folder; name a file, or a prefix such as {path / 'corpus'}.")
    format.check_extra()
    return format.create(path, source, target)


def written_files(path: Path, source: Language, target: Language) -> list[Path]:
    """The file or files that `corpus_writer` makes for this name."""
    return aligned_files(path, source, target) if format_of(path) is LINES else [path]
