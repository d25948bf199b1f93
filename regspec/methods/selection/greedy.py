"""Forward selection in its textbook case, where it is a Cholesky factorisation with a rule for pivots.

When each term is one column, none needs another and none is close to aliased, every criterion takes the
move with the lowest residual sum of squares. A step is then one product of a matrix and a vector.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.methods.path import TIE, Path
from regspec.methods.triangle import inverse, rounding_lengths, trusted_cholesky
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.families import GAUSSIAN
from regspec.runtime import checkpoint


def greedy_path(design: Design, largest: int) -> Path | None:
    """The forward path up to `largest` columns, or None if this is not the textbook case."""
    layout, p = design.layout, design.p
    if design.family is not GAUSSIAN or not design.tall or layout.margins or len(layout.terms) < p:
        return None
    cross, means = design.moments.products(layout.intercept), design.moments.mean * layout.intercept
    varying = cross.diagonal()[:-1] > rounding_lengths(design, np.arange(p), means[:-1]) ** 2
    kept, steps = np.flatnonzero(layout.kept & varying), min(largest, int(varying.sum()))
    if len(kept) > steps or not cross[-1, -1] or trusted_cholesky(cross) is None:
        return None
    order, rows = _pivoted(cross, np.where(varying, cross.diagonal()[:-1], np.inf), kept, steps)
    size = np.arange(len(kept), steps + 1)
    slopes = np.zeros((steps + 1, steps))
    np.cumsum(inverse(np.triu(rows.take(order, axis=1))).T * rows[:, -1:], axis=0, out=slopes[1:])
    slopes = slopes[len(kept) :]
    deviance = cross[-1, -1] - np.append(0, np.cumsum(rows[:, -1] ** 2))[size]
    entered = np.where(layout.kept, -1, steps)
    entered[order] = np.arange(steps)
    coefficients = Coefficients(means[-1] - slopes @ means[order], order, slopes)
    return Path(coefficients, size, deviance, size.astype(float), entered < size[:, None])


def _pivoted(cross: Floats, left: Floats, kept: Ints, steps: int) -> tuple[Ints, Floats]:
    """The order of entry, and the factor's rows. `left` is infinite for a column that cannot enter."""
    order, rows = np.empty(steps, int), np.empty((steps, len(cross)))
    with_response, deviance = cross[-1, :-1].copy(), float(cross[-1, -1])
    closed = np.where(left < np.inf, 0.0, np.inf)
    for step in range(steps):
        gains = with_response * with_response / left - closed
        best = gains[gains.argmax()]
        column = kept[step] if step < len(kept) else (gains >= best - TIE * deviance).argmax()
        row = np.subtract(cross[column], rows[:step, column].copy() @ rows[:step], out=rows[step])
        row *= row[column] ** -0.5
        order[step], left[column], closed[column] = column, np.inf, np.inf
        left -= row[:-1] ** 2
        with_response -= row[-1] * row[:-1]
        deviance -= row[-1] ** 2
        checkpoint()
    return order, rows
