"""The constraint form: the λ at which the penalty equals a bound."""

import numpy as np

from regspec.solvers.descent.grid import SMALLEST_SHARE
from regspec.solvers.descent.path_solver import PathSolver, Stretch
from regspec.solvers.descent.solver import Goal

# The bound is met to about this many digits, and so is λ.
ACCURACY = 1e-11


def bounded(solver: PathSolver, bound: float) -> Stretch:
    """The one fit that minimises the loss with a penalty of at most `bound`."""
    from scipy.optimize import brentq

    goal, ridge = Goal(ACCURACY, 1e-8), not solver.penalty.alpha
    if not (bound and solver.top):
        return solver.solve(np.array([solver.top or np.inf]), goal)
    known: dict[float, Stretch] = {}

    def fit_at(log_lambda: float) -> Stretch:
        if log_lambda not in known:
            nearest = min((at for at in known if at > log_lambda), default=None)
            warm = None if nearest is None else known[nearest].warm(0)
            known[log_lambda] = solver.solve(np.exp([log_lambda]), goal, warm)
        return known[log_lambda]

    def surplus(log_lambda: float) -> float:
        return solver.penalty_of(fit_at(log_lambda)) / bound - 1

    step = np.log(10)
    if ridge:
        from regspec.solvers.ridge.path import ridge_grid

        high, lowest = np.log(ridge_grid(solver.design, solver.penalty)[[0, -1]] * [1, SMALLEST_SHARE])
    else:
        high, lowest = np.log([solver.top, solver.top * SMALLEST_SHARE])
    while surplus(high) > 0:
        high += step
    while surplus(high - step) < 0:
        high -= step
        if high <= lowest:
            return _slack(solver, fit_at(high))
    return fit_at(brentq(surplus, high - step, high, xtol=ACCURACY))


def _slack(solver: PathSolver, limit: Stretch) -> Stretch:
    """The bound is not reached, so λ is 0 unless that fit is infinite, or one of many and another one."""
    plain = solver.solve(np.zeros(1), Goal(ACCURACY))
    near, exact = (stretch.coefficients.dense(solver.design.p) for stretch in (limit, plain))
    return plain if np.linalg.norm(near - exact) <= 1e-3 * np.linalg.norm(near) else limit
