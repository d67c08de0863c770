"""`tilmach backtranslate`: text in one language in, filtered synthetic pairs out."""

import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import xxhash

from tilmach import ranks
from tilmach.backtranslation.filters import Made, PairFilter
from tilmach.backtranslation.monolingual import REAL_CORPUS, Known, open_text, screen
from tilmach.backtranslation.noise import add_noise
from tilmach.base.errors import InputError
from tilmach.base.files import atomic_path, is_stream, writing
from tilmach.base.progress import progress_bar, warn_of
from tilmach.base.resumable import job_name, shared_work
from tilmach.base.settings import HardwareSettings, read, take
from tilmach.base.summary import Summary
from tilmach.base.wording import count_of
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.corpus.chunks import rare_garbage_collection
from tilmach.corpus.corpus import Corpus, Pair
from tilmach.corpus.ledger import Ledger
from tilmach.corpus.origin import dropped_file_of, mark_of, mark_synthetic
from tilmach.corpus.reading import open_corpus
from tilmach.corpus.spool import Spool
from tilmach.corpus.subsets import draw_subset
from tilmach.corpus.writing import corpus_writer, written_files
from tilmach.formats.memory import Sources, sources_of
from tilmach.search.settings import SearchSettings
from tilmach.text.languages import Languages, parse_language
from tilmach.training.lineage import held_out_of
from tilmach.training.synthetic_settings import BacktranslateJobSettings, BacktranslationSettings
from tilmach.translation.alphabet import normalised
from tilmach.translation.batching import growing_batches
from tilmach.translation.destination import check_output
from tilmach.translation.models import Model, load_between
from tilmach.translation.translator import Translator


@dataclass(frozen=True)
class BacktranslationSummary(Summary):
    read: int
    """Sentences read: `kept` and `unused` plus the sum of `dropped`."""
    unused: int
    """Usable, but beyond the number that was asked for."""
    translated: int
    kept: int
    dropped: dict[str, int]
    """Sentences by reason, commonest first."""
    resumed: int
    """Sentences that an earlier, interrupted run had translated."""
    seconds: float
    """From text in to pairs out, without loading the model."""
    load_seconds: float
    warnings: list[str]
    output: Path
    dropped_file: Path


def backtranslate(
    model: Model,
    file: Sources,
    *,
    source: str,
    target: str,
    output: str | Path,
    corpus: Sources | None = None,
    dev: Sources | None = None,
    test: Sources | None = None,
    forward: Model | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> BacktranslationSummary:
    """Make pairs for training `source` to `target` from `file`, text in `target`, which `model` translates.

    Sentences of `corpus`, `dev` and `test` are left out. A round trip is made by `forward`, or else by `model`.
    `settings` override the `[backtranslation]` table of the TOML file `config`.
    """
    own, output = take(BacktranslateJobSettings, settings), Path(output)
    chosen = read(BacktranslationSettings, settings, config=config, table="backtranslation")
    if forward and chosen.min_round_trip is None:
        raise InputError("`forward` is for the round-trip filter; give `min_round_trip` too, such as 30.")
    if str(output) == "-" or is_stream(output):
        raise InputError("Synthetic pairs are marked by a file beside them; name a file with `output`.")

    languages = parse_language(source), parse_language(target)
    text = open_text(file, *languages, own.encoding)
    named = {"dev": sources_of(dev), "test": sources_of(test), REAL_CORPUS: sources_of(corpus)}
    sets = {name: open_corpus(specs, *languages, own.encoding) for name, specs in named.items() if specs}
    for path in written_files(output, *languages):
        check_output(path, [each for opened in (text, *sets.values()) for each in opened.files])
    # The run of the opposite direction is likely to share the model's sets.
    held = held_out_of(run, *languages) if isinstance(model, str | Path) and (run := RunFolder(model)).exists() else []
    job = Job(model, text, chosen, own.seed, forward, own)
    return job.run(({"the model's dev or test": held} if held else {}) | sets, output)


@dataclass(frozen=True)
class Job:
    model: Model
    text: Corpus
    """From `open_text`, so its target is the language that the model reads."""
    settings: BacktranslationSettings
    seed: int
    forward: Model | None
    """The model for a round trip."""
    on: HardwareSettings
    text_is_source: bool = False
    """Translate forwards. The pairs written, and the sets given to `run`, then have the text's language as source."""
    translations: int = 1
    """The most pairs to make of one sentence: the best of the beam, or samples."""

    @property
    def languages(self) -> Languages:
        """Those of the pairs that are written."""
        source, target = self.text.source, self.text.target
        return (target, source) if self.text_is_source else (source, target)

    @property
    def search(self) -> SearchSettings:
        return replace(self.settings.search, n_best=self.translations)

    def run(self, sets: Mapping[str, Iterable[Pair]], output: Path) -> BacktranslationSummary:
        """Every process reads all the text and translates its share. The first filters and writes."""
        started, text, settings = time.perf_counter(), self.text, self.settings
        writer = corpus_writer(output, *self.languages)  # A bad name is refused at once.
        if self.text_is_source:
            sets = {name: map(Pair.turned, pairs) for name, pairs in sets.items()}
        # Beside the output, since the usual place for temporary files may be memory.
        folder = next(parent for parent in output.resolve().parents if parent.exists())
        with (
            writing(output),
            tempfile.TemporaryFile(dir=folder) as waiting,
            tempfile.TemporaryFile("w+", encoding="utf-8", dir=folder) as side_file,
        ):
            # Reading it all first finds bad input before a model is loaded.
            known = Known(sets, text, settings)
            ledger = Ledger(side_file, notes=known.notes, turned=self.text_is_source)
            spool, digest = Spool(waiting), xxhash.xxh3_128()
            with rare_garbage_collection():
                for pairs in screen(text, known, settings, ledger):
                    spool.append(pairs)
                    digest.update("".join(f"{pair.target}\n" for pair in pairs).encode())
            chunks, unused = draw_subset(spool.chunks, settings.sentences, by_target=True)
            total = ledger.read - ledger.dropped.total() - unused

            loading = time.perf_counter()
            reverse, forward = self._load()
            load_seconds = time.perf_counter() - loading

            def batches() -> Iterator[list[Pair]]:
                pairs, size = chain.from_iterable(chunks()), reverse.batch_size
                return growing_batches(pairs, lambda pair: len(pair.target), first=size, largest=size)

            def work(pairs: list[Pair], first: int) -> list[Made]:
                update(first / total, f"{first:,} of {count_of(total, 'sentence')}")
                return self._translate(reverse, forward, [pair.target for pair in pairs], first)

            # The filters are no part of its name, so an interrupted job can go on with others.
            models = list(filter(None, (reverse, forward)))
            facts = digest.digest(), total, [model.fingerprint for model in models], self.search, self.seed
            summary, job = None, job_name(facts) if all(model.identity for model in models) else None
            files = written_files(output, *self.languages)
            shared = shared_work(output, job, batches, work, [*files, mark_of(files[0]), dropped_file_of(output)])
            with (
                progress_bar("Translating" if self.text_is_source else "Back-translating") as update,
                shared as finished,
            ):
                if finished is not None:
                    with rare_garbage_collection(), writer as write:
                        for pair in self._filtered(finished.batches, PairFilter(known, settings), ledger):
                            write(*(pair.turned() if self.text_is_source else pair)[:2])
                        report, dropped_file = ledger.report(), dropped_file_of(output)
                        if not (kept := ledger.read - ledger.dropped.total() - unused):
                            report["warnings"].append(f"No pair passed the filters; {dropped_file} has the reasons.")
                        counts = ledger.read, unused, total, kept, report["dropped"], finished.resumed
                        seconds = time.perf_counter() - started - load_seconds, load_seconds
                        summary = BacktranslationSummary(*counts, *seconds, report["warnings"], output, dropped_file)
                        # Before the pairs get their name, so that they are never there unmarked.
                        self._write_side_files(summary, ledger)
        [summary] = filter(None, ranks.gather(summary))
        warn_of(summary.warnings)
        return summary

    def _load(self) -> tuple[Translator, Translator | None]:
        source, target = self.text.source, self.text.target
        purpose = "Making pairs for " + " to ".join(language.name for language in self.languages)
        reverse = load_between(self.model, target, source, purpose, self.on)
        if self.settings.min_round_trip is None:
            return reverse, None
        return reverse, load_between(self.forward or self.model, source, target, "A round trip (`forward`)", self.on)

    def _translate(self, reverse: Translator, forward: Translator | None, texts: list[str], first: int) -> list[Made]:
        found = reverse.translate_detailed(texts, self.search, seed=self.seed, first_index=first)
        made = [
            Made(each.text, sorted(each.flags), each.candidates[0].score, None, [c.text for c in each.candidates[1:]])
            for each in found
        ]
        if forward is None:
            return made
        from tilmach.metrics.scores import score_texts

        returned = forward.translate([each.text for each in made], SearchSettings(beam=1))
        references = [normalised(forward.direction, text, target=True) for text in texts]
        chrf = score_texts(returned, [references], forward.direction.target, ["chrf"])["chrf"]
        return [each._replace(round_trip=trip) for each, trip in zip(made, chrf.by_sentence, strict=True)]

    def _filtered(
        self, finished: Iterable[tuple[list[Pair], Sequence[Any]]], filters: PairFilter, ledger: Ledger
    ) -> Iterator[Pair]:
        for sentences, results in finished:
            made = list(map(Made._make, results))
            pairs = [Pair(each.text, *sentence[1:]) for sentence, each in zip(sentences, made, strict=True)]
            verdicts = filters.judge(pairs, made)
            others = [
                other for i, each in enumerate(made) if i not in verdicts for other in filters.others(pairs[i], each)
            ]
            for pair in ledger.keep(pairs, verdicts) + others:
                if self.settings.decoding == "noised":  # after the filters, which would take it for the model's
                    pair = pair._replace(source=add_noise(pair.source, self.settings.noise, self.seed))
                yield pair

    def _write_side_files(self, summary: BacktranslationSummary, ledger: Ledger) -> None:
        source, target = self.text.source, self.text.target
        with atomic_path(summary.dropped_file) as scratch, scratch.open("w", encoding="utf-8") as file:
            ledger.side_file.seek(0)
            shutil.copyfileobj(ledger.side_file, file)
        notes = {"synthetic": source.label, "real": target.label, "settings": self.settings.model_dump()}
        mark_synthetic(written_files(summary.output, *self.languages)[0], notes | {"summary": summary.to_json()})
