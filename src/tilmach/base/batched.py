"""Items put into lists, by their number or by a key."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
Key = TypeVar("Key")


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """`itertools.batched`, which Python 3.11 lacks."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def grouped(keyed: Iterable[tuple[Key, T]]) -> dict[Key, list[T]]:
    """Both the keys and each one's items stay in their order."""
    groups: dict[Key, list[T]] = {}
    for key, item in keyed:
        groups.setdefault(key, []).append(item)
    return groups
