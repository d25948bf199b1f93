"""The Karush–Kuhn–Tucker conditions of the penalised objective, and its change over a step.

For a concave penalty they are those of the lasso that touches it at the point (Zou and Li, 2008).
"""

import numpy as np

from regspec.solvers.kernels.lean import bookkeeping, inlined, subroutine
from regspec.solvers.kernels.working_set import (
    BASE,
    BASE_GRADIENT,
    GRADIENT,
    POINT,
    SECANTS,
    SIZE,
    SUBGRADIENT,
    UNIT,
    WorkingSet,
    norm,
)

# The rounding error of a gradient, relative to the sizes of the terms that it sums.
ROUNDING = 2e-15
# Two values that differ by less than this share have too few digits left to be subtracted.
CLOSE = 1e-7
# Nearly dependent columns have little curvature beyond λ's, so damping is at most this share of λ.
MOST_DAMPING = 1e-4
# It fades with every so many iterations at one λ, or such columns would crawl towards separation.
DAMPED_ROUNDS = 50


@inlined
def _threshold(whole: float, concavity: float, plateau: float, length: float) -> float:
    """The reweighted lasso's threshold, where `whole` is that at 0."""
    falling = whole * (1 + plateau) - concavity * length
    return whole if falling > whole else falling if falling > 0 else 0.0


@inlined
def _integral(whole: float, concavity: float, plateau: float, length: float) -> float:
    """The threshold's integral from 0, for a concavity above 0."""
    left = _threshold(whole, concavity, plateau, length)
    return left * length + (whole - left) * (whole * (plateau + 0.5) - 0.5 * left) / concavity


@bookkeeping
def check_kkt(work: WorkingSet, lambda_: float, tolerance: float) -> tuple[float, float, float]:
    """Find the least subgradient.

    Returns the largest excess among non-zero blocks, that among the others, and the rounding level.
    """
    tally, vectors = work.tally[0], work.vectors
    point, gradient, spread = vectors[POINT], vectors[GRADIENT], vectors[SIZE]
    unit, subgradient = vectors[UNIT], vectors[SUBGRADIENT]
    extent = within = without = 0.0
    for j in range(tally.count):
        extent += abs(point[j]) * spread[j]
    fading = 1 / (1 + (tally.rounds // DAMPED_ROUNDS) ** 4)
    # A column far off centre also has the intercept's rounding, which is allowed for once steps stop helping.
    noise = ROUNDING * (work.level + work.gain * extent) * min(1 + work.tilt, 1 / fading)
    for at in range(tally.blocks):
        block = work.blocks[at]
        start, stop = block.start, block.stop
        length = block.length = norm(point, start, stop)
        threshold = block.threshold = _threshold(lambda_ * block.lasso, block.concavity, work.plateau, length)
        block.curved = threshold > 0 and block.concavity * length >= lambda_ * block.lasso * work.plateau
        block.stiffness = lambda_ * block.ridge + fading * min(
            block.damping, MOST_DAMPING * lambda_ * block.gauge
        )
        if length > 0:
            for j in range(start, stop):
                unit[j] = point[j] / length
                subgradient[j] = gradient[j] + lambda_ * block.ridge * point[j] + threshold * unit[j]
            violation = norm(subgradient, start, stop)
        else:
            slope = -block.sign * gradient[start] if block.sign else norm(gradient, start, stop)
            violation = block.violation = slope - threshold
            if violation <= 0:
                block.excess = subgradient[start] = 0.0
                continue
            for j in range(start, stop):
                unit[j] = -gradient[j] / slope
                subgradient[j] = -violation * unit[j]
        allowed = tolerance * min(lambda_ * block.gauge, work.level * spread[start])
        excess = violation / max(allowed, noise * spread[start])
        # Written so that a NaN is never taken for convergence.
        excess = block.excess = excess if excess < np.inf else np.inf
        if length > 0:
            within = max(within, excess)
        else:
            without = max(without, excess)
    return within, without, noise


@subroutine
def measure_step(work: WorkingSet, lambda_: float, value: float) -> tuple[float, float]:
    """The objective's rise from the base to the point, and their distance in units of spread.

    The step and its secant are left in the next place of their ring. `value` is the loss at the point.
    """
    tally, vectors, plateau = work.tally[0], work.vectors, work.plateau
    point, gradient, spread = vectors[POINT], vectors[GRADIENT], vectors[SIZE]
    base, base_gradient = vectors[BASE], vectors[BASE_GRADIENT]
    place = SECANTS + 2 * tally.secants % (len(vectors) - SECANTS)
    step, response = vectors[place], vectors[place + 1]
    trapezoid = distance = 0.0
    for j in range(tally.count):
        step[j], response[j] = point[j] - base[j], gradient[j] - base_gradient[j]
        trapezoid += 0.5 * (gradient[j] + base_gradient[j]) * step[j]
        distance += abs(step[j]) * spread[j]
    # The loss is itself a difference, of sums that are about level²/gain in size.
    rise = value - tally.value
    rise = trapezoid if abs(rise) <= CLOSE * (abs(tally.value) + 1e-4 * work.level**2 / work.gain) else rise
    for at in range(tally.blocks):
        block = work.blocks[at]
        before, after = norm(base, block.start, block.stop), block.length
        if before + after == 0:
            continue
        whole, concavity, ridge = lambda_ * block.lasso, block.concavity, lambda_ * block.ridge
        then, now = _threshold(whole, concavity, plateau, before), block.threshold
        if before > 0 and after > 0:
            old, new = then / before, now / after
        else:
            old = new = (now - then) / (after - before)
        squares = 0.0
        for j in range(block.start, block.stop):
            squares += step[j] * (point[j] + base[j])
            response[j] += block.stiffness * step[j] + (new * point[j] - old * base[j])
        rise += 0.5 * ridge * squares
        if then != now and abs(after - before) > CLOSE * after:
            rise += _integral(whole, concavity, plateau, after) - _integral(whole, concavity, plateau, before)
        else:
            rise += 0.5 * (then + now) * squares / (before + after)
    return rise, distance
