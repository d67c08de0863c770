"""Two documents, or two folders of them, as sentences in sections that correspond."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import pairwise
from pathlib import Path

import regex

from tilmach.alignment.form import PlacedSentence, ending_of
from tilmach.alignment.settings import AlignmentSettings
from tilmach.base.errors import CorpusError, InputError
from tilmach.corpus.folders import files_under
from tilmach.formats.document import Unit
from tilmach.formats.pairs import Skipped
from tilmach.formats.registry import LINES, format_of
from tilmach.text.languages import Language, find_tag
from tilmach.text.lines import tidy
from tilmach.text.sentences import UNSPACED_LETTERS, sentence_starts
from tilmach.translation.documents import open_document

_NO_SPACE_AFTER = regex.compile(rf"(?r)[{UNSPACED_LETTERS}。！？；：，」』]$")
_WIDEST_PAGE = 130


class Documents:
    """Side 0 is the source."""

    def __init__(self, paths: list[Path], languages: list[Language], settings: AlignmentSettings) -> None:
        self._languages, self._settings, self._sections = languages, settings, 0
        self.sentences: tuple[list[PlacedSentence], list[PlacedSentence]] = [], []
        self.skipped: list[Skipped] = []
        self.files: list[Path] = []
        for path in paths:
            if not path.exists():
                raise CorpusError(f"{path} does not exist; check its name.")
        if paths[0].is_dir() != paths[1].is_dir() or paths[0].samefile(paths[1]):
            raise InputError(f"Cannot align {paths[0]} with {paths[1]}; name two different files, or two folders.")
        if paths[0].is_dir():
            self._add_folders(paths)
        else:
            self._add_files(paths)
        for path, sentences in zip(paths, self.sentences, strict=True):
            if not sentences:
                cause = f" ({self.skipped[0].file}: {self.skipped[0].reason})" if self.skipped else ""
                raise CorpusError(f"{path} holds no text to align{cause}; check the names.")

    def _add_folders(self, folders: list[Path]) -> None:
        """Files pair up by their paths; failing that, without the language; failing that, without the suffix too."""
        left = []
        for folder, other in (folders, folders[::-1]):
            inner = set(map(Path.resolve, files_under(other))) if folder.resolve() in other.resolve().parents else set()
            left.append([file for file in files_under(folder) if file.resolve() not in inner])
        pairs = []
        for looseness in range(3):
            named = []
            for files, folder, language in zip(left, folders, self._languages, strict=True):
                names = {file: _name(file.relative_to(folder), language, looseness) for file in files}
                uses = Counter(names.values())
                named.append({name: file for file, name in names.items() if uses[name] == 1})
            pairs += [[file, named[1][name]] for name, file in named[0].items() if name in named[1]]
            left = [sorted(set(files) - {pair[side] for pair in pairs}) for side, files in enumerate(left)]
        for pair in sorted(pairs):
            try:
                self._add_files(pair)
            except CorpusError as error:  # such as a picture
                self.skipped += [Skipped(str(file), 0, f"unreadable file: {str(error).rstrip('.')}") for file in pair]
        self.skipped += [Skipped(str(file), 0, "no matching file") for files in left for file in files]

    def _add_files(self, paths: list[Path]) -> None:
        self.files += paths
        sides = [self._units(path) for path in paths]
        # Texts with the same key are a section, in the source's order, and so are the texts between them.
        shared = {unit.key for unit in sides[1] if unit.key is not None}
        keys = dict.fromkeys(unit.key for unit in sides[0] if unit.key in shared)
        ranks: dict[Hashable, int] = {key: 2 * rank + 1 for rank, key in enumerate(keys)}
        for side, units in enumerate(sides):
            found = self._sentences(paths[side], units, self._languages[side], ranks)
            self.sentences[side].extend(sorted(found, key=lambda sentence: sentence.section))
        self._sections += 2 * len(ranks) + 1

    def _units(self, path: Path) -> list[Unit]:
        format = format_of(path)
        if format.read or not format.document:
            advice = "`clean` and `train` read its pairs" if format.read or format.table else "save it as plain text"
            raise CorpusError(f"{path} is {format.name}, not a document in one language that can be read; {advice}.")
        document = open_document(path, self._settings.encoding)
        units = [unit._replace(text=tidy(unit.text)) for unit in document.plain_units()]
        return _unwrapped(units) if format is LINES and not self._settings.lines else units

    def _sentences(
        self, path: Path, units: list[Unit], language: Language, ranks: dict[Hashable, int]
    ) -> Iterator[PlacedSentence]:
        rank, count, lines = 0, 0, self._settings.lines
        for number, (unit, following) in enumerate(pairwise([*units, Unit("", 0)])):
            rank = ranks.get(unit.key, rank + rank % 2)
            if unit.fault:
                self.skipped.append(Skipped(str(path), unit.line, unit.fault))
            elif unit.text:
                starts = [] if lines else sentence_starts(unit.text, language.code)
                for start, end in pairwise([0, *starts, len(unit.text)]):
                    is_last = not following.text if lines else end == len(unit.text)
                    place = str(path), unit.line, number if lines else count
                    yield PlacedSentence(unit.text[start:end].strip(), is_last, self._sections + rank, *place)
                    count += 1


def joined(texts: list[str]) -> str:
    return "".join(text if _NO_SPACE_AFTER.match(text) else f"{text} " for text in texts).rstrip()


def _name(path: Path, language: Language, looseness: int) -> tuple[str, ...]:
    if not looseness:
        return path.parts
    words = re.split(r"[/._ -]+", (path.with_suffix("") if looseness > 1 else path).as_posix().lower())
    details = language.territory.lower(), language.script.lower()
    return tuple(word for word in words if word not in details and not find_tag(language, [word]))


def _unwrapped(lines: list[Unit]) -> list[Unit]:
    """Paragraphs, if the text was broken at a margin: then many lines are nearly full, and stop in mid-sentence."""
    lengths = sorted(len(line.text) for line in lines if line.text) or [0]
    margin = lengths[len(lengths) * 9 // 10]
    open_ended = sum(len(line.text) > 0.8 * margin and not ending_of(line.text) for line in lines)
    if not 30 < margin <= _WIDEST_PAGE or open_ended < max(2, 0.4 * len(lengths)):
        return lines
    paragraphs = [[lines[0]]]
    for before, line in pairwise(lines):
        # A line that had room for the next word was ended on purpose.
        if line.text and len(before.text) + 1 + len(line.text.partition(" ")[0]) > 0.8 * margin and before.text:
            paragraphs[-1].append(line)
        else:
            paragraphs.append([line])
    return [each[0]._replace(text=joined([line.text for line in each])) for each in paragraphs]
