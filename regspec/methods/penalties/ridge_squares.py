"""Gaussian ridge from cross-products: (cross + λI) u = target, for every λ from one reduction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.methods.factorisations import Tridiagonal
from regspec.methods.partialled import Partialled
from regspec.methods.penalties.ridge_hessian import Hessian, Inverse
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.runtime import checkpoint

# The reduction errs by rounding × the trace. Where that could show, as on wild scales, a λ gets a Cholesky
# factorisation of its own, which is blind to scale.
RESOLVED = 1e-9
# The reduction costs about this many Cholesky factorisations.
FEW_LAMBDAS = 4
# A residual sum of squares below this share of the total has lost too many digits to subtraction.
NEAR_PERFECT = 1e-7


@dataclass(frozen=True, eq=False)
class Squares:
    system: Partialled

    @cached_property
    def _reduced(self) -> Tridiagonal:
        return Tridiagonal(self.system.cross)

    @property
    def eigenvalues(self) -> Floats:
        return np.maximum(self._reduced.eigenvalues, 0) if len(self.system.free) else np.zeros(0)

    def _inverse(self, lambda_: float) -> Inverse:
        checkpoint()
        return Hessian.whole(self.system.cross).penalised(np.full(len(self.system.free), lambda_))

    def _shared(self, lambdas: Floats) -> Bools:
        """Which λ the reduction serves."""
        resolved = lambdas > RESOLVED * self.system.variances.sum()
        worthwhile = "_reduced" in vars(self) or resolved.sum() > FEW_LAMBDAS
        return resolved & worthwhile & bool(len(self.system.free))

    def solve(self, lambdas: Floats, targets: Floats | None = None) -> Floats:
        target = self.system.target if targets is None else targets
        u, shared = np.empty((len(lambdas), len(target))), self._shared(lambdas)
        if shared.any():
            u[shared] = self._reduced.shifted_solutions(target, lambdas[shared])
        for index in np.flatnonzero(~shared):
            u[index] = self._inverse(lambdas[index])(target[None])[0]
        return u

    def path(self, design: Design, lambdas: Floats) -> tuple[Coefficients, Floats]:
        """A single λ is refined on the rows (Björck, 1987), which costs one pass."""
        system, u = self.system, self.solve(lambdas)
        if len(lambdas) == 1:
            u += self.solve(lambdas, system.residual_target(design, u[0]) - lambdas[0] * u[0])
        coefficients = system.coefficients(u)
        left = system.total - u @ system.target - lambdas * np.einsum("ij,ij->i", u, u)
        if left.min() > NEAR_PERFECT * system.total:
            return coefficients, design.weight * left
        return coefficients, design.deviances(coefficients)

    def df(self, lambdas: Floats) -> Floats:
        df, shared = np.empty(len(lambdas)), self._shared(lambdas)
        if shared.any():
            df[shared] = (self.eigenvalues / (self.eigenvalues + lambdas[shared, None])).sum(axis=1)
        df[~shared] = [self._inverse(lambda_).hat_trace() for lambda_ in lambdas[~shared]]
        return df + len(self.system.kept)
