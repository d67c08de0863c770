"""The encoders behind `align`, `task project` and BERTScore beside transformers, in sentences a second.

The peer has the same layers and length-sorted batches, at its best batch size and floating-point type. Both sides
tokenise, and neither's loading is timed.

Usage: python benchmarks/encoders.py [align project bertscore] [--sentences 256] [--model NAME]
"""

import argparse
import time
from functools import partial
from statistics import fmean

import torch
import transformers
from harness import lines

from tilmach.alignment.meaning import LABSE
from tilmach.hub.sentence_encoder import SentenceEncoder
from tilmach.kernels.cpu.memory import keep_freed_memory
from tilmach.kernels.cpu.processor import HAS_BFLOAT16
from tilmach.metrics.learned.bertscore import DEFAULT_MODEL, BertScore
from tilmach.tasks.projection.encoder import TokenEncoder


def timed(work, texts):
    work(texts[:2])
    started = time.perf_counter()
    found = work(texts)
    return len(texts) / (time.perf_counter() - started), found


def ours(use, name):
    """The model, and a function from texts to what is compared."""
    if use == "align":
        encoder = SentenceEncoder(name, 0.5)
        return encoder._model, lambda texts: {
            n: x for some in encoder.token_states(texts) for n, x in zip(*some, strict=True)
        }
    if use == "project":
        encoder = TokenEncoder(name, "cpu")
        return encoder._model, encoder.encode
    scorer = BertScore(name)
    return scorer.model, lambda texts: scorer.score(texts[::2], [texts[1::2]])


@torch.inference_mode()
def stock_states(tokenizer, model, size, texts):
    rows, states = tokenizer(texts)["input_ids"], {}
    order = sorted(range(len(rows)), key=lambda n: len(rows[n]))
    for batch in (order[start : start + size] for start in range(0, len(order), size)):
        output = model(**tokenizer.pad({"input_ids": [rows[n] for n in batch]}, return_tensors="pt")).last_hidden_state
        states |= {n: x[: len(rows[n])].float() for n, x in zip(batch, output, strict=True)}
    return [states[n] for n in range(len(rows))]


def f1(hypothesis, reference):
    cosines = torch.cosine_similarity(hypothesis[:, None], reference, dim=2)
    return float(2 / (1 / cosines.amax(1)[1:-1].mean() + 1 / cosines.amax(0)[1:-1].mean()))


def compare(use, name, texts, sizes):
    model, work = ours(use, name)
    rate, found = timed(work, texts)
    layers, best = model.config.num_hidden_layers, 0
    print(f"{use}, {layers} layers of {name}\n  Tilmach: {rate:.1f}/s", flush=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    # Without the processor's help, bfloat16 is several times slower.
    for dtype in [torch.bfloat16] * HAS_BFLOAT16 + [torch.float32]:
        stock = transformers.AutoModel.from_pretrained(name, num_hidden_layers=layers, dtype=dtype).eval()
        for size in sizes:
            theirs, states = timed(partial(stock_states, tokenizer, stock, size), texts)
            best = max(best, theirs)
            print(f"  transformers, {dtype}, batch {size}: {theirs:.1f}/s", flush=True)
    print(f"  ratio to the best: {rate / best:.2f}")
    if use == "align":
        cosines = torch.cat([torch.cosine_similarity(found[n], x) for n, x in enumerate(states)])
        print(f"  cosine with float32's token states: {cosines.mean():.4f}, at least {cosines.min():.4f}")
    if use == "bertscore":
        exact = list(map(f1, states[::2], states[1::2]))
        worst = max(abs(a - b) for a, b in zip(found, exact, strict=True))
        print(f"  score {fmean(found):.7f}, in float32 {fmean(exact):.7f}; a sentence's differs by at most {worst:.7f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("uses", nargs="*", default=["align", "project", "bertscore"])
    parser.add_argument("--sentences", type=int, default=256)
    parser.add_argument("--model")
    parser.add_argument("--peer-batch", type=int, nargs="+", default=[8, 32])
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    keep_freed_memory()  # for both sides
    sides = (lines(f"wmt-newstest/de-en/newstest2014.{code}.gz") for code in ("en", "de"))
    news = [text for pair in zip(*sides, strict=True) for text in pair][: options.sentences]
    for use in options.uses:
        compare(use, options.model or (DEFAULT_MODEL if use == "bertscore" else LABSE), news, options.peer_batch)
