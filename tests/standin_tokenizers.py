"""The tokenizer files of the stand-in checkpoints, as each family publishes them."""

import io
import json
import random
import shutil
import string
from pathlib import Path

# Model-written. The vocabularies are learned from this, so they lack other scripts and all emoji.
ENGLISH = f"""A man in a blue shirt is standing on a ladder and cleaning the windows of the old house.
Two young children are playing with a small dog in the garden, and their mother is reading a book.
Please translate this sentence from English to German: the weather is good today, so we will walk home.
The file could not be saved because there is no space left. Do you want to try again?
Hello, my friend! One, two, three, four, five, six, seven, eight, nine, ten red and green apples.
{" ".join(string.ascii_letters + string.digits + string.punctuation)} é “ ” ’ –""".splitlines()
OTHERS = """Ein Mann in einem blauen Hemd steht auf einer Leiter und putzt die Fenster des alten Hauses.
Zwei kleine Kinder spielen mit einem Hund im Garten, während ihre Mutter ein großes Buch liest.
Das Wetter ist heute schön. Möchten Sie die Datei öffnen? Ä Ö Ü Grüße für alle „Freunde“.
Bugün hava çok güzel, çocuklar bahçede küçük bir köpekle oynuyor. İki ışık açık, dağ Ç Ş.
Astăzi vremea este frumoasă și copiii se joacă în grădină cu un câine, lângă piață.
Съешь же ещё этих мягких французских булок, да выпей чаю. Привет, как дела?""".splitlines()


def write_tokenizer(family, model_type, folder, full_size):
    """Write the files, and return the keys of config.json that depend on them."""
    writers = {"mbart": _mbart, "m2m_100": _m2m, "marian": _marian, "bart": _bart, "t5": _t5, "mt5": _t5}
    return writers[model_type](family, folder, full_size)


def xlm_roberta_pieces():
    """The path of XLM-R's SentencePiece model, which is also mBART's."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    file = "FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"
    return Path(try_to_load_from_cache(*file) or hf_hub_download(*file))


def write_json(path, value):
    path.write_text(json.dumps(value, indent=2), encoding="utf-8")


def train(path, lines=ENGLISH + OTHERS, size=400, **options):
    import sentencepiece

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines * 2), model_writer=model, vocab_size=size, hard_vocab_limit=False,
        character_coverage=1, num_threads=1, minloglevel=2, **options,
    )  # fmt: skip
    path.write_bytes(model.getvalue())
    return _pieces(path)


def _pieces(path):
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(model_file=str(path))
    return processor.id_to_piece(list(range(len(processor))))


def _append_pieces(path, pieces):
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    proto = ModelProto.FromString(path.read_bytes())
    for piece in pieces:
        proto.pieces.add(piece=piece, type=proto.SentencePiece.USER_DEFINED)
    path.write_bytes(proto.SerializeToString())


def _add_tokenizer_json(folder, class_name, **options):
    import transformers

    tokenizer = getattr(transformers, class_name).from_pretrained(folder, **options)
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))


def _mbart(family, folder, full_size):
    model = folder / "sentencepiece.bpe.model"
    pieces = _pieces(shutil.copyfile(xlm_roberta_pieces(), model)) if full_size else train(model)
    if family == "mbart-cc25":
        _add_tokenizer_json(folder, "MBartTokenizer")
        return {"vocab_size": len(pieces) + 27}
    write_json(folder / "tokenizer_config.json", {"src_lang": None, "tgt_lang": None})
    write_json(folder / "special_tokens_map.json", {"eos_token": "</s>", "mask_token": "<mask>"})
    return {"vocab_size": len(pieces) + 54}


def _m2m(family, folder, full_size):
    from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES as M2M100_CODES
    from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB_CODES

    pieces = train(folder / "sentencepiece.bpe.model", model_type="bpe")
    if family == "m2m100":
        tokens = ["<s>", "<pad>", "</s>", "<unk>", *_shuffled(pieces[3:])]
        write_json(folder / "vocab.json", {token: row for row, token in enumerate(tokens)})
        codes = [f"__{code}__" for code in M2M100_CODES["m2m100"]]
        settings = {"language_codes": "m2m100", "additional_special_tokens": codes}
        write_json(folder / "tokenizer_config.json", settings)
        return {"vocab_size": len(tokens) + 108}

    from sentencepiece.sentencepiece_model_pb2 import ModelProto
    from tokenizers import Tokenizer, models, normalizers
    from transformers.convert_slow_tokenizer import generate_merges

    vocab = {token: row for row, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", *pieces[3:]])}
    merges = generate_merges(vocab, {token: -row for token, row in vocab.items()})
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True))
    proto = ModelProto.FromString((folder / "sentencepiece.bpe.model").read_bytes())
    tokenizer.normalizer = normalizers.Sequence([normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap)])
    tokenizer.add_special_tokens(["<s>", "<pad>", "</s>", "<unk>", *NLLB_CODES, "<mask>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "NllbTokenizer"})
    return {"vocab_size": len(pieces) + 206}


def _shuffled(tokens):
    return random.Random(0).sample(tokens, len(tokens))


def _marian(family, folder, full_size):
    if full_size:
        source = target = _shrink_xlm_roberta(folder / "source.spm", 65_001)
        shutil.copyfile(folder / "source.spm", folder / "target.spm")
    else:
        source = train(folder / "source.spm", ENGLISH, 200)
        target = train(folder / "target.spm", ENGLISH[-1:] + OTHERS, 300)

    def write_vocab(name, pieces):
        tokens = ["</s>", "<unk>", *_shuffled(sorted(set(pieces)))]
        tokens = sorted(tokens) if family == "marian-big" else tokens  # which moves the end token from row 0
        write_json(folder / name, {token: row for row, token in enumerate([*tokens, "<pad>"])})
        return len(tokens), tokens.index("</s>")

    separate = family == "marian-separate"
    codes = [">>deu<<", ">>nld<<", ">>ltz<<", ">>ang_Latn<<"] if family == "marian-multi" else []
    pad, eos = write_vocab("vocab.json", source[3:] + codes + ([] if separate else target[3:]))
    config = {"vocab_size": pad + 1}
    if separate:
        # transformers needs one pad id for both sides, so the target's must be a row of the source's too.
        pad, eos = write_vocab("target_vocab.json", target[3:])
        tokens = json.loads((folder / "vocab.json").read_text())
        fillers = [f"filler{row}" for row in range(len(tokens), pad + 8)]
        write_json(folder / "vocab.json", tokens | {t: row for row, t in enumerate(fillers, len(tokens))})
        config = {"vocab_size": len(tokens) + len(fillers), "decoder_vocab_size": pad + 1}
    settings = {"source_lang": "en", "target_lang": "gmw" if codes else "de"}
    write_json(folder / "tokenizer_config.json", settings | ({"separate_vocabs": True} if separate else {}))
    ids = {
        "pad_token_id": pad,
        "decoder_start_token_id": pad,
        "eos_token_id": eos,
        "forced_eos_token_id": eos,
    }
    return config | ids | {"bad_words_ids": [[pad]]}


def _shrink_xlm_roberta(path, size):
    """Keep its likeliest Latin-script pieces, which cut real text into about as many as OPUS-MT's do."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    proto = ModelProto.FromString(xlm_roberta_pieces().read_bytes())
    latin = [p for p in proto.pieces if all(c < "ɐ" or "\u2000" <= c <= "▁" for c in p.piece)]
    letters = {piece.piece for piece in latin if len(piece.piece) == 1}
    words = [piece.piece for piece in latin if piece.piece not in letters][: size - len(letters)]
    kept = letters | set(words)
    smaller = ModelProto(trainer_spec=proto.trainer_spec, normalizer_spec=proto.normalizer_spec)
    smaller.pieces.extend(piece for piece in latin if piece.piece in kept)
    path.write_bytes(smaller.SerializeToString())
    return _pieces(path)


def _bart(family, folder, full_size):
    from tokenizers import ByteLevelBPETokenizer

    tokenizer = ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    tokenizer.train_from_iterator(ENGLISH + OTHERS, 400, special_tokens=specials, show_progress=False)
    tokenizer.save_model(str(folder))
    rows = tokenizer.get_vocab_size()  # As in bart-large-cnn, <mask> has no row.
    tokenizer.add_special_tokens(["<mask>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    return {"vocab_size": rows}


def _t5(family, folder, full_size):
    model = folder / "spiece.model"
    if family == "madlad":
        tags = [
            "<2ca>",
            "<2CA>",
            "<2de>",
            "<2en>",
            "<2ro>",
            "<2ru>",
            "<2tr>",
            "<2zh>",
            "<2zh_Hant>",
            "<2translate>",
        ]
        pieces = train(model, user_defined_symbols=sorted(tags))
        settings = {"extra_ids": 0, "pad_token": "<s>", "tokenizer_class": "T5Tokenizer"}
        write_json(folder / "tokenizer_config.json", settings)
        _add_tokenizer_json(folder, "T5Tokenizer")
        return {"vocab_size": len(pieces)}
    pieces = train(model, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    write_json(folder / "tokenizer_config.json", {"extra_ids": 0 if family == "mt5" else 100})
    if family == "mt5":
        _append_pieces(model, [f"▁<extra_id_{number}>" for number in reversed(range(100))])
    else:
        _add_tokenizer_json(folder, "T5Tokenizer")
    return {"vocab_size": len(pieces) + 128}
