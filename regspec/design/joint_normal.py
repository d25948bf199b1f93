"""Ridge regression of each row's missing numbers on its other numbers, whichever those are.

One normal model of all the columns gives every such regression. It is fitted by EM with a ridge chosen by
GCV (Schneider 2001), and held as a few principal components, so that wide data needs no p × p matrix.
"""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats

# EM ends sooner once a step moves the filled cells by less than this many standard deviations, on average.
EM_STEPS, SETTLED = 6, 0.03
# Each E step goes on from the last, so it needs only a few steps of conjugate gradients.
WARM_STEPS = 3
# In standard deviations, and far below the error of any imputation.
TOLERANCE = 1e-7
RIDGES = np.geomspace(1e-3, 1e2, 21)
# The components have at most this many numbers, unless that would leave fewer than LEAST_COMPONENTS.
STORED_CELLS, LEAST_COMPONENTS = 2**18, 10


@dataclass(frozen=True, eq=False)
class JointNormal:
    """The precision matrix of (x − mean) / scale is in proportion to I − L′L, where L is `loadings`."""

    mean: Floats
    scale: Floats
    loadings: Floats

    def __post_init__(self) -> None:
        """A saved one may have been forged."""
        if not self.mean.shape == self.scale.shape == self.loadings.shape[1:]:
            raise ValueError("the parts of its imputation do not fit together")

    def filled(self, x: Floats) -> Floats:
        """With each NaN replaced by its mean given the rest of its row."""
        absent = np.isnan(x)
        z = np.where(absent, 0, (x - self.mean) / self.scale)
        _condition(z, absent, self.loadings, 2 * len(self.loadings) + 2)
        return np.where(absent, self.mean + z * self.scale, x)


def fit_joint_normal(x: Floats, counts: Floats) -> JointNormal:
    absent, share = np.isnan(x), counts / counts.sum()
    z, unseen = np.where(absent, 0, x), share @ absent
    seen = np.maximum(1 - unseen, share.min())
    mean = share @ z / seen
    z = np.where(absent, 0, x - mean)
    scale = np.abs(z).max(axis=0)
    constant = scale <= 1e-13 * np.abs(mean)
    scale[constant], z[:, constant] = 1, 0
    scale *= np.sqrt(share @ (z / scale) ** 2 / seen) + constant
    z /= scale
    size = float((1 - unseen.mean()) * len(x))
    loadings, residual = _components(z, share, unseen * ~constant, size)
    cells = np.flatnonzero(absent)
    for _ in range(EM_STEPS if len(cells) else 0):
        before = z.take(cells)
        _condition(z, absent, loadings, WARM_STEPS)
        shift = share @ z
        z -= shift
        mean += shift * scale
        loadings, residual = _components(z, share, unseen * residual * ~constant, size)
        if np.abs(z.take(cells) - before).mean() < SETTLED:
            break
    return JointNormal(mean, scale, loadings)


def _components(z: Floats, share: Floats, unexplained: Floats, size: float) -> tuple[Floats, Floats]:
    """The M step: the loadings, and each column's variance given all the others.

    `unexplained` is the variance that filled cells lack, and `size` the rows' worth of observed cells.
    """
    (n, p), weighted = z.shape, z * np.sqrt(share)[:, None]
    rank = min(p, max(n // 2, 1), max(STORED_CELLS // p, LEAST_COMPONENTS))
    gram = weighted.T @ weighted + np.diag(unexplained) if p <= n else weighted @ weighted.T
    variances, vectors = np.linalg.eigh(gram)
    total = variances.sum() + (p > n) * unexplained.sum()
    variances, vectors = np.maximum(variances[-rank:], 1e-12), vectors[:, -rank:].T
    if p > n:
        vectors = vectors @ weighted / np.sqrt(variances)[:, None]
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
    """Moves z's absent cells to their conditional means, by conjugate gradients on each row by itself."""
    rows = np.flatnonzero(absent.any(axis=1))
    free, (rank, p) = absent[rows].astype(float), loadings.shape
    precision = np.eye(p) - loadings.T @ loadings if 2 * rank > p else None

    def times_precision(v: Floats) -> Floats:
        return (v - v @ loadings.T @ loadings if precision is None else v @ precision) * free

    inverse_diagonal = 1 / (1 - (loadings**2).sum(axis=0))
    current = z[rows]
    residual = -times_precision(current)
    direction = residual * inverse_diagonal
    norm = np.vecdot(residual, direction)
    for _ in range(steps):
        if not (moving := norm > TOLERANCE**2).any():
            break
        image = times_precision(direction)
        length = np.divide(norm, np.vecdot(direction, image), out=np.zeros_like(norm), where=moving)[:, None]
        current += length * direction
        residual -= length * image
        scaled = residual * inverse_diagonal
        norm, before = np.vecdot(residual, scaled), norm
        direction *= np.divide(norm, before, out=np.zeros_like(norm), where=moving)[:, None]
        direction += scaled
    z[rows] = current
