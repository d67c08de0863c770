"""`task predict`: raw text in the user's language in, labels and spans on that text out."""

import json
import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain, starmap
from pathlib import Path
from typing import Any

from tilmach.base.batched import batched
from tilmach.base.errors import CorpusError, InputError
from tilmach.base.files import is_stream
from tilmach.base.progress import log, progress_bar, warn_of
from tilmach.base.resumable import job_name, shared_work
from tilmach.base.settings import read, take
from tilmach.base.wording import count_of, some_of
from tilmach.formats.document import suffix_of
from tilmach.formats.memory import MemoryTable
from tilmach.formats.registry import LINES, format_of
from tilmach.hub.store import file_digest
from tilmach.search.settings import SearchSettings
from tilmach.tasks.carrying.resuming import contents
from tilmach.tasks.data.labels import classes_of, respelt
from tilmach.tasks.data.notes import summarise
from tilmach.tasks.data.reading import DataOptions, open_file, read_task
from tilmach.tasks.data.social import clean_social
from tilmach.tasks.examples import WORD_KINDS, Example, Kind, Span, entities, is_labelled, split_words, word_offsets
from tilmach.tasks.learning.card import CARD, Card, read_card
from tilmach.tasks.learning.model import NO_LANGUAGE, TaskModel
from tilmach.tasks.learning.scores import tally
from tilmach.tasks.learning.settings import PredictSettings
from tilmach.tasks.learning.translate_test import TaskTranslator
from tilmach.tasks.networks.inference import EXAMPLES_AT_ONCE
from tilmach.tasks.networks.prediction import Prediction, read_prediction, trouble_notes
from tilmach.tasks.projection.projector import Projector
from tilmach.text.languages import Language, parse_language
from tilmach.text.lines import lines_of, read_lines, tidy
from tilmach.translation.destination import check_output, send_lines
from tilmach.translation.translator import Translator

Texts = Iterable[Any]
"""Texts or, for nli and qa, pairs of them; or a table in memory."""

_TEXT_KEYS: dict[Kind, tuple[str, ...]] = {"nli": ("premise", "hypothesis"), "qa": ("question", "context")}
_PLAIN = ("", ".txt", ".text")


@dataclass
class Predicted:
    examples: int = 0
    records: list[dict[str, Any]] = field(default_factory=list)
    """One for each example, unless they were written out."""
    scores: dict[str, float] | None = None
    seconds: float = 0
    """Without loading the task model and the translator."""
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "records"}


def predict_task(
    model: str | Path,
    texts: Texts | Path | None = None,
    *,
    output: str | Path | None = None,
    source: str | None = None,
    translator: str | Path | Translator | None = None,
    aligner: str | Projector | None = None,
    options: DataOptions | None = None,
    **settings: Any,
) -> Predicted:
    """Label `texts`, which are a list, a table in memory, the `Path` of a file, or None for standard input.

    They are translated if their language, `source`, is not the model's. `output` takes the records as JSON Lines,
    and "-" is standard output. With `score`, the file's own labels are read, and the predictions scored.
    """
    options, chosen = take(DataOptions, settings, options), read(PredictSettings, settings)
    score = chosen.score
    card, path = read_card(Path(model)), texts if isinstance(texts, Path) else None
    if isinstance(texts, str):
        raise InputError("Give a list of texts, such as [text], or a file as a Path.")
    target = None if output is None or str(output) == "-" else Path(output)
    if target:
        if target.is_dir() or suffix_of(target) not in (*_PLAIN, ".jsonl", ".ndjson"):
            raise InputError(f"Predictions are written as JSON Lines; name a file that ends in .jsonl, not {target}.")
        check_output(target, [Path(model), *([path] if path or texts is None else [])])
    language, result = _language_of(card, source), Predicted()
    examples = _read(card.kind, texts, language, options, score, result.notes)
    if score:
        examples = _in_the_models_spelling(card, examples, result.notes)
    via = _task_translator(card, language, translator, aligner, chosen)
    cleaning = card.social or options.social, card.remove_special or options.remove_special
    tuned, started = TaskModel(model, **chosen.hardware), time.monotonic()
    kept: list[tuple[Example, Prediction]] = []  # only those that are to be scored or named in a note

    def work(batch: list[Example], first: int) -> list[dict[str, Any]]:
        cleaned = [_cleaned(card.kind, example, language, *cleaning) for example in batch]
        found = iter(tuned.predict([example for example in cleaned if all(example.texts)], via))
        show((first + len(batch)) / len(examples), count_of(first + len(batch), "example"))
        return [asdict(next(found) if all(example.texts) else Prediction()) for example in cleaned]

    def records(batch: list[Example], stored: Sequence[Any]) -> list[dict[str, Any]]:
        pairs = list(zip(batch, map(read_prediction, stored), strict=True))
        kept.extend(pair for pair in pairs if score or pair[1].flags or pair[1].unplaced)
        return [record_of(card.kind, *pair) for pair in pairs]

    facts = file_digest(Path(model, CARD)), via and via.identity, language.tag, cleaning, chosen.precision
    job, batches = job_name(facts, contents(examples)), partial(batched, examples, EXAMPLES_AT_ONCE)
    with progress_bar("Predicting") as show, shared_work(target, job, batches, work) as finished:
        if finished and output is None:
            result.records = list(chain.from_iterable(starmap(records, finished.batches)))
        elif finished:
            send_lines(map(_lines, starmap(records, finished.batches)), target)
    result.examples, result.seconds = len(examples), time.monotonic() - started
    if score:
        pairs = [pair for pair in kept if is_labelled(card.kind, pair[0])]
        result.scores = tally(card.kind, [e for e, _ in pairs], [p for _, p in pairs], language.code).scores()
    result.notes += warn_of(trouble_notes(kept))
    return result


def _lines(records: list[dict[str, Any]]) -> list[str]:
    return [json.dumps(record, ensure_ascii=False) for record in records]


def _language_of(card: Card, source: str | None) -> Language:
    # English data is carried into another language in order to be used there.
    usual = card.route.source if card.route and parse_language(card.route.source).code != "en" else card.language
    language = parse_language(source or usual or NO_LANGUAGE)
    is_its_own = card.language is None or parse_language(card.language).code == language.code
    return replace(language, word_punctuation=card.word_punctuation) if is_its_own else language


def _task_translator(
    card: Card,
    language: Language,
    translator: str | Path | Translator | None,
    aligner: str | Projector | None,
    settings: PredictSettings,
) -> TaskTranslator | None:
    if translator == "none" or (translator is None and card.language is None):
        return None
    if card.language is None:
        raise InputError("The model was trained without `source`, so there is no language to translate into.")
    own = parse_language(card.language)
    if (language.code, language.script) == (own.code, own.script):
        if translator is not None:
            raise InputError(f"The model reads {own.name}; name the text's language with `source` to translate it.")
        return None
    beam = settings.beam
    if route := card.route if card.route and parse_language(card.route.source).code == language.code else None:
        translator, aligner, beam = translator or route.translator, aligner or route.aligner, beam or route.beam
    if translator is None:
        raise InputError(
            f"The model reads {own.name}; name a translator from {language.name} with `translator`, "
            'or give `translator="none"` if its encoder is multilingual.'
        )
    log.info("Translating from %s into %s, which the model reads.", language.name, own.name)
    return TaskTranslator(card.kind, language.tag, own.tag, translator, aligner, beam or SearchSettings.beam, settings)


def _read(
    kind: Kind, texts: Texts | Path | None, language: Language, options: DataOptions, score: bool, notes: list[str]
) -> list[Example]:
    options = options.model_copy(update={"social": False, "remove_special": False})
    if isinstance(texts, Path) and not is_stream(texts):
        if not texts.is_file():
            raise CorpusError(f"{texts} is not a file; check its name.")
        if score or options.text_columns or format_of(texts) is not LINES:
            return _read_data(kind, texts, options, score, notes)
    elif not isinstance(texts, Path | None):
        table = MemoryTable(list(texts) if isinstance(texts, Iterator) else texts)
        texts = table.rows
        are_pairs = isinstance(texts, Sequence) and not any(isinstance(row, Mapping) for row in texts)
        if table.has_fields() and (score or not are_pairs):
            return _read_data(kind, table, options, score, notes)
    if score:
        raise InputError("`score` needs a file of labelled data.")
    origin = "Standard input" if texts is None else str(texts) if isinstance(texts, Path) else ""
    rows: Iterable[str | Sequence[str]]
    if texts is None:
        rows = lines_of(sys.stdin.buffer, origin, options.encoding)
    else:
        rows = read_lines(texts, options.encoding) if isinstance(texts, Path) else texts
    examples = [_raw_example(kind, row, number, origin, language) for number, row in enumerate(rows, 1)]
    tabbed = ["\t" in text for example in examples if (text := example.texts[0].strip())]
    if origin and len(tabbed) > 1 and all(tabbed):
        raise CorpusError(f"{origin} has a tab in every line; give a table as a file, with `text_columns`.")
    return examples


def _read_data(
    kind: Kind, path: Path | MemoryTable, options: DataOptions, score: bool, notes: list[str]
) -> list[Example]:
    if score:
        task = read_task(kind, [path], options)
        examples, notes[:] = task.files[0][1].examples, task.notes
        if not any(is_labelled(kind, example) for example in examples):
            raise CorpusError(f"{path} has no labels to score against; say where they are, or leave out `score`.")
    else:
        file = open_file(kind, path, options, labels=False)
        examples, notes[:] = file.examples, [*file.notes, *summarise(file.problems)]
    warn_of(notes)
    return examples


def _in_the_models_spelling(card: Card, examples: list[Example], notes: list[str]) -> list[Example]:
    own = {label.removeprefix("B-") for label in card.labels} if card.kind == "ner" else set(card.labels)
    by_case = {label.casefold(): label for label in own}
    names = {name for example in examples for name in classes_of(card.kind, example)}
    usual = {name: by_case[name.casefold()] for name in names - own if name.casefold() in by_case}
    if unknown := sorted(names - own - usual.keys()):
        note = f"The model's labels are {some_of(card.labels)}, so it cannot predict {some_of(unknown)}"
        if len(unknown) == len(names):
            raise CorpusError(f"{note}; use the same labels, or say what numbers stand for with `label_names`.")
        notes += warn_of([f"{note}."])
    return [respelt(card.kind, example, usual) for example in examples]


def _raw_example(kind: Kind, row: str | Sequence[str], number: int, origin: str, language: Language) -> Example:
    keys = _TEXT_KEYS.get(kind, ("text",))
    texts = tuple(row if not isinstance(row, str) else row.rstrip("\t").split("\t") if len(keys) > 1 else [row])
    if not "".join(texts).strip() and len(texts) != len(keys):  # A blank line keeps its place.
        texts = ("",) * len(keys)
    if len(texts) != len(keys):
        place = f"{origin}, line {number}," if origin else f"Item {number}"
        raise CorpusError(f"{place} is not a {' and a '.join(keys)}{', parted by one tab' if len(keys) > 1 else ''}.")
    cuts = split_words(texts[0], language) if kind in WORD_KINDS else []
    return Example(str(number), texts, words=tuple(texts[0][start:end] for start, end in cuts))


def _cleaned(kind: Kind, example: Example, language: Language, social: bool, remove_special: bool) -> Example:
    """As training data is read. A text that offsets count into stays as it is."""
    if kind in WORD_KINDS:
        texts = (unicodedata.normalize("NFC", example.texts[0]) if example.words else "",)
        return replace(example, texts=texts, words=tuple(unicodedata.normalize("NFC", word) for word in example.words))
    if kind == "qa":
        return replace(example, texts=(tidy(example.texts[0]), example.texts[1] if example.texts[1].strip() else ""))
    # A text of nothing but a link still gets a label.
    cleaned = ((social and clean_social(t, language.tag, remove_special)) or t for t in map(tidy, example.texts))
    return replace(example, texts=tuple(cleaned))


def record_of(kind: Kind, example: Example, prediction: Prediction) -> dict[str, Any]:
    text = example.texts[-1]

    def marked(span: Span, key: str = "") -> dict[str, Any]:
        place = {"start": span.start, "end": span.end, "confidence": round(span.confidence, 4)}
        return {"text": text[span.start : span.end]} | ({key: span.label} if key else {}) | place

    record: dict[str, Any] = {"id": example.id} | dict(zip(_TEXT_KEYS.get(kind, ("text",)), example.texts, strict=True))
    if kind == "qa":
        record["answer"] = next(map(marked, prediction.spans), None)
    elif kind in WORD_KINDS:
        tags, words = prediction.tags, word_offsets(text, example.words)
        runs = entities(tags) if kind == "ner" else [(n, n + 1, tag) for n, tag in enumerate(tags)]
        spans = [Span.of_run(run, words, prediction.confidences) for run in runs]
        name, key = ("entities", "label") if kind == "ner" else ("words", "tag")
        record[name] = [marked(span, key) for span in spans]
    else:
        chances = {label: round(chance, 4) for label, chance in prediction.probabilities.items()}
        record |= {
            "label": prediction.label,
            "confidence": max(chances.values(), default=None),
            "probabilities": chances,
        }
    others = {"translation": prediction.translation, "flags": prediction.flags, "unplaced": prediction.unplaced}
    return record | {key: list(values) for key, values in others.items() if values}
