"""How many of Django's plural forms a short run gets right, with sample numbers and with one text for all.

python benchmarks/plurals.py ro LOCALE DJANGO

LOCALE is a folder such as /usr/share/locale, whose short plural messages are trained on. DJANGO is Django's source.
"""

import sys
from pathlib import Path

import polib
from harness import T5_SMALL, WORK

import tilmach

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
