"""The relaxed lasso: each active set refitted with no penalty (Meinshausen, 2007, with φ = 0)."""

from dataclasses import replace

import numpy as np

from regspec.problem.penalty import Penalty
from regspec.solvers.descent.fits import Fits, Fitter
from regspec.solvers.descent.problem import points_of
from regspec.solvers.descent.solver import ENDLESS, Goal, run

# Of a gradient, relative to the largest that it could be.
TOLERANCE, SLOW_TOLERANCE = 1e-10, 1e-7
# A fit with a larger slope may be close to separation, and is then a poor start for the next.
LARGEST_START = 10.0


def relaxed(fitter: Fitter, fits: Fits) -> Fits:
    """Each distinct set of columns is fitted once, starting from the one before."""
    if fitter.grouped:
        fitter = Fitter(fitter.whole, Penalty("mean", 1.0, True), False, fitter.split)
    problem, design = fitter.problem, fitter.design
    always, none = problem.penalty.lasso == 0, np.zeros(len(problem.columns))
    problem = replace(problem, penalty=problem.penalty._replace(lasso=none, ridge=none))
    chosen = np.zeros((len(fits.lambdas), design.p + 1), bool)
    chosen[:, fits.coefficients.columns] = fits.coefficients.slopes != 0
    chosen = chosen[:, problem.columns] | always
    entries = np.flatnonzero(chosen.any(axis=0))
    points, values = np.zeros((len(chosen), len(entries))), np.empty(len(chosen))
    start, seen = problem.cold(), dict[bytes, int]()
    for index, wanted in enumerate(chosen[:, entries]):
        earlier = seen.setdefault(wanted.tobytes(), index)
        if earlier < index:
            points[index], values[index] = points[earlier], values[earlier]
            continue
        part, own = problem.restricted(entries[wanted])
        trail = run(part, np.array([ENDLESS]), start[own], Goal(TOLERANCE, SLOW_TOLERANCE))
        points[index, wanted], values[index] = trail.points[0], trail.values[0]
        start = problem.cold()
        if np.abs(trail.points).max(initial=0) < LARGEST_START:
            start[own] = trail.points[0]
    deviances = np.maximum(fitter.least_deviance + 2 * values, 0)
    return Fits(fits.lambdas, problem.coefficients(points_of(entries, points)), deviances, fits.points)
