"""Checking that a corpus comes back from the tokenizer as it went in, NFC and spacing aside."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from tilmach.base.batched import batched
from tilmach.base.progress import log
from tilmach.tokenizer.extension import RoundTrip
from tilmach.tokenizer.subwords import Subwords
from tilmach.tokenizer.tokenizer import Tokenizer
from tilmach.training.samples import Samples

_BATCH = 4096


def check_round_trip(tokenizer: Tokenizer, samples: Samples, kind: str = "training") -> RoundTrip:
    """Encode and decode both sides of each pair, and warn if any changes."""
    changed = [
        found
        for *_, pairs in samples
        for side, (subwords, _) in enumerate((tokenizer.source, tokenizer.target))
        for found in _changed(subwords, _with_changed_words(subwords, [pair[side] for pair in pairs]))
    ]
    lost = Counter(character for text, back in changed for character in Counter(text) - Counter(back))
    result = RoundTrip(
        sentences=2 * sum(len(pairs) for *_, pairs in samples),
        changed=len(changed),
        lost="".join(character for character, _ in lost.most_common() if character != " "),
    )
    if changed:
        log.warning("%s For example, %r becomes %r.", result.note(kind), *min(changed, key=lambda pair: len(pair[0])))
    return result


def _with_changed_words(subwords: Subwords, texts: Sequence[str]) -> list[str]:
    """Tokenizers treat each word by itself, and most words come many times."""
    words = list(set(chain.from_iterable(text.split(" ") for text in texts)))
    changed = {word for word, back in _round_trips(subwords, words) if word and word != back}
    return [text for text in texts if changed and not changed.isdisjoint(text.split(" "))]


def _changed(subwords: Subwords, texts: Sequence[str]) -> Iterator[tuple[str, str]]:
    for text, back in _round_trips(subwords, texts):
        if _plain(text) != _plain(back):
            yield _plain(text), _plain(back)


def _round_trips(subwords: Subwords, texts: Sequence[str]) -> Iterator[tuple[str, str]]:
    for batch in batched(texts, _BATCH):
        yield from zip(batch, subwords.decode(subwords.encode(batch)), strict=True)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
