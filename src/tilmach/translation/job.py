"""`tilmach translate`: a file or a pipe in, its translation out."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain, starmap
from pathlib import Path
from typing import Any

from tilmach import ranks
from tilmach.base.errors import CorpusError, InputError
from tilmach.base.files import is_stream
from tilmach.base.progress import log, progress_bar
from tilmach.base.resumable import job_name, shared_work
from tilmach.base.settings import read, take
from tilmach.base.summary import Summary
from tilmach.base.wording import count_of
from tilmach.corpus.terms import read_terms
from tilmach.formats.document import Document, Unit
from tilmach.formats.drafts import Draft, Suggestion
from tilmach.formats.gettext import PoFile
from tilmach.formats.lines import Lines
from tilmach.formats.pairs import PairRequest
from tilmach.formats.xliff import Xliff
from tilmach.search.settings import SearchSettings
from tilmach.text.languages import Language, Languages, parse_language
from tilmach.translation.batching import FIRST_BATCH, LARGEST_BATCH, growing_batches, pipe_batches
from tilmach.translation.destination import as_file, check_output, send_lines
from tilmach.translation.documents import check_in_place, check_output_format, open_document
from tilmach.translation.faults import Flag
from tilmach.translation.memory import Memory
from tilmach.translation.models import Model, model_languages, translator_of
from tilmach.translation.po_folder import PoFolder
from tilmach.translation.review import check_review, review_list
from tilmach.translation.settings import TranslateSettings
from tilmach.translation.spans import compile_patterns
from tilmach.translation.translator import Candidate, Translation, Translator

MAX_LISTED_FLAGS = 1000

_Result = tuple[str, str, int, list[str], Suggestion | None]
"""A `Draft`, in a form that JSON can hold."""


@dataclass
class FlaggedSegment:
    line: int
    part: str
    """The column, sheet or file, if the line alone does not say enough."""
    reasons: list[str]


@dataclass
class TranslateSummary(Summary):
    segments: int = 0
    """Lines, cells, cues or messages."""
    seconds: float = 0.0
    """From text in to text out, without loading the model or compiling kernels."""
    load_seconds: float = 0.0
    resumed: int = 0
    """Segments that an earlier, interrupted run had finished."""
    from_memory: int = 0
    flagged: int = 0
    flags: list[FlaggedSegment] = field(default_factory=list)
    """The first `MAX_LISTED_FLAGS` flagged segments. Every one is logged."""


def translate(
    model: str | Path | Translator,
    file: str | Path | None = None,
    *,
    source: str | None = None,
    target: str | None = None,
    output: str | Path | None = None,
    **keywords: Any,
) -> TranslateSummary:
    """Translate `file` (or standard input) into `output` (or standard output), in the file's own format.

    With `in_place`, a file that holds both languages is filled where it is. With `n_best` above 1, each output line
    is a JSON list of translations and scores. With `score`, a file of given translations, each output line is the
    model's score for one of them. Under torchrun the processes share the file, and each returns the same summary.
    """
    asked = {name: value for name, value in keywords.items() if name in SearchSettings.__dataclass_fields__}
    settings, chosen = take(SearchSettings, keywords), read(TranslateSettings, keywords)
    in_place, columns, encoding, score = chosen.in_place, chosen.columns, chosen.encoding, chosen.score
    patterns = compile_patterns(chosen.protect)
    path, destination, given, review = (
        None if name is None or str(name) == "-" else Path(name) for name in (file, output, score, chosen.review)
    )
    origin, language = (parse_language(name) if name else None for name in (source, target))

    document = open_document(path, encoding, columns) if path and not is_stream(path) else None
    check_in_place(document, destination, in_place)
    if document and in_place:
        document.in_place, destination = True, document.path
    if ranks.world_size() > 1 and (document is None or is_stream(destination)):
        raise InputError("Several processes cannot share a pipe; name an input file, and an output file with `output`.")
    if columns and document is None:
        raise InputError("`columns` needs a file, whose name says what kind of table it is.")
    if (settings.n_best > 1 or score) and document and not isinstance(document, Lines):
        raise InputError(f"`n_best` and `score` need plain lines, and {path} has a format of its own.")
    if score and (settings.n_best > 1 or settings.sample or document is None or is_stream(given)):
        raise InputError("`score` needs two files, sources and translations, and no `n_best` or `sample`.")
    glossary = Path(chosen.glossary) if chosen.glossary else None
    if destination and not is_stream(destination):
        check_output(_resume_name(destination, in_place), [] if in_place else [path, *filter(None, [given, glossary])])
    if chosen.redo and not isinstance(document, PoFile | PoFolder | Xliff):
        raise InputError("`redo` is for PO and XLIFF, which mark their drafts; leave it out.")
    if chosen.review:
        others = [path, glossary, *map(Path, chosen.memory), destination]
        check_review(Path(chosen.review), others, bool(score) or settings.n_best > 1)
    if document:
        document.redo, document.source_language = chosen.redo, origin
    check_output_format(document, None if is_stream(destination) else destination, settings.n_best > 1)
    total = _read_through(document, language, destination) if document else None
    if given and (lines := sum(1 for _ in Lines(given, encoding).units())) != total:
        raise CorpusError(f"{path} has {count_of(total or 0, 'line')} but {given} has {lines:,}; give one for each.")

    start = time.perf_counter()
    # A fault in the glossary is found before the model loads, and even if it never does.
    terms = dict(read_terms(glossary, PairRequest(*_languages(model, source, target), encoding))) if glossary else {}

    @cache
    def load() -> Translator:
        translator = translator_of(model, source, target, chosen).protecting(patterns)
        return translator.with_glossary(terms) if terms else translator

    needs_model = given or isinstance(model, Translator)  # A server's memory may be read only on its models' thread.
    may_need_no_model = document and not needs_model and (chosen.memory or document.records_review or not total)
    memory = Memory(*_languages(model, source, target)) if may_need_no_model else load().memory
    if document:
        document.source_language = memory.source
    if language and _narrows(language, memory.target):
        memory = replace(memory, target=language)
    elif document:
        document.aim_at(memory.target)
        if not isinstance(document, Lines):  # Only now are its plural forms, and a folder's files, known.
            total = _read_through(document, None, destination)
    if chosen.memory:
        memory = memory.with_corpus(chosen.memory, encoding)
    if document and total:
        memory = memory.with_entries(document.approved())
    job = _Job(memory, settings, chosen.seed, total, TranslateSummary())
    if not (document and may_need_no_model and all(memory.recall(u) for u in document.units() if u.text.strip())):
        job.translator = load().with_memory(memory)
        job.settings = job.translator.search_settings(None, asked)
    loaded, compiling = time.perf_counter(), list[float]()
    with ExitStack() as stack:
        if job.translator:  # Kernels are compiled at their first use.
            from numba.core.event import install_timer

            stack.enter_context(install_timer("numba:compiler_lock", compiling.append))
        if review and total == 0 and review.is_file():  # Its drafts are in the output, and may still await review.
            log.warning("Nothing is left to translate, so %s stays as an earlier job wrote it.", review)
        elif review and ranks.rank() == 0:
            job.add_to_review = stack.enter_context(review_list(review))
        # Results on a terminal are progress enough, and a bar would take over standard output to draw itself.
        job.update = None if is_stream(destination) else stack.enter_context(progress_bar("Translating"))
        if document is None:
            send_lines(job.translated(pipe_batches(path, encoding)), destination)
        elif given:
            job.write_scores(document, Lines(given, encoding), destination)
        elif isinstance(document, Lines) and is_stream(destination):
            send_lines(job.translated(_file_batches(document, FIRST_BATCH, job.batch_size)), destination)
        else:
            with as_file(destination) as written:
                job.write_document(document, written)
    loaded += sum(compiling)
    job.summary.load_seconds, job.summary.seconds = loaded - start, time.perf_counter() - loaded
    return ranks.gather(job.summary)[0]


def _languages(model: Model, source: str | None, target: str | None) -> Languages:
    if isinstance(model, Translator):
        return model_languages(model)
    if source and target and not Path(model).is_dir():  # A run may know them more exactly.
        return parse_language(source), parse_language(target)
    return model_languages(model, source, target)


def _read_through(document: Document, language: Language | None, output: Path | None) -> int:
    """Count the units. That finds bad input before a model is loaded or a line is printed."""
    if language:
        document.aim_at(language)
    if output and output.exists() and not is_stream(output) and not document.in_place:
        document.check_replaceable(output)
    return sum(1 for _ in document.units())


def _narrows(asked: Language, own: Language) -> bool:
    """Whether `asked` is the model's own language or a region of it, as pt-BR is of pt."""
    return asked.script == own.script and f"{asked.tag}-".startswith(f"{own.tag}-")


def _resume_name(output: Path, in_place: bool) -> Path:
    """Finished batches wait beside this path. The folder above a project may not be ours to write in."""
    return output / "catalogues" if in_place and output.is_dir() else output


@dataclass
class _Job:
    memory: Memory
    settings: SearchSettings
    seed: int
    total: int | None
    summary: TranslateSummary
    update: Callable[[float | None, str], None] | None = None
    add_to_review: Callable[[Unit, Draft], object] | None = None
    translator: Translator | None = None
    """None if the memory has every segment."""

    @property
    def batch_size(self) -> int:
        return self.translator.batch_size if self.translator else LARGEST_BATCH

    def translated(self, batches: Iterable[list[Unit]]) -> Iterator[list[str]]:
        for units in batches:
            yield self._record(units, self._translate(units, self.summary.segments))

    def write_scores(self, sources: Document, translations: Document, output: Path | None) -> None:
        def batches() -> Iterator[list[tuple[Unit, Unit]]]:
            pairs = zip(sources.units(), translations.units(), strict=True)
            return growing_batches(pairs, lambda pair: len(pair[0].text) + len(pair[1].text))

        with shared_work(output, self._fingerprint(sources, translations), batches, self._score) as finished:
            if finished:
                self.summary.resumed = finished.resumed
                send_lines((self._count([*scores]) for _, scores in finished.batches), output)

    def write_document(self, document: Document, output: Path) -> None:
        # The batches are the same on every run, so a resumed or shared job even rounds as a whole one does.
        batches = partial(_file_batches, document, self.batch_size, self.batch_size)
        name = _resume_name(output, document.in_place)
        with shared_work(name, self._fingerprint(document), batches, self._translate) as finished:
            if finished:
                self.summary.resumed = finished.resumed
                document.write(chain.from_iterable(starmap(self._record, finished.batches)), output)

    def _fingerprint(self, *documents: Document) -> str | None:
        if not (self.translator and self.translator.identity):
            return None
        units = (unit for document in documents for unit in document.units())
        texts = ((unit.text, unit.message_flags, unit.count, unit.context) for unit in units)
        return job_name((self.translator.fingerprint, self.settings, self.seed), texts)

    def _score(self, pairs: list[tuple[Unit, Unit]], first: int) -> list[str]:
        assert self.translator
        left, right = ([pair[side].text.lstrip() for pair in pairs] for side in (0, 1))
        scores = self.translator.score(left, right, first_index=first)
        self._show_progress(first + len(pairs))
        return [f"{score:.4f}" if a or b else "" for score, a, b in zip(scores, left, right, strict=True)]

    def _translate(self, units: list[Unit], first: int) -> list[_Result]:
        if self.translator:
            found = self.translator.translate_detailed(units, self.settings, seed=self.seed, first_index=first)
        else:
            found = [self.memory.recall(unit) or Translation([Candidate(unit.text, 0.0)]) for unit in units]
        self._show_progress(first + len(units))
        return [
            (self._render(each), each.origin, 0, [Flag.RAGGED], None)
            if unit.fault
            else (self._render(each), each.origin, each.confidence, sorted(each.flags), each.suggestion)
            for unit, each in zip(units, found, strict=True)
        ]

    def _render(self, translation: Translation) -> str:
        if self.settings.n_best == 1:
            return translation.text
        listed = [{"text": text, "score": round(score, 4)} for text, score in translation.candidates if text]
        return json.dumps(listed, ensure_ascii=False)

    def _record(self, units: list[Unit], results: list[_Result]) -> list[str]:
        drafts = list(starmap(Draft, results))
        for unit, draft in zip(units, drafts, strict=True):
            (_, line, part, *_), flags = unit, draft.flags
            self.summary.from_memory += draft.origin == "memory"
            if self.add_to_review:
                self.add_to_review(unit, draft)
            if flags:
                meanings = "; ".join(Flag(flag).meaning for flag in flags)
                log.warning("Check line %d%s: %s.", line, part and f" ({part})", meanings)
                self.summary.flagged += 1
                if len(self.summary.flags) < MAX_LISTED_FLAGS:
                    self.summary.flags.append(FlaggedSegment(line, part, list(map(str, flags))))
        return self._count([*drafts])

    def _count(self, lines: list[str]) -> list[str]:
        self.summary.segments += len(lines)
        return lines

    def _show_progress(self, done: int) -> None:
        if self.update:
            self.update(min(done / self.total, 1) if self.total else None, count_of(done, "segment"))


def _file_batches(document: Document, first: int, largest: int) -> Iterator[list[Unit]]:
    return growing_batches(document.units(), lambda unit: len(unit.text), first=first, largest=largest)
