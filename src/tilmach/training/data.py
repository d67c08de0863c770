"""Training data: read, cleaned, split and tokenised once, then taken from the cache."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xxhash

from tilmach.base.progress import log, warn_of
from tilmach.base.wording import count_of, some_of
from tilmach.corpus.corpus import Corpus, Pair
from tilmach.corpus.ledger import by_real_reason
from tilmach.tokenizer.direction import Direction
from tilmach.training.data_building import Cleaned, build_data
from tilmach.training.data_settings import Avoided, DataSettings
from tilmach.training.token_cache import TokenStore, cache_entry
from tilmach.translation.alphabet import normalised_pairs

_UNKNOWN_SHOWN = 20
_LIBRARIES = ("py3langid", "regex", "sentencepiece", "tokenizers")


@dataclass(frozen=True)
class PreparedData:
    sources: TokenStore
    targets: TokenStore
    dev: list[Pair]
    test: list[Pair]
    close: bool
    """Whether near-duplicates of the dev and test pairs were kept out of training too."""
    fingerprint: str
    """Identifies the tokens, the dev and test texts and the settings, wherever the files are."""
    report: dict[str, Any]
    """`read` = `kept` + `unused` + the sums of `dropped` and `held_out`; also `unknown_characters` and `warnings`."""
    dropped_file: Path
    hash_files: list[tuple[str, Path]]
    """For each side, its language's code and the hashes of its training sentences."""


def prepare_data(
    train: Corpus,
    dev: Corpus | None,
    test: Corpus | None,
    direction: Direction,
    settings: DataSettings,
    *,
    backwards: bool = False,
    avoid: Sequence[Avoided] = (),
    synthetic: bool = False,
    cleaned: Cleaned | None = None,
) -> PreparedData:
    """Clean and tokenise `train`, holding out whichever of `dev` and `test` is None.

    With `backwards`, the result runs from the corpus's target to its source. Pairs that share a sentence
    with `avoid` are not trained on. Nothing is held out of a `synthetic` corpus. `cleaned` spares the
    cleaning, if that was done already with these corpora and settings.
    """
    settings = settings.model_copy(update={"max_tokens": min(settings.max_tokens, direction.max_tokens)})

    def build(folder: Path) -> None:
        given = {} if synthetic else {"dev": dev, "test": test}
        build_data(folder, train, given, direction, settings, backwards, avoid, cleaned)

    # Names are in the key because the reports cite files by name.
    corpora = [c and (c.fingerprint, c.name, c.source.tag, c.target.tag) for c in (train, dev, test)]
    key = repr(
        (corpora, direction.fingerprint, settings.model_dump(), backwards, avoid, synthetic, _code_fingerprint())
    )
    with cache_entry(xxhash.xxh3_128_hexdigest(key.encode()), build) as folder:
        saved = json.loads((folder / "data.json").read_text(encoding="utf-8"))
        return PreparedData(
            TokenStore.open(folder / "source"),
            TokenStore.open(folder / "target"),
            normalised_pairs(direction, map(Pair._make, saved.get("dev", []))),
            normalised_pairs(direction, map(Pair._make, saved.get("test", []))),
            saved["close"],
            saved["fingerprint"],
            saved["report"],
            folder / "dropped.jsonl",
            [(direction.source.code, folder / "source.hashes"), (direction.target.code, folder / "target.hashes")],
        )


@cache
def _code_fingerprint() -> str:
    digest = xxhash.xxh3_64(repr(list(map(version, _LIBRARIES))).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):  # Much of the package has a say in the tokens.
        digest.update(path.read_bytes())
    return digest.hexdigest()


def log_account(data: PreparedData, name: str) -> None:
    report = data.report
    sets = [count_of(report["kept"], "training pair")]
    sets += [
        count_of(len(pairs), f"{name} pair") + (" held out" if name in report["held_out"] else "")
        for name, pairs in (("dev", data.dev), ("test", data.test))
        if pairs
    ]
    sets += [f"{report['unused']:,} left out of the subset"] if report["unused"] else []
    log.info("%s: read %s; %s.", name, count_of(report["read"], "row"), ", ".join(sets))
    if dropped := by_real_reason(report["dropped"], report["skipped"]):
        log.info("Dropped: %s.", ", ".join(f"{reason} {count:,}" for reason, count in dropped.items()))
    warn_of(report["warnings"])
    for side, counts in report["unknown_characters"].items():
        if counts:
            shown = some_of((f"{character!r} {count:,}" for character, count in counts.items()), _UNKNOWN_SHOWN)
            log.warning("The tokenizer cannot represent these %s characters: %s.", side, shown)
