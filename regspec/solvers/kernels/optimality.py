"""The penalty λ Σ (lasso ‖b‖ + ridge ‖b‖²/2) over blocks of coefficients, and its optimality conditions.

A block of one coefficient gives the elastic net (Zou and Hastie, 2005), and wider ones the group lasso
(Yuan and Lin, 2006).
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import inlined
from regspec.solvers.kernels.lean import subroutine

# The rounding error of a gradient, relative to the sizes of the terms that it sums.
ROUNDING = 2e-15


class Penalty(NamedTuple):
    """By block. A block with a lasso weight of 0 has one coefficient."""

    starts: Ints
    lasso: Floats
    ridge: Floats
    gauge: Floats  # violations are measured in units of λ × gauge
    spread: Floats  # the size of the block's columns
    level: float  # the size of the residuals, so that a gradient is at most level × spread
    gain: float  # how far residuals move for a unit change in the linear predictor


class Bearing(NamedTuple):
    """Where the objective falls from a point."""

    unit: Floats  # each block's direction: its coefficients' or, if those are 0, its gradient's
    force: Floats  # the negative of the least subgradient
    length: Floats  # by block: ‖b‖
    excess: Floats  # by block: the violation, as a multiple of what is allowed


@inlined
def inner(first: Floats, second: Floats, start: int, stop: int) -> float:
    total = first[start] * second[start]
    # Most blocks have one coefficient, and a `for` loop would spend longer preparing to vectorise.
    while stop > start + 1:
        stop -= 1
        total += first[stop] * second[stop]
    return total


@inlined
def norm(vector: Floats, start: int, stop: int) -> float:
    return abs(vector[start]) if stop == start + 1 else np.sqrt(inner(vector, vector, start, stop))


@subroutine
def take_bearing(
    penalty: Penalty, strength: float, tolerance: float, point: Floats, pull: Floats, bearing: Bearing
) -> tuple[float, float, float]:
    """Returns the largest excess among non-zero blocks, that among the others, and the rounding level."""
    starts, lasso, ridge, gauge, spread, level, gain = penalty
    unit, force, length, excess = bearing
    extent = 0.0
    for block in range(len(lasso)):
        length[block] = norm(point, starts[block], starts[block + 1])
        extent += length[block] * spread[block]
    noise = ROUNDING * (level + gain * extent)
    within = without = 0.0
    for block in range(len(lasso)):
        start, stop = starts[block], starts[block + 1]
        threshold = strength * lasso[block]
        if length[block] > 0:
            for j in range(start, stop):
                unit[j] = point[j] / length[block]
                force[j] = pull[j] - strength * ridge[block] * point[j] - threshold * unit[j]
            violation = norm(force, start, stop)
        else:
            size = norm(pull, start, stop)
            violation = size - threshold
            if violation <= 0:
                excess[block] = 0.0
                continue
            for j in range(start, stop):
                unit[j] = pull[j] / size
                force[j] = violation * unit[j]
        allowed = tolerance * min(strength * gauge[block], level * spread[block])
        excess[block] = violation / max(allowed, noise * spread[block])
        # Written so that a NaN is never taken for convergence.
        worst = excess[block] if excess[block] < np.inf else np.inf
        if length[block] > 0:
            within = max(within, worst)
        else:
            without = max(without, worst)
    return within, without, noise


@subroutine
def penalty_change(penalty: Penalty, before: Floats, after: Floats) -> tuple[float, float]:
    """The rise at λ = 1, exact however close the points are, and the distance in units of spread."""
    starts, lasso, ridge, _, spread, _, _ = penalty
    change = distance = 0.0
    for block in range(len(lasso)):
        start, stop = starts[block], starts[block + 1]
        lengths = norm(before, start, stop) + norm(after, start, stop)
        if lengths > 0:
            squares = 0.0
            for j in range(start, stop):
                squares += (after[j] - before[j]) * (after[j] + before[j])
                distance += abs(after[j] - before[j]) * spread[block]
            change += squares * (lasso[block] / lengths + 0.5 * ridge[block])
    return change, distance
