"""This eliminates the levels of one factor from a symmetric matrix.

No row has two levels of a factor, so the levels' block of a cross-product matrix is diagonal:

[ diag(d)  C ]    the levels
    [   C′     B ]    the other parameters

Eliminating the levels leaves the Schur complement B − C′ diag(d)⁻¹ C, which for least squares is the
cross-products of the other columns about each level's mean. Only that is factorised, so thousands of levels
cost no more than a diagonal. A quadratic penalty on the levels, such as a ridge penalty or the precision of
a random intercept, is added to d beforehand.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.solvers.linalg.factorisations import Cholesky


@dataclass(frozen=True, eq=False)
class Eliminated:
    """This is such a matrix, factorised. Vectors have the levels first, and several of them are rows."""

    diagonal: Floats  # d, which is positive
    means: Floats  # diag(d)⁻¹ C, levels by other parameters: for least squares, the columns' level means
    schur: Cholesky

    @staticmethod
    def of(diagonal: Floats, coupling: Floats, block: Floats) -> "Eliminated | None":
        """Factorise the matrix with these d, C and B, or return None if it is not positive definite."""
        means = coupling / diagonal[:, None]
        return Eliminated.of_centred(diagonal, means, block - coupling.T @ means)

    @staticmethod
    def of_centred(diagonal: Floats, means: Floats, within: Floats) -> "Eliminated | None":
        """Do the same from the Schur complement itself, which this overwrites.

        Working that out from centred columns keeps the digits that the subtraction in `of` would lose.
        """
        schur = Cholesky.of(within)
        return None if schur is None else Eliminated(diagonal, means, schur)

    def solve(self, rows: Floats) -> Floats:
        """Return the inverse of the matrix times each row."""
        if not len(self.diagonal):
            return self.schur.solve(rows)
        return solve_by_blocks(self.diagonal, self.means, self.schur.solve, rows)

    def inverse_diagonal(self) -> Floats:
        """Return the diagonal of the inverse of the matrix."""
        through_others = np.square(self.schur.forward(self.means)).sum(axis=1)
        return np.append(1 / self.diagonal + through_others, self.schur.inverse_diagonal())

    def log_determinant(self) -> float:
        """Return the logarithm of the determinant of the matrix."""
        return float(np.log(self.diagonal).sum()) + self.schur.log_determinant()


def solve_by_blocks(
    diagonal: Floats, means: Floats, solve_schur: Callable[[Floats], Floats], rows: Floats
) -> Floats:
    """Return the inverse of the matrix times each row, given the same operation for its Schur complement.

    For a stack of matrices, every array has a leading axis with an entry for each.
    """
    count = diagonal.shape[-1]
    levels = rows[..., :count]
    others = solve_schur(rows[..., count:] - levels @ means)
    return np.concatenate([levels / diagonal[..., None, :] - others @ means.mT, others], axis=-1)


def times_by_blocks(diagonal: Floats, means: Floats, schur: Floats, rows: Floats) -> Floats:
    """Return the matrix itself times each row. Arrays may be stacked in the same way."""
    count = diagonal.shape[-1]
    others = rows[..., count:]
    levels = (rows[..., :count] + others @ means.mT) * diagonal[..., None, :]
    return np.concatenate([levels, levels @ means + others @ schur], axis=-1)
