"""The constraint form: the λ at which the penalty equals a bound."""

import numpy as np

from regspec.solvers.descent.fits import Fits, Fitter
from regspec.solvers.descent.grid import SMALLEST_SHARE
from regspec.solvers.descent.solver import Goal
from regspec.solvers.ridge.path import ridge_grid

# The bound is met to about this many digits, and so is λ.
ACCURACY = 1e-11


def bounded(fitter: Fitter, bound: float) -> Fits:
    """The one fit that minimises the loss with a penalty of at most `bound`."""
    from scipy.optimize import brentq

    goal, ridge = Goal(ACCURACY, 1e-8), not fitter.objective.alpha
    if not (bound and fitter.top):
        return fitter.fits(np.array([fitter.top or np.inf]), goal)
    known: dict[float, Fits] = {}

    def fit_at(log_lambda: float) -> Fits:
        if log_lambda not in known:
            nearest = min((at for at in known if at > log_lambda), default=None)
            warm = None if nearest is None else known[nearest].warm(0)
            known[log_lambda] = fitter.fits(np.exp([log_lambda]), goal, warm)
        return known[log_lambda]

    def surplus(log_lambda: float) -> float:
        return fitter.penalty_of(fit_at(log_lambda)) / bound - 1

    step = np.log(10)
    if ridge:
        high, lowest = np.log(ridge_grid(fitter.design, fitter.objective)[[0, -1]] * [1, SMALLEST_SHARE])
    else:
        high, lowest = np.log([fitter.top, fitter.top * SMALLEST_SHARE])
    while surplus(high) > 0:
        high += step
    while surplus(high - step) < 0:
        high -= step
        if high <= lowest:
            return _slack(fitter, fit_at(high))
    return fit_at(brentq(surplus, high - step, high, xtol=ACCURACY))


def _slack(fitter: Fitter, limit: Fits) -> Fits:
    """The bound is not reached, so λ is 0 unless that fit is infinite, or one of many and another one."""
    plain = fitter.fits(np.zeros(1), Goal(ACCURACY))
    near, exact = (fits.coefficients.dense(fitter.design.p) for fits in (limit, plain))
    return plain if np.linalg.norm(near - exact) <= 1e-3 * np.linalg.norm(near) else limit
