"""Sums over risk sets in linear time, and from them Cox's (1972) partial likelihood with Efron's (1977) ties.

A term is one factor of the likelihood: one event under Efron's rule, and one event time under Breslow's. Its
denominator has the rows that outlast its time, and the share `kept` of those whose event is then.
`risk_sets.py` packs the arrays. A row's bucket is twice its last event time, plus 1 if the event is its own.
A row that lingers is also in the denominators after its last time, with a weight. None does with late entry.
"""

from typing import Any

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.loss import BACK
from regspec.families.series import exp, log
from regspec.runtime.compiling import inlined, kernel, subroutine

HEADER = 6
# The lowest log risk, below the highest. The reciprocal of any denominator then stays finite.
LOWEST = -600.0


@inlined
def _unpacked(floats: Floats, ints: Ints) -> tuple[Any, Ints, Any, Floats, Floats]:
    """By row, its bucket and its first time; by term, its time and `kept`; by time, 0 if a stratum opens."""
    rows, terms = ints[0], ints[2]
    bucket, time = ints[HEADER:].view(np.uint64), ints[HEADER + rows :].view(np.uint64)
    kept = floats[2 * rows + terms :]
    return bucket, ints[HEADER + rows + terms :], time, kept, kept[terms:]


@inlined
def _lingering(floats: Floats, ints: Ints) -> tuple[Any, Ints, Floats, Floats]:
    """Return the rows that linger, where each of their classes starts, and the factors of their weights by
    row and by class and time."""
    rows = ints[0]
    terms = ints[2]
    lingering = ints[HEADER + 2 * rows + terms :]
    row_factors = floats[2 * rows + 2 * terms + ints[1] :]
    return lingering.view(np.uint64), lingering[ints[4] :], row_factors, row_factors[ints[4] :]


@inlined
def _gather_lingering(floats: Floats, ints: Ints, values: Floats, room: Floats) -> None:
    """Add to each time's sum, at room[2t], the values of the rows that linger from earlier times."""
    times = ints[1]
    bucket, _first, _time, _kept, goes_on = _unpacked(floats, ints)
    lingering, starts, row_factors, time_factors = _lingering(floats, ints)
    ended = room[2 * times :]
    for own in range(ints[5]):
        for t in range(times):
            ended[t] = 0.0
        for at in range(starts[own], starts[own + 1]):
            row = lingering[at]
            ended[bucket[row] >> np.uint64(1)] += values[row] * row_factors[at]
        earlier = 0.0
        for t in range(times):
            earlier *= goes_on[t]
            room[2 * t] += earlier * time_factors[own * times + t]
            earlier += ended[t]


@inlined
def _scatter_lingering(floats: Floats, ints: Ints, out: Floats, room: Floats) -> None:
    """Add to each row that lingers the later times' values, which are at room[2 × times + t]."""
    times = ints[1]
    bucket, _first, _time, _kept, goes_on = _unpacked(floats, ints)
    lingering, starts, row_factors, time_factors = _lingering(floats, ints)
    values = room[2 * times :]
    sums = room[3 * times :]
    for own in range(ints[5]):
        later = 0.0
        for t in range(times - 1, -1, -1):
            sums[t] = later
            later = (later + values[t] * time_factors[own * times + t]) * goes_on[t]
        for at in range(starts[own], starts[own + 1]):
            row = lingering[at]
            out[row] += sums[bucket[row] >> np.uint64(1)] * row_factors[at]


@inlined
def _leaves(first: int, bucket: Any, times: int) -> tuple[int, int]:
    """Return the segment tree's leaves, from and before, for the times that a row outlasts."""
    last = bucket >> 1
    own_event = bucket & 1
    return times + first, times + last + 1 - own_event


@subroutine
def gather(floats: Floats, ints: Ints, values: Floats, out: Floats, room: Floats) -> None:
    """Find, for each term, the sum of `values` over its denominator.

    `room` has four entries for each time.
    """
    rows, times, terms, delayed = ints[0], ints[1], ints[2], ints[3]
    bucket, first, time, kept, goes_on = _unpacked(floats, ints)
    for at in range((2 + 2 * delayed) * times):
        room[at] = 0.0
    for i in range(rows):
        room[bucket[i]] += values[i]
    if delayed:
        # Taking late entrants off again would cancel digits, so each row's span is added to a segment tree.
        tree = room[2 * times :]
        for i in range(rows):
            low, high = _leaves(first[i], np.int64(bucket[i]), times)
            while low < high:
                tree[low] += values[i] * (low & 1)
                tree[high - 1] += values[i] * (high & 1)
                low, high = (low + 1) >> 1, high >> 1
        for node in range(2, 2 * times):
            tree[node] += tree[node >> 1]
        for t in range(times):
            room[2 * t] = tree[times + t]
    else:
        later = 0.0
        for t in range(times - 1, -1, -1):
            room[2 * t] = later = later + room[2 * t]
            later = (later + room[2 * t + 1]) * goes_on[t]
        if ints[4]:
            _gather_lingering(floats, ints, values, room)
    events = room[1:]
    for s in range(terms):
        out[s] = room[time[s]] + kept[s] * events[time[s]]


@subroutine
def scatter(floats: Floats, ints: Ints, values: Floats, out: Floats, room: Floats) -> None:
    """The transpose: for each row, the sum of `values` over the terms that have it in their denominator."""
    rows, times, terms, delayed = ints[0], ints[1], ints[2], ints[3]
    bucket, first, time, kept, goes_on = _unpacked(floats, ints)
    for at in range(2 * times):
        room[at] = 0.0
    events = room[1:]
    for s in range(terms):
        room[time[s]] += values[s]
        events[time[s]] += kept[s] * values[s]
    if delayed:
        tree = room[2 * times :]
        for t in range(times):
            tree[times + t] = room[2 * t]
            room[2 * t] = 0.0
        for node in range(times - 1, 0, -1):
            tree[node] = tree[2 * node] + tree[2 * node + 1]
        for i in range(rows):
            low, high = _leaves(first[i], np.int64(bucket[i]), times)
            out[i] = room[bucket[i]]
            while low < high:
                out[i] += (tree[low] if low & 1 else 0.0) + (tree[high - 1] if high & 1 else 0.0)
                low, high = (low + 1) >> 1, high >> 1
    else:
        if ints[4]:
            for t in range(times):
                room[2 * times + t] = room[2 * t]
        earlier = 0.0
        for t in range(times):
            earlier *= goes_on[t]
            room[2 * t + 1] += earlier
            room[2 * t] = earlier = earlier + room[2 * t]
        for i in range(rows):
            out[i] = room[bucket[i]]
        if ints[4]:
            _scatter_lingering(floats, ints, out, room)


@inlined
def _parts(state: Floats, rows: int, terms: int) -> tuple[Floats, Floats, Floats, Floats]:
    """After the curvature: each row's risk, each term's weight over its denominator, and room to work."""
    return state[rows:], state[2 * rows :], state[2 * rows + terms :], state[3 * rows + terms :]


@subroutine
def partial_likelihood(
    floats: Floats, ints: Ints, eta: Floats, residual: Floats, state: Floats, _: int
) -> float:
    rows, terms = ints[0], ints[2]
    weights = floats
    events = floats[rows:]
    term_weights = floats[2 * rows :]
    risk, hazard, _spare, room = _parts(state, rows, terms)
    top = -np.inf  # the largest η, which is taken off so that exp cannot overflow
    total = 0.0
    for i in range(rows):
        top = max(top, eta[i] if weights[i] > 0 else top)
    for i in range(rows):
        risk[i] = weights[i] * exp(min(max(eta[i] - top, LOWEST), 0.0))
        total -= events[i] * (eta[i] - top)
    gather(floats, ints, risk, hazard, room)
    for s in range(terms):
        total += term_weights[s] * log(hazard[s])
        hazard[s] = term_weights[s] / hazard[s]
    if len(residual):
        scatter(floats, ints, hazard, state, room)
        for i in range(rows):
            state[i] *= risk[i]
            residual[i] = events[i] - state[i]
    return total


@subroutine
def couple_risks(floats: Floats, ints: Ints, x: Floats, out: Floats, state: Floats, equation: int) -> float:
    """Each term's mean of x over its risk set, times the root of its weight."""
    rows, terms = ints[0], ints[2]
    risk, hazard, weighted, room = _parts(state, rows, terms)
    per_root = floats[len(floats) - terms :]
    if equation == BACK:
        for s in range(terms):
            x[s] *= hazard[s] * per_root[s]
        scatter(floats, ints, x, weighted, room)
        for i in range(rows):
            out[i] -= risk[i] * weighted[i]
        return 0.0
    for i in range(rows):
        weighted[i] = risk[i] * x[i]
    gather(floats, ints, weighted, out, room)
    for s in range(terms):
        out[s] *= hazard[s] * per_root[s]
    return 0.0


@kernel
def scatter_each(floats: Floats, ints: Ints, values: Floats, out: Floats, room: Floats) -> None:
    for at in range(len(values)):
        scatter(floats, ints, values[at], out[at], room)
