"""Finding what a model lacks for a corpus: language codes, characters, joiners and subwords."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import Any

import regex

from tilmach.base.errors import LanguageError
from tilmach.base.progress import log
from tilmach.checkpoints.checkpoint import Checkpoint
from tilmach.text.languages import Language, Languages, find_tag
from tilmach.text.orthography import prose_of
from tilmach.tokenizer.extension import AddedCode, AddedPiece, Extension, PieceKind, SideName, Start
from tilmach.tokenizer.first_rows import FirstRows
from tilmach.tokenizer.merges import learn_merges
from tilmach.tokenizer.relatives import closest_code
from tilmach.tokenizer.subwords import JOINERS, SPACE, SentencePieces, model_proto

Pairs = Iterable[tuple[str, str]]
STAND_IN_CHARACTERS = "X 0 1 2 3 4 5 6 7 8 9"

_WORD = regex.compile(rf"{SPACE}?[\p{{L}}\p{{M}}]{{1,32}}")
_MOST_WORDS, _MOST_SUBWORDS, _LEAST_COUNT = 50_000, 8_000, 20


def plan_extension(
    checkpoint: Checkpoint,
    texts: Sequence[tuple[Language, Language, Pairs]],
    *,
    like: Language | None = None,
    letters: bool = True,
    earlier: Extension | None = None,
) -> Extension:
    """Return what `checkpoint` needs to learn each direction of `texts`, whose pairs are read once.

    New codes start from `like`, or else from the closest language. Without `letters`, only codes are added.
    Every character gets a token, so that the corpus can be spelt; the run's alphabets say which are shown.
    The result holds the codes and pieces of `earlier` too, each kind ahead of its new ones.
    """
    base, earlier = checkpoint.extended(Extension()), earlier or Extension()
    codes = Extension(codes=earlier.codes, sources=earlier.sources, targets=earlier.targets)
    codes = _plan_codes(base, [(source, target) for source, target, _ in texts], like, codes)
    tokenizer = base.tokenizer().in_context()
    source, target = tokenizer.source.subwords, tokenizer.target.subwords
    if not ((letters or earlier.pieces) and isinstance(source, SentencePieces) and isinstance(target, SentencePieces)):
        return codes

    table = _Table(source.names, len(codes.codes))
    if source is target:
        sides = [_Vocabulary("both", source, table, earlier)] * 2
    else:
        own_table = _Table(target.names, 0) if base.spec.target_vocab_size else table
        sides = [_Vocabulary("source", source, table, earlier), _Vocabulary("target", target, own_table, earlier)]
    for *_, pairs in texts if letters else ():
        for pair in pairs:
            sides[0].read(pair[0])
            sides[1].read(pair[1])
    vocabularies = dict.fromkeys(sides)
    for vocabulary in vocabularies:
        vocabulary.learn_subwords()
        vocabulary.respell_subwords()
    # In the order of their rows, since the two sides may share a table.
    tables = {each.side: each.table for each in vocabularies}
    rows = {piece: tables[piece.side].place(piece.text)[0] for piece in sorted(earlier.pieces, key=lambda p: p.row)}
    pieces = [piece.model_copy(update={"row": rows[piece]}) for piece in earlier.pieces]
    return codes.model_copy(update={"pieces": (*pieces, *(piece for each in vocabularies for piece in each.pieces))})


def _plan_codes(
    base: Checkpoint, directions: list[Languages], like: Language | None, extension: Extension
) -> Extension:
    tokenizer, had = base.tokenizer(), len(extension.codes)
    known = base.extended(extension).tokenizer().codes
    chosen = like and find_tag(like, known)
    if like and known and not chosen:
        raise LanguageError(
            f"{base.name} has no code for {like.name} ({like.given}) to start from; "
            f"give `like` one of: {', '.join(sorted(known))}."
        )
    first_rows = cache(lambda: FirstRows(tokenizer.source.subwords.names))
    for direction in directions:
        for slot, field, language in zip("ST", ("sources", "targets"), direction, strict=True):
            if base.extended(extension).tokenizer().accepts(slot, language):
                continue
            if not tokenizer.layout.has_slot(slot):
                extension = extension.model_copy(update={field: (*getattr(extension, field), language.tag)})
                continue
            relative, token = chosen or closest_code(language, known), tokenizer.layout.code_for(language)
            code = AddedCode(
                language=language.tag,
                token=token,
                like=relative,
                row=base.spec.vocab_size + len(extension.codes),
                start=first_rows().for_code(token, known[relative]),
            )
            extension = extension.model_copy(update={"codes": (*extension.codes, code)})
    if like and len(extension.codes) == had:
        log.info("%s needs no new language code, so `like` is unused.", base.name)
    return extension


class _Table:
    """Hands out the rows of one embedding table."""

    def __init__(self, names: list[str], new_codes: int) -> None:
        self.names, self.size = names, len(names) + new_codes
        self._added: dict[str, tuple[int, Start]] = {}

    @cached_property
    def _first_rows(self) -> FirstRows:
        return FirstRows(self.names)

    def place(self, text: str) -> tuple[int, Start]:
        if text in self._first_rows.rows:
            return self._first_rows.rows[text], ()
        if text not in self._added:
            self._added[text] = self.size, self._first_rows.for_piece(text)
            self.size += 1
        return self._added[text]


class _Vocabulary:
    """One subword model, the texts in which it loses something, and the pieces planned for it."""

    def __init__(self, side: SideName, subwords: SentencePieces, table: _Table, earlier: Extension) -> None:
        self.side, self.subwords, self.table = side, subwords, table
        self.words: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        self._characters: dict[str, PieceKind] = {}
        self._intact = {SPACE, "\0"}  # SentencePiece can hold neither as a new piece.
        self._intact |= {piece.text for piece in earlier.pieces_of(side) if piece.kind != "subword"}
        self._learned: dict[str, tuple[float, int]] = {}
        self.read(STAND_IN_CHARACTERS)

    def read(self, text: str) -> None:
        """Add the characters of `text` that would be lost or changed, and count them and their words."""
        text = unicodedata.normalize("NFC", text)
        if self._intact.issuperset(text):
            return
        characters = set(text) - self._intact
        for character in sorted(characters.difference(self._characters)):
            self._examine(character)
        if added := characters - self._intact:
            prose = SPACE + SPACE.join(prose_of(text).split())
            self.counts.update(filter(added.__contains__, prose))
            self.words.update(word for word in _WORD.findall(prose) if not added.isdisjoint(word))

    def _examine(self, character: str) -> None:
        is_changed = self._normalised(character) != character
        if character.isspace() or not (is_changed or self.subwords.unknown_alone(character)):
            self._intact.add(character)
            return
        self._characters[character] = "joiner" if character in JOINERS else "kept" if is_changed else "character"
        partner = character.swapcase()
        is_its_own = len(partner) == 1 and partner.swapcase() == character  # The capital of µ is a Greek letter's.
        is_new = partner not in self._characters and partner not in self._intact
        if is_its_own and is_new and self._normalised(partner) == partner:
            self._examine(partner)

    def _normalised(self, character: str) -> str:
        # Between digits, a space is not stripped and a mark has nothing to combine with.
        return str(self.subwords.processor.normalize(f"0{character}0")).lstrip(SPACE)[1:-1]

    @cached_property
    def _proto(self) -> Any:
        return model_proto(self.subwords.processor.serialized_model_proto())

    @cached_property
    def _scores(self) -> dict[str, float]:
        return {piece.piece: piece.score for piece in self._proto.pieces if piece.type == piece.NORMAL}

    def _piece(self, text: str, kind: PieceKind, score: float, count: int) -> AddedPiece:
        row, start = self.table.place(text)
        return AddedPiece(text=text, kind=kind, side=self.side, score=score, count=count, row=row, start=start)

    @property
    def pieces(self) -> list[AddedPiece]:
        lowest = min(self._scores.values()) if self._characters else 0
        return [
            *(self._piece(c, kind, lowest, self.counts[c]) for c, kind in self._characters.items()),
            *(self._piece(text, "subword", *facts) for text, facts in self._learned.items()),
        ]

    def respell_subwords(self) -> None:
        """Copy the common old pieces that hold a kept letter in its normalised form, such as Thai ำ or Armenian և.

        Without them, every word with that letter would be cut into pieces that the model never saw together.
        """
        for character, kind in self._characters.items():
            if kind == "kept" and len(form := self._normalised(character)) > 1:
                words = [(word, count) for word, count in self.words.most_common(_MOST_WORDS) if character in word]
                for old, score in self._scores.items() if words else ():
                    if form in old and (text := old.replace(form, character)) != character:
                        count = sum(count for word, count in words if text in word)
                        if count >= _LEAST_COUNT:
                            self._learned[text] = round(score, 4), count

    def learn_subwords(self) -> None:
        letters = {character for character, kind in self._characters.items() if kind != "joiner"}

        def is_in_a_new_script(word: str) -> bool:
            # Around a stray added letter, long new pieces would compete with short old ones, which the search
            # nearly always prefers: the model would come to avoid every word with that letter.
            added = sum(character in letters for character in word)
            return 3 * added > 2 * len(word.lstrip(SPACE))

        words = [(word, count) for word, count in self.words.most_common(_MOST_WORDS) if is_in_a_new_script(word)]
        # Each row needs examples to learn from, and a larger corpus affords both more rows and more of those.
        occurrences = sum(count for _, count in words)
        least = max(_LEAST_COUNT, math.isqrt(occurrences) // 10)
        if occurrences < least:
            return
        unigram = self._proto.trainer_spec.model_type == self._proto.trainer_spec.UNIGRAM
        lowest, highest = min(self._scores.values()), max(self._scores.values())

        def cut(learned: dict[str, float]) -> list[tuple[list[str], int]]:
            processor = self.subwords.processor_with(dict.fromkeys(letters, lowest) | learned, bare=True)
            return [(processor.encode(word, out_type=str), count) for word, count in words]

        cuts = cut({})
        counts = learn_merges(cuts, letters, least, _MOST_SUBWORDS)
        old = self.subwords.processor
        counts = {text: count for text, count in counts.items() if old.is_unknown(old.piece_to_id(text))}
        # BPE applies these merges after its own. Unigram's scores stay in the old range, from which it
        # derives those of unknown and user-defined pieces.
        scores = {text: lowest - rank for rank, text in enumerate(counts, 1)}
        if unigram:
            total = sum(len(pieces) * count for pieces, count in cuts)
            scores = {text: min(max(math.log(n / total), lowest), highest) for text, n in counts.items()}
            # Unlike BPE, it needs no intermediate merges, so a piece that longer ones have displaced can go.
            used: Counter[str] = Counter()
            for pieces, count in cut(scores):
                for piece in pieces:
                    used[piece] += count
            counts = {text: used[text] for text in counts if used[text] >= least // 2}
        self._learned = {text: (round(scores[text], 4), count) for text, count in counts.items()}
