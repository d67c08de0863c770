"""Finding what a model lacks for a corpus: language codes, characters, joiners and subwords."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property

import regex

from tilmach.checkpoints.checkpoint import Checkpoint
from tilmach.checkpoints.direction import Direction
from tilmach.checkpoints.extension import AddedCode, AddedPiece, Extension, PieceKind, SideName, Start
from tilmach.checkpoints.first_rows import FirstRows
from tilmach.checkpoints.merges import learn_merges
from tilmach.checkpoints.relatives import closest_code
from tilmach.checkpoints.subwords import JOINERS, SPACE, SentencePieces, model_proto
from tilmach.errors import LanguageError
from tilmach.progress import log
from tilmach.text.languages import Language, find_tag

Pairs = Iterable[tuple[str, str]]
Protect = Callable[[Direction, str, str], tuple[str, str]]

# Beside a letter a joiner is spelling; between emoji it is not.
_SPELLING_JOINER = regex.compile(r"(?V1)(?<=[\p{L}\p{M}--\ufe0f])[\u200c\u200d]|[\u200c\u200d](?=\p{L})")
_WORD = regex.compile(rf"{SPACE}?[\p{{L}}\p{{M}}]{{1,32}}")
_SCRIPT_PARTS = {"Hans": "Hani", "Hant": "Hani", "Jpan": "Hani Hira Kana", "Kore": "Hang Hani"}
_MOST_WORDS, _MOST_SUBWORDS, _LEAST_COUNT = 50_000, 8_000, 20


def plan_extension(
    checkpoint: Checkpoint,
    texts: Sequence[tuple[Language, Language, Pairs]],
    *,
    like: Language | None = None,
    letters: bool = True,
    protect: Protect | None = None,
) -> Extension:
    """Return what `checkpoint` needs to learn each direction of `texts`, whose pairs are read once.

    New codes start from `like`, or else from the closest language. Without `letters`, only codes are added.
    `protect` is what training does to a pair before encoding it (`translation.pairs.protect_pair`). A
    character that it always hides is not added, unless it is a letter of the language's own script.
    """
    base = checkpoint.extended(Extension())
    codes = _plan_codes(base, [(source, target) for source, target, _ in texts], like)
    tokenizer = base.tokenizer()
    source, target = tokenizer.source.subwords, tokenizer.target.subwords
    if not (letters and isinstance(source, SentencePieces) and isinstance(target, SentencePieces)):
        return codes

    table = _Table(source.names, len(codes.codes))
    if source is target:
        sides = [_Vocabulary("both", source, table)] * 2
    else:
        own_table = _Table(target.names, 0) if base.spec.target_vocab_size else table
        sides = [_Vocabulary("source", source, table), _Vocabulary("target", target, own_table)]
    vocabularies = list(dict.fromkeys(sides))

    def so_far() -> Extension:
        pieces = tuple(piece for vocabulary in vocabularies for piece in vocabulary.pieces)
        return codes.model_copy(update={"pieces": pieces})

    doubtful = [(first, second, _read(pairs, sides, (first, second))) for first, second, pairs in texts]
    # Adding a character changes what is protected, which can lay bare another.
    while any(pairs for *_, pairs in doubtful):
        before = so_far()
        grown = base.extended(before).tokenizer()
        for first, second, pairs in doubtful:
            _add_exposed(grown.direction(first, second), pairs, sides, protect)
        if so_far() == before:
            break
    for vocabulary in vocabularies:
        vocabulary.learn_subwords()
    return so_far()


def _plan_codes(base: Checkpoint, directions: list[tuple[Language, Language]], like: Language | None) -> Extension:
    tokenizer = base.tokenizer()
    known = tokenizer.codes
    chosen = like and find_tag(like, known)
    if like and known and not chosen:
        raise LanguageError(
            f"{base.name} has no code for {like.name} ({like.given}) to start from; "
            f"give `like` one of: {', '.join(sorted(known))}."
        )
    extension, first_rows = Extension(), cache(lambda: FirstRows(tokenizer.source.subwords.names))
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
    if like and not extension.codes:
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

    def __init__(self, side: SideName, subwords: SentencePieces, table: _Table) -> None:
        self.side, self.subwords, self.table = side, subwords, table
        self.normalise: Callable[[str], str] = subwords.processor.normalize
        self.words: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        self._characters: dict[str, PieceKind] = {}
        self._learned: dict[str, tuple[float, int]] = {}

    def lacking(self, normalised: str) -> set[str]:
        # SentencePiece can hold neither as a new piece.
        return self.subwords.unknown_characters(normalised) - {SPACE, "\0"}

    def read(self, text: str) -> set[str]:
        """Count what is lost of `text`, and return its unknown characters as the normaliser leaves them."""
        if "\u200c" in text or "\u200d" in text:
            for joiner in _SPELLING_JOINER.findall(text):
                if joiner not in self.normalise(f"a{joiner}a") or self.lacking(joiner):
                    self.add(joiner)
                    self.counts[joiner] += 1
        if not self.subwords.unknown_characters(text):
            return set()
        text = self.normalise(text)
        lacking = self.lacking(text)
        for character in lacking.difference(JOINERS):
            self.counts[character] += text.count(character)
        self.words.update(word for word in _WORD.findall(text) if not lacking.isdisjoint(word))
        return lacking

    def add(self, character: str) -> None:
        if character not in self._characters:
            self._characters[character] = "joiner" if character in JOINERS else "character"
            partner = character.swapcase()
            if len(partner) == 1 and self.lacking(partner) and partner in self.normalise(partner):
                self.add(partner)

    @cached_property
    def _model(self) -> tuple[bool, float, float]:
        """Whether it is a Unigram model, and its lowest and highest score."""
        proto = model_proto(self.subwords.processor.serialized_model_proto())
        scores = [piece.score for piece in proto.pieces if piece.type == piece.NORMAL]
        return proto.trainer_spec.model_type == proto.trainer_spec.UNIGRAM, min(scores), max(scores)

    def _piece(self, text: str, kind: PieceKind, score: float, count: int) -> AddedPiece:
        row, start = self.table.place(text)
        return AddedPiece(text=text, kind=kind, side=self.side, score=score, count=count, row=row, start=start)

    @property
    def pieces(self) -> list[AddedPiece]:
        return [
            *(self._piece(c, kind, self._model[1], self.counts[c]) for c, kind in self._characters.items()),
            *(self._piece(text, "subword", *facts) for text, facts in self._learned.items()),
        ]

    def learn_subwords(self) -> None:
        letters = {character for character, kind in self._characters.items() if kind == "character"}

        def is_in_a_new_script(word: str) -> bool:
            # Around a stray added letter, long new pieces would compete with short old ones, which the search
            # nearly always prefers: the model would come to avoid every word with that letter.
            added = sum(character in letters for character in word)
            return 3 * added > 2 * len(word.lstrip(SPACE)) and self.lacking(word) <= letters

        words = [(word, count) for word, count in self.words.most_common(_MOST_WORDS) if is_in_a_new_script(word)]
        # Each row needs examples to learn from, and a larger corpus affords both more rows and more of those.
        occurrences = sum(count for _, count in words)
        least = max(_LEAST_COUNT, math.isqrt(occurrences) // 10)
        if occurrences < least:
            return
        unigram, lowest, highest = self._model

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
            # It needs no stepping stones, so a piece that longer ones have displaced can go.
            used: Counter[str] = Counter()
            for pieces, count in cut(scores):
                for piece in pieces:
                    used[piece] += count
            counts = {text: used[text] for text in counts if used[text] >= least // 2}
        self._learned = {text: (round(scores[text], 4), count) for text, count in counts.items()}


def _read(pairs: Pairs, sides: list[_Vocabulary], languages: Sequence[Language]) -> list[tuple[str, str]]:
    """Add the letters of the languages' own scripts, and return the pairs that lose something else."""
    doubtful = []
    for pair in pairs:
        lacking = sides[0].read(pair[0]), sides[1].read(pair[1])
        if lacking[0] or lacking[1]:
            foreign = False
            for side, language, characters in zip(sides, languages, lacking, strict=True):
                for character in sorted(characters):
                    if _is_letter_of(language.script, character):
                        side.add(character)
                    else:
                        foreign = True
            if foreign:
                doubtful.append(pair)
    return doubtful


def _add_exposed(direction: Direction, pairs: Pairs, sides: list[_Vocabulary], protect: Protect | None) -> None:
    for pair in pairs:
        for side, text in zip(sides, protect(direction, *pair) if protect else pair, strict=True):
            for character in sorted(side.lacking(side.normalise(text))):
                side.add(character)


@cache
def _is_letter_of(script: str, character: str) -> bool:
    parts = "".join(rf"\p{{scx={part}}}" for part in _SCRIPT_PARTS.get(script, script).split())
    with suppress(regex.error):  # Some scripts with an ISO code are not in Unicode.
        return bool(regex.match(rf"(?=[\p{{L}}\p{{M}}])[{parts}]", character))
    return False
