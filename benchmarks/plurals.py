"""How many of Django's plural forms a short run gets right, with sample numbers and with one text for all.

python benchmarks/plurals.py ro LOCALE DJANGO

LOCALE is a folder such as /usr/share/locale, whose short plural messages are trained on. DJANGO is Django's source.
"""

import re
import sys
from pathlib import Path

import polib
from harness import T5_SMALL, WORK

import tilmach
from tilmach.text.placeholders import find_placeholders

language, locale, django = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
folder = WORK / "plurals" / language
folder.mkdir(parents=True, exist_ok=True)


def plurals_of(catalogues, name, wanted):
    merged, entries = polib.POFile(), {}
    for catalogue in catalogues:
        merged.metadata = merged.metadata or catalogue.metadata
        for entry in catalogue:
            if entry.msgid_plural and all(entry.msgstr_plural.values()) and wanted(entry):
                entries.setdefault(entry.msgid, entry)
    for entry in entries.values():
        merged.append(
            polib.POEntry(msgid=entry.msgid, msgid_plural=entry.msgid_plural, msgstr_plural=entry.msgstr_plural)
        )
    merged.save(folder / name)
    return merged


plurals_of(
    map(polib.mofile, sorted(locale.glob(f"{language}/*/*.mo"))), "train.po", lambda e: len(e.msgid.split()) <= 6
)
run, schedule = folder / "run", {"steps": 200, "batch_tokens": 400, "validation_pairs": 30, "validate_every": 100}
tilmach.train(folder / "train.po", source="en", target=language, model=T5_SMALL, output=run, beam=1, **schedule)

catalogues = map(polib.pofile, sorted(django.glob(f"**/{language}/LC_MESSAGES/*.po")))
references = plurals_of(catalogues, "reference.po", lambda entry: "%" in entry.msgid_plural)
empty = polib.pofile(folder / "reference.po")
for entry in empty:
    entry.msgstr_plural = dict.fromkeys(entry.msgstr_plural, "")
empty.save(folder / "filled.po")
translator = tilmach.load_translator(run)
flagged = tilmach.translate(translator, folder / "filled.po", in_place=True).flagged
sampled = [entry.msgstr_plural for entry in polib.pofile(folder / "filled.po")]
# "An hour ago" cannot stand for Russian's 21 hours.
has_singular = [language == "ro" or find_placeholders(e.msgid) == find_placeholders(e.msgid_plural) for e in references]
singular = translator.translate(
    [e.msgid if own else e.msgid_plural for e, own in zip(references, has_singular, strict=True)]
)
plural = translator.translate([entry.msgid_plural for entry in references])


def whole(text):
    return " ".join(text.lower().replace("ş", "ș").replace("ţ", "ț").split())


def after_count(text):
    """The word after the first placeholder, with Romanian's "de"."""
    found = re.search(r"%\S+ ((?:de )?\w+)", whole(text))
    return found and found[1]


print(f"{len(references)} messages, {flagged} forms flagged. Right with one text for all, then with sample numbers:")
for form in range(3):
    right = [entry.msgstr_plural[form] for entry in references]
    systems = plural if form else singular, [forms[form] for forms in sampled]
    for part in whole, after_count:
        counts = [
            sum(bool(part(a)) and part(a) == part(b) for a, b in zip(texts, right, strict=True)) for texts in systems
        ]
        print(f"form {form}, {part.__name__}: {counts}")
