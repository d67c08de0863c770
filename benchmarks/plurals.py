"""How many of Django's plural forms a short run gets right, with sample numbers and with one text for all.

python benchmarks/plurals.py ro LOCALE DJANGO

LOCALE is a folder such as /usr/share/locale, whose short plural messages are trained on. DJANGO is Django's source.
"""

import sys
from gettext import c2py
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
        merged.append(polib.POEntry(msgid=entry.msgid, msgid_plural=entry.msgid_plural, msgstr_plural=entry.msgstr_plural))
    merged.save(folder / name)
    return merged


short = plurals_of(
    map(polib.mofile, sorted(locale.glob(f"{language}/*/*.mo"))), "train.po", lambda e: len(e.msgid.split()) <= 6
)
from tilmach.text.plurals import forms_of_rule, sampled_pair
from tilmach.formats.gettext import _PLURAL_FORMS
forms = forms_of_rule(c2py(_PLURAL_FORMS.search(short.metadata["Plural-Forms"])[2]))
rows=[]
for e in short:
    rows += [(e.msgid, e.msgstr_plural[0]), (e.msgid_plural, e.msgstr_plural[1])]
    rows += [sampled_pair(f, e.msgid, e.msgid_plural, e.msgstr_plural[int(f.name)]) for f in forms if int(f.name) in e.msgstr_plural]
print(len(rows), rows[:10], flush=True)
