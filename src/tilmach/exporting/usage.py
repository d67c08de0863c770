"""The Python code on a model card, which translates each of the run's directions in the other runtime."""

import re
from collections.abc import Sequence

from tilmach.exporting.stock_checkpoint import prefix_options
from tilmach.exporting.stock_tokenizer import StockTokenizer
from tilmach.exporting.tuned_run import TunedRun
from tilmach.tokenizer.direction import Direction
from tilmach.tokenizer.subwords import SentencePieces

_FOLDER = "folder = '.'  # where this card is"


def for_transformers(stock: StockTokenizer) -> str:
    run, fixed = stock.run, stock.fixed_code
    blocks = [
        [
            "from transformers import AutoModelForSeq2SeqLM, AutoTokenizer",
            "",
            _FOLDER,
            *([f"# This tokenizer ignores src_lang: the code that it adds is always {fixed!r}."] if fixed else []),
            "tokenizer = AutoTokenizer.from_pretrained(folder)",
            "model = AutoModelForSeq2SeqLM.from_pretrained(folder)",
        ]
    ]
    for direction in run.directions:
        call = stock.call(direction)
        text = " + ".join(
            filter(None, [call.before and repr(call.before), "s.strip()", call.after and repr(call.after)])
        )
        bare = "" if call.add_special_tokens else ", add_special_tokens=False"
        differs = any(other.prefix != direction.prefix for other in run.directions)
        prefix = "".join(f"{key}={row}, " for key, row in prefix_options(direction).items()) if differs else ""
        body = [
            call.src_lang and f"tokenizer.src_lang = {call.src_lang!r}",
            f"texts = [{text} for s in sentences]",
            f"inputs = tokenizer(texts{bare}, padding=True, return_tensors='pt').to(model.device)",
            f"outputs = model.generate(**inputs, {prefix}**options)",
            "return [text.strip() for text in tokenizer.batch_decode(outputs, skip_special_tokens=True)]",
        ]
        blocks.append(_function(run, direction, body))
    return _joined(blocks)


def for_ctranslate2(stock: StockTokenizer) -> str:
    from tilmach.exporting.in_ctranslate2 import forced_tokens, framing

    run = stock.run
    if isinstance(run.tokenizer.source.subwords, SentencePieces):
        library = "sentencepiece"
        cut = "source.encode(s, out_type=str)"
        join = "target.decode_pieces(o).replace('▁', ' ')"
        loading = [
            f"{side} = sentencepiece.SentencePieceProcessor(model_file=folder + '/{name}')"
            for side, name in zip(("source", "target"), stock.subword_files, strict=True)
        ]
    else:
        library = "tokenizers"
        cut = "pieces.encode(s, add_special_tokens=False).tokens"
        join = "pieces.decoder.decode(o)"
        loading = ["pieces = tokenizers.Tokenizer.from_file(folder + '/tokenizer.json')"]
    settings = {
        "beam_size": run.beam,
        "max_batch_size": 32,
        "max_input_length": 0,  # It would cut long inputs without a word.
        "max_decoding_length": run.directions[0].max_tokens - len(run.directions[0].prefix),
    } | ({"suppress_sequences": [[token] for token in forced_tokens(run)]} if forced_tokens(run) else {})
    opening = ["import ctranslate2", f"import {library}", "", _FOLDER, "translator = ctranslate2.Translator(folder)"]
    blocks = [[*opening, *loading, f"settings = {settings!r}"]]
    for direction in run.directions:
        head, tail, prefix = framing(run, direction)
        prefixes = f"target_prefix=[{prefix!r}] * len(batch), " if prefix else ""
        output = f"[t for t in r.hypotheses[0] if t not in {prefix!r}]" if prefix else "r.hypotheses[0]"
        body = [
            f"batch = [{f'{head!r} + ' if head else ''}{cut} + {tail!r} for s in sentences]",
            f"results = translator.translate_batch(batch, {prefixes}**settings | options)",
            f"outputs = [{output} for r in results]",
            f"return [{join}.strip() for o in outputs]",
        ]
        blocks.append(_function(run, direction, body))
    return _joined(blocks)


def function_name(run: TunedRun, direction: Direction) -> str:
    pair = re.sub(r"\W", "_", f"_{direction.source.tag}_{direction.target.tag}")
    return "translate" + (pair if run.directions[1:] else "")


def _function(run: TunedRun, direction: Direction, body: Sequence[str | None]) -> list[str]:
    return [f"def {function_name(run, direction)}(sentences, **options):", *(f"    {line}" for line in body if line)]


def _joined(blocks: list[list[str]]) -> str:
    return "\n\n\n".join(map("\n".join, blocks))
