"""SRT subtitles: two languages pair up by time, and a translation keeps the numbers, timings and line ends."""

import math
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import srt

from tilmach.base.errors import CorpusError
from tilmach.base.progress import log
from tilmach.formats.document import Document, Unit, split_end, within_limit
from tilmach.formats.pairs import PairRequest, Row, make_row
from tilmach.text.lines import read_lines
from tilmach.text.placeholders import find_spans, masked
from tilmach.text.sentences import rewrap

_NEW_SPEAKER = re.compile(r"\s*(?:<[^<>]*>|\{[^{}]*\})*[-–—]\s*")
_TIME = r"(\d{1,4}:\d\d?:\d\d?(?:[,.:]\d{1,3})?)"
_TIMING = re.compile(rf"\s*{_TIME}\s*-[ -]?>\s*{_TIME}(?:\s.*)?")
_MEANT_AS_TIMING = re.compile(r"\s*\d+:\S+\s*-+>|.*-->\s*\d+:\d|\s*\d\d:\d\d:\d\d,\d")
_MOST_CUES_IN_A_PAIR = 4
_LEAST_SHARED_TIME = 0.6
_SLACK_SECONDS = 0.5  # how far two subtitlers differ about one moment


class Cue(NamedTuple):
    line: int  # of the timing; the text is on the lines that follow it
    start: float  # seconds
    end: float
    lines: list[str]  # untouched


Group = tuple[list[Cue], list[Cue]]
_start = attrgetter("start")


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


def load_cues(path: Path, encoding: str = "utf-8") -> list[Cue]:
    """The cues in file order. Cue numbers and the blank lines between cues may be missing."""
    cues: list[Cue] = []
    texts: list[str] = []
    for number, line in enumerate(within_limit(path, read_lines(path, encoding)), 1):
        if timing := _TIMING.fullmatch(line):
            if texts and texts[-1].strip(" \t\ufeff").isdecimal():
                texts.pop()
            texts = []
            cues.append(Cue(number, _seconds(timing[1]), _seconds(timing[2]), texts))
        elif _MEANT_AS_TIMING.match(line) or not (cues or not line.strip() or line.strip().isdecimal()):
            raise CorpusError(f"{path}, line {number}, should be a timing like 00:01:02,500 --> 00:01:04,000.")
        else:
            texts.append(line)
    for cue in cues:
        while cue.lines and not cue.lines[-1].strip():
            cue.lines.pop()
    return cues


def read_subtitles(source: Path, target: Path, request: PairRequest) -> Iterator[Row]:
    """Pair what is on screen together. A sentence that one side splits over several cues is joined."""
    first, second = (sorted(load_cues(path, request.encoding), key=_start) for path in (source, target))
    groups = _group(first, second)
    if lag := _lag(first, second):
        shifted = _group(first, [cue._replace(start=cue.start - lag, end=cue.end - lag) for cue in second])
        # Evenly spaced cues fit at many lags, so a long one must bring a plain gain.
        if _matched_share(shifted) > _matched_share(groups) + (0.1 if abs(lag) > 1 else 0):
            log.info("%s is shifted by %+.1f seconds against %s; allowing for that.", target, lag, source)
            groups = shifted
    # Some cues line up by chance even between two different cuts of a film.
    if (share := _matched_share(groups)) < 2 / 3:
        raise CorpusError(
            f"Only {share:.0%} of the cues in {source} and {target} are on screen together; "
            "use subtitles timed for the same version of the film."
        )
    for sources, targets in groups:
        file, line = (source, sources[0].line) if sources else (target, targets[0].line)
        skip = "" if _is_match(sources, targets) else "no cue at the same time"
        yield make_row(_text(sources), _text(targets), str(file), line, skip)


def _seconds(time: str) -> float:
    return float(srt.srt_timestamp_to_timedelta(time).total_seconds())


def _text(cues: list[Cue]) -> str:
    return " ".join(line.strip() for cue in cues for line in cue.lines if line.strip())


def _lag(sources: list[Cue], targets: list[Cue]) -> float:
    """The commonest delay from a source cue to the target cues around it."""
    if min(len(sources), len(targets)) < 10:
        return 0
    delays: list[float] = []
    for cue in sources:
        at = bisect_left(targets, cue.start, key=_start)
        delays += [other.start - cue.start for other in targets[max(0, at - 15) : at + 15]]
    delays.sort()
    crowds = ((at, bisect_left(delays, delay + _SLACK_SECONDS)) for at, delay in enumerate(delays))
    start, end = max(crowds, key=lambda crowd: (crowd[1] - crowd[0], -abs(delays[crowd[0]])))
    return delays[(start + end) // 2]


def _group(sources: list[Cue], targets: list[Cue]) -> list[Group]:
    """Walk both files in time order, joining a further cue only where that brings the two ends closer."""
    groups: list[Group] = []
    queues = deque(sources), deque(targets)
    while queues[0] or queues[1]:
        group: Group = [], []
        groups.append(group)
        if not (queues[0] and queues[1] and _overlaps(queues[0][0], queues[1][0])):
            side = min((0, 1), key=lambda side: queues[side][0].end if queues[side] else math.inf)
            group[side].append(queues[side].popleft())
            continue
        for cues, queue in zip(group, queues, strict=True):
            cues.append(queue.popleft())
        while True:
            ends = [cues[-1].end for cues in group]
            side = int(ends[1] < ends[0])  # the one that ends first
            early, late, queue = ends[side], ends[1 - side], queues[side]
            if not (queue and _overlaps(queue[0], group[1 - side][-1]) and abs(queue[0].end - late) < late - early):
                break
            group[side].append(queue.popleft())
    return groups


def _overlaps(a: Cue, b: Cue) -> bool:
    return 3 * (min(a.end, b.end) - max(a.start, b.start)) >= min(a.end - a.start, b.end - b.start)


def _is_match(sources: list[Cue], targets: list[Cue]) -> bool:
    if not sources or not targets or max(len(sources), len(targets)) > _MOST_CUES_IN_A_PAIR:
        return False
    starts, ends = (sources[0].start, targets[0].start), (sources[-1].end, targets[-1].end)
    shared, whole = min(ends) - max(starts), max(ends) - min(starts)
    return shared >= _LEAST_SHARED_TIME * whole or whole - shared <= _SLACK_SECONDS


def _matched_share(groups: list[Group]) -> float:
    """Of the side that fares better, since one file may also describe sounds."""
    matched = [group for group in groups if _is_match(*group)]
    return max(
        sum(len(group[side]) for group in matched) / max(1, sum(len(group[side]) for group in groups))
        for side in (0, 1)
    )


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
