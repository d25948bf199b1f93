"""Sums over risk sets, in linear time, give Cox's (1972) partial likelihood with Efron's (1977) ties.

A term is one factor of the likelihood: one event under Efron's rule, and one event time under Breslow's. Its
denominator has the rows that outlast its time, and the share `kept` of those whose event is then.
`risk_sets.py` packs the arrays. A row's bucket is twice its last event time, plus 1 if the event is its own.
A row that lingers is also in the denominators after its last time, with a weight. None does with late entry,
whose sums are those of `spans.py`.
"""

from typing import Any

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.loss import BACK
from regspec.families.series import exp, log
from regspec.runtime.compiler.intrinsics import as_unsigned
from regspec.runtime.compiling import inlined, kernel, subroutine

HEADER = 6
# The lowest log risk, below the highest. The reciprocal of any denominator then stays finite.
LOWEST = -600.0


@inlined
def _unpacked(floats: Floats, ints: Ints) -> tuple[Any, Any, Floats, Floats]:
    """Return each row's bucket, each term's time and `kept`, and each time's flag that a stratum goes on."""
    rows = ints[0]
    terms = ints[2]
    bucket = as_unsigned(ints[HEADER:])
    time = as_unsigned(ints[HEADER + rows :])
    kept = floats[2 * rows + terms :]
    return bucket, time, kept, kept[terms:]


@inlined
def _lingering(floats: Floats, ints: Ints) -> tuple[Any, Ints, Floats, Floats]:
    """Return the rows that linger, where each of their classes starts, and the factors of their weights by
    row and by class and time."""
    rows = ints[0]
    terms = ints[2]
    lingering = ints[HEADER + rows + terms :]
    row_factors = floats[2 * rows + 2 * terms + ints[1] :]
    return as_unsigned(lingering), lingering[ints[4] :], row_factors, row_factors[ints[4] :]


@inlined
def _gather_lingering(floats: Floats, ints: Ints, values: Floats, room: Floats) -> None:
    """Add to each time's sum, at room[2t], the values of the rows that linger from earlier times."""
    times = ints[1]
    bucket, _time, _kept, goes_on = _unpacked(floats, ints)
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
    bucket, _time, _kept, goes_on = _unpacked(floats, ints)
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
def _spans(ints: Ints) -> tuple[Any, Any, Any, Ints]:
    """Return the fields of `Spans`, which come last."""
    rows = ints[0]
    slots = ints[3]
    spans = ints[len(ints) - 2 * (rows + slots) :]
    places = as_unsigned(spans)
    return places, places[rows:], places[2 * rows :], spans[2 * rows + slots :]


@inlined
def _gather_spans(ints: Ints, values: Floats, room: Floats) -> None:
    """Put at room[2t] the sum of the values of the rows that have entered by time t, and outlast it."""
    times = ints[1]
    first_slots, last_slots, slot_times, continues = _spans(ints)
    slots = room[2 * times :]
    for t in range(times):
        room[2 * t] = 0.0
    for slot in range(ints[3]):
        slots[slot] = 0.0
    for i in range(ints[0]):
        slots[first_slots[i]] += values[i]
        slots[last_slots[i]] += values[i]
    running = 0.0
    for slot in range(ints[3]):
        running = running * continues[slot] + slots[slot]
        room[np.uint64(2) * slot_times[slot]] += running


@inlined
def _scatter_spans(ints: Ints, bucket: Any, out: Floats, room: Floats) -> None:
    """Give each row the sum of room[2t] over the times that it outlasts, and room[2t + 1] at its event."""
    times = ints[1]
    first_slots, last_slots, slot_times, continues = _spans(ints)
    slots = room[2 * times :]
    running = 0.0
    for slot in range(ints[3] - 1, -1, -1):
        slots[slot] = running + room[np.uint64(2) * slot_times[slot]]
        running = slots[slot] * continues[slot]
    for t in range(times):
        room[2 * t] = 0.0
    for i in range(ints[0]):
        out[i] = room[bucket[i]] + slots[first_slots[i]] + slots[last_slots[i]]


@subroutine
def gather(floats: Floats, ints: Ints, values: Floats, out: Floats, room: Floats) -> None:
    """Find, for each term, the sum of `values` over its denominator.

    `room` has four entries for each time, and one for each slot of `Spans`.
    """
    rows = ints[0]
    times = ints[1]
    terms = ints[2]
    slots = ints[3]
    bucket, time, kept, goes_on = _unpacked(floats, ints)
    for at in range(2 * times):
        room[at] = 0.0
    for i in range(rows):
        room[bucket[i]] += values[i]
    if slots:
        _gather_spans(ints, values, room)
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
    """Find, for each row, the sum of `values` over the terms that have it in their denominator."""
    rows = ints[0]
    times = ints[1]
    terms = ints[2]
    slots = ints[3]
    bucket, time, kept, goes_on = _unpacked(floats, ints)
    for at in range(2 * times):
        room[at] = 0.0
    events = room[1:]
    for s in range(terms):
        room[time[s]] += values[s]
        events[time[s]] += kept[s] * values[s]
    if slots:
        _scatter_spans(ints, bucket, out, room)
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
    """Return what follows the curvature: the rows' risks, the terms' hazards, and two areas to work in."""
    return state[rows:], state[2 * rows :], state[2 * rows + terms :], state[3 * rows + terms :]


@subroutine
def partial_likelihood(floats: Floats, ints: Ints, eta: Floats, residual: Floats, state: Floats) -> float:
    rows = ints[0]
    terms = ints[2]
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
    """Find each term's mean of x over its risk set, times the root of its weight."""
    rows = ints[0]
    terms = ints[2]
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
