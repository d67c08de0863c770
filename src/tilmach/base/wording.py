"""Lists and counts inside sentences."""

from collections.abc import Iterable, Sequence


def some_of(names: Iterable[str], most: int = 10) -> str:
    """Such as `a, b and 3 more`."""
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if len(every) > most else "")


def all_of(names: Sequence[str], last: str = "and") -> str:
    """Such as `a, b and c`."""
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if names[1:] else names[0]
