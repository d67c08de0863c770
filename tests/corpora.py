"""Shorthand for making small corpus files and reading them."""

import gzip

from tilmach.corpus.corpus import Skipped
from tilmach.corpus.reading import open_corpus
from tilmach.text.languages import parse_language


def files(folder, texts):
    for name, text in texts.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()) if name.lower().endswith(".gz") else text.encode())
    return folder


def file(folder, name, text):
    return files(folder, {name: text}) / name


def corpus(spec, source="en", target="tr", encoding="utf-8"):
    return open_corpus(spec, parse_language(source), parse_language(target), encoding)


def pairs(*arguments):
    return [pair[:2] for pair in corpus(*arguments)]


def skipped(*arguments):
    return {row.line: row.reason for row in corpus(*arguments).rows() if isinstance(row, Skipped)}
