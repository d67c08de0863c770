"""Decoding token ids with CTranslate2 or transformers' `generate`; prints seconds and outputs per layout."""

import json
import sys
import time
from pathlib import Path

job = json.loads(sys.argv[1])
work = json.loads(Path(job["work"]).read_text())
sources, limits, prefix, beam, forced = (
    work["sources"],
    work["limits"],
    work["prefix"],
    job["beam"],
    job["forced"],
)


def in_batches(size, translate):
    """Sorted by length, with each batch's own length limit."""
    order = sorted(range(len(sources)), key=lambda n: -len(sources[n]))
    batches = [order[start : start + size] for start in range(0, len(order), size)]
    # A forced length is the batch's mean, so that the peer produces no more tokens than Tilmach does.
    limit_of = (lambda values: sum(values) // len(values)) if forced else max
    pending = [translate([sources[n] for n in batch], limit_of([limits[n] for n in batch])) for batch in batches]
    outputs = dict(zip(order, (output for results in pending for output in results), strict=True))
    return [outputs[n] for n in range(len(sources))]


def ctranslate2_runner(workers, threads):
    import ctranslate2

    translator = ctranslate2.Translator(job["converted"], job["device"], inter_threads=workers, intra_threads=threads)
    names = json.loads((Path(job["converted"]) / "shared_vocabulary.json").read_text())
    ids = {name: number for number, name in enumerate(names)}

    def translate(batch, limit):
        futures = translator.translate_batch(
            [[names[token] for token in source] for source in batch],
            [[names[token] for token in prefix[1:]]] * len(batch) if prefix[1:] else None,
            beam_size=beam,
            max_decoding_length=limit + len(prefix) - 1,
            min_decoding_length=limit + len(prefix) - 1 if forced else 1,
            disable_unk=True,
            asynchronous=True,
        )
        return ([ids[name] for name in future.result().hypotheses[0][len(prefix) - 1 :]] for future in futures)

    return translate


def generate_runner(workers, threads):
    import torch
    import transformers

    torch.backends.cuda.enable_cudnn_sdp(False)
    transformers.logging.set_verbosity_error()
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(job["model"], dtype=torch.bfloat16).to(job["device"])
    pad, end = model.config.pad_token_id, model.config.eos_token_id

    def translate(batch, limit):
        inputs = torch.tensor([row + [pad] * (len(batch[0]) - len(row)) for row in batch], device=job["device"])
        options = {"num_beams": beam, "early_stopping": beam > 1, "max_new_tokens": limit}
        rows = model.generate(inputs, attention_mask=inputs != pad, **options).tolist()
        return [row[1 : [*row, end].index(end, 1)] for row in rows]

    return translate


results, runners = [], {}
for workers, threads, size in job["layouts"]:
    started = time.perf_counter()
    if (workers, threads) not in runners:
        runners = {
            (workers, threads): (ctranslate2_runner if "converted" in job else generate_runner)(workers, threads)
        }
        load = time.perf_counter() - started
        list(runners[workers, threads](sources[:1], 2))
    started = time.perf_counter()
    outputs = in_batches(size, runners[workers, threads])
    seconds = time.perf_counter() - started
    results.append({"layout": [workers, threads, size], "seconds": seconds, "load": load, "outputs": outputs})
print(json.dumps({"results": results}))
