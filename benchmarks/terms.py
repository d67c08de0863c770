"""How many of a glossary's terms come through, and what that costs in chrF++ and time.

Each row is translated with its own terms, as in the published evaluations. Every fifth row is dev, on which the
steering was chosen, and the others are test. Times are CPU time, so run it on one thread.

OMP_NUM_THREADS=1 python benchmarks/terms.py --part test
"""

import argparse
import json
import os
import random
import re
import string
import time

from harness import DATA, T5_SMALL
from sacrebleu import CHRF

from tilmach import load_translator
from tilmach.search.settings import SearchSettings

SETS = {"iate414": "terms", "wmt25": "proper"}


def rows_of(name, part):
    rows = map(json.loads, (DATA.parent / "terms" / f"{name}.en-de.jsonl").read_text(encoding="utf-8").splitlines())
    return [(row["en"], row["de"], row[SETS[name]]) for n, row in enumerate(rows) if (n % 5 == 0) == (part == "dev")]


def together(searcher, plans):
    """Run the plans with their searches batched, as the server does."""
    done, answers = {}, dict.fromkeys(range(len(plans)))
    while answers:
        asked = {}
        for number, answer in answers.items():
            try:
                requests, settings = plans[number].send(answer)
                asked.setdefault(settings, {})[number] = requests
            except StopIteration as end:
                done[number] = end.value[0]
        answers = {}
        for settings, group in asked.items():
            found = iter(searcher.search([request for requests in group.values() for request in requests], settings))
            answers |= {number: [next(found) for _ in requests] for number, requests in group.items()}
    return [done[number] for number in range(len(plans))]


def has_exactly(text, term):
    return term.lower() in text.lower()


def has_inflected(text, term):
    """Independent of the product's own check: each word may lose a German ending, and take an umlaut."""
    stems = (re.sub(r"(?<=\w{4})(en|e)$", "", word) for word in re.split(r"[\s-]+", term.lower()))
    plain = str.maketrans("äöü", "aou")
    return bool(re.search(r"\w*[\s-]".join(map(re.escape, stems)).translate(plain), text.lower().translate(plain)))


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def measure(translator, rows, settings, steered):
    translators = [translator.with_glossary(terms) if steered else translator for _, _, terms in rows]
    plans = [each.plan([source], settings) for each, (source, _, _) in zip(translators, rows, strict=True)]
    found, seconds = timed(together, translator.searcher, plans)
    uses = [(each.text, term) for each, row in zip(found, rows, strict=True) for term in row[2].values()]
    exact, inflected = (sum(has(*use) for use in uses) / len(uses) for has in (has_exactly, has_inflected))
    chrf = CHRF(word_order=2).corpus_score([each.text for each in found], [[row[1] for row in rows]]).score
    print(
        f"  {'with' if steered else 'without'}: of {len(uses)} terms {exact:.1%} exact, {inflected:.1%} with any "
        f"ending; chrF++ {chrf:.2f}; {sum('terms' in each.flags for each in found)} flagged; "
        f"{len(rows) / seconds:.1f} sentences/s",
        flush=True,
    )
    return found


def measure_unused(translator, sources, settings):
    """A glossary of 100,000 terms, none of which occurs."""
    draw = random.Random(0)
    words = ["".join(draw.choices(string.ascii_lowercase, k=9)) for _ in range(100_000)]
    first = " ".join(sources).split()
    terms = {f"{draw.choice(first)} {word}" if n % 2 else word: word for n, word in enumerate(words)}
    large, building = timed(translator.with_glossary, terms)
    _, finding = timed(lambda: [large.glossary.uses(source) for source in sources])
    (plain, before), (same, after) = (timed(each.translate, sources, settings) for each in (translator, large))
    print(f"100,000 unused terms: indexed in {building:.2f} s; same output: {plain == same}; ", end="")
    print(f"{before:.2f} s without, {after:.2f} s with, of which looking for terms {finding / after:.2%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["dev", "test"], default="dev")
    parser.add_argument("--model", default=T5_SMALL)
    parser.add_argument("--beam", type=int, default=4)
    parser.add_argument("--outputs", default=os.devnull, help="Write each row and its two translations here.")
    args = parser.parse_args()
    translator, settings = load_translator(args.model, "en", "de"), SearchSettings(beam=args.beam)
    translator.with_glossary({"warm": "heiß"}).translate(["Warm up. Twice, in 2 ways and 1,000 words."], settings)
    with open(args.outputs, "w", encoding="utf-8") as outputs:  # noqa: PTH123
        for name in SETS:
            print(name)
            rows = rows_of(name, args.part)
            plain, steered = (measure(translator, rows, settings, way) for way in (False, True))
            for row, before, after in zip(rows, plain, steered, strict=True):
                print(json.dumps([name, *row, before.text, after.text, sorted(after.flags)]), file=outputs)
    measure_unused(translator, [source for source, _, _ in rows_of("iate414", "dev")], settings)


if __name__ == "__main__":
    main()
