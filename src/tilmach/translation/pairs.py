"""Sentence pairs as the model sees them, so that training meets the same stand-ins as translating."""

from collections import defaultdict, deque
from collections.abc import Sequence

from tilmach.tokenizer.direction import Direction
from tilmach.translation.alphabet import plain_punctuation, unsafe_characters
from tilmach.translation.protection import Held, hold, protected_spans, with_stand_ins


def encode_pairs(
    direction: Direction, sources: Sequence[str], targets: Sequence[str]
) -> tuple[list[list[int]], list[list[int]]]:
    """Return the whole encoder input and the whole decoder sequence of each pair."""
    pairs = [protect_pair(direction, *pair) for pair in zip(sources, targets, strict=True)]
    return (
        direction.encode_sources([source for source, _ in pairs]),
        direction.encode_targets([target for _, target in pairs]),
    )


def protect_pair(direction: Direction, source: str, target: str) -> tuple[str, str]:
    """Return a pair as the model is trained on it."""
    source_unsafe = unsafe_characters(direction, source)
    target_unsafe = unsafe_characters(direction, target, target=True)
    # A name with a letter that only the target language has learned is hidden when translating, so here too.
    either = target_unsafe | {character for character in source_unsafe if character in direction.alphabet().rare}
    source, target = with_shared_stand_ins(source, target, source_unsafe, either)
    # Punctuation that has a token stays, however rare, so that the model learns the corpus's own.
    return (
        plain_punctuation(source, {c for c in source_unsafe if c not in direction.alphabet().rare}),
        plain_punctuation(target, {c for c in target_unsafe if c not in direction.alphabet(target=True).rare}),
    )


def with_shared_stand_ins(
    source: str, target: str, source_unsafe: set[str], target_unsafe: set[str]
) -> tuple[str, str]:
    """Give a stand-in to whatever needs one and is on both sides.

    One on a single side would teach the model to drop stand-ins, or to invent them.
    """
    if source_spans := protected_spans(source, source_unsafe):
        in_target: defaultdict[str, deque[Held]] = defaultdict(deque)
        for held in hold(target, protected_spans(target, target_unsafe)):
            in_target[held.text].append(held)
        twins = [(held, in_target[held.text].popleft()) for held in hold(source, source_spans) if in_target[held.text]]
        numbered = sorted((twin, number) for number, (_, twin) in enumerate(twins, 1))
        source = with_stand_ins(source, [held for held, _ in twins])
        target = with_stand_ins(target, [twin for twin, _ in numbered], [number for _, number in numbered])
    return source, target
