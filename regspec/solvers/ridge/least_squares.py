"""Least-squares ridge from cross-products: (cross + λI) u = target, for every λ from one reduction."""

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.runtime.jobs import checkpoint
from regspec.solvers.linalg.factorisations import solve_shifted
from regspec.solvers.ridge.hessian import Hessian, Inverse
from regspec.solvers.ridge.partialled import Partialled

# The reduction errs by rounding × the trace. Where that could show, as on wild scales, a λ gets a Cholesky
# factorisation of its own, which is blind to scale.
RESOLVED = 1e-9
# The reduction costs about this many Cholesky factorisations.
FEW_LAMBDAS = 4
# From this many columns on, it costs as much as a Lanczos step for every few of them.
LANCZOS_COLUMNS, COLUMNS_PER_STEP = 400, 6
# Lanczos's method stops once the coefficients are certain to this share of their length, or of 100.
LANCZOS_ERROR = 1e-6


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


def training_solutions(system: Partialled, lambdas: Floats) -> Floats:
    """As `solutions`, for a system whose reduction would serve nothing else."""
    found = _lanczos(system.cross, system.target, lambdas) if len(system.free) >= LANCZOS_COLUMNS else None
    return solutions(system, lambdas) if found is None else found


def _lanczos(cross: Floats, target: Floats, lambdas: Floats) -> Floats | None:
    """Every λ shares one Krylov space (Frommer and Maass, 1999), in which the smallest converges last.

    None if that would take longer than the reduction.
    """
    steps, length, lambda_ = len(target) // COLUMNS_PER_STEP, float(np.linalg.norm(target)), lambdas[-1]
    if not length or lambda_ <= RESOLVED * cross.trace():
        return None
    basis, (diagonal, beside) = np.zeros((steps + 1, len(target))), np.zeros((2, steps))
    basis[0], residual, pivot, explained = target / length, length, 1.0, 0.0
    for k in range(steps):
        checkpoint()
        vector = cross @ basis[k] - beside[k - 1] * basis[k - 1]
        diagonal[k] = vector @ basis[k]
        vector -= diagonal[k] * basis[k]
        # The pivots of T + λI give the residual, and `explained` is target′u.
        pivot, norm = diagonal[k] + lambda_ - beside[k - 1] ** 2 / pivot, np.linalg.norm(vector)
        explained += residual**2 / pivot
        residual *= norm / pivot
        goal = LANCZOS_ERROR * lambda_ * min(explained / length, 100)
        if residual <= goal:
            start = length * np.eye(1, k + 1)[0]
            return solve_shifted(diagonal[: k + 1], beside[: k + 1], start, lambdas) @ basis[: k + 1]
        if k > steps // 4 and residual / length > (goal / length) ** (0.7 * k / steps):
            break  # too far behind to arrive in time
        beside[k], basis[k + 1] = norm, vector / norm
    return None


def _refined(design: Design, system: Partialled, lambda_: float) -> Floats:
    """One step on the residuals wins back the digits that cross-products lose (Björck, 1987)."""
    inverse = _inverse(system, lambda_)
    u = inverse(system.target[None])
    return u + inverse(system.residual_target(design, u[0]) - lambda_ * u)


def least_squares_path(design: Design, system: Partialled, lambdas: Floats) -> tuple[Coefficients, Floats]:
    u = _refined(design, system, lambdas[0]) if len(lambdas) == 1 else solutions(system, lambdas)
    coefficients = system.coefficients(u)
    left = system.total - u @ system.target - lambdas * np.vecdot(u, u)
    return coefficients, system.trusted(design, coefficients, design.weight * left)


def least_squares_df(system: Partialled, lambdas: Floats) -> Floats:
    df, shared = np.empty(len(lambdas)), _shared(system, lambdas)
    if shared.any():
        eigenvalues = np.maximum(system.tridiagonal.eigenvalues, 0)
        df[shared] = (eigenvalues / (eigenvalues + lambdas[shared, None])).sum(axis=1)
    df[~shared] = [_inverse(system, lambda_).hat_trace() for lambda_ in lambdas[~shared]]
    return df + len(system.kept)
