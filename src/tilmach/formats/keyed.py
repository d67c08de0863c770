"""A program's messages in one language, each under a key. A format only locates its entries and spells a text."""

import re
from abc import abstractmethod
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tilmach.base.errors import CorpusError
from tilmach.base.progress import log
from tilmach.formats.document import Document, Span, Unit, is_other_language, spliced_parts, whole_text
from tilmach.formats.pairs import PairRequest, Row, pair_by_key
from tilmach.formats.table import SURROGATE
from tilmach.text.languages import Language, recognise_language
from tilmach.text.plurals import CATEGORIES, Count, category_rule, plural_forms, source_of_form, with_samples

_PLURAL_KEY = re.compile(rf"(?!.*_ordinal_)(.*_|)({'|'.join(CATEGORIES)})")
_COUNT = re.compile(r"\{\{\s*count\b[^{}]*\}\}|%\{count\}")
_TRAILING_COMMENT = re.compile(r"(?:[ \t]*(?:(?:#|//)[^\r\n]*|<!--.*?-->|/\*.*?\*/))?")


@dataclass
class Entry:
    """A message or a group of entries, from its key to the end of its value."""

    name: str | Span
    """In a list: its index and the list's length, since lists of different lengths do not match up."""
    span: Span
    value: Span
    text: str | None = None
    """None for what is not to be translated."""
    children: "list[Entry] | None" = None
    separator: str = ""
    form: str = ""
    """For a plural form that is made from this entry: the name it takes."""
    count: Count | None = None


class _Slot(NamedTuple):
    """Where a translation goes."""

    entry: Entry
    key: tuple[object, ...]


class _Moved(NamedTuple):
    """Part of the source file, on its way into the target file, where each line break becomes `new`."""

    pieces: "list[_Piece]"
    old: str
    new: str


_Piece = str | _Slot | _Moved
_Edit = tuple[Span, list[_Piece]]


class KeyedFile(Document):
    has_plurals = False
    """Whether keys that end in CLDR's categories are the forms of one message."""
    keeps_encoding = False

    def __init__(self, path: Path, encoding: str, like: "KeyedFile | None" = None) -> None:
        """`like` has the same messages in another language."""
        super().__init__(path, encoding)
        self.text = self.read()
        self._whole = self.parse(self.text)
        self.root, self.language = self.messages_in(self._whole, like)
        self._existing: KeyedFile | None = None
        self._unlike_lists: set[int] = set()

    @abstractmethod
    def parse(self, text: str) -> Entry:
        """Locate the entries of a file's text."""

    @abstractmethod
    def spell(self, text: str, entry: Entry) -> str:
        """Write a text as it must stand in place of an entry's value."""

    def messages_in(self, root: Entry, like: "KeyedFile | None") -> tuple[Entry, Entry | None]:
        """The group that holds the messages, and the file's statement of its language."""
        return root, None

    def read(self) -> str:
        return whole_text(self.path, self.encoding)

    def save(self, text: str, output: Path) -> None:
        self.write_text([text], output)

    def with_declarations(self, text: str) -> str:
        """Give a completed file what the messages that it gained depend on."""
        return text

    def original_text(self, entry: Entry) -> str:
        """The text as a corpus holds it."""
        return entry.text or ""

    def message_flags(self, text: str) -> tuple[str, ...] | None:
        return None

    def language_field(self, target: Language) -> str:
        return target.tag

    def raw(self, span: Span) -> str:
        return self.text[span[0] : span[1]]

    def damaged(self, text: str, at: int, problem: str) -> CorpusError:
        return CorpusError(f"{self.path}, line {text.count(chr(10), 0, at) + 1}, {problem}; mend it.")

    def aim_at(self, target: Language) -> None:
        self.target = target
        if self._existing and self._existing.language:
            self._existing.refuse_other_language(self._existing.language.text, target)

    def check_replaceable(self, output: Path) -> None:
        """An existing file is not replaced but completed."""
        if output.is_dir():
            super().check_replaceable(output)
        elif output.stat().st_size:
            self._existing = type(self)(output, self.encoding if self.keeps_encoding else "utf-8", self)
            if self.target:
                self.aim_at(self.target)

    def units(self) -> Iterator[Unit]:
        for entry, key in _slots(self._plan()):
            # An item of a list is named by its index and the list's length.
            text, path = entry.text or "", ".".join(str(name[0] if isinstance(name, tuple) else name) for name in key)
            if SURROGATE.search(text + path):
                raise CorpusError(f"{self.path}, line {self._line(entry)}, has half of an escaped character; mend it.")
            yield Unit(text, self._line(entry), path, "", key, self.message_flags(text), entry.count)

    def write(self, translations: Iterator[str], output: Path) -> None:
        self.check_unchanged()
        plan = self._plan()
        base, text = self._existing or self, self.with_declarations("".join(self._filled(plan, translations)))
        for line in sorted(self._unlike_lists):
            log.warning("The list at line %d of %s stays as it is: its source has another length.", line, output)
        if base is self or text != base.text:
            self._check(text, plan, output)
            base.save(text, output)

    def _check(self, text: str, plan: list[_Piece], output: Path) -> None:
        """Read the result back. Two files' styles may not mix, as when one uses a YAML anchor that the other lacks."""
        kept = _texts(self._existing.root) if self._existing else {}
        try:
            whole = self.parse(text)
            found = _texts((whole.children or [whole])[0]) | _texts(whole)  # They may be under a language's code.
        except CorpusError:
            found = {}
        if not (kept.items() <= found.items() and all(slot.key in found for slot in _slots(plan))):
            raise CorpusError(f"The messages of {self.path} would not read back from {output}; name a new `output`.")

    def _plan(self) -> list[_Piece]:
        file = self._existing
        if file and (file._whole.children or re.search("<!--|#", file.text[file._whole.span[0] :])):
            return file._edited((0, len(file.text)), self._completion(self.root, file.root, file, ()))
        edits = list(self._edits(self.root, ()))
        if self.language and self.target:
            edits.append((self.language.value, [self.spell(self.language_field(self.target), self.language)]))
        # A file with no entries yet keeps the comments above where they will be.
        head = file.text[: file._whole.span[0]] if file else ""
        head += file.line_end if file and head.strip() and not head.endswith(("\n", "\r")) else ""
        return [head, *self._edited((self._whole.span[0] if head else 0, len(self.text)), edits)]

    def _edited(self, span: Span, edits: Iterable[_Edit]) -> list[_Piece]:
        return list(spliced_parts(self.text, sorted(edits, key=lambda edit: edit[0]), lambda kept: [kept], span))

    def _edits(self, entry: Entry, key: tuple[object, ...]) -> Iterator[_Edit]:
        """What turns an entry into its translation."""
        if entry.form:
            at = self.text.index(str(entry.name), entry.span[0])
            yield (at, at + len(entry.name)), [entry.form]
        if entry.text and entry.text.strip():
            yield entry.value, [_Slot(entry, key)]
        done = entry.span[0]
        for child, becomes in self._in_target(entry):
            if becomes == [child]:
                yield from self._edits(child, (*key, child.name))
            else:
                gap = entry.separator + (self._line_start(child) or " ")
                joined = [piece for each in becomes for piece in (gap, *self._copy(each, key))][1:]
                yield child.span if becomes else (done, child.span[1]), joined
            done = child.span[1]

    def _copy(self, entry: Entry, parent: tuple[object, ...]) -> list[_Piece]:
        return self._edited(entry.span, self._edits(entry, (*parent, entry.form or entry.name)))

    def _completion(self, ours: Entry, theirs: Entry, file: "KeyedFile", key: tuple[object, ...]) -> Iterator[_Edit]:
        """What adds to a group of another `file` the messages that it lacks."""
        present, added = {child.name: child for child in theirs.children or ()}, list[_Piece]()
        last = theirs.children[-1] if theirs.children else None
        for entry in (each for _, becomes in self._in_target(ours) for each in becomes):
            other = present.get(name := entry.form or entry.name)
            is_filled = other and other.text != "" and other.children != []
            if other and other.children and entry.children:
                yield from self._completion(entry, other, file, (*key, name))
            elif is_filled or not any(_slots(copy := self._copy(entry, key))):
                continue
            elif other:
                yield other.span, [_Moved(copy, self._line_start(entry), file._line_start(other))]
            elif isinstance(name, tuple):
                self._unlike_lists.add(file._line(theirs))
                return
            else:
                start = file._line_start(last) if last else self._line_start(entry)
                gap = start or (" " if theirs.separator else file.line_end)
                added += [theirs.separator if last or added else "", gap, _Moved(copy, self._line_start(entry), start)]
        if added:
            end = last.span[1] if last else max(theirs.value[0], len(file.text[: theirs.value[1]].rstrip()))
            end += len(comment[0]) if (comment := _TRAILING_COMMENT.match(file.text, end)) else 0
            yield (end, end), added

    def _in_target(self, group: Entry) -> Iterator[tuple[Entry, list[Entry]]]:
        """Each entry of a group with those that it becomes: the first of a message's plural forms becomes them all."""
        families: dict[str, dict[str, Entry]] = defaultdict(dict)
        for child in group.children or () if self.has_plurals and self.target else ():
            found = _PLURAL_KEY.fullmatch(str(child.name))
            if found and child.text and found[0] in self.raw(child.span):
                families[found[1]][found[2]] = child
        becomes: dict[Span, list[Entry]] = {}
        for stem, forms in families.items():
            # `step_one` and `gender_other` are no plurals.
            if self.target and "other" in forms and self.is_plural(forms):
                first, *rest = forms.values()
                becomes |= {entry.span: [] for entry in rest} | {first.span: self._branches(stem, forms, self.target)}
        return ((child, becomes.get(child.span, [child])) for child in group.children or ())

    def is_plural(self, forms: dict[str, Entry]) -> bool:
        return forms.keys() - {"zero"} == {"one", "other"} or bool(_COUNT.search(forms["other"].text or ""))

    def _branches(self, stem: str, forms: dict[str, Entry], target: Language) -> list[Entry]:
        # i18next and Rails use a text for zero in any language.
        branches = {"zero": forms["zero"]} if "zero" in forms else {}
        for form in plural_forms(target):
            own = category_rule(self.source_language)(Decimal(form.samples[0])) if self.source_language else "other"
            plural = forms.get(own if own != "one" else "other", forms["other"])
            singular, named = forms.get("one", plural), _COUNT.search(plural.text or "")
            text, count = source_of_form(form, singular.text or "", plural.text or "", named[0] if named else "")
            entry = plural if text == plural.text else singular
            branches.setdefault(form.name, replace(entry, form=stem + form.name, count=count))
        return list(branches.values())

    def _filled(self, pieces: list[_Piece], translations: Iterator[str]) -> Iterator[str]:
        for piece in pieces:
            if isinstance(piece, _Slot):
                text, entry = next(translations), piece.entry
                yield self.raw(entry.value) if text == entry.text else self.spell(text, entry)
            elif isinstance(piece, _Moved):
                text = "".join(self._filled(piece.pieces, translations))
                yield text.replace(piece.old, piece.new) if piece.old and piece.new else text
            else:
                yield piece

    @cached_property
    def _breaks(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer(r"\r\n?|\n", self.text))]

    @cached_property
    def line_end(self) -> str:
        return found[0] if (found := re.search(r"\r\n?|\n", self.text)) else "\n"

    def _line(self, entry: Entry) -> int:
        return bisect(self._breaks, entry.span[0])

    def _line_start(self, entry: Entry) -> str:
        """The line break and indentation before an entry; nothing if it does not start its line."""
        start, end = self._breaks[self._line(entry) - 1], entry.span[0]
        indent = self.text[start:end] if end - start < 1000 else "long"
        return "" if indent.strip(" \t-") else self.line_end + indent.replace("-", " ")

    @classmethod
    def pair(cls, source: Path, target: Path, request: PairRequest) -> Iterator[Row]:
        """Each plural form of the target is paired with the source's text for the same number."""
        first = cls(source, request.encoding)
        second = cls(target, request.encoding, first)
        for file, language in (first, request.source), (second, request.target):
            if file.language and is_other_language(file.language.text, language):
                raise CorpusError(f"{file.path} holds {file.language.text}, not {language.label}; check the languages.")
        first.source_language, first.target = request.source, request.target

        # Only a number in the source tells more than two forms apart.
        sampled = _slots(first._plan()) if len(plural_forms(request.target)) > 2 else ()
        counts = {key: [entry.count] for entry, key in sampled if entry.count}

        def units(file: KeyedFile) -> Iterator[Unit]:
            for entry, key in _slots(file._plan()):
                yield Unit(with_samples(file.original_text(entry), counts.get(key, ())), file._line(entry), key=key)

        return pair_by_key(source, units(first), target, units(second))


def is_language_key(name: object) -> bool:
    """Most words of three letters are some language's code, so these do not count."""
    if not isinstance(name, str) or not re.fullmatch(r"[a-z]{2,3}([-_][A-Z0-9]\w+)*", name):
        return False
    return bool(recognise_language(name)) and len(name) != 3


def flat(text: str, entries: list[Entry]) -> Entry:
    span = (0 if entries else len(text), len(text))
    return Entry("", span, span, children=entries)


def in_list(items: list[Entry]) -> list[Entry]:
    return [replace(item, name=(index, len(items))) for index, item in enumerate(items)]


def unicode_escaped(text: str) -> str:
    digits = text.encode("utf-16-be", "surrogatepass").hex().upper()
    return "".join(f"\\u{digits[at : at + 4]}" for at in range(0, len(digits), 4))


def unescaped(raw: str, letters: dict[str, str]) -> str:
    """Undo backslash escapes. Two `\\u` escapes may be the halves of one character."""
    text = re.sub(
        r"(?s)\\(?:[uU]([0-9A-Fa-f]{4})|(.))",
        lambda found: chr(int(found[1], 16)) if found[1] else letters.get(found[2], found[2]),
        raw,
    )
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _slots(pieces: list[_Piece]) -> Iterator[_Slot]:
    for piece in pieces:
        yield from _slots(piece.pieces) if isinstance(piece, _Moved) else [piece] if isinstance(piece, _Slot) else []


def leaves(group: Entry, key: tuple[object, ...] = ()) -> Iterator[tuple[tuple[object, ...], Entry]]:
    for child in group.children or ():
        yield from leaves(child, (*key, child.name)) if child.children else [((*key, child.name), child)]


def _texts(root: Entry) -> dict[tuple[object, ...], str]:
    return {
        key: (entry.text or "").strip() for key, entry in leaves(root) if entry.text != "" and entry.children is None
    }
