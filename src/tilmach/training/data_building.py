"""Filling one entry of the token cache. Clean pairs wait on disk until the held-out sets are known."""

import json
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import xxhash
from numpy.typing import NDArray

from tilmach.base.errors import CorpusError, InputError
from tilmach.base.files import write_json
from tilmach.base.progress import progress_bar
from tilmach.base.wording import count_of
from tilmach.cleaning.semantic import semantic_filter
from tilmach.corpus.characters import code_points
from tilmach.corpus.chunks import map_in_order, rare_garbage_collection
from tilmach.corpus.cleaning import clean_chunks, read_held_out
from tilmach.corpus.corpus import Corpus, Pair
from tilmach.corpus.hashes import Hashes
from tilmach.corpus.ledger import TOO_MANY_TOKENS, Ledger, Verdict
from tilmach.corpus.overlap import Overlap, overlap_verdicts, text_signatures
from tilmach.corpus.recorded import RecordedVerdicts
from tilmach.corpus.settings import REPAIRS
from tilmach.corpus.splits import Splitter
from tilmach.corpus.spool import Spool
from tilmach.corpus.subsets import draw_subset
from tilmach.text.languages import Languages
from tilmach.tokenizer.direction import Direction
from tilmach.training.data_settings import Avoided, DataSettings
from tilmach.training.token_cache import TokenStore, TokenWriter
from tilmach.translation.pairs import encode_pairs

_SIDES = "source", "target"
# Stored runs hold the fingerprint, so a setting that is added to DataSettings must be left out of it, here.
_SEEN_IN_THE_TOKENS: dict[str, Any] = {"pairs": True, "drops_from": True, "stable_split": True, "cleaning": REPAIRS}


class Cleaned:
    """A corpus, cleaned and split, in temporary files. It serves to plan the vocabulary and then to be tokenised."""

    def __init__(
        self, train: Corpus, given: dict[str, Corpus | None], settings: DataSettings, folder: Path | None = None
    ) -> None:
        with ExitStack() as files, rare_garbage_collection():
            self._spool = Spool(files.enter_context(tempfile.TemporaryFile(dir=folder)))
            self._ledger = Ledger(files.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", dir=folder)))
            self._clean_and_split(train, given, settings)
            self.close = weakref.finalize(self, files.pop_all().close)
        self.rows_read = self._ledger.read

    def _clean_and_split(self, train: Corpus, given: dict[str, Corpus | None], settings: DataSettings) -> None:
        ledger, spool = self._ledger, self._spool
        recorded = _recorded_verdicts(train, settings.drops_from, synthetic=not given)
        sets, overlaps = read_held_out(given, ledger, settings.cleaning if settings.filters else None)
        if len(overlaps) == 2 and (shared := len(overlaps[0].matches(sets["test"]))):
            ledger.notes.append(
                f"{shared:,} of the {len(sets['test']):,} test pairs share a sentence with the dev set, which chooses "
                "the saved weights; if that is many, the test scores will be too high."
            )
        sizes = {name: size for name, size in settings.held_out if name in given and name not in sets}
        splitter = Splitter(sizes, (train.source, train.target), settings.stable_split)
        semantic = semantic_filter(settings.cleaning, ledger) if settings.filters and not recorded else None
        for pairs in clean_chunks(
            train,
            settings.cleaning,
            ledger,
            filters=settings.filters,
            held_out=overlaps,
            second_opinion=semantic,
            recorded=recorded,
        ):
            splitter.offer(pairs)
            spool.append(pairs)
        self.given_sets, self.split, self.total = sets, splitter.split(spool.chunks, train.name), splitter.offered

    def not_held_out(self) -> Iterator[list[Pair]]:
        start = 0
        for pairs in self._spool.chunks():
            yield [pair for position, pair in enumerate(pairs, start) if position not in self.split.positions]
            start += len(pairs)

    def training_pairs(self, subset: int | None) -> list[Pair]:
        """The clean pairs that are not held out, nor outside the subset."""
        with rare_garbage_collection():
            chunks = draw_subset(self.not_held_out, subset, self.split.guards).chunks()
            return [pair for pairs in chunks for pair in pairs]

    def ledger_in(self, side_file: TextIO) -> Ledger:
        """A copy of the account so far, to go on with."""
        own = self._ledger
        own.side_file.seek(0)
        shutil.copyfileobj(own.side_file, side_file)
        return replace(own, side_file=side_file, dropped=own.dropped.copy(), notes=own.notes + self.split.notes)


def _recorded_verdicts(corpus: Corpus, folder: str | None, synthetic: bool) -> RecordedVerdicts | None:
    """None also for a corpus that the folder has no record of, such as a later round's synthetic pairs."""
    if folder is None:
        return None
    if not Path(folder).is_dir():
        raise InputError(f"There is no folder {folder}; give drops_from the folder of a run or study.")
    tags, kind = [corpus.source.tag, corpus.target.tag], ".synthetic" if synthetic else ""
    paths = (Path(folder, f"dropped.{'-'.join(way)}{kind}.jsonl") for way in (tags, tags[::-1]))
    return next((RecordedVerdicts(path) for path in paths if path.is_file()), None)


def build_data(
    folder: Path,
    train: Corpus,
    given: dict[str, Corpus | None],
    direction: Direction,
    settings: DataSettings,
    backwards: bool,
    avoid: Sequence[Avoided],
    cleaned: Cleaned | None = None,
) -> None:
    """`given` names the sets to make, with None for one to hold out. A synthetic corpus has none."""
    with rare_garbage_collection(), ExitStack() as files:
        if cleaned is None:
            cleaned = Cleaned(train, given, settings, folder)
            files.callback(cleaned.close)
        ledger = cleaned.ledger_in(files.enter_context((folder / "dropped.jsonl").open("w", encoding="utf-8")))
        split, languages = cleaned.split, (train.source, train.target)
        guards = split.guards + [Overlap(name, pairs, languages, close=close) for name, pairs, close in avoid]
        # A real subset must be the one that the vocabulary came from, when the other corpora were not yet split.
        chunks, unused = draw_subset(
            cleaned.not_held_out, settings.pairs, split.guards if given else guards, by_target=not given
        )
        tokeniser = _Tokeniser(folder, direction, settings.max_tokens, guards, languages, backwards)
        tokeniser.write(chunks(), cleaned.total - unused, ledger)
    if not tokeniser.kept:
        raise CorpusError(
            f"No pair of {train.name} is left to train on ({ledger.reasons()}); "
            "add pairs, or, if they are too long, split them into sentences or raise max_tokens."
        )

    sets = cleaned.given_sets | split.sets
    if backwards:
        sets = {name: [pair.turned() for pair in pairs] for name, pairs in sets.items()}
    texts = {name: [pair[:2] for pair in sets[name]] for name in given}
    identity = (
        [writer.fingerprint for writer in tokeniser.writers],
        texts,
        direction.fingerprint,
        settings.model_dump(exclude=_SEEN_IN_THE_TOKENS),
    )
    report = ledger.report() | {
        "kept": tokeniser.kept,
        "unused": unused,
        "held_out": {name: len(pairs) for name, pairs in split.sets.items()},
        "unknown_characters": tokeniser.unknown_characters(),
        "added_characters": tokeniser.places,
    }
    fingerprint = xxhash.xxh3_64_hexdigest(json.dumps(identity).encode())
    write_json(folder / "data.json", {**sets, "close": split.close, "fingerprint": fingerprint, "report": report})


class _Encoded(NamedTuple):
    pairs: list[Pair]
    verdicts: dict[int, Verdict]
    tokens: list[TokenStore]
    character_counts: list[NDArray[np.intp]]
    hashes: list[Hashes]


class _Tokeniser:
    def __init__(
        self,
        folder: Path,
        direction: Direction,
        max_tokens: int,
        guards: list[Overlap],
        languages: Languages,
        backwards: bool,
    ) -> None:
        self._languages, self._backwards = languages, backwards
        self._hash_files = [folder / f"{side}.hashes" for side in _SIDES]
        self._direction, self._max_tokens, self._guards = direction, max_tokens, guards
        self._character_counts = np.zeros((2, 0x110000), np.int64)
        self.writers = [TokenWriter(folder / side) for side in _SIDES]
        self.kept = 0
        self.places: dict[str, str] = {}
        """Where each character that was added to the vocabulary first occurs."""
        self._added = sorted({c for alphabet in direction.alphabets for c in alphabet.learned + alphabet.rare})

    def write(self, chunks: Iterable[list[Pair]], total: int, ledger: Ledger) -> None:
        with progress_bar("Tokenising") as update:
            for pairs, verdicts, tokens, counts, hashes in map_in_order(self._encode, chunks):
                self.kept += len(ledger.keep(pairs, verdicts))
                for side, writer in enumerate(self.writers):
                    writer.append(tokens[side])
                    with self._hash_files[side].open("ab") as file:
                        hashes[side].tofile(file)
                    self._character_counts[side, : len(counts[side])] += counts[side]
                for c in (c for c in self._added if c not in self.places and self._character_counts[:, ord(c)].any()):
                    self.places[c] = next(f"{p.file}, line {p.line:,}" for p in pairs if c in p.source + p.target)
                update(self.kept / total, count_of(self.kept, "pair"))

    def unknown_characters(self) -> dict[str, dict[str, int]]:
        """By side, the characters that the vocabulary lacks with their counts, commonest first."""
        found = {}
        for side, counts in zip(_SIDES, self._character_counts, strict=True):
            used = " ".join(character for character in map(chr, np.flatnonzero(counts)) if not character.isspace())
            unknown = self._direction.unknown_characters(used, target=side == "target")
            found[side] = {c: int(counts[ord(c)]) for c in sorted(unknown, key=lambda c: (-counts[ord(c)], c))}
        return found

    def _encode(self, pairs: list[Pair]) -> _Encoded:
        texts = [pair.source for pair in pairs], [pair.target for pair in pairs]
        texts = (texts[1], texts[0]) if self._backwards else texts
        tokens = list(map(TokenStore.of, encode_pairs(self._direction, *texts)))
        longest = np.maximum(tokens[0].lengths, tokens[1].lengths)
        verdicts = {
            i: Verdict(TOO_MANY_TOKENS, f"{longest[i]:,}, with a limit of {self._max_tokens:,}")
            for i in np.flatnonzero(longest > self._max_tokens).tolist()
        }
        verdicts |= overlap_verdicts(self._guards, pairs)
        wanted = np.ones(len(pairs), np.bool_)
        wanted[list(verdicts)] = False
        counts = [np.bincount(code_points(side).units) for side in texts]
        sides = zip(texts, self._languages[:: -1 if self._backwards else 1], strict=True)
        hashes = [text_signatures(side, language, close=False).hashes[wanted] for side, language in sides]
        return _Encoded(pairs, verdicts, [side.select(wanted) for side in tokens], counts, hashes)
