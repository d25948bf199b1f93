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
from regspec.solvers.linalg.r_factor import gram, inverse, rounding_lengths, trusted_cholesky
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
    if (r := trusted_cholesky(_among(cross, kept, free))) is None:
        return None
    r, steps = r[len(kept) :, len(kept) :], min(len(free), largest - len(kept))
    entries = _backward_order(r)[:steps] if backward else _forward_order(r, steps)
    return _path(design, cross, means, kept, free[entries])


def _among(cross: Floats, kept: Ints, free: Ints) -> Floats:
    chosen = np.concatenate([kept, free, [-1]])
    return cross[chosen].take(chosen, axis=1)


def _forward_order(r: Floats, steps: int) -> Ints:
    cross = gram(r.T)
    return _pivots(cross[:-1, :-1], cross[-1, :-1], float(cross[-1, -1]), 1.0, steps)


def _backward_order(r: Floats) -> Ints:
    """The last to leave comes first. The columns are reversed, so that of two that tie the later leaves."""
    root = np.ascontiguousarray(inverse(r[:-1, :-1])[::-1])
    leaving = _pivots(gram(root), root @ r[:-1, -1], float(r[-1, -1] ** 2), -1.0, len(root))
    return len(root) - 1 - leaving[::-1]


def _pivots(matrix: Floats, vector: Floats, deviance: float, sign: float, steps: int) -> Ints:
    """Each pivot is the first with the greatest fall in deviance, sign · vector² / diagonal."""
    order, rows = np.empty(steps, int), np.empty((steps, len(matrix)))
    vector, diagonal, used = vector.copy(), matrix.diagonal().copy(), np.zeros(len(matrix))
    for step in range(steps):
        falls = sign * vector * vector / diagonal - used
        best = falls[falls.argmax()]
        order[step] = pivot = (falls >= best - TIE * deviance).argmax()
        row = np.subtract(matrix[pivot], rows[:step, pivot].copy() @ rows[:step], out=rows[step])
        row *= row[pivot] ** -0.5
        vector -= vector[pivot] / row[pivot] * row
        diagonal -= row * row
        diagonal[pivot] = used[pivot] = np.inf
        deviance -= best
        checkpoint()
    return order


def _path(design: Design, cross: Floats, means: Floats, kept: Ints, entries: Ints) -> Path:
    """The kept columns, and then one more in each candidate."""
    order, r = np.append(kept, entries), lapack.dpotrf(_among(cross, kept, entries).T, overwrite_a=True)[0]
    size = np.arange(len(kept), len(order) + 1)
    slopes = np.zeros((len(r), len(order)))
    np.cumsum(inverse(r[:-1, :-1]).T * r[:-1, -1:], axis=0, out=slopes[1:])
    slopes, deviance = slopes[len(kept) :], np.cumsum(r[::-1, -1] ** 2)[::-1][size]
    entered = np.where(design.layout.kept, -1, len(order))
    entered[order] = np.arange(len(order))
    coefficients = Coefficients(means[-1] - slopes @ means[order], order, slopes)
    return Path(coefficients, size, deviance, size.astype(float), entered < size[:, None])
