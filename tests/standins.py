"""Random-weight checkpoints whose files look like the published ones: formats, names and config quirks.

Weight names and shapes come from transformers, so these can test Tilmach's loader.
"""

import io
import json
import random
import shutil
import string
import zlib
from pathlib import Path

FAMILIES = (
    "mbart-cc25", "mbart-50", "mbart-50-mmt", "nllb", "m2m100", "marian", "marian-big", "marian-multi",
    "marian-separate", "bart", "t5", "flan-t5", "mt5", "madlad",
)  # fmt: skip
"""Every one can translate English to German; the OPUS-MT ones, but for `marian-multi`, nothing else."""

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

_BART = {
    "d_model": 64, "encoder_layers": 2, "decoder_layers": 2, "encoder_attention_heads": 4,
    "decoder_attention_heads": 4, "encoder_ffn_dim": 128, "decoder_ffn_dim": 128, "dropout": 0.1,
    "max_position_embeddings": 1024, "is_encoder_decoder": True,
}  # fmt: skip
_FAIRSEQ = _BART | {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2, "scale_embedding": True}
_MBART = _FAIRSEQ | {
    "model_type": "mbart", "activation_function": "gelu",
    "normalize_before": True, "normalize_embedding": True,
    "add_final_layer_norm": True, "forced_eos_token_id": 2, "num_beams": 5, "max_length": 1024,
}  # fmt: skip
_MBART_50 = _MBART | {
    "decoder_start_token_id": 2, "tokenizer_class": "MBart50Tokenizer", "early_stopping": True,
    "max_length": 200, "transformers_version": "4.4.0.dev0",
}  # fmt: skip
_M2M = _FAIRSEQ | {
    "model_type": "m2m_100", "activation_function": "relu", "attention_dropout": 0.1,
    "decoder_start_token_id": 2, "max_length": 200,
}  # fmt: skip
_MARIAN = _BART | {
    "model_type": "marian", "activation_function": "swish", "scale_embedding": True, "num_beams": 6,
    "max_position_embeddings": 512, "max_length": 512, "static_position_embeddings": True,
    "normalize_before": False, "normalize_embedding": False,
}  # fmt: skip
_T5 = {
    "model_type": "t5", "d_model": 64, "d_kv": 16, "num_heads": 4, "d_ff": 128, "num_layers": 2,
    "decoder_start_token_id": 0, "pad_token_id": 0, "eos_token_id": 1, "is_encoder_decoder": True,
}  # fmt: skip
_GATED = _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_decoder_layers": 2}
CONFIGS = {
    "mbart-cc25": _MBART,
    "mbart-50": _MBART_50,
    "mbart-50-mmt": _MBART_50 | {"activation_function": "relu"},
    "nllb": _M2M | {"encoder_layerdrop": 0, "decoder_layerdrop": 0, "tokenizer_class": "NllbTokenizer"},
    "m2m100": _M2M | {"encoder_layerdrop": 0.05, "decoder_layerdrop": 0.05, "num_beams": 5},
    "marian": _MARIAN,
    "marian-big": _MARIAN | {
        "activation_function": "relu", "max_position_embeddings": 1024, "torch_dtype": "float16",
        "encoder_attention_heads": 2, "decoder_attention_heads": 2, "num_beams": 4,
    },
    "marian-multi": _MARIAN,
    "marian-separate": _MARIAN | {"share_encoder_decoder_embeddings": False},
    "bart": _FAIRSEQ | {
        "model_type": "bart", "scale_embedding": False, "decoder_start_token_id": 2, "forced_bos_token_id": 0,
    },
    "t5": _T5 | {"n_positions": 512},
    "flan-t5": _GATED | {"num_heads": 3, "n_positions": 512},
    "mt5": _GATED | {"model_type": "mt5", "num_heads": 3, "tokenizer_class": "T5Tokenizer"},
    "madlad": _GATED | {"d_kv": 32, "pad_token_id": 1, "eos_token_id": 2, "n_positions": 512},
}  # fmt: skip


def bart_shape(width, layers, heads):
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    return {"d_model": width} | {f"{s}_{k}": v for s in ("encoder", "decoder") for k, v in sizes.items()}


_FULL_SIZE = {"mbart-50-mmt": bart_shape(1024, 12, 16), "marian": bart_shape(512, 6, 8)}
_BIN_ONLY = {"mbart-cc25", "mbart-50", "nllb", "m2m100", "marian", "marian-multi", "mt5"}
_BEFORE_TORCH_1_6 = {"mbart-cc25", "marian"}


def build(family, folder, *, full_size=False):
    """Write one of `FAMILIES` into `folder`, and return it. `full_size` downloads XLM-R's subword model."""
    if full_size and family not in _FULL_SIZE:
        raise ValueError(f"Only {' and '.join(_FULL_SIZE)} come in full size.")
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config = CONFIGS[family] | (_FULL_SIZE[family] if full_size else {})
    write_tokenizer = {"mbart": _mbart, "m2m_100": _m2m, "marian": _marian, "bart": _bart}
    config |= write_tokenizer.get(config["model_type"], _t5)(family, folder, full_size)
    _write_json(folder / "config.json", config)
    _write_weights(family, folder, config)
    return folder


def xlm_roberta_pieces():
    """The path of XLM-R's SentencePiece model, which is also mBART's."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    file = "FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"
    return Path(try_to_load_from_cache(*file) or hf_hub_download(*file))


def _write_json(path, value):
    path.write_text(json.dumps(value, indent=2), encoding="utf-8")


def _train(path, lines=ENGLISH + OTHERS, size=400, **options):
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
    pieces = _pieces(shutil.copyfile(xlm_roberta_pieces(), model)) if full_size else _train(model)
    if family == "mbart-cc25":
        _add_tokenizer_json(folder, "MBartTokenizer")
        return {"vocab_size": len(pieces) + 27}
    _write_json(folder / "tokenizer_config.json", {"src_lang": None, "tgt_lang": None})
    _write_json(folder / "special_tokens_map.json", {"eos_token": "</s>", "mask_token": "<mask>"})
    return {"vocab_size": len(pieces) + 54}


def _m2m(family, folder, full_size):
    from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES as M2M100_CODES
    from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB_CODES

    pieces = _train(folder / "sentencepiece.bpe.model", model_type="bpe")
    if family == "m2m100":
        tokens = ["<s>", "<pad>", "</s>", "<unk>", *_shuffled(pieces[3:])]
        _write_json(folder / "vocab.json", {token: row for row, token in enumerate(tokens)})
        codes = [f"__{code}__" for code in M2M100_CODES["m2m100"]]
        settings = {"language_codes": "m2m100", "additional_special_tokens": codes}
        _write_json(folder / "tokenizer_config.json", settings)
        return {"vocab_size": len(tokens) + 108}

    from sentencepiece.sentencepiece_model_pb2 import ModelProto
    from tokenizers import Tokenizer, models, normalizers
    from transformers.convert_slow_tokenizer import generate_merges

    vocab = {token: row for row, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", *pieces[3:]])}
    merges = generate_merges(vocab, {token: -row for token, row in vocab.items()})
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True))
    proto = ModelProto.FromString((folder / "sentencepiece.bpe.model").read_bytes())
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap)]
    )
    tokenizer.add_special_tokens(["<s>", "<pad>", "</s>", "<unk>", *NLLB_CODES, "<mask>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    _write_json(folder / "tokenizer_config.json", {"tokenizer_class": "NllbTokenizer"})
    return {"vocab_size": len(pieces) + 206}


def _shuffled(tokens):
    return random.Random(0).sample(tokens, len(tokens))


def _marian(family, folder, full_size):
    if full_size:
        source = target = _shrink_xlm_roberta(folder / "source.spm", 65_001)
        shutil.copyfile(folder / "source.spm", folder / "target.spm")
    else:
        source = _train(folder / "source.spm", ENGLISH, 200)
        target = _train(folder / "target.spm", ENGLISH[-1:] + OTHERS, 300)

    def write_vocab(name, pieces):
        tokens = ["</s>", "<unk>", *_shuffled(sorted(set(pieces)))]
        tokens = sorted(tokens) if family == "marian-big" else tokens  # which moves the end token from row 0
        _write_json(folder / name, {token: row for row, token in enumerate([*tokens, "<pad>"])})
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
        _write_json(folder / "vocab.json", tokens | {t: row for row, t in enumerate(fillers, len(tokens))})
        config = {"vocab_size": len(tokens) + len(fillers), "decoder_vocab_size": pad + 1}
    settings = {"source_lang": "en", "target_lang": "gmw" if codes else "de"}
    _write_json(folder / "tokenizer_config.json", settings | ({"separate_vocabs": True} if separate else {}))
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
        pieces = _train(model, user_defined_symbols=sorted(tags))
        settings = {"extra_ids": 0, "pad_token": "<s>", "tokenizer_class": "T5Tokenizer"}
        _write_json(folder / "tokenizer_config.json", settings)
        _add_tokenizer_json(folder, "T5Tokenizer")
        return {"vocab_size": len(pieces)}
    pieces = _train(model, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    _write_json(folder / "tokenizer_config.json", {"extra_ids": 0 if family == "mt5" else 100})
    if family == "mt5":
        _append_pieces(model, [f"▁<extra_id_{number}>" for number in reversed(range(100))])
    else:
        _add_tokenizer_json(folder, "T5Tokenizer")
    return {"vocab_size": len(pieces) + 128}


def _write_weights(family, folder, config):
    import torch
    from safetensors.torch import save_file
    from transformers import AutoConfig, AutoModelForSeq2SeqLM

    with torch.device("meta"):
        model = AutoModelForSeq2SeqLM.from_config(AutoConfig.from_pretrained(folder))
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    tables = [
        name for name in shapes if name.endswith(("shared.weight", "embed_tokens.weight", "lm_head.weight"))
    ]
    own_tables = {
        "marian-separate": ["model.encoder.embed_tokens.weight", "model.decoder.embed_tokens.weight"],
        "madlad": ["decoder.embed_tokens.weight", "lm_head.weight"],
        "bart": ["model.decoder.embed_tokens.weight"],
    }.get(family, tables[:1] if config.get("tie_word_embeddings", True) else [tables[0], "lm_head.weight"])

    generator = torch.Generator().manual_seed(zlib.crc32(family.encode()))
    weights = {
        name: _random_weight(name, shape, config, generator)
        for name, shape in shapes.items()
        if (name in own_tables or name not in tables)
        and not ("marian" in family and "embed_positions" in name)
    }
    _make_output_varied(weights, own_tables, folder, config)
    if family == "t5":  # a leftover that t5-small carries too
        weights["decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"] = torch.ones(32, 4)
    if family == "marian-big":
        weights = {name: tensor.half() for name, tensor in weights.items()}

    if family in _BIN_ONLY:
        weights = dict.fromkeys(tables, weights[own_tables[0]]) | weights
        zipped = family not in _BEFORE_TORCH_1_6
        torch.save(weights, folder / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    else:
        save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})


def _random_weight(name, shape, config, generator):
    import torch

    noise = torch.randn(shape, generator=generator)
    width = config["d_model"]
    if name == "final_logits_bias":
        return noise * (0.3 if config["model_type"] == "marian" else 0)
    if len(shape) == 1:
        return 1 + 0.1 * noise if name.endswith("weight") else 0.02 * noise
    if "relative_attention_bias" in name or "embed_positions" in name:
        return noise if config["model_type"] != "bart" else noise * 0.2
    if name.endswith(("shared.weight", "embed_tokens.weight")) and "t5" in config["model_type"]:
        return noise.mul_(2)
    if name.endswith(("shared.weight", "embed_tokens.weight", "lm_head.weight")):
        return noise.mul_(2 * width**-0.5)
    # Sharp attention makes the output depend on the input. T5 leaves the usual scaling to its weights.
    gain = (
        2
        if name.endswith("q_proj.weight")
        else 2 * config["d_kv"] ** -0.5
        if name.endswith(".q.weight")
        else 1
    )
    if name.endswith(
        ("out_proj.weight", ".o.weight")
    ):  # After a post-norm, a loud one would drown the token.
        gain = 0.7 if config["model_type"] in ("marian", "bart") else 2
    return noise.mul_(gain * shape[1] ** -0.5)


def _make_output_varied(weights, own_tables, folder, config):
    """Left alone, a random decoder says one token over and over, and ends at once or never."""
    import torch
    from transformers import AutoConfig, AutoModelForSeq2SeqLM

    from tilmach.checkpoints.checkpoint import open_checkpoint
    from tilmach.text.languages import parse_language

    # A tied output matrix favours the token just read, unless the last norm flips some signs.
    last = f"model.decoder.layers.{config.get('decoder_layers', 0) - 1}.final_layer_norm.weight"
    norms = "decoder.final_layer_norm.weight", "model.decoder.layer_norm.weight", last
    next(weights[name] for name in norms if name in weights)[::2] *= -1
    output, eos = weights[own_tables[-1]], config["eos_token_id"]
    if config["model_type"] == "marian":
        output[config["pad_token_id"]] = 0
    if config["d_model"] > 64:
        return

    direction = open_checkpoint(folder).tokenizer().direction(parse_language("en"), parse_language("de"))
    [pieces] = direction.source_subwords.encode([" ".join(ENGLISH[:5])])
    source = torch.tensor(direction.source_frame.around([pieces[at : at + 10] for at in range(0, 144, 6)]))
    prefix = torch.tensor([direction.prefix] * len(source))
    with torch.random.fork_rng():
        model = AutoModelForSeq2SeqLM.from_config(AutoConfig.from_pretrained(folder), dtype="float32").eval()
    model.lm_head = torch.nn.Identity()  # so that the "logits" are the decoder's states
    model.final_logits_bias = torch.zeros(1)

    @torch.no_grad()
    def greedy_run():
        """The states (sentences, steps, width) of a search that never ends, and each step's best logit."""
        model.load_state_dict({k: v for k, v in weights.items() if k != "final_logits_bias"}, strict=False)
        memory, tokens, steps = (model.get_encoder()(source)[0],), prefix, []
        for _ in range(12):
            result = model(encoder_outputs=memory, decoder_input_ids=tokens, use_cache=False)
            state = result.logits[:, -1:]
            logits = (state @ output.T).index_fill(2, torch.tensor([eos, *direction.banned]), -torch.inf)
            best, token = logits.max(2)
            tokens = torch.cat([tokens, token], 1)
            steps.append((state, best))
        return [torch.cat(parts, 1) for parts in zip(*steps, strict=True)]

    # Hide from the output matrix what all states share, and aim the end token at what changes later on.
    states, _ = greedy_run()
    common = torch.nn.functional.normalize(states.mean((0, 1)), dim=0)
    output -= torch.outer(output @ common, common)
    states, _ = greedy_run()
    late = states[:, 4:].mean((0, 1)) - states[:, :2].mean((0, 1))
    common = torch.nn.functional.normalize(states[:, :2].mean((0, 1)), dim=0)
    late -= common * (late @ common)
    output[eos] = late * output[eos].norm() / late.norm()
    for _ in range(2):  # Half of the sentences should end. The row is an input too, hence a second round.
        states, best = greedy_run()
        output[eos] /= ((states @ output[eos]) / best).amax(1).median()
