"""This finds the directions of principal components (pcr) and of partial least squares (pls).

A direction d is a combination of the scaled free columns, whose covariance matrix is `cross`, and whose
covariances with the response are `target` (see `ridge/partialled.py`). Both methods return directions as
rows, with d′ cross d = 1 and uncorrelated scores. So in least squares each has the coefficient d′target,
whichever others are in the model.
"""

import numpy as np
from scipy.linalg import qr, svd

from regspec.arrays import Floats, Ints
from regspec.runtime.jobs import checkpoint
from regspec.solvers.ridge.partialled import Partialled

# Past this ratio of the columns' variances, an ordinary eigendecomposition loses the small ones' digits.
WILD_SCALES = 1e5
# While this share of the gradient is left, pls's rounding errors have grown to no more than 1e-11.
LEAST_GRADIENT = 1e-5
# Orthogonalising is repeated until a pass leaves this share of the variance (Kahan, in Parlett, 1980).
SETTLED_SHARE = 0.5
# Two passes nearly always do, so a direction that is unsettled after this many is rounding error.
MOST_ORTHOGONALISATIONS = 6


def principal_directions(system: Partialled, count: int) -> Floats:
    """Return the `count` directions of greatest variance, in falling order."""
    if _has_wild_scales(system):
        # After a pivoted QR, this SVD keeps the small singular values' digits (Drmač, 2017).
        basis, r, _ = _range_of_cross(system)
        _, values, vectors = svd(r.T, lapack_driver="gesvd")
        return (vectors[:count] / values[:count, None]) @ basis.T
    vectors = system.tridiagonal.leading_eigenvectors(count)
    variances = np.abs(np.vecdot(vectors @ system.cross, vectors))
    return vectors / np.sqrt(variances)[:, None]


def pls_directions(system: Partialled, targets: Floats, count: int) -> Floats:
    """Return the first `count` directions of partial least squares.

    `targets` has a row of covariances for each response. For one row t, the directions span t, cross t,
    cross² t and so on (Helland, 1988).
    """
    directions = _krylov_directions(system.cross, targets, count)
    if system.rank == len(system.free):
        return directions
    # With dependent columns, rounding errors outside their span grow as fast as the gradient shrinks.
    gradient = targets - targets @ directions.T @ directions @ system.cross
    if not _has_wild_scales(system) and np.linalg.norm(gradient) > LEAST_GRADIENT * np.linalg.norm(targets):
        return directions
    # They may have grown too far, so the work is done again within that span.
    basis, r, order = _range_of_cross(system)
    return _krylov_directions(r @ r.T, system.whitened(targets)[:, order] @ r.T, count) @ basis.T


def _has_wild_scales(system: Partialled) -> bool:
    """Say whether the columns' variances differ too much for an ordinary eigendecomposition."""
    return bool(system.variances.max() > WILD_SCALES * system.variances.min())


def _range_of_cross(system: Partialled) -> tuple[Floats, Floats, Ints]:
    """Return Q, R and the pivots of a QR factorisation of the root of `cross`, so that cross = QRR′Q′."""
    basis, r, order = qr(system.whitened(system.cross), mode="economic", pivoting=True)
    return basis, r, order


def _krylov_directions(cross: Floats, targets: Floats, count: int) -> Floats:
    """Return up to `count` pls directions, by Lanczos's method in the inner product of `cross`.

    That inner product is blind to the columns' scales. With several targets, each step takes the leading
    singular vector of what is left of them, as NIPALS does.
    """
    directions = np.zeros((count, len(cross)))
    products = np.zeros((count, len(cross)))  # each direction times `cross`
    variance_left = cross.diagonal().copy()
    candidate = targets[0]
    for k in range(count):
        checkpoint()
        if len(targets) > 1:
            targets_left = targets - targets @ directions[:k].T @ products[:k]
            leading = np.linalg.eigh(targets_left @ targets_left.T)[1][:, -1]
            candidate = leading @ targets_left
        found = _orthonormalised(candidate, cross, directions[:k], products[:k])
        if found is None:
            # The response has no more to give. Any other direction leaves its fit as it is, and brings a
            # GLM nearer to the plain fit, so take the column that is least explained so far.
            column = np.zeros(len(cross))
            column[np.argmax(variance_left / np.maximum(cross.diagonal(), 1e-300))] = 1
            found = _orthonormalised(column, cross, directions[:k], products[:k])
        if found is None:
            return directions[:k]
        directions[k], products[k] = found
        variance_left -= products[k] ** 2
        candidate = products[k]
    return directions


def _orthonormalised(
    direction: Floats, cross: Floats, earlier: Floats, products: Floats
) -> tuple[Floats, Floats] | None:
    """Return the part of a direction that is new, scaled to variance 1, and its product with `cross`.

    `products` are the earlier directions times `cross`. Returns None if nothing but rounding error is left.
    """
    for _ in range(MOST_ORTHOGONALISATIONS):
        direction = direction - (products @ direction) @ earlier
        overlaps = products @ direction
        direction -= overlaps @ earlier
        product = cross @ direction
        variance = direction @ product
        if variance > 1e-280 and variance >= SETTLED_SHARE * (variance + overlaps @ overlaps):
            return direction / np.sqrt(variance), product / np.sqrt(variance)
    return None
