"""Decoding beside CTranslate2 and `generate`, in sentences a second.

Real weights go text to text through `tilmach translate`, guards included, while peers are given token ids.
Stand-ins go through the search alone, with forced lengths and no pruning, since their outputs mean nothing.

Usage: python benchmarks/decoding.py [t5:4 t5:1 t5:4:single t5:4:generate mbart:5 opus:5 ...] [--device cuda]
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import T5_SMALL, TILMACH, WORK, full_size, lines, measure, peer

from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.metrics.scores import score_texts
from tilmach.text.languages import parse_language

ROWS = ["t5:4", "t5:1", "t5:4:single", "t5:1:single", "t5:4:generate", "t5:1:generate", "opus:5", "mbart:5"]
SENTENCES = {"t5": 1024, "opus": 192, "mbart": 32}
ENGLISH, GERMAN = parse_language("en"), parse_language("de")


def converted(model, device):
    kind = "int8" if device == "cpu" else "float16"
    folder = WORK / f"ctranslate2-{Path(model).name}-{kind}"
    if not folder.exists():
        converter = sys.executable, "-c", "from ctranslate2.converters.transformers import main; main()"
        subprocess.run([*converter, "--model", model, "--output_dir", folder, "--quantization", kind], check=True)
        # The stand-in's tokenizer files name no start token, which CTranslate2 wants though it never uses it.
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"bos_token": config["bos_token"] or "<s>"}))
    return str(folder)


def in_python(model, beam, single, forced, device, work):
    """Runs in a process of its own, for its memory figure."""
    from tilmach import load_translator
    from tilmach.search.settings import Request, SearchSettings

    started = time.perf_counter()
    translator, settings = load_translator(model, "en", "de", device=device), SearchSettings(beam=beam)
    load, work = time.perf_counter() - started, json.loads(Path(work).read_text())
    translator.searcher.search([Request(work["sources"][0], 2)], settings)
    started, outputs = time.perf_counter(), []
    if forced:
        translator.searcher.margin = math.inf
        requests = [Request(source, n, n) for source, n in zip(work["sources"], work["limits"], strict=True)]
        for again in range(1 + (device == "cuda")):
            if again:  # As for the peer, whose earlier layouts warm it up.
                print(f"  Tilmach, capturing its graphs: {time.perf_counter() - started:.2f} s", file=sys.stderr)
                started = time.perf_counter()
            for batch in [[request] for request in requests] if single else [requests]:
                translator.searcher.search(batch, settings)
    else:
        outputs = [translator.translate([text], settings)[0] for text in work["texts"]]
    print(json.dumps({"seconds": time.perf_counter() - started, "load_seconds": load, "outputs": outputs}))


def compare(row, options, folder):
    shape, beam, mode = [*row.split(":"), ""][:3]
    beam, single, forced, device = int(beam), mode == "single", shape != "t5", options.device
    model = {"opus": "marian", "mbart": "mbart-50-mmt"}.get(shape)
    model = full_size(model) if model else T5_SMALL
    count = options.sentences or SENTENCES[shape] // (
        16 if single else 8 if mode else 2 if (shape, beam) == ("t5", 4) else 1
    )
    texts, references = (lines(f"wmt-newstest/de-en/newstest2014.{code}.gz")[:count] for code in ("en", "de"))
    direction = open_checkpoint(model).tokenizer().direction(ENGLISH, GERMAN)
    sources = direction.encode_sources(texts)
    if shape == "opus":  # The stand-in's own tokenizer would cut news into letters.
        real = open_checkpoint(T5_SMALL).tokenizer().direction(ENGLISH, GERMAN)
        sources = [[*source[len(real.source_frame.head) : -1], direction.eos] for source in real.encode_sources(texts)]
    limits = [len(source) if forced else 2 * len(source) + 10 for source in sources]
    work = folder / "work.json"
    work.write_text(json.dumps({"texts": texts, "sources": sources, "limits": limits, "prefix": direction.prefix}))

    def report(name, seconds, outputs, load, gib):
        quality = "" if forced else f", chrF++ {score_texts(outputs, [references], GERMAN, ['chrf'])['chrf'].value:.2f}"
        print(f"  {name}: {count / seconds:.1f}/s{quality}, load {load:.1f} s, {gib:.2f} GiB", flush=True)

    print(f"{row}, {count} sentences")
    if forced or single:
        ours = measure(
            [
                sys.executable,
                __file__,
                "--inside",
                json.dumps([model, beam, single, forced, device, str(work)]),
            ]
        )
    else:
        (folder / "in.txt").write_text("\n".join(texts) + "\n", encoding="utf-8")
        command = (
            "translate",
            model,
            folder / "in.txt",
            "--from",
            "en",
            "--to",
            "de",
            "-o",
            folder / "out.txt",
        )
        ours = measure([*TILMACH, *command, "--beam", beam, "--device", device, "--json"])
        ours["outputs"] = (folder / "out.txt").read_text(encoding="utf-8").splitlines()
    report("Tilmach", ours["seconds"], ours["outputs"], ours["load_seconds"], ours["gib"])
    if options.no_peer:
        return

    sizes = (128, 256, 512, 1024, 2048) if device == "cuda" else (8, 16, 32) if forced else (32, 64, 128)
    layouts = [(1, 2, 1), (1, 1, 1)] if single else [(1, 2, sizes[2]), *((2, 1, size) for size in sizes)]
    if device == "cuda" and not single:
        layouts = [(1, 2, size) for size in sizes] + [(2, 1, size) for size in sizes[1:4]]
    job = {"model": model} if mode == "generate" else {"converted": converted(model, device)}
    layouts = [(1, 2, size) for size in sizes[::2]] if mode == "generate" else layouts
    layouts = [(workers, threads, size) for workers, threads, size in layouts if workers * size <= count]
    found = peer("decode.py", **job, work=str(work), beam=beam, forced=forced, device=device, layouts=layouts)
    for result in found["results"]:
        name = "{} {}x{} threads, batch {}".format(
            "generate" if mode == "generate" else "CTranslate2", *result["layout"]
        )
        report(name, result["seconds"], direction.decode(result["outputs"]), result["load"], found["gib"])
    print(f"  ratio to the best: {min(result['seconds'] for result in found['results']) / ours['seconds']:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=ROWS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--sentences", type=int)
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        sys.exit(in_python(*json.loads(arguments.inside)))
    for name in arguments.rows:
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, arguments, Path(scratch))
