"""A checkpoint with random weights and a vocabulary learned from the corpus: M2M100's network, with
NLLB's tokenizer files, which can hold any language's code."""

import io
import math
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import save_file
from sentencepiece import SentencePieceTrainer

from tilmach.base.errors import InputError
from tilmach.base.files import atomic_path, write_json
from tilmach.checkpoints.checkpoint import SCRATCH_MARK, weights_fingerprint
from tilmach.checkpoints.families import Config, model_spec, with_defaults
from tilmach.checkpoints.planning import STAND_IN_CHARACTERS
from tilmach.checkpoints.weights import stored_weights
from tilmach.hub.store import CONFIG
from tilmach.model.seq2seq import Seq2Seq
from tilmach.model.spec import Size
from tilmach.text.languages import Language
from tilmach.tokenizer.subwords import SPACE, model_proto
from tilmach.tokenizer.tokenizer import LAYOUTS


class _Shape(NamedTuple):
    layers: int
    width: int
    ffn_width: int
    heads: int
    dropout: float
    decoder_layers: int | None = None
    """If fewer than the encoder's. The decoder runs once for every token, and so sets the speed."""
    most_subwords: int = 32_000


SIZES: dict[Size, _Shape] = {
    "tiny": _Shape(4, 128, 256, 4, 0.3),
    "small": _Shape(3, 256, 1024, 4, 0.3),
    "medium": _Shape(4, 512, 1024, 8, 0.3),
    "base": _Shape(6, 512, 2048, 8, 0.1),
    # docs/performance.md has the measurements behind these two.
    "student": _Shape(4, 192, 768, 6, 0.1, 2, 4000),
    "student-large": _Shape(6, 256, 1024, 4, 0.1, 2, 8000),
}
_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
_LONGEST_WORD = 1000  # SentencePiece's BPE trainer aborts the process on a word of 65,536 characters.


def write_scratch_checkpoint(
    folder: str | Path,
    languages: Sequence[Language],
    texts: Iterable[str],
    size: Size,
    vocabulary: int | None,
    seed: int,
) -> None:
    """Write a stock checkpoint into `folder`, config.json last. `texts` are the sentences of all `languages`.

    `vocabulary` is the most subwords to learn; None suits it to the corpus.
    """
    folder = Path(folder)
    shape = SIZES[size]
    pieces, character_map = _learn_pieces(texts, vocabulary, shape.most_subwords)
    codes = list(dict.fromkeys(map(_code, languages)))
    folder.mkdir(parents=True, exist_ok=True)
    rows = _write_tokenizer(folder, pieces, character_map, codes)
    stack = {"layers": shape.layers, "attention_heads": shape.heads, "ffn_dim": shape.ffn_width}
    config = {
        "model_type": "m2m_100", "architectures": ["M2M100ForConditionalGeneration"],
        "tokenizer_class": "NllbTokenizer", "is_encoder_decoder": True, "vocab_size": rows,
        "d_model": shape.width, "activation_function": "relu", "max_position_embeddings": 1024,
        "scale_embedding": True, "tie_word_embeddings": True,
        "dropout": shape.dropout, "attention_dropout": 0.0, "activation_dropout": 0.0,
        "encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0,
        "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2,
        **{f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in stack.items()},
        "decoder_layers": shape.decoder_layers or shape.layers,
    }  # fmt: skip
    weights = folder / "model.safetensors"
    _write_weights(weights, config, seed)
    write_json(folder / CONFIG, config | {SCRATCH_MARK: weights_fingerprint([weights])})


def _code(language: Language) -> str:
    """NLLB's spelling, and whatever more it takes to tell pt-BR from pt-PT."""
    territory, variant = language.territory, language.variant
    return LAYOUTS["nllb"].code_for(language) + (territory and f"_{territory}") + (variant and f"-x-{variant}")


def _learn_pieces(texts: Iterable[str], vocabulary: int | None, most: int) -> tuple[list[str], bytes]:
    """Return BPE's pieces in order of merging, and the normaliser, which only makes all spaces alike."""
    words = Counter(STAND_IN_CHARACTERS.split())
    for text in texts:
        words.update(text.replace(SPACE, " ").replace("\0", " ").split())
    characters = sorted(set().union(*words))
    length = sum(len(word) * count for word, count in words.items())
    if vocabulary is None:
        # About 7,000 for the 29,000 pairs of Multi30k.
        vocabulary = len(characters) + min(most, round(4 * math.sqrt(length)))
    elif vocabulary <= len(characters):
        raise InputError(
            f"A vocabulary of {vocabulary:,} cannot hold the corpus's {len(characters):,} characters; "
            "choose a larger one."
        )
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        rules = Path(scratch, "spaces.tsv")
        spaces = (point for point in range(sys.maxunicode) if chr(point).isspace() and point != 0x20)
        rules.write_text("".join(f"{point:X}\t20\n" for point in spaces))
        SentencePieceTrainer.train(
            sentence_iterator=(f"{word[:_LONGEST_WORD]}\t{count}" for word, count in sorted(words.items())),
            input_format="tsv", model_writer=model, model_type="bpe", vocab_size=vocabulary + 3,
            hard_vocab_limit=False, character_coverage=1, normalization_rule_tsv=str(rules),
            split_digits=True, num_threads=1, minloglevel=2,
        )  # fmt: skip
    proto = model_proto(model.getvalue())
    pieces = [piece.piece for piece in proto.pieces if piece.type == piece.NORMAL]
    # The trainer passes over a few characters, such as those that it sees only inside "<s>".
    return list(dict.fromkeys(pieces + characters)), proto.normalizer_spec.precompiled_charsmap


def _write_tokenizer(folder: Path, pieces: list[str], character_map: bytes, codes: list[str]) -> int:
    """Return the number of rows."""
    from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

    rows = {piece: row for row, piece in enumerate(_SPECIALS + pieces)}
    splits = ((piece[:at], piece[at:]) for piece in pieces for at in range(1, len(piece)))
    merges = [(left, right) for left, right in splits if left in rows and right in rows]
    tokenizer = Tokenizer(models.BPE(rows, merges, unk_token="<unk>", fuse_unk=True))
    steps: list[Any] = [normalizers.Precompiled(character_map), normalizers.Replace(Regex(" {2,}"), " ")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens([*_SPECIALS, *codes, "<mask>"])
    with atomic_path(folder / "tokenizer.json") as scratch:
        tokenizer.save(str(scratch))
    settings = {"additional_special_tokens": codes, "src_lang": codes[0], "tgt_lang": codes[-1]}
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "NllbTokenizer"} | settings)
    return int(tokenizer.get_vocab_size())


def _write_weights(path: Path, config: Config, seed: int) -> None:
    spec = model_spec(with_defaults(config, "scratch"))
    with torch.device("meta"):
        shapes = {name: tensor.shape for name, tensor in Seq2Seq(spec).state_dict().items()}
    generator = torch.Generator().manual_seed(seed)
    weights: dict[str, torch.Tensor] = {}
    for name, shape in shapes.items():
        tensor = torch.zeros(shape)
        if name == "embedding":  # Scaled by the root of the width, it is as large as the positions.
            tensor.normal_(std=spec.width**-0.5, generator=generator)[config["pad_token_id"]] = 0
        elif len(shape) == 2:
            # Xavier's, over stacked projections as a whole, which keeps the first attention soft.
            torch.nn.init.xavier_uniform_(tensor, generator=generator)
            if name.endswith((".out.weight", ".down.weight")):  # so that deep stacks do not drown the token
                tensor /= math.sqrt(2 * spec.encoder.layers)
        elif name.endswith("norm.weight"):
            tensor += 1
        weights |= stored_weights(config["model_type"], spec, {name: tensor})
    with atomic_path(path) as scratch:
        save_file(weights, scratch, metadata={"format": "pt"})
