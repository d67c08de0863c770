"""The server against file translation and the Python call, and the memory that runs over one base share.

python benchmarks/serving.py load [--requests 10000] [--clients 32]
python benchmarks/serving.py latency
python benchmarks/serving.py memory [--model FOLDER]
"""

import argparse
import asyncio
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from harness import T5_SMALL, TILMACH, lines, measure

NEWS = "wmt-newstest/de-en/newstest2014"


@contextmanager
def server(*arguments):
    command = [*TILMACH, "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr:
                if found := re.search(r"http://127.0.0.1:(\d+)", line):
                    yield int(found[1]), psutil.Process(process.pid)
                    return
                print(line, end="", file=sys.stderr)
            raise SystemExit("The server did not start.")
        finally:
            process.terminate()


def mib(process):
    """Pages that are mapped twice count once. Libraries' code is left out, since other programs share it."""
    return sum(area.pss for area in process.memory_maps() if ".so" not in area.path) >> 20


async def connect(port):
    """A keep-alive client with next to no work of its own, since it shares the server's cores."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def ask(text, **more):
        body = json.dumps({"q": text, "source": "en", "target": "de", **more}).encode()
        head = "POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: "
        writer.write(f"{head}{len(body)}\r\n\r\n".encode() + body)
        length = re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[1]
        return json.loads(await reader.readexactly(int(length))).get("translatedText")

    return ask


async def load(options):
    # No text is in flight twice at once, so a reply that went to the wrong client is a wrong reply.
    texts = list(dict.fromkeys(lines(f"{NEWS}.en.gz")))[: options.requests]
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.en"), Path(folder, "out.de")
        source.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
        common = [options.model, "--from", "en", "--to", "de", "--beam", options.beam]
        file_rate = len(texts) / measure([*TILMACH, "translate", *common, source, "-o", output, "--json"])["seconds"]
        expected = output.read_text(encoding="utf-8").splitlines()
    numbers, replies, waits, memory = iter(range(options.requests)), [], [], []

    async def client(port, process):
        ask = await connect(port)
        for number in numbers:
            started = time.perf_counter()
            replies.append((await ask(texts[number % len(texts)]), expected[number % len(texts)]))
            waits.append(time.perf_counter() - started)
            if len(replies) % (options.requests // 10) == 0:
                memory.append(process.memory_info().rss >> 20)

    with server(*common) as running:
        started = time.perf_counter()
        await asyncio.gather(*(client(*running) for _ in range(options.clients)))
        rate = options.requests / (time.perf_counter() - started)
    return {
        "file_per_second": round(file_rate, 1),
        "server_per_second": round(rate, 1),
        "share": round(rate / file_rate, 3),
        "failed": sum(reply is None for reply, _ in replies),
        "unlike_the_file": sum(reply not in (None, wanted) for reply, wanted in replies),
        "wait_ms_at_50_and_99": [round(1000 * statistics.quantiles(waits, n=100)[at]) for at in (49, 98)],
        "mib_at_each_tenth": memory,
    }


async def latency(options):
    import tilmach
    from tilmach.search.settings import SearchSettings

    translator, direct, served = tilmach.load_translator(options.model, "en", "de"), [], []
    translator.translate(["Good morning."], settings := SearchSettings(options.beam))
    with server(options.model, "--from", "en", "--to", "de", "--beam", options.beam) as (port, _):
        ask = await connect(port)
        for text in lines(f"{NEWS}.en.gz")[:100]:
            time.sleep(0.02)  # Until the other process's threads have stopped spinning.
            started = time.perf_counter()
            [wanted] = translator.translate([text], settings)
            direct.append(1000 * (time.perf_counter() - started))
            time.sleep(0.02)
            started = time.perf_counter()
            assert await ask(text) == wanted
            served.append(1000 * (time.perf_counter() - started))
    extra = statistics.quantiles([b - a for a, b in zip(direct, served, strict=True)], n=100)
    figures = statistics.mean(direct), statistics.mean(served), extra[49], extra[94]
    names = "python_ms", "server_ms", "median_extra_ms", "extra_ms_at_95"
    return {name: round(figure, 1) for name, figure in zip(names, figures, strict=True)}


def make_run(model, folder, seed):
    """A run of the default method that added letters. Its weights are random, which memory does not mind."""
    import torch

    from tilmach.adapters.methods import adapt
    from tilmach.adapters.settings import AdapterSettings
    from tilmach.checkpoints.checkpoint import open_checkpoint
    from tilmach.checkpoints.run_folder import Base, Manifest, RunFolder
    from tilmach.tokenizer.extension import AddedPiece, Extension

    torch.manual_seed(seed)
    base, design = open_checkpoint(model), AdapterSettings().applied_to("lora+bottleneck")
    piece = {"kind": "character", "side": "both", "score": -10, "count": 1, "start": ((5, 1.0),)}
    extension = Extension(pieces=[AddedPiece(text=chr(0x1E900 + seed), row=base.spec.vocab_size, **piece)])
    grown, run = base.extended(extension), RunFolder(folder)
    learned = adapt(grown.load_model(torch.bfloat16), design, grown.added_rows)
    run.write_weights(
        {name: weight + 0.001 * torch.randn(weight.shape) for name, weight in learned.items()}, None, {"step": 1}
    )
    origin = Base(name=base.name, revision=base.revision, fingerprint=base.fingerprint)
    unused = {"recipe": {}, "data_fingerprints": [], "chosen": {}, "versions": {}}
    what = {"extension": extension, "directions": [("en", "de")], "method": "lora+bottleneck", "adapters": design}
    run.write_manifest(Manifest(base=origin, **what, **unused))
    run.summary_file.write_text("{}")
    return folder


async def memory(options):
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        runs = [make_run(options.model, Path(folder, f"run{seed}"), seed) for seed in range(3)]
        for name, arguments in (
            ("one run", [runs[0], "--no-untuned"]),
            ("one run and its base", runs[:1]),
            ("three runs and their base", runs),
        ):
            with server(*arguments) as (port, process):
                await (await connect(port))("Good morning.", untuned="base" in name)
                figures[name] = mib(process)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["load", "latency", "memory"])
    parser.add_argument("--model", default=T5_SMALL)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--beam", type=int, default=4)
    given = parser.parse_args()
    print(json.dumps(asyncio.run(globals()[given.part](given))))
