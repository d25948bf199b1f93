"""The multinomial and proportional-odds losses, as loops. `floats` begins with y and the weights.

Each row's Hessian is a diagonal less one outer product, so U has a column for each row.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.links import logit_slopes, logit_surprises
from regspec.families.loss import BACK, EVERY_EQUATION
from regspec.families.series import exp, expm1, log
from regspec.runtime.compiling import subroutine

# Stands for the log odds beyond the first and the last threshold.
FAR = 1e6


@subroutine
def softmax(floats: Floats, ints: Ints, eta: Floats, residual: Floats, state: Floats, _: int) -> float:
    """With probabilities p, a row's Hessian is w (diag(p) − pp′)."""
    classes = ints[0]
    size = len(eta) // classes
    y, weights, top, sums = floats, floats[size:], state[len(eta) :], state[len(eta) + size :]
    for i in range(size):
        top[i], sums[i] = eta[i], 0.0
    for k in range(1, classes):
        link = eta[k * size :]
        for i in range(size):
            top[i] = max(top[i], link[i])
    total = 0.0
    for k in range(classes):
        link, odds = eta[k * size :], state[k * size :]
        for i in range(size):
            gap = link[i] - top[i]
            odds[i] = share = exp(gap)
            sums[i] += share
            total -= weights[i] * gap * (y[i] == k)
    for i in range(size):
        total += weights[i] * log(sums[i])
        sums[i] = weights[i] / sums[i]
    for k in range(classes if len(residual) else 0):
        curvature, own = state[k * size :], residual[k * size :]
        for i in range(size):
            curvature[i] *= sums[i]
            own[i] = weights[i] * (y[i] == k) - curvature[i]
    return total


@subroutine
def couple_softmax(floats: Floats, ints: Ints, x: Floats, out: Floats, state: Floats, equation: int) -> float:
    size = len(x)
    per_root = floats[2 * size :]
    if equation == BACK:
        for k in range(ints[0]):
            weighted, own = state[k * size :], out[k * size :]
            for i in range(size):
                own[i] -= x[i] * weighted[i] * per_root[i]
        return 0.0
    weighted = floats[size:] if equation == EVERY_EQUATION else state[equation * size :]
    for i in range(size):
        out[i] = x[i] * weighted[i] * per_root[i]
    return 0.0


@subroutine
def cumulative(floats: Floats, ints: Ints, eta: Floats, residual: Floats, state: Floats, _: int) -> float:
    """A row's class has the probability σ(a) σ(−b) (1 − exp(b − a)), with a and b the η below and above it.

    The last factor adds h(1, −1)(1, −1)′ to the Hessian, which is 2h on the diagonal less h(1, 1)(1, 1)′.
    """
    equations = ints[0]
    size = len(eta) // equations
    y, weights, room = floats, floats[size:], state[len(eta) :]
    roots, lower, upper = room, room[size:], room[2 * size :]
    bend_lower, bend_upper = room[3 * size :], room[4 * size :]
    for i in range(size):
        lower[i], upper[i] = FAR, -FAR
    for k in range(equations):
        link = eta[k * size :]
        for i in range(size):
            lower[i] = link[i] if y[i] == k + 1 else lower[i]
            upper[i] = link[i] if y[i] == k else upper[i]
    total = crossed = 0.0
    for i in range(size):
        crossed += weights[i] * (lower[i] <= upper[i])
        gap = max(lower[i] - upper[i], 1e-100)
        roots[i] = barrier = 1 / expm1(gap)
        total += weights[i] * log(1 + barrier)
    for i in range(size):
        a, weight, barrier = lower[i], weights[i], roots[i]
        total += weight * logit_surprises(a)[0]
        up, _down, bend, _same = logit_slopes(a)
        lower[i], bend_lower[i] = weight * (up + barrier), weight * (bend + 2 * barrier * (1 + barrier))
    for i in range(size):
        b, weight, barrier = upper[i], weights[i], roots[i]
        total += weight * logit_surprises(b)[1]
        _up, down, bend, _same = logit_slopes(b)
        upper[i], bend_upper[i] = -weight * (down + barrier), weight * (bend + 2 * barrier * (1 + barrier))
        roots[i] = np.sqrt(weight * barrier * (1 + barrier))
    for k in range(equations if len(residual) else 0):
        curvature, own = state[k * size :], residual[k * size :]
        for i in range(size):
            own[i] = lower[i] * (y[i] == k + 1) + upper[i] * (y[i] == k)
            curvature[i] = bend_lower[i] * (y[i] == k + 1) + bend_upper[i] * (y[i] == k)
    return np.inf if crossed else total


@subroutine
def couple_cumulative(y: Floats, ints: Ints, x: Floats, out: Floats, state: Floats, equation: int) -> float:
    roots = state[ints[0] * len(x) :]
    if equation == BACK:
        for k in range(ints[0]):
            own = out[k * len(x) :]
            for i in range(len(x)):
                own[i] -= x[i] * roots[i] * ((y[i] == k) + (y[i] == k + 1))
        return 0.0
    for i in range(len(x)):
        touched = 2 if equation == EVERY_EQUATION else (y[i] == equation) + (y[i] == equation + 1)
        out[i] = x[i] * roots[i] * touched
    return 0.0
