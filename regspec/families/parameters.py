"""The chain rule takes a loss's derivatives over the linear predictor to those over the coefficients.

`x` is columns by rows, with no column of ones. The parameters are `intercepts` of them and then each
predictor's slopes in turn, which is the order of `Coefficients`.
"""

from itertools import combinations, combinations_with_replacement

import numpy as np

from regspec.arrays import Floats
from regspec.families.loss import EVERY_EQUATION, Derivatives, Loss

# With more classes than this, their pairs are too many to take one at a time.
MOST_PAIRED = 12


def _sets(x: Floats, intercepts: int, predictors: int) -> list[tuple[int, Floats]]:
    """List the parameters, in runs that enter one equation."""
    equations = range(predictors) if predictors > 1 else [EVERY_EQUATION]
    return [(k, np.ones((1, x.shape[1]))) for k in range(intercepts)] + [(k, x) for k in equations]


def _of_equation(values: Floats, equation: int) -> Floats:
    values = np.atleast_2d(values)
    return values.sum(axis=0) if equation == EVERY_EQUATION else values[equation]


def score(at: Derivatives, x: Floats, intercepts: int, predictors: int) -> Floats:
    """Return the loss's negative gradient."""
    return np.concatenate([z @ _of_equation(at.residual, k) for k, z in _sets(x, intercepts, predictors)])


def row_scores(loss: Loss, at: Derivatives, x: Floats, intercepts: int, predictors: int) -> Floats:
    """Return each row's share of the score, as parameters by rows, which is what a sandwich sums."""
    shares = np.vstack([z * _of_equation(at.residual, k) for k, z in _sets(x, intercepts, predictors)])
    return shares - loss.borrowed_scores(at, x)


def information(loss: Loss, at: Derivatives, x: Floats, intercepts: int, predictors: int) -> Floats:
    """Return the loss's Hessian."""
    if 1 < predictors <= MOST_PAIRED and (factors := loss.pair_factors(at)) is not None:
        return _information_by_pairs(factors, x, intercepts)
    sets = _sets(x, intercepts, predictors)
    coupled = np.vstack([loss.coupled(at, z, k) for k, z in sets])
    matrix = -(coupled @ coupled.T)
    ends = np.cumsum([len(z) for _, z in sets])
    runs = [(k, z, slice(end - len(z), end)) for (k, z), end in zip(sets, ends, strict=True)]
    for (k, z, rows), (other, u, columns) in combinations_with_replacement(runs, 2):
        if rows == columns:
            rooted = z * np.sqrt(_of_equation(at.curvature, k))
            matrix[rows, rows] += rooted @ rooted.T
        elif other in (k, EVERY_EQUATION):
            matrix[rows, columns] += (z * _of_equation(at.curvature, k)) @ u.T
            matrix[columns, rows] = matrix[rows, columns].T
    return matrix


def _information_by_pairs(factors: Floats, x: Floats, intercepts: int) -> Floats:
    """Return the Hessian from `Loss.pair_factors`. Each pair's block is symmetric, which halves the work."""
    classes = len(factors)
    places = intercepts + np.arange(classes * len(x)).reshape(classes, len(x))
    if intercepts:
        x = np.vstack([np.ones(x.shape[1]), x])
        places = np.column_stack([np.arange(classes), places])
    roots = np.sqrt(factors)
    blocks = np.zeros((classes, len(x), classes, len(x)))
    for one, other in combinations(range(classes), 2):
        rooted = x * (roots[one] * roots[other])
        block = rooted @ rooted.T
        blocks[one, :, other] = blocks[other, :, one] = -block
        blocks[one, :, one] += block
        blocks[other, :, other] += block
    order = np.argsort(places, axis=None)
    return blocks.reshape(places.size, places.size)[np.ix_(order, order)]
