"""Files with a word a line and a blank line between sentences: CoNLL in any column order, and CoNLL-U."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from tilmach.base.errors import CorpusError
from tilmach.formats.document import text_files
from tilmach.tasks.data.columns import asked_column, by_name, header_strength, label_option
from tilmach.tasks.data.data_file import LABELLED_BY, DataFile
from tilmach.tasks.data.labels import UNIVERSAL_TAGS, entity_tag, in_iob2, named
from tilmach.tasks.data.options import DataOptions
from tilmach.tasks.examples import Example, Kind, running_text, word_offsets
from tilmach.text.lines import read_lines, tidy

_CONLLU = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_WORD_ID = re.compile(r"\d+(?:[-.]\d+)?")
_COMMENT = re.compile(r"#\s*([\w.]+)\s*=\s*(.*)")
_CHUNKS = {"NP", "VP", "PP", "NC", "VC", "PC"}  # CoNLL-2003 has phrase chunks before its entities
_MISC_KEYS = "ner ne name entity"
_DOCUMENT = "-DOCSTART-"
_SAMPLE = 20_000


@dataclass
class _Sentence:
    above: list[str] = field(default_factory=list)
    """Comments and document markers."""
    rows: list[list[str]] = field(default_factory=list)
    line: int = 0


class ConllFile(DataFile):
    def __init__(self, kind: Kind, path: Path, options: DataOptions, prefix: str, labels: bool) -> None:
        super().__init__(path)
        self._kind, self._options = kind, options
        lines = list(read_lines(path, options.encoding))
        sample = list(islice(filter(_may_be_word, lines), _SAMPLE))
        if not sample:
            raise CorpusError(f"{path} holds no words; name a file with a word and its tag on each line.")
        self.separator = "\t" if 2 * sum("\t" in line.strip() for line in sample) > len(sample) else " "
        self._width = Counter(len(self._cells(line)) for line in sample).most_common(1)[0][0]
        self._header: list[str] = []
        if header_strength(kind, self._cells(sample[0]), options) > 1:
            self._header = self._cells(sample[0])
            lines[lines.index(sample[0])] = ""
        rows = [cells for cells in map(self._cells, filter(_may_be_word, lines)) if len(cells) == self._width]
        self._choose_columns(rows, labels)
        self._known_tags = {self._tag_of(cells) for cells in rows}
        self._sentences = list(self._sentences_of(lines))
        self.size = len(self._sentences)
        self.has_ids = all("sent_id" in _comments(sentence) for sentence in self._sentences)
        self.examples = [self._example(place, sentence, prefix) for place, sentence in enumerate(self._sentences)]
        if self._sentences and (model := _comments(self._sentences[0]).get(LABELLED_BY)):
            self.notes.append(f"{path} is model-labelled ({model}).")

    def write(self, examples: Sequence[Example], output: Path, labelled_by: str = "") -> None:
        with text_files(output) as (file,):
            file.writelines(self._lines({example.extra: example for example in examples}, labelled_by))

    def _cells(self, line: str) -> list[str]:
        if self.separator == "\t" and "\t" in line:
            return [cell.strip() for cell in line.rstrip().split("\t")]
        return re.split(" +", line.strip(" \t"))

    def _choose_columns(self, rows: list[list[str]], labels: bool) -> None:
        numbered = self._width > 2 and all(_WORD_ID.fullmatch(cells[0]) for cells in rows)
        self._first_number = int(re.split(r"[-.]", rows[0][0])[0]) if numbered and rows else None
        self.is_conllu = numbered and self._width == len(_CONLLU)
        names = self._header or (_CONLLU if self.is_conllu else [str(n + 1) for n in range(self._width)])
        word = next(iter(self._options.text_columns), None) or by_name(names, "form word token words tokens")
        self._word = names.index(asked_column(self.path, names, word, "`text_columns`")) if word else int(numbered)
        self._tag: int | None = None
        self._key = ""
        wanted = label_option(self._kind, self._options)
        if not labels:
            return
        if self.is_conllu:
            keys = list({item.partition("=")[0] for cells in rows for item in cells[-1].split("|")})
            self._key = by_name(keys, wanted.lower() if wanted else _MISC_KEYS * (self._kind == "ner")) or ""
        if self._key:
            self._tag = self._width - 1
        elif wanted:
            self._tag = names.index(asked_column(self.path, names, wanted, "`tag_column`"))
        else:
            columns = {n: Counter(cells[n] for cells in rows) for n in range(numbered, self._width) if n != self._word}
            if self.is_conllu and self._kind == "pos":
                columns = {n: columns[n] for n in (3, 4)}
            columns = {n: tags for n, tags in columns.items() if set(tags) != {"_"}}
            self._tag = _entity_column(columns) if self._kind == "ner" else _pos_column(columns)
            if self._tag is None and columns and not self._options.label_names:
                raise CorpusError(
                    f"{self.path} has no column of {'entity' if self._kind == 'ner' else 'part-of-speech'} tags; give "
                    "it a word and its tag on each line, or name the column with `tag_column`."
                )
            self._tag = max(columns, default=None) if self._tag is None else self._tag
        if self._tag is None:
            self.notes.append(f"{self.path} has no tags.")

    def _tag_of(self, cells: list[str]) -> str:
        """Empty where the word has none."""
        if self._tag is None or len(cells) != self._width:
            return ""
        tag = cells[self._tag]
        if self._key:
            values = dict(item.partition("=")[::2] for item in tag.split("|"))
            return values.get(self._key, ("O" if self._kind == "ner" else ""))
        return "" if tag == "_" else named(tag, self._options.label_names)

    def _sentences_of(self, lines: list[str]) -> Iterator[_Sentence]:
        sentence = _Sentence()
        for number, line in enumerate([*lines, ""], 1):
            cells = self._cells(line)
            is_marker = _DOCUMENT in cells[:2]
            # Numbers that start again end a sentence even where the blank line was lost.
            starts_anew = self._first_number is not None and cells[0] == str(self._first_number)
            if sentence.rows and (is_marker or not line.strip() or (starts_anew and sentence.rows[-1][0].isdecimal())):
                yield sentence
                sentence = _Sentence()
            if is_marker or (line.startswith("#") and self._is_comment(cells, sentence)):
                sentence.above.append(line.rstrip())
            elif line.strip():
                sentence.line = sentence.line or number
                sentence.rows.append(cells)

    def _is_comment(self, cells: list[str], sentence: _Sentence) -> bool:
        """Tweets have words that start with # too."""
        if self._first_number is not None:
            return True
        if sentence.rows or (self._tag is None and len(cells) == self._width):
            return False
        tag = self._tag_of(cells)
        return not (tag and (self.separator == "\t" or tag in self._known_tags or entity_tag(tag) or cells[0] != "#"))

    def _example(self, place: int, sentence: _Sentence, prefix: str) -> Example:
        comments = _comments(sentence)
        name = comments.get("sent_id") or comments.get("id") or f"{prefix}{place + 1}"
        # Multiword tokens (2-3) and empty nodes (5.1) are not words.
        rows = [row for row in sentence.rows if self._first_number is None or not re.match(r"\d+[-.]\d", row[0])]
        words = tuple(tidy(row[min(self._word, len(row) - 1)]) for row in rows)
        tags = tuple(self._tag_of(row) for row, word in zip(rows, words, strict=True) if word)
        words = tuple(filter(None, words))
        if not words:
            raise CorpusError(f"{self.path}, line {sentence.line}, starts a sentence with no words; remove it.")
        if not all(tags):
            if self._tag is not None:
                self.report(sentence.line, name, "not every word has one tag, so the sentence is unlabelled")
            tags = ()
        text = tidy(comments.get("text") or (_surface(sentence.rows) if self.is_conllu else running_text(words)))
        tags = in_iob2(tags) if self._kind == "ner" else tags
        return Example(name, (text,), words=words, tags=tags, extra=place, file=str(self.path), line=sentence.line)

    def _lines(self, examples: dict[int, Example], labelled_by: str) -> Iterator[str]:
        mark = f"# {LABELLED_BY} = {labelled_by}\n" if labelled_by else ""
        yield "" if self.is_conllu else mark
        yield self.separator.join(self._header) + "\n" if self._header else ""
        for place, sentence in enumerate(self._sentences):
            example = examples.get(place)
            for line in sentence.above:
                key = found[1] if (found := _COMMENT.match(line)) else ""
                if _DOCUMENT in line:
                    yield f"{line}\n\n"
                elif example and key == "text":
                    yield f"# text = {example.texts[0]}\n"
                elif example and key not in ("translit", LABELLED_BY):
                    yield f"{line}\n"
            if example:
                if self.is_conllu:
                    yield (f"# text = {example.texts[0]}\n" if "text" not in _comments(sentence) else "") + mark
                yield from self._word_lines(example)
                yield "\n"

    def _word_lines(self, example: Example) -> Iterator[str]:
        """Lemmas, heads and other columns describe the old words, so they are left unstated."""
        text = example.texts[0]
        column = self._tag if self._tag is not None else 3 if self.is_conllu else self._width
        for index, (_, end) in enumerate(word_offsets(text, example.words)):
            cells = ["_"] * max(self._width, (column + 1) * bool(example.tags))
            if self._first_number is not None:
                cells[0] = str(self._first_number + index)
            cells[self._word] = example.words[index]
            if example.tags:
                cells[column] = f"{self._key}={example.tags[index]}" if self._key else example.tags[index]
            if self.is_conllu and text[end : end + 1].strip():
                cells[-1] = f"{cells[-1]}|SpaceAfter=No".removeprefix("_|")
            yield self.separator.join(cells) + "\n"


def write_words_and_tags(examples: Sequence[Example], output: Path, separator: str = "\t") -> None:
    if any(" " in word for example in examples for word in (*example.words, *example.tags)):
        separator = "\t"
    with text_files(output) as (file,):
        for example in examples:
            tags = example.tags or ["_"] * len(example.words)
            file.writelines(f"{word}{separator}{tag}\n" for word, tag in zip(example.words, tags, strict=True))
            file.write("\n")


def _may_be_word(line: str) -> bool:
    return bool(line.strip()) and not line.startswith("#") and _DOCUMENT not in line


def _comments(sentence: _Sentence) -> dict[str, str]:
    return {found[1]: found[2] for found in map(_COMMENT.match, sentence.above) if found}


def _surface(rows: list[list[str]]) -> str:
    """The text of a CoNLL-U sentence that does not state it."""
    parts, covered = [], 0
    for cells in rows:
        first, _, last = cells[0].partition("-")
        if len(cells) > 1 and first.isdecimal() and int(first) > covered:
            parts.append(cells[1] + (" " if "SpaceAfter=No" not in cells[-1] else ""))
            covered = int(last if last.isdecimal() else first)
    return "".join(parts)


def _share(tags: Counter[str], is_wanted: Callable[[str], object]) -> float:
    return sum(count for tag, count in tags.items() if is_wanted(tag)) / tags.total()


def _entity_column(columns: dict[int, Counter[str]]) -> int | None:
    """The first column of entity tags, which is the outer level where there are two."""
    for column, tags in columns.items():
        sound = _share(tags, lambda tag: entity_tag(tag) and tag != "0")
        if max(sound, 1.5 * (tags["O"] / tags.total())) > 0.75 and _share(tags, lambda tag: tag[2:] in _CHUNKS) < 0.2:
            return column
    return None


def _pos_column(columns: dict[int, Counter[str]]) -> int | None:
    """Universal tags, or else the first column that is neither entity tags nor words."""
    universal = [n for n, tags in columns.items() if _share(tags, lambda tag: tag.upper() in UNIVERSAL_TAGS) > 0.8]
    others = [n for n, tags in columns.items() if _share(tags, lambda tag: tag == "O" or tag[1:2] == "-") < 0.8]
    return next(
        iter(universal or [n for n in others if len(columns[n]) <= 2 * min(len(columns[m]) for m in others)]), None
    )
