"""Least-squares ridge solves (cross + λI) u = target, from cross-products and for many λ.

`cross` is the covariance matrix of the scaled penalised columns, `target` their covariances with the
response, and u their coefficients (`partialled.py`). Of three ways, the cheapest that is accurate is used:

- a Cholesky factorisation for each λ, if there are few;
- one reduction of `cross` to tridiagonal form, after which each λ costs almost nothing;
- for a large training set, Lanczos's method, which often needs only a small part of that reduction.
"""

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.runtime.jobs import checkpoint
from regspec.solvers.linalg.factorisations import solve_shifted
from regspec.solvers.linalg.penalised_hessian import Hessian, PenalisedHessian
from regspec.solvers.ridge.partialled import Partialled

# The reduction errs by rounding × the trace. That could show for a λ below this share of the trace, as on
# wild scales, so such a λ gets a Cholesky factorisation, which is blind to scale.
LEAST_RESOLVED = 1e-9
# The reduction costs about this many Cholesky factorisations.
FEW_LAMBDAS = 4
# From this many columns on, it costs as much as one step of Lanczos's method for every so many columns.
LANCZOS_COLUMNS = 400
COLUMNS_PER_STEP = 6
# That method stops once the error in u is at most the first number times u's length. A length counts as no
# more than the second, so the error is never above their product.
LANCZOS_ERROR = 1e-6
LANCZOS_LENGTH = 100.0
# It speeds up as it goes, so it may gain digits at only this share of the rate that would finish in time.
LEAST_PACE = 0.7


def least_squares_path(design: Design, system: Partialled, lambdas: Floats) -> tuple[Coefficients, Floats]:
    """Return the fits at some positive λ, and their deviances. A single fit is refined against the rows."""
    u = _refined_solution(design, system, lambdas[0]) if len(lambdas) == 1 else _solutions(system, lambdas)
    coefficients = system.coefficients(u)
    mean_square = system.total - u @ system.target - lambdas * np.vecdot(u, u)
    return coefficients, system.accurate_deviances(design, coefficients, design.weight * mean_square)


def training_solutions(system: Partialled, lambdas: Floats) -> Floats:
    """Return u at each of some falling λ, for a system whose reduction would serve nothing else."""
    if len(system.free) >= LANCZOS_COLUMNS:
        found = _lanczos(system.cross, system.target, lambdas)
        if found is not None:
            return found
    return _solutions(system, lambdas)


def least_squares_df(system: Partialled, lambdas: Floats) -> Floats:
    """Return the trace of the hat matrix at each λ, with the kept columns and without the intercept."""
    df = np.empty(len(lambdas))
    by_reduction = _served_by_reduction(system, lambdas)
    if by_reduction.any():
        eigenvalues = np.maximum(system.tridiagonal.eigenvalues, 0)
        df[by_reduction] = (eigenvalues / (eigenvalues + lambdas[by_reduction, None])).sum(axis=1)
    df[~by_reduction] = [_factorised(system, lambda_).hat_trace() for lambda_ in lambdas[~by_reduction]]
    return df + len(system.kept)


def _solutions(system: Partialled, lambdas: Floats) -> Floats:
    """Return a row u for each λ."""
    u = np.empty((len(lambdas), len(system.free)))
    by_reduction = _served_by_reduction(system, lambdas)
    if by_reduction.any():
        u[by_reduction] = system.tridiagonal.shifted_solutions(system.target, lambdas[by_reduction])
    for index in np.flatnonzero(~by_reduction):
        u[index] = _factorised(system, lambdas[index]).solve(system.target[None])[0]
    return u


def _served_by_reduction(system: Partialled, lambdas: Floats) -> Bools:
    """Say for each λ whether the tridiagonal form is accurate for it, and serves enough λ to pay."""
    resolved = lambdas > LEAST_RESOLVED * system.variances.sum()
    if resolved.sum() <= FEW_LAMBDAS or not len(system.free):
        return np.zeros(len(lambdas), bool)
    return resolved


def _factorised(system: Partialled, lambda_: float) -> PenalisedHessian:
    """Return the Cholesky factorisation of cross + λI."""
    checkpoint()
    return Hessian.dense(system.cross).plus(np.full(len(system.free), lambda_))


def _refined_solution(design: Design, system: Partialled, lambda_: float) -> Floats:
    """Return u as one row. A step on the residuals wins back what cross-products lose (Björck, 1987)."""
    matrix = _factorised(system, lambda_)
    u = matrix.solve(system.target[None])
    return u + matrix.solve(system.residual_target(design, u[0]) - lambda_ * u)


def _lanczos(cross: Floats, target: Floats, lambdas: Floats) -> Floats | None:
    """Return a row u for each falling λ, or None if that would take longer than the whole reduction.

    Lanczos's method builds an orthonormal basis in which `cross` is a tridiagonal T. Every λ shares it
    (Frommer and Maass, 1999), and the smallest converges last, so only its residual is watched.
    """
    most_steps = len(target) // COLUMNS_PER_STEP
    target_norm = float(np.linalg.norm(target))
    smallest = lambdas[-1]
    if not target_norm or smallest <= LEAST_RESOLVED * cross.trace():
        return None
    basis = np.zeros((most_steps + 1, len(target)))
    basis[0] = target / target_norm
    diagonal = np.zeros(most_steps)
    off_diagonal = np.zeros(most_steps)  # its last element, which is 0, also serves the first step
    residual_norm = target_norm
    pivot = 1.0
    explained = 0.0  # target′u
    for k in range(most_steps):
        checkpoint()
        vector = cross @ basis[k] - off_diagonal[k - 1] * basis[k - 1]
        diagonal[k] = vector @ basis[k]
        vector -= diagonal[k] * basis[k]
        norm = np.linalg.norm(vector)

        # The pivots of T + λI give the residual's norm without forming u. The error is at most that over λ.
        pivot = diagonal[k] + smallest - off_diagonal[k - 1] ** 2 / pivot
        explained += residual_norm**2 / pivot
        residual_norm *= norm / pivot
        goal = LANCZOS_ERROR * smallest * min(explained / target_norm, LANCZOS_LENGTH)
        if residual_norm <= goal:
            in_basis = target_norm * np.eye(1, k + 1)[0]
            return solve_shifted(diagonal[: k + 1], off_diagonal[: k + 1], in_basis, lambdas) @ basis[: k + 1]
        # Give up early if it is well behind the steady rate that would just arrive in time.
        on_schedule = (goal / target_norm) ** (LEAST_PACE * k / most_steps)
        if k > most_steps // 4 and residual_norm / target_norm > on_schedule:
            break
        off_diagonal[k] = norm
        basis[k + 1] = vector / norm
    return None
