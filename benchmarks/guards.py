"""What the guards cost in time and change in quality, against the bare search on whole lines.

Times are CPU time, so run it on one thread.

OMP_NUM_THREADS=1 python benchmarks/guards.py SOURCES REFERENCES --to de
"""

import time
from collections import Counter
from itertools import islice

from harness import parallel_text_parser
from sacrebleu import CHRF

from tilmach import load_translator
from tilmach.search.settings import Request, SearchSettings
from tilmach.text.lines import read_lines
from tilmach.translation.translator import Translator


class TimedSearcher:
    def __init__(self, searcher):
        self.searcher, self.seconds = searcher, []

    def search(self, requests, settings):
        start = time.process_time()
        found = self.searcher.search(requests, settings)
        self.seconds.append(time.process_time() - start)
        return found


def main():
    parser = parallel_text_parser(__doc__, lines=1000)
    parser.add_argument("--beam", type=int, default=1)
    parser.add_argument("--skip", type=int, default=0, help="Lines to leave out at the start.")
    parser.add_argument("--show", action="store_true", help="Print the flagged lines.")
    args = parser.parse_args()
    rows = args.skip, args.skip + args.lines
    sources, references = (list(islice(read_lines(path), *rows)) for path in (args.sources, args.references))
    settings = SearchSettings(beam=args.beam)
    translator = load_translator(args.model, args.source, args.target)
    direction = translator.direction
    translator.translate(["Warm up. Twice, in 2 ways and 1,000 words.", *sources[-20:]], settings)

    timed = TimedSearcher(translator.searcher)
    start = time.process_time()
    guarded = Translator(timed, direction).translate_detailed(sources, settings)
    text_work = time.process_time() - start - sum(timed.seconds)

    requests = [Request(ids, min(3 * len(ids), 510)) for ids in direction.encode_sources(sources)]
    bare = direction.decode([found[0].tokens for found in translator.searcher.search(requests, settings)])

    first, retries = timed.seconds[0], sum(timed.seconds[1:])
    print(f"search: {len(sources) / first:.0f} lines a second")
    print(f"guards and tokenizing: {1e6 * text_work / len(sources):.0f} µs a line, {text_work / first:.1%}")
    print(f"retries: {retries / first:.1%} of the search's time")
    flagged = [(source, each) for source, each in zip(sources, guarded, strict=True) if each.flags]
    flags = Counter(str(flag) for _, translation in flagged for flag in translation.flags)
    print(f"flagged: {len(flagged)} of {len(sources)} lines, {dict(flags)}")
    for source, translation in flagged if args.show else ():
        print("", source, translation.text, *translation.flags, sep="\n  ")
    for name, texts in ("bare", bare), ("guarded", [translation.text for translation in guarded]):
        print(f"chrF++ {name}: {CHRF(word_order=2).corpus_score(texts, [references]).score:.2f}")


if __name__ == "__main__":
    main()
