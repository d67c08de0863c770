"""How often t5-small must see a new letter before it writes it: names with such letters, put into Multi30k.

Usage: python benchmarks/rare_letters.py
"""

import random
import tempfile
from pathlib import Path

from harness import T5_SMALL, lines

import tilmach
from tilmach.training import alphabets

LETTERS = {2: "ɓɗ", 5: "ŋɲ", 10: "ɛɔ", 20: "łđ", 50: "ðþ"}
PAIRS, STEPS, TESTS = 600, 100, 20


def with_name(pair, letter, chance):
    name = chance.choice("BDKLMT") + chance.choice("aeiou") + letter + chance.choice(["a", "an", "en", "o", "is"])
    return tuple(f"{name}: {side}" for side in pair)


if __name__ == "__main__":
    alphabets.LEAST_SEEN = 1  # so that nothing is protected
    chance = random.Random(0)
    pairs = list(zip(lines("multi30k/val.en.gz"), lines("multi30k/val.de.gz"), strict=True))
    letters = [letter for count, both in LETTERS.items() for letter in both * count]
    training = [with_name(pair, letter, chance) for pair, letter in zip(pairs, letters, strict=False)]
    training += pairs[len(training) : PAIRS]
    with tempfile.TemporaryDirectory() as folder:
        files = {name: Path(folder, f"{name}.tsv") for name in ("train", "dev")}
        dev = [with_name(pair, letters[-1], chance) for pair in pairs[PAIRS : PAIRS + TESTS]]
        for name, rows in ("train", training), ("dev", dev):
            files[name].write_text("".join(f"{source}\t{target}\n" for source, target in rows), encoding="utf-8")
        summary = tilmach.train(
            files["train"], dev=files["dev"], test=files["dev"], output=Path(folder, "run"), source="en", target="de",
            model=T5_SMALL, steps=STEPS, validate_every=STEPS, filters=False, beam=1,
        )  # fmt: skip
        translator = tilmach.load_translator(Path(folder, "run"))
        print(f"{summary.epochs:.1f} epochs")
        for count, both in LETTERS.items():
            sources = [with_name(pair, letter, chance)[0] for letter in both for pair in pairs[-TESTS:]]
            outputs = translator.translate(sources)
            right = sum(source.partition(":")[0] in output for source, output in zip(sources, outputs, strict=True))
            print(f"seen {count} times: {right} of {len(sources)} names come through", flush=True)
