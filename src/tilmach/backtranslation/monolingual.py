"""Monolingual text: cut into sentences, and rid of those that are not worth translating."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from tilmach.base.errors import CorpusError
from tilmach.base.progress import progress_bar
from tilmach.base.wording import count_of
from tilmach.corpus.chunks import CHUNK_ROWS, chunked
from tilmach.corpus.corpus import Corpus, Pair, Part
from tilmach.corpus.filters.judge import Finding, first_verdicts, misfits
from tilmach.corpus.filters.sides import Side, read_column
from tilmach.corpus.folders import files_under
from tilmach.corpus.hashes import Hashes, HashSet
from tilmach.corpus.in_memory import texts_of
from tilmach.corpus.ledger import DUPLICATE, Discarded, Ledger, Verdict
from tilmach.corpus.overlap import Overlap, text_signatures
from tilmach.corpus.settings import CleaningSettings
from tilmach.formats.memory import MemoryTable, Sources, is_saved_table, sources_of
from tilmach.formats.registry import LINES, format_of
from tilmach.text.languages import Language
from tilmach.text.lines import read_lines, tidy
from tilmach.text.placeholders import find_spans
from tilmach.text.sentences import sentence_starts
from tilmach.training.synthetic_settings import BacktranslationSettings

REAL_CORPUS = "the corpus"
REAL_SAMPLE = "a sample of the corpus"
"""Names real pairs that only show what each language looks like, and whose sentences may come back."""
_TABS = re.compile("\t+")


def open_text(names: Sources, source: Language, target: Language, encoding: str = "utf-8") -> Corpus:
    """Open files, folders or tables of text in `target` as a corpus of sentences, whose sources are still empty."""
    sources = sources_of(names, may_be_text=True)
    tables = [source for source in sources if isinstance(source, MemoryTable)]
    listed = [Path(source).expanduser() for source in sources if isinstance(source, str)]
    files = [file for path in listed for file in (files_under(path) if path.is_dir() else [path])]
    name = " + ".join(map(str, [*listed, *tables]))
    if not files and not tables:
        raise CorpusError(f"{name or 'The list of texts'} holds no files; give a file of {target.name} text.")
    for file in files:
        if not file.exists():
            raise CorpusError(f"There is no file or folder {file}; check the name.")
        if not file.is_file():
            raise CorpusError(f"{file} is a pipe or device, and the text is read more than once; save it to a file.")
        if format_of(file) is not LINES:
            raise CorpusError(f"{file} is not plain text; save it as text, with a sentence or paragraph on each line.")

    def sentences(read: Callable[[], Iterable[str]], file: str) -> Iterator[Pair]:
        for number, line in enumerate(read(), 1):
            for sentence in sentences_of(tidy(line), target):
                yield Pair("", sentence, file, number)

    readers = {file: partial(read_lines, file, "utf-8" if is_saved_table(file) else encoding) for file in files}
    parts = [Part((file,), partial(sentences, readers[file], str(file))) for file in files]
    parts += [Part((), partial(sentences, partial(texts_of, table), str(table))) for table in tables]
    return Corpus(name, source, target, tuple(parts), encoding)


def sentences_of(text: str, language: Language) -> list[str]:
    """Cut at sentence ends and tabs. Only the space between the sentences is lost."""
    cuts = sentence_starts(text, language.code)
    if cuts and (spans := find_spans(text)):
        inside = {place for start, end, _ in spans for place in range(start + 1, end)}
        cuts = [cut for cut in cuts if cut not in inside]
    if "\t" in text:
        cuts = sorted([*cuts, *(tabs.end() for tabs in _TABS.finditer(text))])
    parts = (text[start:end].strip() for start, end in pairwise([0, *cuts, len(text)]))
    return list(filter(None, parts))


class Known:
    """The real corpus and the dev and test sets, none of which may come back as synthetic."""

    def __init__(self, sets: Mapping[str, Iterable[Pair]], text: Corpus, chosen: BacktranslationSettings) -> None:
        source, target, check_language = text.source, text.target, chosen.check_language
        settings = CleaningSettings() if check_language else CleaningSettings(check_language=False, min_script_share=0)
        self.sides = Side(source, target, settings), Side(target, source, settings)
        self.held_out: list[Overlap] = []
        self.notes: list[str] = []
        self._targets: dict[str, HashSet] = {}
        for name, pairs in sets.items():
            if name in (REAL_CORPUS, REAL_SAMPLE):
                # Only real pairs may widen what counts as each language: the rest is what the check is for.
                sample = list(islice(pairs := iter(pairs), CHUNK_ROWS))
                for side, column in zip(self.sides, zip(*sample, strict=True), strict=False):
                    self.notes += side.adapt(read_column(column))
                pairs = chain(sample, pairs) if name == REAL_CORPUS else ()
            else:
                if not (pairs := list(pairs)):
                    raise CorpusError(f"The {name} set holds no sentence pairs; give another, or none.")
                self.held_out.append(Overlap(name, pairs, (source, target)))
            self._targets[name] = hashes = HashSet()
            for chunk in chunked(pairs):
                # The text is cut into sentences, so a row of several must be known by each of them.
                texts = [sentence for pair in chunk for sentence in {pair.target, *sentences_of(pair.target, target)}]
                hashes.add(text_signatures(texts, target, close=False).hashes)

    def findings(self, hashes: Hashes) -> Iterator[Finding]:
        for name, known in self._targets.items():
            yield f"overlap with {name}", known.slots(hashes) >= 0, lambda i: ""


def check_text(text: Corpus, sets: Mapping[str, Iterable[Pair]], settings: BacktranslationSettings) -> None:
    """Raise now whatever back-translating this text would raise later."""
    for _ in screen(text, Known(sets, text, settings), settings, Ledger(Discarded())):
        pass


def screen(text: Corpus, known: Known, settings: BacktranslationSettings, ledger: Ledger) -> Iterator[list[Pair]]:
    """Yield the sentences to translate, in order, and enter the others in the ledger."""
    seen, clearly_right, clearly_wrong = HashSet(), 0, 0
    with progress_bar("Reading") as update:
        for pairs in chunked(text):
            texts = [pair.target for pair in pairs]
            column, hashes = read_column(texts), text_signatures(texts, text.target, close=False).hashes
            findings: list[Finding] = [("no words", column.measures.words == 0, lambda i: ""), *known.findings(hashes)]
            if settings.filters:
                fit = known.sides[1].fit(column)
                clearly_right += int((fit.plausible & column.measures.is_prose).sum())
                clearly_wrong += int(fit.wrong.sum())
                too_long = np.fromiter(map(len, texts), np.int64) > settings.max_characters
                findings += [("too long", too_long, lambda i: ""), *misfits("text", fit, column)]
            verdicts = first_verdicts(findings)
            if settings.filters:
                passed = np.delete(np.arange(len(pairs)), list(verdicts))
                verdicts |= dict.fromkeys(passed[~seen.add(hashes[passed])].tolist(), Verdict(DUPLICATE))
            ledger.read += len(pairs)
            update(None, count_of(ledger.read, "sentence"))
            if kept := ledger.keep(pairs, verdicts):
                yield kept
    # Dropping the clear cases would keep such a file's short sentences.
    if clearly_wrong > 10 * clearly_right:
        raise CorpusError(
            f"{text.name} does not look like {text.target.name}; give text in that language, "
            "or, if it is, set check_language = false under [backtranslation] in `config`."
        )
    if ledger.read == ledger.dropped.total():
        why = f"would lose every sentence ({ledger.reasons()})" if ledger.read else "holds no text"
        raise CorpusError(f"{text.name} {why}; give new text in {text.target.name}.")
