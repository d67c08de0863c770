"""SRT and WebVTT subtitles: two languages pair up by time, and a translation keeps all but the words."""

import math
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

import srt

from tilmach.base.errors import CorpusError
from tilmach.base.progress import log
from tilmach.formats.document import suffix_of, within_limit
from tilmach.formats.markup import Part, Translations, decode_entities, written
from tilmach.formats.pairs import PairRequest, Row, make_row
from tilmach.formats.prose import Prose
from tilmach.formats.speeches import TAG, Cue, speech_parts
from tilmach.text.lines import read_lines

_TIME = r"(\d{1,4}:\d\d?:\d\d?(?:[,.:]\d{1,3})?|\d\d:\d\d\.\d{3})"
_TIMING = re.compile(rf"\s*{_TIME}\s*-[ -]?>\s*{_TIME}(?:\s.*)?")
_MEANT_AS_TIMING = re.compile(r"\s*\d+:\S+\s*-+>|.*-->\s*\d+:\d|\s*\d\d:\d\d:\d\d,\d")
_MOST_CUES_IN_A_PAIR = 4
_LEAST_SHARED_TIME = 0.6
_SLACK_SECONDS = 0.5  # how far two subtitlers differ about one moment
_LANGUAGE_HEADER = re.compile(r"\A(\W*+WEBVTT(?:[^\r\n]*+\r?\n(?=\S)){1,9}?Language: *)[\w-]+")

Group = tuple[list[Cue], list[Cue]]
_start = attrgetter("start")


class Subtitles(Prose):
    def parse(self) -> list[Part]:
        self.check_size(sum(map(len, lines := list(self.raw_lines()))))
        return speech_parts(lines, load_cues(self.path, self.encoding), _is_webvtt(self.path))

    def save(self, translations: Translations, output: Path) -> None:
        text = written(self.parts, translations)
        self.write_text([_LANGUAGE_HEADER.sub(rf"\g<1>{self.target.tag}", text) if self.target else text], output)


def load_cues(path: Path, encoding: str = "utf-8") -> list[Cue]:
    """The cues in file order. Cue numbers and the blank lines between cues may be missing."""
    if _is_webvtt(path):
        return _webvtt_cues(path, encoding)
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


def _is_webvtt(path: Path) -> bool:
    return suffix_of(path) == ".vtt"


def _webvtt_cues(path: Path, encoding: str) -> list[Cue]:
    """A cue ends at an empty line. What follows, up to the next timing, is a note, a style or a cue's name."""
    cues: list[Cue] = []
    texts: list[str] = []
    lines = list(within_limit(path, read_lines(path, encoding)))
    if not next(filter(str.strip, lines), "").lstrip().startswith("WEBVTT"):
        raise CorpusError(f"{path}, line 1, should be WEBVTT; if it holds SRT, name it .srt.")
    in_note = False
    for number, line in enumerate(lines, 1):
        if timing := _TIMING.fullmatch(line):
            if len(texts) > 1 and not texts[-2].strip():  # the cue's name, after a line that only looks empty
                texts.pop()
            cues.append(Cue(number, _seconds(timing[1]), _seconds(timing[2]), texts := []))
        elif not line or (texts and not texts[-1].strip() and line.startswith("NOTE")):
            texts, in_note = [], bool(line)
        elif not (in_note := in_note or line.startswith("NOTE")) and _MEANT_AS_TIMING.match(line):
            raise CorpusError(f"{path}, line {number}, should be a timing like 00:01:02.500 --> 00:01:04.000.")
        else:
            texts.append(line)
    return cues


def read_subtitles(source: Path, target: Path, request: PairRequest) -> Iterator[Row]:
    """Pair what is on screen together. A sentence that one side splits over several cues is joined."""
    first, second = (sorted(_corpus_cues(path, request.encoding), key=_start) for path in (source, target))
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
            "use subtitles timed for the same version of the film, or pair them with `tilmach align`."
        )
    for sources, targets in groups:
        file, line = (source, sources[0].line) if sources else (target, targets[0].line)
        skip = "" if _is_match(sources, targets) else "no cue at the same time"
        yield make_row(_text(sources), _text(targets), str(file), line, skip)


def _corpus_cues(path: Path, encoding: str) -> Iterator[Cue]:
    for cue in load_cues(path, encoding):
        yield (
            cue._replace(lines=[decode_entities(TAG.sub("", line)) for line in cue.lines]) if _is_webvtt(path) else cue
        )


def _seconds(time: str) -> float:
    time = time if time.count(":") > 1 else f"0:{time}"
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
