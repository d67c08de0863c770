"""Text to the model's ids and back, for one side of a model. No text ever becomes a special id."""

import base64
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import xxhash

from tilmach.tokenizer.normaliser import without_rules_for

SPACE = "▁"
JOINERS = ("\u200c", "\u200d")
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
# Below this, starting SentencePiece's threads costs more than they save.
_TEXTS_WORTH_THREADS = 64


class Subwords(ABC):
    by_character = True
    """Whether a character that cannot be encoded alone counts as unknown in every text."""

    def __init__(self, names: list[str], definition: bytes) -> None:
        self.names = names
        """Each row's piece as the subword model spells it; "" for special and unused rows."""
        self.fingerprint = xxhash.xxh3_128_hexdigest(definition + "\0".join(names).encode())

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...

    @abstractmethod
    def decode(self, token_lists: Sequence[Sequence[int]]) -> list[str]: ...

    @abstractmethod
    def pieces(self) -> list[str]:
        """Return each row's text, with `SPACE` for a space and U+FFFD for part of a character."""

    @cached_property
    def characters(self) -> frozenset[str]:
        """All that occur in any piece."""
        return frozenset("".join(self.names)) - {SPACE}

    def in_context(self) -> "Subwords":
        """Return this model as one that judges what it lacks by the pieces of each text."""
        return self

    def unknown_characters(self, text: str) -> set[str]:
        return set()


class SentencePieces(Subwords):
    """A SentencePiece model whose pieces sit at the rows that `names` gives them."""

    def __init__(self, processor: Any, names: list[str], unk: int, shift: int | None) -> None:
        """`shift` is a piece's row less its SentencePiece id, where that is the same for all pieces."""
        super().__init__(names, processor.serialized_model_proto())
        self.processor, self.unk, self._shift = processor, unk, shift
        self._known: set[str] = set()
        self._unknown: set[str] = set()

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names) if name}

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        unk, shift = self.unk, self._shift
        if shift is None:
            return self.encode_by_name(texts)
        encoded = self._cut(texts, int)
        if shift == 0:
            return encoded
        own_unk = self.processor.unk_id()
        return [[unk if token == own_unk else token + shift for token in tokens] for tokens in encoded]

    def in_context(self) -> "SentencePieces":
        processor = self.processor
        if self._shift is None:
            # OPUS-MT's vocab.json omits a few pieces of its SentencePiece models. Shorter ones can spell most.
            pieces = enumerate(processor.id_to_piece(list(range(len(processor)))))
            rowless = [index for index, piece in pieces if len(piece) > 1 and piece not in self._rows]
            if rowless := [i for i in rowless if not (processor.is_control(i) or processor.is_unknown(i))]:
                proto = model_proto(processor.serialized_model_proto())
                for index in rowless:
                    proto.pieces[index].type = proto.SentencePiece.UNUSED
                processor = processor_for(proto)
        judging = SentencePieces(processor, self.names, self.unk, self._shift)
        judging.by_character = False
        return judging

    def unknown_characters(self, text: str) -> set[str]:
        unknown = self.unknown_alone(text)
        if self.by_character or not (in_pieces := unknown & self.characters):
            return unknown
        # OPUS-MT has 浏览 but not 浏, and Ç but no run of them.
        lost = "".join(piece for piece in self._cut([text], str)[0] if piece not in self._rows)
        return unknown - {c for c in in_pieces if c not in lost and c in self.processor.normalize(c)}

    def unknown_alone(self, text: str) -> set[str]:
        """Return the characters of `text` that are unknown in some context."""
        if self._known.issuperset(text):
            return set()
        characters = set(text) - self._known
        for character in characters - self._unknown:
            (self._unknown if self._lacks(character) else self._known).add(character)
        return characters & self._unknown

    def extended(self, names: list[str], scores: Mapping[str, float], kept: Collection[str]) -> "SentencePieces":
        """Return this model with a longer table, and with the pieces of `scores`, which `names` places."""
        if not scores:
            return SentencePieces(self.processor, names, self.unk, self._shift)
        return SentencePieces(self.processor_with(scores, kept), names, self.unk, None)

    def processor_with(self, scores: Mapping[str, float], kept: Collection[str] = (), *, bare: bool = False) -> Any:
        """Return the processor with more pieces, and with a normaliser that spares the `kept` characters.

        A `bare` one cuts text that is already normalised.
        """
        proto = model_proto(self.processor.serialized_model_proto())
        for text, score in scores.items():
            index = self.processor.piece_to_id(text)
            piece = proto.pieces.add() if self.processor.is_unknown(index) else proto.pieces[index]
            piece.piece, piece.score = text, score
            # The normaliser passes user-defined pieces through untouched.
            piece.type = piece.USER_DEFINED if text in JOINERS else piece.NORMAL
        if kept:
            rules = proto.normalizer_spec
            rules.precompiled_charsmap = without_rules_for(kept, rules.precompiled_charsmap)
        if bare:
            proto.ClearField("normalizer_spec")
            proto.normalizer_spec.add_dummy_prefix = proto.normalizer_spec.remove_extra_whitespaces = False
        return processor_for(proto)

    def encode_by_name(self, texts: Sequence[str]) -> list[list[int]]:
        """Look each piece up. A joint vocabulary can hold a letter that this side's model never saw."""
        row, unk = self._rows.get, self.unk
        return [[row(piece, unk) for piece in pieces] for pieces in self._cut(texts, str)]

    def _cut(self, texts: Sequence[str], kind: type) -> list[list[Any]]:
        if len(texts) < _TEXTS_WORTH_THREADS:
            return [self.processor.encode(text, out_type=kind) for text in texts]
        return list(self.processor.encode(list(texts), out_type=kind))

    def decode(self, token_lists: Sequence[Sequence[int]]) -> list[str]:
        names, texts = self.names, []
        for tokens in token_lists:
            text = "".join([names[token] for token in tokens])
            if "<0x" in text:
                text = self.processor.decode_pieces([names[token] for token in tokens if names[token]])
            texts.append(text.replace(SPACE, " ").strip())
        return texts

    def pieces(self) -> list[str]:
        return [_byte_text(name) if name.startswith("<0x") else name for name in self.names]

    def _lacks(self, character: str) -> bool:
        # SentencePiece reads its own space mark as a space. A doubled letter also shows one that only
        # the other side's model knows, since a run of those is a single unknown piece.
        if character == SPACE or any(self.unk in ids for ids in self.encode([character, character * 2])):
            return True
        # The table may have that run too, as it has % and %%, and still lack %+.
        return not self.by_character and self.processor.unk_id() in self.processor.encode(character)


def _byte_text(name: str) -> str:
    byte = _BYTE_PIECE.fullmatch(name)
    return bytes.fromhex(byte[1]).decode(errors="replace").replace(" ", SPACE) if byte else name


class BytePairs(Subwords):
    """BART's byte-level model, which can spell anything."""

    def __init__(self, names: list[str], merges: Sequence[tuple[str, str]]) -> None:
        from tokenizers import Tokenizer, decoders, models, pre_tokenizers

        super().__init__(names, json.dumps(merges).encode())
        self._tokenizer = Tokenizer(models.BPE({name: row for row, name in enumerate(names) if name}, merges))
        self._tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        self._tokenizer.decoder = decoders.ByteLevel()

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(texts))]

    def decode(self, token_lists: Sequence[Sequence[int]]) -> list[str]:
        return [text.strip() for text in self._tokenizer.decode_batch(list(map(list, token_lists)))]

    def pieces(self) -> list[str]:
        return [self._tokenizer.decoder.decode([name]).replace(" ", SPACE) for name in self.names]


def model_proto(serialized: bytes = b"") -> Any:
    """Parse a SentencePiece model into the form in which its pieces can be changed."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    return ModelProto.FromString(serialized)


def processor_for(proto: Any) -> Any:
    from sentencepiece import SentencePieceProcessor

    return SentencePieceProcessor(model_proto=proto.SerializeToString())


def proto_from_json(definition: Mapping[str, Any], names: Sequence[str]) -> Any:
    """Rebuild the SentencePiece model behind a `tokenizer.json`, which is all that transformers 5 saves.

    `names` are its pieces by id, which for a BPE model is also the order of merging.
    """
    model, proto = definition["model"], model_proto()
    unigram = isinstance(model["vocab"], list)
    proto.trainer_spec.model_type = proto.trainer_spec.UNIGRAM if unigram else proto.trainer_spec.BPE
    proto.trainer_spec.byte_fallback = "<0xFF>" in names
    kinds = proto.SentencePiece
    for row, name in enumerate(names):
        kind = kinds.UNKNOWN if name == "<unk>" else kinds.BYTE if _BYTE_PIECE.fullmatch(name) else kinds.NORMAL
        proto.pieces.add(piece=name, score=model["vocab"][row][1] if unigram else -row, type=kind)
    normalizer = definition.get("normalizer") or {}
    for step in normalizer.get("normalizers", [normalizer]):
        if step.get("precompiled_charsmap"):
            proto.normalizer_spec.precompiled_charsmap = base64.b64decode(step["precompiled_charsmap"])
    return proto
