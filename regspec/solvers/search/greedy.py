"""Forward and backward selection in their textbook case, as Cholesky factorisations with a rule for pivots.

When each term is one column, none needs another and none is close to aliased, every criterion takes the
move with the lowest residual sum of squares. Going forward, a column lowers it by (x′y)² / x′x, once the
earlier columns are taken out of both. Going back, it rises by β² / (X′X)⁻¹: the same form, in the inverse.
"""

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.runtime.jobs import checkpoint
from regspec.solvers.linalg.r_factor import MOST_INFLATION, gram, inverse, rounding_lengths, trusted_cholesky
from regspec.solvers.path import TIE, Path


def greedy_path(design: Design, largest: int, backward: bool) -> Path | None:
    """The candidates of up to `largest` columns, or None if this is not the textbook case."""
    layout, p = design.layout, design.p
    if not (design.family.quadratic and design.tall) or layout.margins or len(layout.terms) < p:
        return None
    cross, means = design.moments.products(layout.intercept), design.moments.mean * layout.intercept
    varying = cross.diagonal()[:-1] > rounding_lengths(design, np.arange(p), means[:-1]) ** 2
    kept, free = np.flatnonzero(varying & layout.kept), np.flatnonzero(varying & ~layout.kept)
    if len(kept) > largest or not (len(free) and cross[-1, -1]):
        return None
    # The columns that may be in, the kept ones first, and then the response.
    among, count = np.concatenate([kept, free, [p]]), min(len(kept) + len(free), largest)
    if len(kept) or len(free) < p:
        cross = cross[among].take(among, axis=1)
    found = _backward(cross, len(kept), count) if backward else _forward(cross, len(kept), count)
    return None if found is None else _path(design, means, len(kept), among[found[0]], found[1])


def _forward(cross: Floats, kept: int, count: int) -> tuple[Ints, Floats] | None:
    """The first so many columns to enter, and the R factor of those and the response."""
    with np.errstate(all="ignore"):
        order, rows, left = _pivots(cross, kept, 1.0, count)
    # Columns that stay out must not be close to aliased either, or the order could be wrong.
    if not (left * MOST_INFLATION >= cross.diagonal()).all():
        return None
    r = np.zeros((count + 1, count + 1))
    r[:-1], r[-1, -1] = np.triu(rows.take(np.append(order, -1), axis=1)), np.sqrt(left[-1])
    return order, r


def _backward(cross: Floats, kept: int, count: int) -> tuple[Ints, Floats] | None:
    """The same for the last to leave. The columns are reversed, so that of two that tie the later leaves."""
    if (r := trusted_cholesky(cross)) is None:
        return None
    root = np.ascontiguousarray(inverse(r[kept:-1, kept:-1])[::-1])
    swept = gram(np.vstack([root, r[kept:-1, -1]]))
    swept[-1, -1] = r[-1, -1] ** 2
    leaving = _pivots(swept, 0, -1.0, len(root))[0]
    order = np.append(np.arange(kept), len(r) - 2 - leaving[::-1])[:count]
    chosen = np.append(order, -1)
    return order, lapack.dpotrf(cross[chosen].take(chosen, axis=1).T, overwrite_a=True)[0]


def _pivots(matrix: Floats, kept: int, sign: float, count: int) -> tuple[Ints, Floats, Floats]:
    """After the kept columns, each pivot is the first with the greatest fall in deviance.

    That is sign · (its product with the last column)² / its diagonal. Returns the pivots, their rows of the
    factor, and what is left of the diagonal, which is infinite for a pivot.
    """
    order, rows = np.arange(count), np.empty((count, len(matrix)))
    vector, diagonal, deviance = matrix[-1].copy(), matrix.diagonal().copy(), float(matrix[-1, -1])
    falls, open_ = np.full(len(matrix), -np.inf), np.arange(len(matrix)) < len(matrix) - 1
    for step in range(count):
        np.divide(vector * vector, diagonal if sign > 0 else -diagonal, out=falls, where=open_)
        pivot = step if step < kept else int((falls >= falls[falls.argmax()] - TIE * deviance).argmax())
        row = np.subtract(matrix[pivot], rows[:step, pivot].copy() @ rows[:step], out=rows[step])
        row *= row[pivot] ** -0.5
        vector -= vector[pivot] / row[pivot] * row
        diagonal -= row * row
        deviance -= falls[pivot]
        order[step], diagonal[pivot], falls[pivot], open_[pivot] = pivot, np.inf, -np.inf, False
        checkpoint()
    return order, rows, diagonal


def _path(design: Design, means: Floats, kept: int, order: Ints, r: Floats) -> Path | None:
    """The kept columns, and then one more in each candidate."""
    root = inverse(r)
    if not (np.vecdot(root, root) * np.vecdot(r.T, r.T)).max() <= MOST_INFLATION:
        return None
    size, slopes = np.arange(kept, len(order) + 1), np.zeros((len(r), len(order)))
    np.cumsum(root[:-1, :-1].T * r[:-1, -1:], axis=0, out=slopes[1:])
    slopes, deviance = slopes[kept:], np.cumsum(r[::-1, -1] ** 2)[::-1][size]
    entered = np.where(design.layout.kept, -1, len(order))
    entered[order] = np.arange(len(order))
    coefficients = Coefficients(means[-1] - slopes @ means[order], order, slopes)
    return Path(coefficients, size, deviance, size.astype(float), entered < size[:, None])
