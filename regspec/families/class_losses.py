"""These loops compute the multinomial and proportional-odds losses. `floats` has y and then the weights.

Each row's Hessian is a diagonal less one outer product, so U has a column for each row. The loops multiply by
a comparison such as `y[i] == k`, which is the class's indicator in the formula.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.links import logit_log_losses, logit_slopes
from regspec.families.loss import BACK, EVERY_EQUATION
from regspec.families.series import exp, expm1, log
from regspec.runtime.compiling import subroutine

# Stands for the log odds beyond the first and the last threshold.
FAR = 1e6


@subroutine
def softmax(floats: Floats, ints: Ints, eta: Floats, residual: Floats, state: Floats) -> float:
    """With probabilities p, a row's Hessian is w (diag(p) − pp′)."""
    classes = ints[0]
    size = len(eta) // classes
    y = floats
    weights = floats[size:]
    top = state[len(eta) :]  # each row's largest η, which is taken off so that exp cannot overflow
    sums = state[len(eta) + size :]
    for i in range(size):
        top[i] = eta[i]
        sums[i] = 0.0
    for k in range(1, classes):
        link = eta[k * size :]
        for i in range(size):
            top[i] = max(top[i], link[i])
    total = 0.0
    for k in range(classes):
        link = eta[k * size :]
        odds = state[k * size :]
        for i in range(size):
            gap = link[i] - top[i]
            odds[i] = share = exp(gap)
            sums[i] += share
            total -= weights[i] * gap * (y[i] == k)
    for i in range(size):
        total += weights[i] * log(sums[i])
        sums[i] = weights[i] / sums[i]
    for k in range(classes if len(residual) else 0):
        curvature = state[k * size :]
        own = residual[k * size :]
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
            weighted = state[k * size :]
            own = out[k * size :]
            for i in range(size):
                own[i] -= x[i] * weighted[i] * per_root[i]
        return 0.0
    weighted = floats[size:] if equation == EVERY_EQUATION else state[equation * size :]
    for i in range(size):
        out[i] = x[i] * weighted[i] * per_root[i]
    return 0.0


@subroutine
def cumulative(floats: Floats, ints: Ints, eta: Floats, residual: Floats, state: Floats) -> float:
    """A row's class has the probability σ(a) σ(−b) (1 − exp(b − a)), with a and b the η below and above it.

    The last factor adds h(1, −1)(1, −1)′ to the Hessian, which is 2h on the diagonal less h(1, 1)(1, 1)′.
    """
    equations = ints[0]
    size = len(eta) // equations
    y = floats
    weights = floats[size:]
    room = state[len(eta) :]
    roots = room  # each row's √h
    lower = room[size:]  # a at first, and then its residual
    upper = room[2 * size :]  # likewise for b
    curvature_lower = room[3 * size :]
    curvature_upper = room[4 * size :]
    for i in range(size):
        lower[i] = FAR
        upper[i] = -FAR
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
        a = lower[i]
        weight = weights[i]
        barrier = roots[i]
        total += weight * logit_log_losses(a)[0]
        up, _down, logistic_curvature, _same = logit_slopes(a)
        lower[i] = weight * (up + barrier)
        curvature_lower[i] = weight * (logistic_curvature + 2 * barrier * (1 + barrier))
    for i in range(size):
        b = upper[i]
        weight = weights[i]
        barrier = roots[i]
        total += weight * logit_log_losses(b)[1]
        _up, down, logistic_curvature, _same = logit_slopes(b)
        upper[i] = -weight * (down + barrier)
        curvature_upper[i] = weight * (logistic_curvature + 2 * barrier * (1 + barrier))
        roots[i] = np.sqrt(weight * barrier * (1 + barrier))
    for k in range(equations if len(residual) else 0):
        curvature = state[k * size :]
        own = residual[k * size :]
        for i in range(size):
            own[i] = lower[i] * (y[i] == k + 1) + upper[i] * (y[i] == k)
            curvature[i] = curvature_lower[i] * (y[i] == k + 1) + curvature_upper[i] * (y[i] == k)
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
