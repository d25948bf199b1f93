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
# A solution is a good start for a λ down to this share of its own. A concave penalty has several minima, and
# short steps keep to the one that the path is on.
RUNG, CONCAVE_RUNG = 0.6, 0.9


def largest_lambda(problem: Problem, gradient: Floats) -> float:
    """The smallest λ that leaves the model empty, given its gradient; 0 if every λ does."""
    starts, _, _, table = problem.blocks
    slopes = np.where(table[SIGN], -table[SIGN] * gradient[starts[:-1]], problem.lengths(gradient))
    movable = (table[LASSO] > 0) & (slopes > 1e-11 * problem.smooth.level * table[SPREAD])
    return float((slopes[movable] / table[LASSO, movable]).max(initial=0))


def automatic(top: float, wide: bool) -> Floats:
    if not top:
        return np.array([np.inf])
    return top * (WIDE_END if wide else TALL_END) ** (np.arange(AUTOMATIC_POINTS) / (AUTOMATIC_POINTS - 1))


def continued(inner: float, edge: float) -> Floats:
    """More values beyond a grid's edge, at its spacing."""
    return edge * (edge / inner) ** np.arange(1, EXTENSION_POINTS + 1)


def ladder(top: float, lambdas: Floats, concave: bool) -> tuple[Floats, Ints]:
    """Falling λ with wide gaps below `top` filled in, and where the given ones are among them."""
    lambdas, rung = np.minimum(lambdas, ENDLESS), CONCAVE_RUNG if concave else RUNG
    above = np.minimum(np.concatenate([[top], lambdas[:-1]]), top)
    below = np.maximum(lambdas, SMALLEST_SHARE * top)
    (gaps,) = (below < rung * above).nonzero()
    if not len(gaps):
        return lambdas, np.arange(len(lambdas))
    counts = np.ceil(np.log(below[gaps] / above[gaps]) / np.log(rung)).astype(int)
    rungs = [
        np.geomspace(above[gap], below[gap], count + 1)[1:-1] for gap, count in zip(gaps, counts, strict=True)
    ]
    filled = np.unique(np.concatenate([lambdas, *rungs]))
    return filled[::-1], len(filled) - 1 - np.searchsorted(filled, lambdas)
