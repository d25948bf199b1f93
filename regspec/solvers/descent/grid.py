"""The values of λ that a path visits."""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.solvers.descent.problem import Problem
from regspec.solvers.descent.solver import ENDLESS
from regspec.solvers.kernels.working_set import LASSO, SIGN, SPREAD

AUTOMATIC_POINTS = 100
# Where the automatic grid ends, as a share of where it starts: with n ≥ p, and with n < p.
TALL_END, WIDE_END = 1e-4, 1e-2
EXTENSION_POINTS = 25
# Below this share of the largest λ, rounding hides the optimality conditions.
SMALLEST_SHARE = 1e-10
# A solution is a good start for a λ down to this share of its own.
RUNG = 0.6
# No rung is put within this factor of a λ that is wanted.
MARGIN = 1.02


def largest_lambda(problem: Problem, gradient: Floats) -> float:
    """The smallest λ that leaves the model empty, given its gradient; 0 if every λ does."""
    starts, _, _, table = problem.blocks
    slopes = np.where(table[SIGN], -table[SIGN] * gradient[starts[:-1]], problem.lengths(gradient))
    movable = (table[LASSO] > 0) & (slopes > 1e-11 * problem.smooth.level * table[SPREAD])
    return float((slopes[movable] / table[LASSO, movable]).max(initial=0))


def automatic_step(wide: bool) -> float:
    return (WIDE_END if wide else TALL_END) ** (1 / (AUTOMATIC_POINTS - 1))


def automatic(top: float, wide: bool) -> Floats:
    return top * automatic_step(wide) ** np.arange(AUTOMATIC_POINTS) if top else np.array([np.inf])


def continued(inner: float, edge: float) -> Floats:
    """More values beyond a grid's edge, at its spacing."""
    return edge * (edge / inner) ** np.arange(1, EXTENSION_POINTS + 1)


def ladder(top: float, start: float, lambdas: Floats, rung: float) -> tuple[Floats, Ints]:
    """The λ, with wide gaps below `start` filled by `top` × powers of `rung`; and their places there."""
    lambdas = np.minimum(lambdas, ENDLESS)
    above = np.minimum(np.concatenate([[start], lambdas[:-1]]), top)
    below = np.maximum(lambdas, SMALLEST_SHARE * top) * MARGIN
    if not (wide := below < rung * above).any():
        return lambdas, np.arange(len(lambdas))
    rungs = top * rung ** np.arange(1, np.log(below[-1] / top) / np.log(rung))
    gaps = np.searchsorted(-below, -rungs).clip(max=len(below) - 1)
    filled = np.union1d(lambdas, rungs[wide[gaps] & (rungs * MARGIN < above[gaps])])
    return filled[::-1], len(filled) - 1 - np.searchsorted(filled, lambdas)
