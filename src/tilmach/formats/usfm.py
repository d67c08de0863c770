"""USFM, the markup of scripture. Two translations of a book pair up by chapter and verse."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tilmach.base.errors import CorpusError
from tilmach.base.progress import log
from tilmach.formats.markup import Part, Passage, Piece, Role, Translations, escaping, parts_of, text_pieces, walk
from tilmach.formats.pairs import NotThisCorpus, PairRequest, Row, make_row
from tilmach.formats.prose import Prose

_TO_THE_END = r"(?:[^\\]|\\(?!\+?(?:c|v|p|(?P=note))\s))*?"
_MARKER = re.compile(
    rf"""(?x)
      (?P<kept>\\(?:id|ide|usfm|sts|rem|periph|cp|toca?3|r|mr|sr)\b(?:[^\\]|\\(?:\+?xt|ref)\b)*+)
    | (?P<number>\\[cv]\s++[^\s\\]++\s?)
    | (?P<head>\\(?P<plus>\+?)(?P<note>f|fe|ef|x|ex|fig|ca|va|vp|rq|ior|xt|fv|fm|cat|ref)\s)
        (?P<body>{_TO_THE_END})\\(?P=plus)(?P=note)\*
    | (?P<milestone>\\[\w-]++\s*+(?:\|[^\\]*+)?\\\*|\\\w++-s\s*+\|[^\\\r\n]*+)
    | (?P<word>\\\+?w\s(?=[^\\|]*+\|[^\\]*?(?:strong=|x-)))
    | (?P<attributes>\|[^\\|]*+)?\\\+?(?P<closer>[a-z]++\d*+)\*
    | \\\+?(?P<name>[a-z]++)[\d-]*+\s?
    """
)
_CHARACTER_STYLES = set(
    """add addpn bd bdit bk dc em iqt jmp k lik litl liv nd ndx no ord pn png pro qac qs qt rb sc sig sls sup tl w wa
    wg wh wj it""".split()  # noqa: SIM905
)
_VERSE_TEXT = re.compile(r"v|b|p|m|nb|cls|p[ormich]|pm[ocr]|mi|q|q[rcm]|l[hif]|lim|t[rhc]|t[hc][rc]|pb|esbe")
# USFM has no escapes, so its special characters give way to ones that look alike.
_write = escaping(lambda text: text.translate(str.maketrans("\\|~\xa0", "⧵∣∼~")))


class _Verse(NamedTuple):
    first: int
    last: int
    line: int
    texts: list[str]


class Usfm(Prose):
    def parse(self) -> list[Part]:
        source = self.source()
        if not re.match(r"\s*\\(?:id|c)\s", source):
            raise CorpusError(f"{self.path}, line 1, should name the book as USFM does, such as \\id MAT.")
        return parts_of(_pieces(source), _write)

    def save(self, translations: Translations, output: Path) -> None:
        if any(piece.role is Role.SPARE for passage in self.passages for piece in passage.pieces):
            log.warning("%s ties its words to Hebrew or Greek ones; the translation leaves those ties out.", self.path)
        super().save(translations, output)

    def chapters(self) -> dict[tuple[str, int], list[_Verse]]:
        """The verses by book and chapter, without headings and notes."""
        chapters: dict[tuple[str, int], list[_Verse]] = defaultdict(list)
        book, chapter, line, is_verse, in_sidebar = "", 0, 1, False, False
        for part in self.parts:
            if isinstance(part, Passage):
                if is_verse and not in_sidebar and (verses := chapters.get((book, chapter))):
                    verses[-1].texts.append(part.plain)
            elif part.role is Role.WALL:
                is_verse = bool(_VERSE_TEXT.fullmatch(part.name))
                in_sidebar = part.name == "esb" or (in_sidebar and part.name != "esbe")
                if part.name == "id":
                    book, chapter = str(part.raw)[3:].strip()[:3].upper(), 0
                elif part.name in ("c", "v"):
                    if not (numbers := list(map(int, re.findall(r"\d{1,4}", str(part.raw))))):
                        raise CorpusError(f"{self.path}, line {line}, has \\{part.name} with no number; add it.")
                    if part.name == "c":
                        chapter = numbers[0]
                    else:
                        chapters[book, chapter].append(_Verse(min(numbers), max(numbers), line, []))
            line += sum(raw.count("\n") for raw in walk([part]) if isinstance(raw, str))
        return chapters


def read_verses(source: Path, target: Path, request: PairRequest) -> Iterator[Row]:
    """Pair verses. Where one side has a range such as 4-6, the other's verses are joined to match."""
    paths = source, target
    sides = [Usfm(path, request.encoding).chapters() for path in paths]
    if not (shared := sides[0].keys() & sides[1].keys()):
        raise NotThisCorpus(f"{source} and {target} have no chapter of a book in common; check their \\id lines.")
    # Traditions number some chapters differently, as when a psalm's title counts as a verse.
    unlike = {key for key in shared if len({max(verse.last for verse in side[key]) for side in sides}) > 1}
    if len(unlike) > max(2, len(shared) * 2 / 3):  # the rest agree by chance
        raise NotThisCorpus(f"{source} and {target} number their verses differently; pair them with `tilmach align`.")
    for key in sides[0] | sides[1]:
        groups: list[tuple[list[_Verse], list[_Verse]]] = []
        last = -1
        for verse, side in sorted(((v, s) for s in (0, 1) for v in sides[s].get(key, ())), key=lambda v: v[0].first):
            groups += [([], [])] if verse.first > last else []
            groups[-1][side].append(verse)
            last = max(last, verse.last)
        for group in groups:
            texts = [" ".join(text for verse in verses for text in verse.texts) for verses in group]
            covered = [{n for v in verses if v.texts for n in range(v.first, v.last + 1)} for verses in group]
            skip = "verse missing on one side" if covered[0] != covered[1] else ""
            side = 0 if group[0] else 1
            skip = "verses numbered differently" if key in unlike else skip
            yield make_row(texts[0], texts[1], str(paths[side]), group[side][0].line, skip)


def _pieces(source: str, in_note: bool = False) -> Iterator[Piece]:
    done, in_word = 0, False
    for found in _MARKER.finditer(source):
        yield from text_pieces(source[done : found.start()], _decoded)
        raw, done, name = found[0], found.end(), found["name"]
        if found["kept"] or found["number"]:
            yield Piece(Role.WALL, raw, name=raw.split()[0][1:])
        elif found["note"]:
            yield Piece(Role.WHOLE, raw if in_note else list(_note(found)))
        elif found["word"] or (in_word and found["closer"] == "w") or raw.startswith("\\zaln-"):
            in_word = bool(found["word"])
            yield Piece(Role.SPARE, raw)
        elif found["milestone"]:
            yield Piece(Role.WHOLE, raw)
        elif found["closer"]:
            yield Piece(Role.CLOSE, raw, name=found["closer"])
        else:
            is_style = name in _CHARACTER_STYLES or (name.startswith("z") and not in_note)
            yield Piece(Role.OPEN if is_style else Role.WALL, raw, name=name)
            if not raw[-1].isspace():  # A letter here would become part of the marker.
                yield Piece(Role.WHOLE, "", around=(" ", ""))
    yield from text_pieces(source[done:], _decoded)


def _note(found: re.Match[str]) -> Iterator[Part]:
    """A footnote's words and a figure's caption are translated. Callers and references are not."""
    body, start, end = found["body"], 0, 0
    if found["note"] in ("f", "fe", "ef") and (caller := re.match(r"\s*[^\s\\]*\s*(?:\\fr\s[^\\]*)?", body)):
        start, end = caller.end(), len(body)
    elif found["note"] == "fig":
        fields = body.split("|")
        start = len("|".join(fields[:5])) + 1 if len(fields) == 7 else 0  # USFM 2 has the caption sixth
        end = start + len(body[start:].partition("|")[0])
    words = body[start:end]
    references = re.search(r"\\\+?xt\s[^\\]*\Z", words)  # may end with the note, and have no closing marker
    end = start + references.start() if references else end
    yield Piece(Role.WALL, found["head"] + body[:start])
    yield from parts_of(_pieces(body[start:end], in_note=True), _write)
    yield Piece(Role.WALL, found[0][len(found["head"]) + end :])


def _decoded(text: str) -> str:
    return re.sub(r" ?(?<!:)// ?", " ", text).replace("~", "\xa0")  # `//` is where a line may break
