"""What every format offers: its examples, what was wrong with it, and a way to write translations back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from tilmach.tasks.data.notes import Problem
from tilmach.tasks.examples import Example

LABELLED_BY = "labelled_by"
"""The column, key or comment that marks labels as a model's."""


class DataFile(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.examples: list[Example] = []
        """In the file's order. Each one's `extra` is its place among the `size` records."""
        self.size = 0
        """Rows, questions or sentences, with those that gave no example."""
        self.has_ids = False
        """Whether the ids are the file's own, and not just places."""
        self.splits: dict[int, str] = {}
        """By place, where the file itself says which split a record is in."""
        self.problems: list[Problem] = []
        self.notes: list[str] = []

    @abstractmethod
    def write(self, examples: Sequence[Example], output: Path, labelled_by: str = "") -> None:
        """Write the file again, atomically, with changed copies of some of its examples in place of them all."""

    def written_files(self, output: Path) -> list[Path]:
        return [output]

    def read_files(self) -> list[Path]:
        return self.written_files(self.path)

    def report(self, line: int, name: str, reason: str) -> None:
        self.problems.append(Problem(str(self.path), line, name, reason))
