"""What a search is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from tilmach.errors import InputError

Precision = Literal["auto", "float32", "bfloat16", "float16", "int8"]
MAX_BEAM = 64


@dataclass(frozen=True)
class SearchSettings:
    beam: int = 4
    """Hypotheses kept per sentence; 1 is greedy."""
    n_best: int = 1
    """Hypotheses returned per sentence: the best of the beam, or independent samples."""
    length_penalty: float = 1.0
    """A hypothesis scores its log-probability divided by its length to this power."""
    no_repeat_ngram: int = 0
    """Forbid repeating any run of this many tokens; 0 allows all."""
    sample: bool = False
    temperature: float = 1.0
    top_k: int = 0
    """Sample among this many likeliest tokens; 0 means all."""
    top_p: float = 1.0
    """Sample among the likeliest tokens that hold this much probability."""

    def __post_init__(self) -> None:
        rules = {
            f"--beam must be between 1 and {MAX_BEAM}": 1 <= self.beam <= MAX_BEAM,
            f"--n-best must be between 1 and {MAX_BEAM}": 1 <= self.n_best <= MAX_BEAM,
            "--n-best cannot exceed --beam, so raise the beam": self.sample or self.n_best <= self.beam,
            "--temperature must be above 0": self.temperature > 0,
            "--top-k cannot be negative": self.top_k >= 0,
            "--top-p must be above 0 and at most 1": 0 < self.top_p <= 1,
            "--temperature, --top-k and --top-p need --sample": self.sample
            or (self.temperature, self.top_k, self.top_p) == (1, 0, 1),
        }
        for rule, holds in rules.items():
            if not holds:
                raise InputError(f"{rule}.")


class Request(NamedTuple):
    source: Sequence[int]
    """The whole encoder input, with its tags and end token."""
    max_tokens: int
    """The most tokens to generate after the decoder's prefix, the end token included."""
    min_tokens: int = 0
    """The end token is forbidden until this many tokens are out."""
    seed: int = 0
    """Samples depend on this alone, never on the other sentences in the batch."""


class Hypothesis(NamedTuple):
    tokens: list[int]
    """Without the decoder's prefix and the end token."""
    score: float
    """Log-probability, with the length penalty applied."""
    hit_limit: bool


class Searcher(Protocol):
    """A model made ready to decode in one direction."""

    def search(self, requests: Sequence[Request], settings: SearchSettings) -> list[list[Hypothesis]]:
        """Return each request's hypotheses, best first. Give it thousands at once: it batches them itself."""

    def score(self, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> list[float]:
        """Return the mean log-probability per token of each whole decoder sequence, given its source."""
