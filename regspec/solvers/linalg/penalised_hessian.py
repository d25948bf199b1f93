"""A loss's Hessian H plus the diagonal D of a ridge penalty gives ridge's steps and degrees of freedom."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.errors import ConvergenceError
from regspec.solvers.linalg.elimination import Eliminated

# No penalty is taken as less than this share of its column's curvature, so that duplicates still factorise.
LEAST_PENALTY = 1e-14
# If rounding defeats that, the share is multiplied by 10, up to this many times.
MOST_RAISES = 8


@dataclass(frozen=True, eq=False)
class Hessian:
    """This is the matrix [[diag(diagonal), coupling], [coupling′, block]].

    Its first parameters, of which there may be none, are the levels of one factor: see `elimination.py`.
    """

    diagonal: Floats
    coupling: Floats
    block: Floats

    @staticmethod
    def dense(matrix: Floats) -> "Hessian":
        """Return a Hessian with no diagonal part."""
        return Hessian(np.zeros(0), np.zeros((0, len(matrix))), matrix)

    def plus(self, penalty: Floats) -> "PenalisedHessian":
        """Factorise H + diag(penalty). A penalty too small to make that positive definite is raised."""
        levels = len(self.diagonal)
        curvatures = np.append(self.diagonal, self.block.diagonal())
        # Where rows are coupled, a curvature near 0 is a difference of terms near 1, and has their rounding.
        for sizes in (curvatures, np.maximum(curvatures, 1)):
            for raises in range(MOST_RAISES):
                added = np.maximum(penalty, LEAST_PENALTY * 10**raises * sizes)
                added[added <= 0] = 1  # a parameter with neither curvature nor penalty stays at 0
                pivots = self.diagonal + added[:levels]
                means = self.coupling / pivots[:, None]
                schur = self.block - self.coupling.T @ means if levels else self.block.copy()
                schur.flat[:: len(schur) + 1] += added[levels:]
                if factor := Eliminated.of_centred(pivots, means, schur):
                    return PenalisedHessian(factor, added)
        raise ConvergenceError(
            "Ridge cannot be solved: look for extreme values in the data, or use a larger lambda."
        )


@dataclass(frozen=True, eq=False)
class PenalisedHessian:
    """It holds the factorisation of H + D."""

    factor: Eliminated  # of H + D
    penalty: Floats  # the diagonal of D

    def solve(self, rows: Floats) -> Floats:
        """Return (H + D)⁻¹ times each row."""
        return self.factor.solve(rows)

    def hat_trace(self) -> float:
        """Return tr (H + D)⁻¹H, which is the number of parameters less tr (H + D)⁻¹D."""
        if not len(self.penalty):
            return 0.0
        return max(len(self.penalty) - float(self.penalty @ self.factor.inverse_diagonal()), 0.0)
