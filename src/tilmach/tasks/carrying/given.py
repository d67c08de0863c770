"""A translation that the user already has, matched to the examples that it translates."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tilmach.base.batched import grouped
from tilmach.base.errors import CorpusError
from tilmach.base.wording import count_of
from tilmach.corpus.in_memory import texts_of
from tilmach.formats.document import suffix_of
from tilmach.formats.memory import MemoryTable, Sources, sources_of
from tilmach.tasks.data.conll import ConllFile
from tilmach.tasks.data.data_file import DataFile
from tilmach.tasks.data.finding import table_format
from tilmach.tasks.data.reading import DataOptions, open_file
from tilmach.tasks.examples import WORD_KINDS, Example, Kind, running_text
from tilmach.text.lines import read_lines, tidy


def read_translations(kind: Kind, labelled: DataFile, onto: Sources, options: DataOptions) -> list[Example | None]:
    """For each example, a copy with the translated text and no spans or tags. None where there is no such id.

    `options` are those that `labelled` was read with.
    """
    source = MemoryTable(onto) if isinstance(onto, list) else sources_of(onto)[0]
    path = Path(str(source))
    if isinstance(source, str) and not path.is_file():
        raise CorpusError(f"{path} is not a file; check `onto`.")
    if isinstance(source, MemoryTable) and source.has_fields():
        return _from_data(kind, labelled, _open_like(kind, source, options))
    if table_format(path) or suffix_of(path).startswith(".conll"):
        return _from_data(kind, labelled, _open_like(kind, path, options))
    texts = texts_of(source) if isinstance(source, MemoryTable) else read_lines(path, options.encoding)
    lines = list(enumerate(map(tidy, texts), 1))
    filled = [(number, line) for number, line in lines if line]
    contexts = list(dict.fromkeys(example.texts[-1] for example in labelled.examples))
    if kind == "qa" and len(filled) == len(contexts) and not all("\t" in line for _, line in filled):
        translated = {context: line for context, (_, line) in zip(contexts, filled, strict=True)}
        return [replace(e, texts=(e.texts[0], translated[e.texts[1]]), spans=()) for e in labelled.examples]
    if len(filled) != labelled.size:
        if len(lines) != labelled.size:
            raise _unequal(labelled, path, count_of(len(filled), "line"))
        # A row with no text has an empty line for its translation.
        if blank := next((e.extra + 1 for e in labelled.examples if not lines[e.extra][1]), None):
            raise CorpusError(f"{path}, line {blank}, is empty; give it the translation of example {blank}.")
        filled = lines
    own = [(example, filled[example.extra]) for example in labelled.examples]
    context_first = kind == "qa" and _has_context_first([(example, line) for example, (_, line) in own])
    return [_from_line(kind, example, path, number, line, context_first) for example, (number, line) in own]


def _open_like(kind: Kind, path: Path | MemoryTable, options: DataOptions) -> DataFile:
    """With the columns that were named for the labelled file, as far as this one has them. Numbers may differ."""
    texts = () if any(map(str.isdecimal, options.text_columns)) else options.text_columns
    name = None if (options.id_column or "").isdecimal() else options.id_column
    *named, plain = dict.fromkeys(
        DataOptions(text_columns=text_columns, id_column=id_column, encoding=options.encoding)
        for id_column in (name, None)
        for text_columns in (texts, ())
    )
    for guess in named:
        with suppress(CorpusError):
            return open_file(kind, path, guess, labels=False)
    return open_file(kind, path, plain, labels=False)


def _has_context_first(lines: list[tuple[Example, str]]) -> bool:
    """The longer side is the one that is longer in the original. One line can mislead, so all of them vote."""
    parted = [(example.texts, line.partition("\t")) for example, line in lines if "\t" in line]
    return sum((len(old[1]) - len(old[0])) * (len(new[0]) - len(new[2])) for old, new in parted) >= 0


def _from_line(kind: Kind, example: Example, path: Path, number: int, line: str, context_first: bool) -> Example:
    if kind in WORD_KINDS:
        # Only these part words: a no-break space holds "10 000" together.
        words = tuple(re.split(r"[ \t]+", line))
        return replace(example, texts=(running_text(words),), words=words, tags=())
    texts = [tidy(cell) for cell in line.split("\t")] if len(example.texts) > 1 else [line]
    if kind == "qa":
        texts = [example.texts[0], line] if len(texts) == 1 else texts[::-1] if context_first else texts
    if len(texts) != len(example.texts) or not all(texts):
        raise CorpusError(f"{path}, line {number}, does not hold two texts; put one tab between them.")
    return replace(example, texts=tuple(texts), spans=())


def _from_data(kind: Kind, labelled: DataFile, given: DataFile) -> list[Example | None]:
    """By id where both files have their own, and otherwise by place."""
    by_id = _match_by_id(labelled, given)
    if not by_id and labelled.has_ids and given.has_ids and kind == "qa":
        raise CorpusError(f"{given.path} shares no id with {labelled.path}; give each question the id of its original.")
    if not by_id and given.size != labelled.size:
        raise _unequal(labelled, given.path, f"{given.size:,}")
    # Where an id repeats, its examples pair up in order.
    waiting = grouped((example.id if by_id else example.extra, example) for example in reversed(given.examples))
    found: list[Example | None] = []
    for example in labelled.examples:
        others = waiting.get(example.id if by_id else example.extra)
        new = others.pop() if others else None
        found.append(new and replace(example, texts=new.texts, spans=(), words=new.words, tags=()))
    return found


def _match_by_id(labelled: DataFile, given: DataFile) -> bool:
    ours, theirs = _ids(labelled), _ids(given)
    if not (labelled.has_ids and given.has_ids and ours & theirs):
        return False
    if isinstance(labelled, ConllFile):  # Tools number sentences anew, so only the very same ids say anything.
        return ours == theirs
    if ours - theirs and theirs - ours and all(map(str.isdecimal, ours | theirs)):
        raise CorpusError(
            f"{given.path} has the id {min(theirs - ours, key=int)} and lacks {min(ours - theirs, key=int)}, so it may "
            f"be numbered otherwise than {labelled.path}; give each row its original's id, or remove the ids."
        )
    return True


def _ids(file: DataFile) -> set[str]:
    """With those of rows that gave no example."""
    return {example.id for example in file.examples} | {problem.id for problem in file.problems if problem.id}


def _unequal(labelled: DataFile, path: Path, count: str) -> CorpusError:
    return CorpusError(
        f"{labelled.path} has {count_of(labelled.size, 'example')} but {path} has {count}; give one for each, in order."
    )
