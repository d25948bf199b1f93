"""This models how the size of residuals changes with a few columns. Its logarithm is linear in them.

It is a gamma regression of the sizes, in which a wild one counts as merely large. Most often the spread is
even, and one pass over the columns shows that.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.solvers.linalg.r_factor import dense
from regspec.solvers.robust.linear_problem import typical_size

MOST_SPREAD_COLUMNS = 6
ROWS_PER_COLUMN = 10
# A column is not worth a fit unless a standard deviation of it changes the spread by this share.
LEAST_EFFECT = 0.04
# A residual counts as at most so many times the median size.
LARGEST_RATIO = 4.0
# No row's spread is more than e to this power from the typical one, either way.
LARGEST_LOG = 2.0
# The fit only weighs rows, so a few steps of Fisher's scoring are near enough.
SCORING_STEPS = 5


class SpreadModel(NamedTuple):
    """The spread of a row is relative to that at the columns' means."""

    columns: Ints
    centre: Floats
    slopes: Floats

    def logs(self, x: Matrix) -> Floats:
        """Return the log spread of some rows, which `x` has by all the columns."""
        return self.logs_at(dense(x[:, self.columns]))

    def logs_at(self, values: Floats) -> Floats:
        """Return the same from the values of its own columns, which are along the last axis."""
        return ((values - self.centre) @ self.slopes).clip(-LARGEST_LOG, LARGEST_LOG)


EVEN = SpreadModel(np.arange(0), np.zeros(0), np.zeros(0))


def spread_model(
    residuals: Floats, x: Matrix, counts: Floats, price: float, candidates: Bools | bool = True
) -> SpreadModel:
    """Take columns one at a time, while a score test's χ² passes the price plus 2 log p.

    `x` is rows by columns, and `counts` says how many observations each row stands for.
    """
    sizes = np.abs(residuals)
    if not (x.shape[1] and (counts @ (sizes > 0)) >= ROWS_PER_COLUMN):
        return EVEN
    n = counts.sum()
    squares = np.einsum("i,ij,ij->j", counts, x, x) if isinstance(x, np.ndarray) else counts @ x**2
    variations = squares - (counts @ x) ** 2 / n
    variations = np.where(candidates & (variations > 1e-10 * squares), variations, np.inf)
    model = EVEN
    while len(model.columns) < min(MOST_SPREAD_COLUMNS, n // ROWS_PER_COLUMN):
        scores = _excesses(sizes / np.exp(model.logs(x)), counts)
        statistics = ((counts * scores) @ x) ** 2 / variations
        statistics[model.columns] = 0
        by_chance = (price + 2 * np.log(x.shape[1])) * (counts @ scores**2) / n
        if not statistics.max() > max(by_chance, n * LEAST_EFFECT**2):
            break
        model = refitted_spread(np.append(model.columns, statistics.argmax()), sizes, x, counts)
    return model


def refitted_spread(columns: Ints, residuals: Floats, x: Matrix, weights: Floats) -> SpreadModel:
    """Return the model of these columns."""
    if not len(columns):
        return EVEN
    values = dense(x[:, columns])
    model = SpreadModel(columns, weights @ values / weights.sum(), np.zeros(len(columns)))
    weighted = (values - model.centre).T * weights
    solver = np.linalg.pinv(weighted @ (values - model.centre), hermitian=True) @ weighted
    for _ in range(SCORING_STEPS):
        excesses = _excesses(np.abs(residuals) / np.exp(model.logs_at(values)), weights)
        model = model._replace(slopes=model.slopes + solver @ excesses)
    return model


def _excesses(sizes: Floats, weights: Floats) -> Floats:
    """Return each size over their mean, less 1, with the wild ones pulled in."""
    if not weights @ (sizes > 0):
        return np.zeros_like(sizes)
    winsorised = np.minimum(sizes, LARGEST_RATIO * typical_size(sizes, weights))
    return winsorised / np.average(winsorised, weights=weights) - 1
