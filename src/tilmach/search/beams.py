"""The bookkeeping of beam search, for sentences that come and go independently. Greedy search is a beam of one.

A sentence occupies a slot, and each of its beams a line: `slot * beam + n`. The rules are those of
transformers' `generate` with `early_stopping=True`.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]


class Beams(NamedTuple):
    # By slot.
    alive: Ints
    step: Ints
    """The position of the token that is fed next."""
    earliest_end: Ints
    last_step: Ints
    finished: Ints
    owned: Ints
    """(slots, most cells): the cache cells to free when the sentence ends."""
    owned_count: Ints
    # By line.
    scores: Floats
    history: Ints
    """(lines, longest + 1): tokens, from the decoder's prefix on."""
    ancestry: Ints
    """(lines, longest): the cache cells of an adapter's prefix, then of each of those tokens."""
    final_scores: Floats
    final_history: Ints
    final_length: Ints
    # The free cache cells, as a stack, so that few cells are ever touched.
    free: Ints
    free_count: Ints


class Rows(NamedTuple):
    """One decoding step's input: a row for each live beam."""

    tokens: Ints
    positions: Ints
    lengths: Ints
    lines: Ints
    slots: Ints
    cells: Ints
    source_lengths: Ints


class Rules(NamedTuple):
    beam: int
    forced: int
    """How many tokens the decoder starts from."""
    prefix_cells: int
    end: int
    length_penalty: float
    no_repeat_ngram: int
    margin: float
    """Beams this far behind the best, in log-probability, are dropped."""


def make_beams(slots: int, beam: int, longest: int, cells: int) -> Beams:
    def ints(*shape: int) -> Ints:
        return np.zeros(shape, np.int64)

    lines = slots * beam
    return Beams(
        alive=ints(slots),
        step=ints(slots),
        earliest_end=ints(slots),
        last_step=ints(slots),
        finished=ints(slots),
        owned=ints(slots, (beam + 1) * longest),
        owned_count=ints(slots),
        scores=np.zeros(lines, np.float32),
        history=ints(lines, longest + 1),
        ancestry=ints(lines, longest),
        final_scores=np.zeros(lines, np.float32),
        final_history=ints(lines, longest + 1),
        final_length=ints(lines),
        free=np.arange(cells - 1, -1, -1),
        free_count=np.array([cells]),
    )


@njit(cache=True)
def take_cells(beams: Beams, slot: int, count: int) -> Ints:
    for _ in range(count):
        beams.free_count[0] -= 1
        beams.owned[slot, beams.owned_count[slot]] = beams.free[beams.free_count[0]]
        beams.owned_count[slot] += 1
    return beams.owned[slot, beams.owned_count[slot] - count : beams.owned_count[slot]]


@njit(cache=True)
def fill_rows(beams: Beams, rules: Rules, source_lengths: Ints, rows: Rows) -> int:
    """List the live beams in `rows`, give each a cell for this step, and return their number."""
    row = 0
    for slot in range(len(beams.alive)):
        step = beams.step[slot]
        for n, cell in enumerate(take_cells(beams, slot, beams.alive[slot])):
            line = slot * rules.beam + n
            beams.ancestry[line, rules.prefix_cells + step] = rows.cells[row] = cell
            rows.tokens[row], rows.positions[row] = beams.history[line, step], step
            rows.lengths[row] = rules.prefix_cells + step + 1
            rows.lines[row], rows.slots[row], rows.source_lengths[row] = line, slot, source_lengths[slot]
            row += 1
    return row


@njit(cache=True)
def _copy(source: Ints, target: Ints, count: int) -> None:
    # Numba takes seconds to compile a slice assignment.
    for i in range(count):
        target[i] = source[i]


@njit(cache=True)
def _repeats(history: Ints, length: int, token: int, size: int) -> bool:
    """Whether `token` would complete a run of `size` tokens that the first `length` already hold."""
    for last in range(size - 1, length):
        same = history[last] == token
        for back in range(1, size):
            same = same and history[last - back] == history[length - back]
        if same:
            return True
    return False


@njit(cache=True)
def _finish(beams: Beams, rules: Rules, slot: int, parent: int, token: int, score: float) -> None:
    """Keep the hypothesis if it is among the sentence's best `beam`."""
    first, step = slot * rules.beam, beams.step[slot]
    score /= (step + 1.0) ** rules.length_penalty
    line = first + beams.finished[slot]
    if beams.finished[slot] < rules.beam:
        beams.finished[slot] += 1
    else:
        line = first
        for other in range(first, first + rules.beam):
            line = other if beams.final_scores[other] < beams.final_scores[line] else line
        if score <= beams.final_scores[line]:
            return
    _copy(beams.history[parent], beams.final_history[line], step + 1)
    beams.final_history[line, step + 1] = token
    beams.final_scores[line], beams.final_length[line] = score, step + 2


@njit(cache=True)
def _extend(beams: Beams, rules: Rules, slot: int, scores: Floats, tokens: Ints, scratch: Ints) -> None:
    """Choose the sentence's next beams from its rows' candidates, which are in descending order."""
    first, step, parents = slot * rules.beam, beams.step[slot], beams.alive[slot]
    taken, before = np.zeros(parents, np.int64), np.empty(parents, np.float32)
    for n in range(parents):
        before[n] = beams.scores[first + n]
        _copy(beams.history[first + n], scratch[0, n], step + 1)
        _copy(beams.ancestry[first + n], scratch[1, n], rules.prefix_cells + step + 1)
    floor = -np.inf
    for line in range(first, first + beams.finished[slot]):
        floor = max(floor, beams.final_scores[line] * (step + 1.0) ** rules.length_penalty - rules.margin / 2)

    children, ranked = 0, 0
    next_lines = np.empty((rules.beam, 2), np.int64)
    while children < rules.beam:
        parent, score = -1, floor
        for n in range(parents):
            if taken[n] < scores.shape[1] and before[n] + scores[n, taken[n]] > score:
                parent, score = n, before[n] + scores[n, taken[n]]
        if parent < 0:
            break
        token = tokens[parent, taken[parent]]
        taken[parent] += 1
        if token == rules.end and step < beams.earliest_end[slot]:
            continue
        if rules.no_repeat_ngram and _repeats(scratch[0, parent], step + 1, token, rules.no_repeat_ngram):
            continue
        floor = max(floor, score - rules.margin)
        if token != rules.end and step < beams.last_step[slot]:
            next_lines[children, 0], next_lines[children, 1] = parent, token
            beams.scores[first + children] = score
            children += 1
        elif ranked < rules.beam:
            _finish(beams, rules, slot, first + parent, token, score)
        ranked += 1

    if children == 0 and beams.finished[slot] == 0:
        _finish(beams, rules, slot, first, rules.end, before[0])  # Every candidate was forbidden.
    for n in range(children):
        _copy(scratch[0, next_lines[n, 0]], beams.history[first + n], step + 1)
        _copy(scratch[1, next_lines[n, 0]], beams.ancestry[first + n], rules.prefix_cells + step + 1)
        beams.history[first + n, step + 1] = next_lines[n, 1]
    beams.alive[slot] = 0 if beams.finished[slot] == rules.beam else children


@njit(cache=True)
def advance(beams: Beams, rules: Rules, scores: Floats, tokens: Ints) -> Ints:
    """Take one step, given each row's candidates and log-probabilities. Return the slots that ended."""
    scratch = np.empty((2, rules.beam, beams.history.shape[1]), np.int64)
    ended, count, row = np.empty(len(beams.alive), np.int64), 0, 0
    for slot in range(len(beams.alive)):
        rows = beams.alive[slot]
        if rows == 0:
            continue
        if beams.step[slot] + 1 >= rules.forced:
            _extend(beams, rules, slot, scores[row : row + rows], tokens[row : row + rows], scratch)
        row += rows
        beams.step[slot] += 1
        if beams.alive[slot] == 0:
            _copy(beams.owned[slot], beams.free[beams.free_count[0] :], beams.owned_count[slot])
            beams.free_count[0] += beams.owned_count[slot]
            beams.owned_count[slot] = 0
            ended[count] = slot
            count += 1
    return ended[:count]
