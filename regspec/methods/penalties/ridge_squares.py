"""Gaussian ridge from cross-products: (cross + λI) u = target, for every λ from one reduction."""

import numpy as np

from regspec.arrays import Bools, Floats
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


def _inverse(system: Partialled, lambda_: float) -> Inverse:
    checkpoint()
    return Hessian.whole(system.cross).penalised(np.full(len(system.free), lambda_))


def _shared(system: Partialled, lambdas: Floats) -> Bools:
    """Which λ the reduction serves."""
    resolved = lambdas > RESOLVED * system.variances.sum()
    worthwhile = "tridiagonal" in vars(system) or resolved.sum() > FEW_LAMBDAS
    return resolved & worthwhile & bool(len(system.free))


def solutions(system: Partialled, lambdas: Floats) -> Floats:
    u, shared = np.empty((len(lambdas), len(system.free))), _shared(system, lambdas)
    if shared.any():
        u[shared] = system.tridiagonal.shifted_solutions(system.target, lambdas[shared])
    for index in np.flatnonzero(~shared):
        u[index] = _inverse(system, lambdas[index])(system.target[None])[0]
    return u


def _refined(design: Design, system: Partialled, lambda_: float) -> Floats:
    """One step on the residuals wins back the digits that cross-products lose (Björck, 1987)."""
    inverse = _inverse(system, lambda_)
    u = inverse(system.target[None])
    return u + inverse(system.residual_target(design, u[0]) - lambda_ * u)


def squares_path(design: Design, system: Partialled, lambdas: Floats) -> tuple[Coefficients, Floats]:
    u = _refined(design, system, lambdas[0]) if len(lambdas) == 1 else solutions(system, lambdas)
    coefficients = system.coefficients(u)
    left = system.total - u @ system.target - lambdas * np.vecdot(u, u)
    return coefficients, system.trusted(design, coefficients, design.weight * left)


def squares_df(system: Partialled, lambdas: Floats) -> Floats:
    df, shared = np.empty(len(lambdas)), _shared(system, lambdas)
    if shared.any():
        eigenvalues = np.maximum(system.tridiagonal.eigenvalues, 0)
        df[shared] = (eigenvalues / (eigenvalues + lambdas[shared, None])).sum(axis=1)
    df[~shared] = [_inverse(system, lambda_).hat_trace() for lambda_ in lambdas[~shared]]
    return df + len(system.kept)
