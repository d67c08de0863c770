"""SRT subtitles: loading cues, and pairing two languages by time."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import srt

from tilmach.corpus.corpus import Row
from tilmach.corpus.formats.rows import Request, check_document_size, make_row
from tilmach.errors import CorpusError
from tilmach.text.lines import read_lines

_TIME = r"(\d{1,4}:\d\d?:\d\d?(?:[,.:]\d{1,3})?)"
_TIMING = re.compile(rf"\s*{_TIME}\s*-[ -]?>\s*{_TIME}(?:\s.*)?")
_MEANT_AS_TIMING = re.compile(r"\s*\d+:\S+\s*-+>|.*-->\s*\d+:\d|\s*\d\d:\d\d:\d\d,\d")
_MOST_CUES_IN_A_PAIR = 4
_LEAST_SHARED_TIME = 0.6


class Cue(NamedTuple):
    line: int  # of the timing; the text is on the lines that follow it
    start: float  # seconds
    end: float
    lines: list[str]  # untouched


def load_cues(path: Path, encoding: str = "utf-8") -> list[Cue]:
    """The cues in file order. Cue numbers and the blank lines between cues may be missing."""
    cues: list[Cue] = []
    texts: list[str] = []
    size = 0
    for number, line in enumerate(read_lines(path, encoding), 1):
        check_document_size(path, size := size + len(line) + 1)
        if timing := _TIMING.fullmatch(line):
            if texts and texts[-1].strip(" \t\ufeff").isdecimal():
                texts.pop()
            texts = []
            cues.append(Cue(number, _seconds(timing[1]), _seconds(timing[2]), texts))
        elif _MEANT_AS_TIMING.match(line) or not (cues or not line.strip() or line.strip().isdecimal()):
            raise CorpusError(
                f"{path}, line {number}, should be a timing like 00:01:02,500 --> 00:01:04,000."
            )
        else:
            texts.append(line)
    for cue in cues:
        while cue.lines and not cue.lines[-1].strip():
            cue.lines.pop()
    return cues


def read_subtitles(source: Path, target: Path, request: Request) -> Iterator[Row]:
    """Pair what is on screen together. A sentence that one side splits over several cues is joined."""
    groups = _group(load_cues(source, request.encoding), load_cues(target, request.encoding))
    matched = [_is_match(*group) for group in groups]
    # A few cues line up by chance even between two different cuts of a film.
    shares = [
        sum(len(group[side]) for group, match in zip(groups, matched, strict=True) if match)
        / max(1, sum(len(group[side]) for group in groups))
        for side in (0, 1)
    ]
    if max(shares) < 2 / 3:
        raise CorpusError(
            f"Only {max(shares):.0%} of the cues in {source} and {target} are on screen together; "
            "use subtitles timed for the same version of the film."
        )
    for (sources, targets), match in zip(groups, matched, strict=True):
        texts = [
            " ".join(line.strip() for cue in cues for line in cue.lines if line.strip())
            for cues in (sources, targets)
        ]
        file, line = (source, sources[0].line) if sources else (target, targets[0].line)
        yield make_row(texts[0], texts[1], str(file), line, "" if match else "no cue at the same time")


def _seconds(time: str) -> float:
    return float(srt.srt_timestamp_to_timedelta(time).total_seconds())


def _group(sources: list[Cue], targets: list[Cue]) -> list[tuple[list[Cue], list[Cue]]]:
    """In time order, a cue joins the latest group if it mostly overlaps that group's other side."""
    groups: list[tuple[list[Cue], list[Cue]]] = []
    both = [(cue, side) for side, cues in enumerate([sources, targets]) for cue in cues]
    for cue, side in sorted(both, key=lambda item: item[0].start):
        others = groups[-1][1 - side][-_MOST_CUES_IN_A_PAIR:] if groups else []
        # Two speakers may have a cue each with one timing.
        twin = groups and groups[-1][side] and groups[-1][side][-1].start == cue.start
        if not twin and not any(_overlaps(cue, other) for other in others):
            groups.append(([], []))
        groups[-1][side].append(cue)
    return groups


def _overlaps(a: Cue, b: Cue) -> bool:
    return 2 * (min(a.end, b.end) - max(a.start, b.start)) >= min(a.end - a.start, b.end - b.start)


def _is_match(sources: list[Cue], targets: list[Cue]) -> bool:
    if not sources or not targets or max(len(sources), len(targets)) > _MOST_CUES_IN_A_PAIR:
        return False
    starts = sources[0].start, targets[0].start
    ends = max(cue.end for cue in sources), max(cue.end for cue in targets)
    return min(ends) - max(starts) >= _LEAST_SHARED_TIME * (max(ends) - min(starts))
