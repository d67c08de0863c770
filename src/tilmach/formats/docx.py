"""Word documents. A paragraph is a passage, and a stretch in other formatting than most of it is a pair of marks."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from copy import copy
from itertools import groupby
from pathlib import Path
from xml.sax.saxutils import escape

from tilmach.base.errors import CorpusError
from tilmach.base.files import atomic_path
from tilmach.formats.document import Unit, check_document_size
from tilmach.formats.docx_direction import directed
from tilmach.formats.markup import Part, Passage, Piece, Role, Translations, escaping, parts_of, passages_in, written
from tilmach.formats.prose import Prose
from tilmach.formats.safe_xml import Element, element_spans, local_name, parse_xml
from tilmach.text.languages import Language
from tilmach.text.lines import check_unpacked_size

_STORY = re.compile(r"word/(document|header|footer|footnotes|endnotes)\d*\.xml")
_CONTAINERS = {"hyperlink", "ins", "moveTo", "smartTag", "sdt", "sdtContent", "customXml", "dir", "bdo"}
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "softHyphen": ""}
_SPARE = {"proofErr", "lastRenderedPageBreak"}
# Word starts a new run wherever one of these changes, though a reader sees no difference.
_UNSEEN = re.compile(r'<\w+:(?:lang|noProof)\b[^<>]*/>|<\w+:rFonts \w+:hint="\w+"/>|</?\w+:rPr ?/?>|\s(?=\s|<)')
_LANGUAGE = rb'(<w:lang\b[^<>]*? w:%b=")[^"]*'
_TURNED = re.compile(rb'<w:(?:bidi|rtl|bidiVisual)(?: w:val="(?:1|true|on)")? ?/>')
_NOT_IN_XML = re.compile("[\0-\x08\v\f\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Docx(Prose):
    is_text = False

    def parse(self) -> list[Part]:
        check_document_size(self.path, self.path.stat().st_size)
        self._content = self.path.read_bytes()
        try:
            archive = zipfile.ZipFile(io.BytesIO(self._content))
            check_unpacked_size(self.path, size := sum(m.file_size for m in archive.infolist()), len(self._content))
            check_document_size(self.path, size)
            if any(member.compress_type > zipfile.ZIP_DEFLATED for member in archive.infolist()):
                raise zipfile.BadZipFile  # Word writes no other method, and Python unpacks those without a limit.
            self._members = [(member, archive.open(member).read(member.file_size)) for member in archive.infolist()]
            stories = {member.filename: data for member, data in self._members if _STORY.fullmatch(member.filename)}
            self.check_size(sum(map(len, stories.values())))
            texts = {name: stories[name].decode() for name in sorted(stories)}
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
            texts = {}
        if not any(name.startswith("word/document") for name in texts):
            raise CorpusError(f"{self.path} is not a readable Word document; save it again as DOCX, with no password.")
        self._stories = {name: _Story(self.path / name, text).parts for name, text in texts.items()}
        return [part for parts in self._stories.values() for part in parts]

    def located(self) -> Iterator[tuple[Passage, Unit]]:
        """Paragraphs with words are counted in place of lines."""
        for name, parts in self._stories.items():
            for number, passage in enumerate(passages_in(parts), 1):
                yield passage, Unit(passage.text, number, Path(name).stem)

    def save(self, translations: Translations, output: Path) -> None:
        self.check_unchanged()
        stories = {name: written(parts, translations).encode() for name, parts in self._stories.items()}
        with atomic_path(output) as scratch:
            if all(stories.get(member.filename, data) == data for member, data in self._members):
                scratch.write_bytes(self._content)
                return
            with zipfile.ZipFile(scratch, "w") as new:
                for member, data in self._members:
                    data = stories.get(member.filename, data)
                    if self.target and member.filename in (*stories, "word/styles.xml"):
                        data = _in_language(self.path / member.filename, data, self.target)
                    new.writestr(copy(member), data)


def _in_language(path: Path, data: bytes, language: Language) -> bytes:
    """Set the spelling checker's language, which has a place of its own for right-to-left text, and the direction."""
    data = re.sub(
        _LANGUAGE % (b"bidi" if language.is_right_to_left else b"val"), rb"\g<1>" + language.tag.encode(), data
    )
    if language.is_right_to_left or _TURNED.search(data):
        return directed(parse_xml(path, blocks=[data]).getroot(), language.is_right_to_left)
    return data


class _Story:
    """Word's name for the body, a header, a footer or the notes."""

    def __init__(self, path: Path, text: str) -> None:
        root = parse_xml(path, blocks=[text.encode()]).getroot()
        self._text, self._spans = text, element_spans(path, root, text)
        self._paragraph_tag = root.tag.removesuffix(local_name(root)) + "p"
        self._prefix = f"{root.prefix}:" if root.prefix else ""
        self.parts = list(self._blocks(root, 0, len(text)))

    def _blocks(self, element: Element, done: int, end: int) -> Iterator[Part]:
        for paragraph in element.iter(self._paragraph_tag):
            children = [child for child in paragraph.iterchildren("*") if local_name(child) != "pPr"]
            if children and (start := self._spans[children[0]][0]) >= done:  # A text box is inside its paragraph.
                yield Piece(Role.WALL, self._text[done:start])
                pieces = with_styles(_with_fields(list(self._inline(children, start))))
                place = [local_name(parent) for parent in paragraph.iterancestors() if local_name(parent) == "tc"]
                place += [local_name(each) for each in paragraph.iterfind("{*}pPr/{*}numPr")]
                yield from parts_of(pieces, escaping(self._escape), " ".join(place))
                done = self._spans[children[-1]][2]
        yield Piece(Role.WALL, self._text[done:end])

    def _inline(self, children: list[Element], done: int, run: tuple[str, str] = ("", "")) -> Iterator[Piece]:
        """`run` has the tags of the run that these are in. In a new paragraph, each piece gets a run of its own."""
        for child in children:
            name, (start, _, end) = local_name(child), self._spans[child]
            raw, inner = self._text[start:end], [c for c in child.iterchildren("*") if not local_name(c).endswith("Pr")]
            yield Piece(Role.SPARE, self._text[done:start])
            done = end
            if inner and (name == "r" or name in _CONTAINERS):
                first, last = self._spans[inner[0]][0], self._spans[inner[-1]][2]
                tags = self._text[start:first], self._text[last:end]
                yield Piece(Role.SPARE if name == "r" else Role.OPEN, tags[0], name=name)
                yield from self._inline(inner, first, tags if name == "r" else run)
                yield Piece(Role.SPARE if name == "r" else Role.CLOSE, tags[1], name=name)
            elif name == "t" or (name in _CHARACTERS and not child.attrib):
                yield Piece(Role.TEXT, raw, _CHARACTERS.get(name, (child.text or "").replace("\n", " ")), around=run)
            elif name in _SPARE or name == "r":
                yield Piece(Role.SPARE, raw)
            else:
                shown = "".join(child.itertext("{*}t", with_tail=False)) if name in ("fldSimple", "oMath") else ""
                shown = " " if name in ("br", "ptab", "sym", "drawing", "object") else shown
                step = next((value for key, value in child.items() if key.endswith("}fldCharType")), name)
                has_text = child.find(f".//{self._paragraph_tag}") is not None
                yield Piece(Role.WHOLE, list(self._blocks(child, start, end)) if has_text else raw, shown, step, run)

    def _escape(self, text: str) -> str:
        w, tags = self._prefix, {"\t": "tab", "\n": "br"}
        bits = filter(None, re.split(r"([\t\n])", _NOT_IN_XML.sub("", text)))
        return "".join(
            f"<{w}{tags[bit]}/>" if bit in tags else f'<{w}t xml:space="preserve">{escape(bit)}</{w}t>' for bit in bits
        )


def _with_fields(pieces: list[Piece]) -> list[Piece]:
    """A field is a row of runs. A link's words are translated, and Word computes those of any other field."""
    done: list[Piece] = []
    starts: list[int] = []
    for piece in pieces:
        starts += [len(done)] if piece.name == "begin" else []
        done.append(piece)
        if piece.name == "end" and starts:
            field = done[(start := starts.pop()) :]
            words = next((at + 1 for at, each in enumerate(field) if each.name == "separate"), 0)
            if "HYPERLINK" in "".join(str(each.raw) for each in field[:words] if each.name == "instrText"):
                ends = Piece(Role.OPEN, field[:words], name="field"), Piece(Role.CLOSE, [piece], name="field")
                done[start:] = [ends[0], *field[words:-1], ends[1]]
            elif all(each.role not in (Role.OPEN, Role.CLOSE) for each in field):
                done[start:] = [Piece(Role.WHOLE, field, "".join(each.text for each in field))]
    return done


def with_styles(pieces: list[Piece]) -> list[Piece]:
    """Put the paragraph in a pair for its commonest formatting, and each stretch that differs in one of its own."""
    looks = [
        _UNSEEN.sub("", piece.around[0].partition(">")[2]) if piece.role is Role.TEXT else None for piece in pieces
    ]
    runs = {look: piece.around for look, piece in zip(looks, pieces, strict=True)}
    sizes: Counter[str | None] = Counter()
    depth = 0
    for look, piece in zip(looks, pieces, strict=True):
        depth += (piece.role is Role.OPEN) - (piece.role is Role.CLOSE)
        sizes[look] += 0 if look is None else 1 if depth else 1 + 10 * len(piece.text)  # A link's look stays in it.
    usual = max(sizes, key=sizes.__getitem__)
    for at, piece in enumerate(pieces):  # Spaces and what a reader does not see carry on the stretch before them.
        if piece.role is Role.SPARE or (piece.role is Role.TEXT and not piece.text.strip(" ")):
            looks[at] = looks[at - 1] if at else None

    def pair(look: str | None, inner: list[Piece]) -> list[Piece]:
        opening = Piece(Role.OPEN, "", "", "r", style=runs[look])
        return [opening, *inner, opening._replace(role=Role.CLOSE)]

    styled = []
    for look, group in groupby(zip(looks, pieces, strict=True), lambda each: each[0]):
        stretch = [piece for _, piece in group]
        styled += stretch if look in (None, usual) else pair(look, stretch)
    return pair(usual, styled)
