"""How often the checks of language and numbers object to people's translations, in languages that t5-small lacks.

python benchmarks/false_flags.py
"""

from collections import Counter

from harness import lines

from tilmach.text.languages import parse_language
from tilmach.text.numbers import changed_numbers
from tilmach.translation.language_check import LanguageCheck

NEWS = "ntrex128/newstest2019-{}.txt.gz"
SETS = [
    *(("en", NEWS.format("src.eng"), tag, NEWS.format(f"ref.{tag}")) for tag in ("tur", "kaz", "tat", "guj", "zho-CN")),
    ("tr", "tatoeba-tr-en/test.tr.gz", "en", "tatoeba-tr-en/test.en.gz"),
    ("en", "software-en-gu/test.en", "gu", "software-en-gu/test.gu"),
    ("es", "americasnlp-es-bzd/dev.es.gz", "bzd", "americasnlp-es-bzd/dev.bzd.gz"),
]

for source, source_file, target, target_file in SETS:
    languages, sides = (parse_language(source), parse_language(target)), (lines(source_file), lines(target_file))
    flags = Counter(map(str, filter(None, LanguageCheck(*languages).faults(*sides))))
    flags["numbers"] = sum(bool(changed_numbers(*pair, *languages)) for pair in zip(*sides, strict=True))
    print(f"{source}-{target}: {flags.total() / len(sides[0]):.2%} of {len(sides[0]):,}, {dict(flags)}")
