"""Each row's missing numbers are filled by ridge regression on its other numbers, whichever those are.

One normal model of all the columns gives every such regression. It is fitted by EM with a ridge chosen by
GCV (Schneider 2001), and held as a few principal components, so that wide data needs no p × p matrix.
"""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.solvers.linalg.conjugate_gradients import conjugate_gradients

EM_STEPS = 6
# EM ends sooner once a step moves the filled cells by less than this many standard deviations, on average.
EM_TOLERANCE = 0.03
# Each E step goes on from the last, so it needs only a few steps of conjugate gradients.
GRADIENT_STEPS_IN_EM = 3
# Conjugate gradients stop at this many standard deviations, far below the error of any imputation.
GRADIENT_TOLERANCE = 1e-7
# GCV chooses among these, for standardised columns.
RIDGES = np.geomspace(1e-3, 1e2, 21)
# The components have at most this many numbers, unless that would leave fewer than LEAST_COMPONENTS.
STORED_CELLS = 2**18
LEAST_COMPONENTS = 10


@dataclass(frozen=True, eq=False)
class JointNormal:
    """The precision matrix of (x − mean) / scale is in proportion to I − L′L, where L is `loadings`."""

    mean: Floats
    scale: Floats
    loadings: Floats

    def __post_init__(self) -> None:
        """A saved model may have been edited, so its parts are checked against each other."""
        if not self.mean.shape == self.scale.shape == self.loadings.shape[1:]:
            raise ValueError("the parts of its imputation do not fit together")

    def filled(self, x: Floats) -> Floats:
        """Return x with each NaN replaced by its mean given the rest of its row."""
        absent = np.isnan(x)
        z = np.where(absent, 0, (x - self.mean) / self.scale)
        _condition(z, absent, self.loadings, 2 * len(self.loadings) + 2)
        return np.where(absent, self.mean + z * self.scale, x)


def fit_joint_normal(x: Floats, counts: Floats) -> JointNormal:
    """Fit the model to rows with gaps, which are NaN."""
    absent = np.isnan(x)
    share = counts / counts.sum()
    missing_share = share @ absent
    observed_share = np.maximum(1 - missing_share, share.min())

    # 1. Standardise each column by its observed cells, and start each gap at the mean.
    mean = share @ np.where(absent, 0, x) / observed_share
    z = np.where(absent, 0, x - mean)
    peak = np.abs(z).max(axis=0)  # dividing by this first keeps the squares from overflowing
    constant = peak <= 1e-13 * np.abs(mean)
    peak[constant] = 1
    z[:, constant] = 0
    scale = np.where(constant, 1, peak * np.sqrt(share @ (z / peak) ** 2 / observed_share))
    z /= scale

    # 2. Alternate between the components of the filled rows, and the gaps' means under those components.
    size = float((1 - missing_share.mean()) * len(x))
    uncertain_share = np.where(constant, 0, missing_share)
    loadings, residual_variances = _components(z, share, uncertain_share, size)
    cells = np.flatnonzero(absent)
    for _ in range(EM_STEPS if len(cells) else 0):
        before = z.take(cells)
        _condition(z, absent, loadings, GRADIENT_STEPS_IN_EM)
        shift = share @ z
        z -= shift
        mean += shift * scale
        loadings, residual_variances = _components(z, share, uncertain_share * residual_variances, size)
        if np.abs(z.take(cells) - before).mean() < EM_TOLERANCE:
            break
    return JointNormal(mean, scale, loadings)


def _components(z: Floats, share: Floats, unexplained: Floats, size: float) -> tuple[Floats, Floats]:
    """Do the M step, and return the loadings and each column's variance given all the others.

    `unexplained` is the variance that filled cells lack, and `size` the rows' worth of observed cells.
    """
    n, p = z.shape
    weighted = z * np.sqrt(share)[:, None]
    rank = min(p, max(n // 2, 1), max(STORED_CELLS // p, LEAST_COMPONENTS))
    if p <= n:
        variances, vectors = np.linalg.eigh(weighted.T @ weighted + np.diag(unexplained))
        total = variances.sum()
    else:
        variances, vectors = np.linalg.eigh(weighted @ weighted.T)
        total = variances.sum() + unexplained.sum()
    variances = np.maximum(variances[-rank:], 1e-12)
    vectors = vectors[:, -rank:].T
    if p > n:
        vectors = vectors @ weighted / np.sqrt(variances)[:, None]
    # The components that are not stored share what variance is left.
    rest = max(total - variances.sum(), 0) / max(p - rank, 1)

    # For each ridge: the share of each component that is kept, and so each column's regression on the others.
    kept = np.maximum(variances - rest, 0) / (variances + RIDGES[:, None])
    squares = vectors**2
    diagonal = 1 - kept @ squares
    errors = (((1 - kept) ** 2 * variances - rest) @ squares + rest) / diagonal**2
    spare = np.maximum(1 - kept.sum(axis=1) * (1 - 1 / p) / size, 1e-6)
    best = int(np.argmin(errors.sum(axis=1) / spare**2))
    return np.sqrt(kept[best])[:, None] * vectors, np.minimum(errors[best] / spare[best], 1)


def _condition(z: Floats, absent: Bools, loadings: Floats, steps: int) -> None:
    """Move z's absent cells to their conditional means, by conjugate gradients on each row by itself."""
    rows = np.flatnonzero(absent.any(axis=1))
    free = absent[rows].astype(float)
    rank, p = loadings.shape
    precision = np.eye(p) - loadings.T @ loadings if 2 * rank > p else None

    def times_precision(vectors: Floats) -> Floats:
        if precision is None:
            return (vectors - vectors @ loadings.T @ loadings) * free
        return vectors @ precision * free

    inverse_diagonal = 1 / (1 - (loadings**2).sum(axis=0))
    z[rows] += conjugate_gradients(
        times_precision,
        -times_precision(z[rows]),
        most_steps=steps,
        tolerance=GRADIENT_TOLERANCE**2,
        precondition=lambda residuals: residuals * inverse_diagonal,
    ).solution
