"""SRT subtitles. Numbers, timings and line ends stay as they are."""

import re
from collections.abc import Iterator
from pathlib import Path

from tilmach.corpus.formats.subtitles import load_cues
from tilmach.text.placeholders import find_spans, masked
from tilmach.text.sentences import rewrap
from tilmach.translation.documents.document import Document, Unit, split_end

_NEW_SPEAKER = re.compile(r"\s*(?:<[^<>]*>|\{[^{}]*\})*[-–—]\s*")


class Subtitles(Document):
    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path, encoding)
        # What one speaker says in a cue is translated as a whole, however it is broken into lines.
        self._speeches: dict[int, list[str]] = {}  # by the number of their first line
        for cue in load_cues(path, encoding):
            speech: list[str] = []
            for number, line in enumerate(cue.lines, cue.line + 1):
                if not line.strip():
                    speech = []
                elif speech and not _NEW_SPEAKER.match(line):
                    speech.append(line)
                else:
                    self._speeches[number] = speech = [line]

    def units(self) -> Iterator[Unit]:
        for number, speech in self._speeches.items():
            text = " ".join(line.strip() for line in speech)
            yield Unit(text[len(_dash(text)) :], number)

    def write(self, translations: Iterator[str], output: Path) -> None:
        lines = list(self.raw_lines())
        for unit, text in zip(self.units(), translations, strict=True):
            if text != unit.text:
                speech = self._speeches[unit.line]
                first, last = unit.line - 1, unit.line + len(speech) - 2
                broken = _broken(_dash(speech[0].strip()), text, len(speech)).replace("\n", split_end(lines[first])[1])
                lines[first : last + 1] = [broken + split_end(lines[last])[1], *[""] * (last - first)]
        self.write_text(lines, output)


def _dash(text: str) -> str:
    """The mark of a change of speaker, which models tend to drop."""
    found = _NEW_SPEAKER.match(text)
    return found[0] if found else ""


def _broken(dash: str, text: str, lines: int) -> str:
    """Break a speech into at most this many lines, and never inside a tag."""
    outline = rewrap(masked(text, find_spans(text), "X"), ["\n"] * (lines - 1))
    if len(outline) != len(text):  # a break fell on a run of spaces
        return _broken(dash, " ".join(text.split()), lines)
    return dash + "".join("\n" if mark == "\n" else own for mark, own in zip(outline, text, strict=True))
