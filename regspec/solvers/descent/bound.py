"""The constraint form of a penalty minimises the loss among the fits whose penalty is at most a bound.

The penalty of the solution falls as λ rises, so this is the fit at the λ where it equals the bound.
"""

import numpy as np

from regspec.solvers.descent.driver import Stopping
from regspec.solvers.descent.grid import SMALLEST_SHARE
from regspec.solvers.descent.path_solver import PathSolver
from regspec.solvers.descent.segment import Segment

# The bound is met to about this share of itself, and so is λ.
BOUND_ACCURACY = 1e-11
BOUND_STOPPING = Stopping(BOUND_ACCURACY, 1e-8)
# The unpenalised fit is taken for the limit of the path if they differ by less than this share.
SAME_FIT = 1e-3


def bounded(solver: PathSolver, bound: float, usual_lambdas: tuple[float, float]) -> Segment:
    """Return the one fit that minimises the loss with a penalty of at most `bound`.

    The search starts at the first of `usual_lambdas`, and takes any λ far below the second to be 0.
    """
    from scipy.optimize import brentq

    if bound == 0 or solver.lambda_max == 0:
        return solver.solve(np.array([solver.lambda_max or np.inf]), BOUND_STOPPING)
    fits: dict[float, Segment] = {}

    def fit_at(log_lambda: float) -> Segment:
        if log_lambda not in fits:
            next_above = min((known for known in fits if known > log_lambda), default=None)
            warm = None if next_above is None else fits[next_above].warm_start(0)
            fits[log_lambda] = solver.solve(np.exp([log_lambda]), BOUND_STOPPING, warm)
        return fits[log_lambda]

    def excess(log_lambda: float) -> float:
        return solver.penalty_of(fit_at(log_lambda)) / bound - 1

    # Bracket the root between two λ that are a factor of 10 apart.
    step = np.log(10)
    high = np.log(usual_lambdas[0])
    lowest = np.log(usual_lambdas[1] * SMALLEST_SHARE)
    while excess(high) > 0:
        high += step
    while excess(high - step) < 0:
        high -= step
        if high <= lowest:
            return _when_bound_is_slack(solver, fit_at(high))
    return fit_at(brentq(excess, high - step, high, xtol=BOUND_ACCURACY))


def _when_bound_is_slack(solver: PathSolver, limit: Segment) -> Segment:
    """Return the fit at λ = 0 if the path tends to it, and otherwise `limit`, the fit at a tiny λ.

    The two differ if the unpenalised fit is infinite, or is only one of many that fit equally well.
    """
    plain = solver.solve(np.zeros(1), BOUND_STOPPING)
    limit_slopes = limit.coefficients.dense(solver.design.p)
    difference = limit_slopes - plain.coefficients.dense(solver.design.p)
    return plain if np.linalg.norm(difference) <= SAME_FIT * np.linalg.norm(limit_slopes) else limit
