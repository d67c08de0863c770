"""What the guards make of long sentences, inline tags and capitals, from English into French.

The guards were developed on the even rows of each set (`--half dev`), and are reported on the odd ones.

python benchmarks/hard_texts.py long|tags|capitals [--beam N] [--rows N] [--show]
"""

import argparse
import gzip
import html
import json
import re
from collections import Counter
from xml.etree import ElementTree

from harness import DATA, T5_SMALL, lines
from sacrebleu import CHRF

from tilmach import load_translator
from tilmach.search.settings import Request, SearchSettings

TAG = re.compile(r"</?\w+>")
PAIR = re.compile(r"(?=<(\w+)>(.*?)</\1>)")
LONG = 65


class Trial:
    def __init__(self, args, translator):
        self.args, self.translator, self.settings = args, translator, SearchSettings(beam=args.beam)

    def half(self, pairs):
        return zip(*list(pairs)[self.args.half == "test" :: 2][: self.args.rows], strict=True)

    def guarded(self, sources):
        translations = self.translator.translate_detailed(sources, self.settings)
        flags = Counter(str(flag) for translation in translations for flag in translation.flags)
        print(f"{len(sources)} rows, {sum(bool(each.flags) for each in translations)} flagged: {dict(flags)}")
        return translations

    def bare(self, sources):
        direction = self.translator.direction
        requests = [Request(ids, min(3 * len(ids), 510)) for ids in direction.encode_sources(sources)]
        return direction.decode([found[0].tokens for found in self.translator.searcher.search(requests, self.settings)])

    def show(self, *texts):
        if self.args.show:
            print(*texts, "", sep="\n")


def chrf(texts, references):
    return f"{CHRF(word_order=2).corpus_score(texts, [references]).score:.2f}"


def lost_ending(text, reference):
    """Judged by the reference, which the guards never see: the end of the text has little of its last 60 letters."""
    ending, own = reference[-60:].lower(), text[-150:].lower()
    grams = [ending[at : at + 4] for at in range(len(ending) - 3)]
    found = sum(gram in own for gram in grams) / len(grams)
    breaks_off = text[-1].isalnum() and not reference[-1].isalnum()
    return found < 0.35 and (breaks_off or len(text) < 0.8 * len(reference))


def long(trial):
    with gzip.open(DATA.parent / "formats" / "tmx" / "tico19.en-fr.tmx.gz") as file:
        pairs = [[seg.text.strip() for seg in unit.iter("seg")] for unit in ElementTree.parse(file).iter("tu")]
    direction = trial.translator.direction
    encoded = direction.encode_sources([source for source, _ in pairs])
    sources, references = trial.half(pair for pair, ids in zip(pairs, encoded, strict=True) if len(ids) >= LONG)
    bare, guarded = trial.bare(sources), trial.guarded(sources)
    print(f"bare: {sum(map(lost_ending, bare, references))} endings lost, chrF++ {chrf(bare, references)}")
    lost = [row for row in zip(guarded, references, sources, strict=True) if lost_ending(row[0].text, row[1])]
    unflagged = [row for row in lost if not row[0].flags]
    score = chrf([translation.text for translation in guarded], references)
    print(f"guarded: {len(lost)} endings lost, {len(unflagged)} of them unflagged, chrF++ {score}")
    for translation, reference, source in unflagged:
        trial.show(source, translation.text, reference)


def words_in_pairs(text):
    return [(name, re.findall(r"\w+", TAG.sub(" ", inner).lower())) for name, inner in PAIR.findall(text)]


def tags(trial):
    with gzip.open(DATA.parent / "markup" / "salesforce.en-fr.jsonl.gz") as file:
        sources, references = trial.half((row["en"], row["fr"]) for row in map(json.loads, file))
    guarded, counts = trial.guarded(sources), Counter()
    for source, translation, reference in zip(sources, guarded, references, strict=True):
        ours = words_in_pairs(translation.text)
        emptied = sum(not words for _, words in ours) - sum(not words for _, words in words_in_pairs(source))
        counts["rows with an emptied pair"] += emptied > 0
        counts["rows with other tags"] += Counter(TAG.findall(source)) != Counter(TAG.findall(translation.text))
        # Only where the model chose the reference's words can a tag be blamed for not holding them.
        everything = " ".join(["", *re.findall(r"\w+", TAG.sub(" ", translation.text).lower()), ""])
        for name, words in words_in_pairs(reference):
            is_there = f" {' '.join(words)} " in everything
            counts["pairs"] += 1
            counts["pairs whose reference words are in the output"] += is_there
            counts["pairs with just those words"] += (name, words) in ours
            counts["pairs with any of them"] += any(name == tag and set(words) & set(own) for tag, own in ours)
            if emptied > 0 or (is_there and (name, words) not in ours):
                trial.show(source, translation.text, words)
    print(*(f"{name}: {count}" for name, count in counts.items()), sep="\n")

    def without_tags(texts):
        return [html.unescape(TAG.sub("", text)) for text in texts]

    plain = trial.guarded(without_tags(sources))
    for name, translations in ("with tags", guarded), ("without", plain):
        print(f"chrF++ {name}: {chrf(without_tags(each.text for each in translations), without_tags(references))}")


def capitals(trial):
    """Everything is scored in small letters, so that only the words count."""
    for name in ("multi30k/val", "wmt-newstest/fr-en/newstest2014"):
        sources, references = trial.half(zip(lines(f"{name}.en.gz"), lines(f"{name}.fr.gz"), strict=True))
        shouted = [source.upper() for source in sources]
        results = {
            "ordinary case": [translation.text for translation in trial.guarded(sources)],
            "capitals, bare": trial.bare(shouted),
            "capitals": [translation.text for translation in trial.guarded(shouted)],
        }
        for kind, texts in results.items():
            score = chrf([text.lower() for text in texts], [text.lower() for text in references])
            print(f"{name}, {kind}: chrF++ {score}, {sum(map(str.isupper, texts))} in capitals")
        for row in zip(sources, results["ordinary case"], results["capitals"], strict=True):
            if row[1].upper() != row[2]:
                trial.show(*row)


def main():
    kinds = {kind.__name__: kind for kind in (long, tags, capitals)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("--half", choices=("dev", "test"), default="test")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--beam", type=int, default=SearchSettings.beam)
    parser.add_argument("--show", action="store_true", help="Print the rows that went wrong.")
    args = parser.parse_args()
    kinds[args.kind](Trial(args, load_translator(T5_SMALL, "en", "fr")))


if __name__ == "__main__":
    main()
