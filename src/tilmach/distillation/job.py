"""`tilmach distill`: a teacher translates text, and a small model from scratch learns from that."""

import gc
import json
import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import Any

from xxhash import xxh64_hexdigest

from tilmach import ranks
from tilmach.backtranslation.job import Job
from tilmach.base.errors import CorpusError, InputError
from tilmach.base.files import write_json
from tilmach.base.owned_folder import OwnedFolder, first_difference, overlaid, read_record, with_unstated
from tilmach.base.progress import log, warn_of
from tilmach.base.settings import read_toml, stated, take
from tilmach.base.wording import count_of
from tilmach.checkpoints.checkpoint import OWN_BEAM, TEACHER, TEACHER_LICENCE, TEACHER_WARNING
from tilmach.checkpoints.run_folder import SCRATCH, Manifest, RunFolder
from tilmach.corpus.corpus import Corpus
from tilmach.corpus.reading import open_corpus
from tilmach.distillation.material import Material
from tilmach.distillation.plan import DistillationRecord, Lesson, plan_lesson, student_minutes
from tilmach.distillation.settings import DistillSettings
from tilmach.distillation.summary import DistillationSummary, write_report
from tilmach.distillation.teacher import Teacher, is_corpus
from tilmach.evaluating.job import EvaluationSummary, TranslatedTest
from tilmach.formats.memory import Sources, sources_of
from tilmach.hub.store import CONFIG
from tilmach.metrics.names import METRICS
from tilmach.text.languages import parse_language
from tilmach.training.glossary import keep_terms
from tilmach.training.job import train_recipe
from tilmach.training.recipe import NOT_IDENTITY, read_recipe
from tilmach.translation.loading import load_translator
from tilmach.translation.models import Model, model_languages
from tilmach.translation.translator import Translator

# A student must learn labels, names and variants of a sentence too. The translator's guards flag true copies.
_FILTERS = {"min_words": 0, "max_jaccard": 1, "drop_near_duplicates": False}
_STUDENT = {
    "size": "student",
    "tag_synthetic": False,
    "real_weight": 2,
    "weight_decay": 0.1,
    "backtranslation": _FILTERS,
}
_ONLY_FOR_TRAIN = "model", "mono", "synthetic", "both_ways", "corpora", "keep", "train_on_all", "beam"
_SET_BY_THE_LESSON = {"sentences", "decoding", "beam", "temperature", "top_k", "top_p", "noise"}


def distill(
    teacher: Model | Sources,
    corpus: Sources | None = None,
    *,
    output: str | Path,
    text: Sources | None = None,
    dev: Sources | None = None,
    test: Sources | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> DistillationSummary:
    """Teach a small, fast student into the run folder `output`, or resume doing so.

    `teacher` is a model, which translates `text`, or a corpus that another system translated. `corpus` holds real
    pairs. Each `test` set is scored on its own. `settings` override the TOML file `config`, and may also be those
    that `train` takes for a model from scratch.
    """
    started, given = time.monotonic(), read_toml(config) | stated(settings)
    owned = OwnedFolder(Path(output, "distillation.json"), "distillation")
    owned.check_free()
    if unfit := [name for name in _ONLY_FOR_TRAIN if name in given]:
        raise InputError(f"Distilling has no use for the setting {unfit[0]!r}; leave it out.")
    text, corpus = sources_of(text, may_be_text=True), sources_of(corpus)
    if not is_corpus(teacher):
        if not (text or corpus):
            raise InputError("The teacher has nothing to translate; give `text` in the source language.")
        languages = model_languages(teacher, given.get("source"), given.get("target"))  # type: ignore[arg-type]
        given |= {"source": languages[0].given, "target": languages[1].given}
    elif unfit := ["text"] if text else sorted(given.keys() & {"teacher_beam", "translations"}):
        raise InputError(f"The teacher is a corpus, which translates nothing; leave out `{unfit[0]}`, or name a model.")

    stored = read_record(DistillationRecord, owned.record) if owned.record.exists() else None
    before = stored.identity if stored else {}
    own = with_unstated(take(DistillSettings, given), before)
    if unfit := sorted(_SET_BY_THE_LESSON & read_recipe(given | {"model": SCRATCH}).backtranslation.model_fields_set):
        raise InputError(f"The teacher goes by `teacher_beam` and `minutes`; leave out 'backtranslation.{unfit[0]}'.")
    usual = {name: before.get(name, value) for name, value in _STUDENT.items()}
    recipe = with_unstated(read_recipe(overlaid(usual, given | {"model": SCRATCH, "beam": 1})), before)
    opened = Teacher(teacher, recipe)
    if opened.translator:
        spelling = opened.translator.direction.alphabet().model_dump(include={"lowercase", "normalize_punctuation"})
        recipe = with_unstated(recipe, {"cleaning": spelling}, opened.name)
    material = Material(opened, recipe, text, corpus, sources_of(dev), sources_of(test))
    terms = xxh64_hexdigest(ascii(opened.terms).encode())
    identity = {"teacher": opened.fingerprint, "terms": terms, **material.identity, **own.model_dump()}
    identity |= recipe.model_dump(mode="json", exclude=NOT_IDENTITY - {"backtranslation"})
    owned.refuse_if(first_difference(before, identity))
    if stored and stored.summary:
        log.info("%s already holds this run, finished.", output)
        return stored.summary
    return _Distillation(material, owned, stored or DistillationRecord(identity=identity)).run(own, started)


def _with_words(manifest: Manifest, words: str) -> Manifest:
    source = parse_language(manifest.directions[0][0]).tag
    alphabets = (a.model_copy(update={"words": words * (a.language == source)}) for a in manifest.extension.alphabets)
    extension = manifest.extension.model_copy(update={"alphabets": tuple(alphabets)})
    return manifest.model_copy(update={"extension": extension})


class _Distillation:
    def __init__(self, material: Material, owned: OwnedFolder, record: DistillationRecord) -> None:
        self.material, self.owned, self.record = material, owned, record
        self.teacher, self.recipe = material.teacher, material.recipe
        self.taught_file, self.student = (owned.path / "distillation" / name for name in ("taught.jsonl", "student"))
        self.speeds: dict[str, float | None] = {"teacher": None}

    def run(self, own: DistillSettings, started: float) -> DistillationSummary:
        recipe, processes = self.recipe, ranks.world_size()
        self.material.split()
        self.tests = [TranslatedTest(each) for each in self.material.tests]
        lesson = ranks.by_first(lambda: self._plan(own, processes)) if self.teacher.translator else None
        with ExitStack() as held:
            ranks.by_first(lambda: held.enter_context(self.owned.held()))
            self._note(lesson=self.record.lesson or lesson)
            taught, earlier = (self.teacher.corpus, 0.0) if self.teacher.corpus else self._teach()
            dataset, pairs = self.material.dataset(taught, own.copying)
            if recipe.minutes and not self.record.student_minutes:
                self._note(student_minutes=student_minutes(recipe.minutes, earlier + time.monotonic() - started))
            changes = {"minutes": self.record.student_minutes}
            if "real_finish" not in recipe.model_fields_set:  # A longer close would teach a few real pairs by heart.
                changes["real_finish"] = min(recipe.real_finish, pairs["real"] / sum(pairs.values()))
            parameters = train_recipe(recipe.model_copy(update=changes), dataset, None, None, self.student).parameters
            self._note(summary=(summary := ranks.by_first(lambda: self._publish(parameters, pairs, taught))))
            ranks.by_first(lambda: shutil.rmtree(self.student))
        warn_of(summary.notes)
        return summary

    def _note(self, **facts: Any) -> None:
        """All processes go by the first one's facts."""
        self.record = ranks.gather(self.record.model_copy(update=facts))[0]
        ranks.by_first(lambda: write_json(self.owned.record, self.record.model_dump(mode="json")))

    def _test(self, name: str, run: RunFolder | None, translator: Translator) -> float:
        """Return the characters a second on the first test set, whose scores head the report."""
        log.info("Testing the %s.", name)
        sources = [pair.source for pair in self.material.tests[0].pairs()]
        translator.translate(sources[:8])  # Kernels load on first use.
        seconds, *_ = [each.translate(name, run, translator) for each in self.tests]
        self.speeds[name] = len(sources) / seconds
        return sum(map(len, sources)) / seconds

    def _plan(self, own: DistillSettings, processes: int) -> Lesson:
        assert self.teacher.translator
        text, real = self.material.sentences, self.material.real_pairs
        length = fmean([len(pair.target) for pair in text] + [len(pair.source) for pair in real])
        speed = self._test("teacher", self.teacher.run, self.teacher.translator) / length
        return plan_lesson(len(text), len(real), speed * processes, self.recipe.minutes, own)

    def _teach(self) -> tuple[Corpus, float]:
        """The teacher's pairs, and the seconds that interrupted runs had spent on them."""
        lesson, material, recipe = self.record.lesson, self.material, self.recipe
        assert lesson and self.teacher.translator
        done = 1.0
        if not ranks.by_first(self.taught_file.exists):
            log.info(f"The teacher translates {count_of(lesson.sentences, 'sentence')}, with a beam of {lesson.beam}.")
            search = {"decoding": "beam", "beam": lesson.beam, "sentences": lesson.sentences}
            text, how = material.to_translate(lesson.real_sources), recipe.backtranslation.model_copy(update=search)
            job = Job(self.teacher.translator, text, how, recipe.seed, None, recipe, True, lesson.translations)
            made = job.run(material.sets, self.taught_file)
            if not made.kept:
                self.taught_file.unlink(missing_ok=True)
                raise CorpusError(f"None of the teacher's translations is of use; {made.dropped_file} says why.")
            log.info(f"Kept {made.kept:,} of {count_of(made.translated, 'translation')}; see {made.dropped_file}.")
            done = made.resumed / made.translated
        self.teacher.translator = None
        gc.collect()  # The student needs its memory.
        return open_corpus(self.taught_file, *self.teacher.languages), done * lesson.seconds

    def _publish(self, parameters: int, pairs: dict[str, int], taught: Corpus) -> DistillationSummary:
        """Make the folder an ordinary run. Its manifest comes last, so that it is never there without its licence."""
        teacher, run, student = self.teacher, RunFolder(self.owned.path), RunFolder(self.student)
        shutil.copytree(student.path, run.path, ignore=shutil.ignore_patterns("run.json", ".*"), dirs_exist_ok=True)
        marks = {TEACHER: teacher.name, TEACHER_LICENCE: teacher.licence, TEACHER_WARNING: teacher.warning, OWN_BEAM: 1}
        write_json(run.scratch_base / CONFIG, json.loads((student.scratch_base / CONFIG).read_bytes()) | marks)
        keep_terms(teacher.terms, self.recipe, run)
        run.write_manifest(_with_words(student.read_manifest(), self.material.words(taught)))
        self._test("student", run, load_translator(run.path, **self.recipe.hardware))
        tests = EvaluationSummary([each.scored(METRICS) for each in self.tests])
        scores = {each.name: {m: score.value for m, score in each.scores.items()} for each in tests.systems}
        summary = DistillationSummary.model_validate(
            {
                "teacher": teacher.name, "licence": teacher.licence, "teacher_parameters": teacher.parameters,
                "scores": {name: scores.get(name) for name in self.speeds}, "tests": tests.to_json()["tests"],
                "sentences_per_second": self.speeds, "parameters": parameters, "pairs": pairs,
                "notes": [teacher.licence_note, *self.material.notes],
            }
        )  # fmt: skip
        write_report(run.path, summary, tests.tests, teacher.languages)
        return summary
