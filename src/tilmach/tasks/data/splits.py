"""Making the splits that a data set lacks."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from tilmach.base.batched import grouped
from tilmach.base.errors import CorpusError
from tilmach.tasks.data.labels import classes_of
from tilmach.tasks.examples import Example, Kind

HELD_OUT_SHARE = 0.1


def group_of(kind: Kind, example: Example) -> Hashable:
    """What must not be on both sides: the user's group, a context, or a text that occurs twice."""
    return example.group or tuple("".join(text.casefold().split()) for text in example.texts[kind == "qa" :])


def divide(kind: Kind, examples: Sequence[Example], held_out: Sequence[str], seed: int) -> dict[str, list[Example]]:
    """Give a tenth to each of `held_out` and the rest to train, class by class and in the examples' own order."""
    groups = grouped((group_of(kind, example), index) for index, example in enumerate(examples))
    if len(groups) <= len(held_out):
        raise CorpusError(
            f"There are only {len(groups)} different {'contexts' if kind == 'qa' else 'labelled examples'} to make "
            f"train and {' and '.join(held_out)} from; give more, or a file for each split."
        )
    # A sentence or group with several classes goes by its rarest, which is the one that a split could miss.
    classes = [classes_of(kind, example) for example in examples]
    counts = Counter(name for names in classes for name in names)
    strata: defaultdict[str, list[list[int]]] = defaultdict(list)
    for members in groups.values():
        names = {name for index in members for name in classes[index]}
        strata[min(names, key=lambda name: (counts[name], name), default="")].append(members)

    shares = {"train": 1 - HELD_OUT_SHARE * len(held_out), **dict.fromkeys(held_out, HELD_OUT_SHARE)}
    owed = dict.fromkeys(shares, 0.0)
    dealt: dict[str, list[list[int]]] = {split: [] for split in shares}
    shuffler = random.Random(seed)
    for name in sorted(strata):
        shuffler.shuffle(strata[name])
        for rank, members in enumerate(strata[name]):
            owed = {split: owed[split] + share * len(members) for split, share in shares.items()}
            split = max(owed, key=owed.__getitem__) if rank else "train"  # no class may be missing from train
            owed[split] -= len(members)
            dealt[split].append(members)
    for split in held_out:
        dealt[split] = dealt[split] or [max(dealt.values(), key=len).pop()]
    return {split: [examples[i] for i in sorted(i for members in dealt[split] for i in members)] for split in dealt}
