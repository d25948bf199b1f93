"""The directions of principal components and of partial least squares.

Both are rows d with d′ cross d = 1 and uncorrelated scores, so that each has the coefficient d′ target.
"""

import numpy as np
from scipy.linalg import lapack, qr, svd

from regspec.arrays import Floats, Ints
from regspec.runtime.jobs import checkpoint
from regspec.solvers.ridge.partialled import Partialled

# Past this ratio of variances, an ordinary eigendecomposition blurs the small columns.
GRADED = 1e5
# While this share of the gradient is left, errors have grown to no more than 1e-11.
LEAST_GRADIENT = 1e-5
# Orthogonalising is repeated until a pass leaves this share of the variance (Kahan, in Parlett, 1980).
SETTLED, MOST_PASSES = 0.5, 6
# Up to this many columns, reducing the whole matrix in one call is quicker than a loop of steps.
FEW_COLUMNS = 64


def principal_directions(system: Partialled, count: int) -> Floats:
    if _graded(system):
        # After a pivoted QR, this SVD keeps the small singular values' digits (Drmač, 2017).
        basis, r, _ = _range(system)
        _, values, vectors = svd(r.T, lapack_driver="gesvd")
        return (vectors[:count] / values[:count, None]) @ basis.T
    vectors = system.tridiagonal.leading_eigenvectors(count)
    return vectors / np.sqrt(np.abs(np.vecdot(vectors @ system.cross, vectors)))[:, None]


def least_squares_directions(system: Partialled, targets: Floats, count: int) -> Floats:
    """For one row of `targets` they span it, cross · it, cross² · it and so on (Helland, 1988)."""
    size = len(system.free)
    if len(targets) == 1 and system.rank == size <= FEW_COLUMNS and not _graded(system):
        return _householder(system.cross, targets[0], count)
    directions = _krylov(system.cross, targets, count)
    if system.rank == size:
        return directions
    # Rounding errors outside the columns' span grow as fast as the least-squares gradient shrinks.
    gradient = targets - targets @ directions.T @ directions @ system.cross
    if not _graded(system) and np.linalg.norm(gradient) > LEAST_GRADIENT * np.linalg.norm(targets):
        return directions
    basis, r, order = _range(system)
    return _krylov(r @ r.T, system.whitened(targets)[:, order] @ r.T, count) @ basis.T


def _graded(system: Partialled) -> bool:
    return bool(system.variances.max() > GRADED * system.variances.min())


def _range(system: Partialled) -> tuple[Floats, Floats, Ints]:
    """A pivoted QR factorisation with cross = Q R R′ Q′."""
    basis, r, order = qr(system.whitened(system.cross), mode="economic", pivoting=True)
    return basis, r, order


def _householder(cross: Floats, target: Floats, count: int) -> Floats:
    """Reflections that make [target, cross] tridiagonal give the Lanczos vectors (Eldén, 2004)."""
    bordered = np.zeros((len(cross) + 1,) * 2, order="F")
    bordered[1:, 0], bordered[1:, 1:] = target, cross
    reflectors, _, _, factors, _ = lapack.dsytrd(bordered, lower=True, overwrite_a=True)
    basis = lapack.dorgqr(reflectors[1:, :count], factors[:count])[0]
    root, failed = lapack.dpotrf(basis.T @ cross @ basis, lower=True)
    return _krylov(cross, target[None], count) if failed else lapack.dtrtrs(root, basis.T, lower=True)[0]


def _krylov(cross: Floats, targets: Floats, count: int) -> Floats:
    """Lanczos's method in the inner product of `cross`, which is blind to the columns' scales.

    With several targets, each step takes the leading singular vector of what is left of them, as NIPALS does.
    """
    directions, products = np.zeros((2, count, len(cross)))
    unexplained, candidate = cross.diagonal().copy(), targets[0]
    for k in range(count):
        checkpoint()
        if len(targets) > 1:
            left = targets - targets @ directions[:k].T @ products[:k]
            candidate = np.linalg.eigh(left @ left.T)[1][:, -1] @ left
        found = _orthonormal(candidate, cross, directions[:k], products[:k])
        if found is None:
            # The response has no more to give. Any other direction leaves its fit as it is, and brings a
            # GLM nearer to the plain fit.
            column = np.eye(
                1, len(cross), int(np.argmax(unexplained / np.maximum(cross.diagonal(), 1e-300)))
            )[0]
            found = _orthonormal(column, cross, directions[:k], products[:k])
        if found is None:
            return directions[:k]
        directions[k], products[k] = _, candidate = found
        unexplained -= candidate**2
    return directions


def _orthonormal(
    direction: Floats, cross: Floats, earlier: Floats, products: Floats
) -> tuple[Floats, Floats] | None:
    """The part of a direction that is new, and its product with `cross`."""
    for _ in range(MOST_PASSES):
        overlaps = products @ direction
        direction = direction - overlaps @ earlier
        overlaps = products @ direction
        direction -= overlaps @ earlier
        product = cross @ direction
        variance = direction @ product
        if variance > 1e-280 and variance >= SETTLED * (variance + overlaps @ overlaps):
            return direction / np.sqrt(variance), product / np.sqrt(variance)
    return None
