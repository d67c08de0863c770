"""What a student may learn from, and what must never reach it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice

from tilmach.backtranslation.monolingual import REAL_SAMPLE, Known, open_text, screen
from tilmach.base.errors import CorpusError
from tilmach.corpus.chunks import chunked
from tilmach.corpus.corpus import Corpus, Pair, Part
from tilmach.corpus.ledger import Discarded, Ledger
from tilmach.corpus.origin import marks_among
from tilmach.corpus.overlap import Overlap, overlap_verdicts
from tilmach.corpus.reading import open_corpus
from tilmach.corpus.subsets import draw_subset
from tilmach.distillation.copying import copying_examples
from tilmach.distillation.teacher import Teacher
from tilmach.formats.memory import Sources, sources_of
from tilmach.training.data_building import Cleaned
from tilmach.training.data_settings import Avoided
from tilmach.training.datasets import DirectionData, check_real
from tilmach.training.recipe import Recipe
from tilmach.translation.names import met_words

_MOST_PAIRS_TO_VARY, _MOST_HELD_OUT_OF_TEXT = 20_000, 200


class Material:
    def __init__(self, teacher: Teacher, recipe: Recipe, text: Sources, real: Sources, dev: Sources, test: Sources):
        self.teacher, self.recipe, self._languages = teacher, recipe, teacher.languages
        how = *self._languages, recipe.encoding, recipe.columns
        self.real, self.dev = (open_corpus(specs, *how) if specs else None for specs in (real, dev))
        self.tests = [open_corpus([spec], *how) for spec in sources_of(test)]
        self.text = open_text(text, *self._languages[::-1], recipe.encoding) if text else None
        for each in filter(None, (self.dev, *self.tests)):
            check_real(each)
        inputs = {"text": self.text, "corpus": self.real, "dev set": self.dev}
        self.identity: dict[str, object] = {name: each and each.fingerprint for name, each in inputs.items()}
        self.identity["test set"] = [each.fingerprint for each in self.tests]
        if marks := marks_among(self.real.files if self.real else []):
            raise CorpusError(f"The corpus has synthetic pairs, as {marks[0]} says; give only the real ones.")
        self.avoided: list[Avoided] = []
        self.real_pairs: list[Pair] = []
        self.sentences: list[Pair] = []
        self.notes: list[str] = []

    def split(self) -> None:
        """Dev and test are those given, or else the teacher's own, or else held out of the best pairs there are."""
        given = {"dev": self.dev, "test": next(iter(self.tests), None)}
        self.avoided = [Avoided(each.name, list(each.pairs())) for each in (self.dev, *self.tests) if each]
        for name, pairs in self.teacher.held_out().items():
            self.avoided.append(Avoided(title := f"the teacher's {name} set", pairs))
            if name in given and (whole := [pair for pair in pairs if pair.source and pair.target]):
                given[name] = given[name] or self._corpus(title, whole)
        if self.text:  # Bad text is refused before the teacher's time is spent.
            filters = self.recipe.backtranslation
            known = Known({name: map(Pair.turned, pairs) for name, pairs in self.sets.items()}, self.text, filters)
            self.sentences = list(chain.from_iterable(screen(self.text, known, filters, Ledger(Discarded()))))
        if self.real:
            cleaned = Cleaned(self.real, given, self.recipe.data)
            self.real_pairs = cleaned.training_pairs(self.recipe.pairs)
            made, close = cleaned.split.sets, cleaned.split.close
        else:
            made, close = self._teachers_pairs([name for name in given if not given[name]]), False
        self.avoided += [Avoided(name, pairs, close) for name, pairs in made.items()]
        self.dev, test = (given[name] or self._corpus(f"the held-out {name} set", made[name]) for name in given)
        self.tests[:1] = [test]

    def _teachers_pairs(self, names: list[str]) -> dict[str, list[Pair]]:
        if not names:
            return {}
        corpus, translator = self.teacher.corpus, self.teacher.translator
        rows = [pair.turned() for pair in corpus.pairs()] if corpus else self.sentences
        if (size := min(len(rows) // 10, _MOST_HELD_OUT_OF_TEXT)) < 1:
            raise CorpusError(f"{len(rows)} usable sentences are too few to hold out any; give `dev` and `test`.")
        pairs = [pair.turned() for pair in next(iter(draw_subset(lambda: [rows], size * len(names)).chunks()))]
        if translator:
            made = translator.translate([pair.source for pair in pairs])
            pairs = [pair._replace(target=text) for pair, text in zip(pairs, made, strict=True)]
        self.notes.append(
            f"With no real pairs for {' and '.join(names)}, the teacher's own translations are the references there, "
            "so those scores show only how closely the student follows it."
        )
        return {name: pairs[n :: len(names)] for n, name in enumerate(names)}

    @property
    def sets(self) -> dict[str, Iterable[Pair]]:
        """As the job that translates takes them."""
        sample: dict[str, Iterable[Pair]] = {REAL_SAMPLE: self.real.pairs()} if self.real else {}
        return sample | {each.name: each.pairs for each in self.avoided}

    def to_translate(self, real_sources: bool) -> Corpus:
        text = self.text or Corpus("the corpus's sources", *self._languages[::-1], ())
        sources = [Pair("", pair.source, pair.file, pair.line) for pair in self.real_pairs if real_sources]
        return replace(text, parts=(*text.parts, Part((), sources.__iter__)))

    def dataset(self, taught: Corpus, copying: float) -> tuple[DirectionData, dict[str, int]]:
        """The student's data, and how many pairs it has of each kind."""
        count = sum(1 for _ in taught.pairs())
        sample = list(islice(taught.pairs(), 0, None, count // _MOST_PAIRS_TO_VARY + 1))
        # Once it is varied, a held-out sentence would no longer be recognised.
        if not (sample := list(self._not_held_out(sample))):
            raise CorpusError(f"{taught.name} has no pairs that are not held out; give the student more to learn from.")
        examples = copying_examples(sample, round(copying * count), self._languages, self.recipe.seed)
        made_up = [Pair(*pair, "copying examples", line) for line, pair in enumerate(examples, 1)]
        taught = replace(taught, parts=(*taught.parts, Part((), made_up.__iter__)))
        main, synthetic = (self.real, taught) if self.real else (taught, None)
        data = DirectionData(main, self.dev, self.tests[0], synthetic=synthetic, avoid=self.avoided, is_taught=True)
        return data, {"real": len(self.real_pairs), "teacher": count, "copying": len(made_up)}

    def words(self, taught: Corpus) -> str:
        """By the first translation of each sentence."""
        firsts = (next(same) for _, same in groupby(self._not_held_out(taught.pairs()), lambda pair: pair.source))
        return met_words(pair[:2] for pair in chain(self.real_pairs, firsts))

    def _not_held_out(self, given: Iterable[Pair]) -> Iterator[Pair]:
        guards = [Overlap(name, pairs, self._languages, close=close) for name, pairs, close in self.avoided]
        for pairs in chunked(given):
            held = overlap_verdicts(guards, pairs)
            yield from (pair for i, pair in enumerate(pairs) if i not in held)

    def _corpus(self, name: str, pairs: list[Pair]) -> Corpus:
        return Corpus(name, *self._languages, (Part((), pairs.__iter__),))
