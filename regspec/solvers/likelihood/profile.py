"""The profile of Firth's penalised likelihood gives limits and tests (Heinze and Schemper, 2002).

A limit is the farthest that a contrast goes while the objective stays within a quantile of χ² of its minimum.
A test's statistic is the rise in the minimum when contrasts are held at 0. `firth_minima` solves each from a
start. Where a few rows hold up the information, the objective has a valley for each choice of those rows, so
answers that are in doubt are sought again from other starts.

The objective is deviance − log det(information). A *contrast* is a linear combination of its parameters. A
limit's *height* is the value that the objective may reach: its minimum plus the quantile.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.runtime.jobs import parallel_map
from regspec.solvers.likelihood.firth_deviance import FirthDeviance
from regspec.solvers.likelihood.firth_minima import Minima, minima
from regspec.solvers.likelihood.regression import Regression

# At 95% limits the objective has risen by this quantile of χ².
RISE_FOR_95 = NormalDist().inv_cdf(0.975) ** 2
# An answer's error is about the square of the last step, in standard errors, and that is below this.
PROFILE_TOLERANCE = 1e-8
# A limit's point counts only if it is no more than this above its height.
ABOVE_HEIGHT = 1e-6
# An answer replaces another only if it is better by this much.
IMPROVEMENT = 1e-5
# Up to this leverage the penalty curves less than the deviance, so other valleys are not sought. That is a
# rule of thumb, and no proof that there are none.
DOUBTFUL_LEVERAGE = 0.3
# Problems are solved in batches of about this many numbers, which stay in the processor's cache.
PROFILE_BATCH_CELLS = 2**17
# Each doubtful answer gets up to this many random starts, as far as this many numbers in all allow.
MOST_STARTS = 24
RESTART_CELLS = 2**18
# A random start lies about one of these multiples of the doubtful answer's distance from the fit.
DISTANCES = (0.5, 0.8, 1.2, 1.5, 2.0, 3.0, 5.0, 12.0)


def profile_limits(
    design: Design, coefficients: Coefficients, contrasts: Floats, rise: float = RISE_FOR_95
) -> tuple[Floats, Floats, Floats]:
    """Return lower limits, upper limits and test statistics, given the coefficients of Firth's fit.

    Each row of `contrasts` multiplies [intercept, *columns]. Its statistic is the penalised likelihood ratio
    for its being 0, which is χ² on 1 degree of freedom. At its limits that ratio is `rise`.
    """
    if not len(contrasts):
        return np.zeros(0), np.zeros(0), np.zeros(0)
    objective, best = _objective_and_minimum(design, coefficients)
    at_best = objective.at(best[None])
    covariance = at_best.information.solve(np.eye(len(best))[None])[0]

    # Contrasts of θ with a standard error of 1. They are first brought to a size whose square is a number.
    size = np.abs(contrasts).max(axis=1)
    contrasts = np.linalg.solve(objective.to_theta.T, contrasts.T / size).T
    errors = np.sqrt(np.vecdot(contrasts @ covariance, contrasts))
    contrasts /= errors[:, None]

    # Each contrast poses three problems: its lower limit, its upper limit and its test.
    height = at_best.value[0] + rise
    heights = np.repeat([height, height, np.nan], len(contrasts))
    problems = _Problems(objective, np.vstack([-contrasts, contrasts, contrasts]), heights)
    merits = _best_merits(problems, best, np.linalg.cholesky(covariance))
    if np.isinf(merits).any():
        raise ConvergenceError("A profile-likelihood limit of Firth's fit did not converge. Use fewer terms.")
    below, above, tests = merits.reshape(3, -1)
    unit = size * errors
    return -below * unit, above * unit, np.maximum(-tests - at_best.value[0], 0)


def penalised_ratio(design: Design, coefficients: Coefficients, contrasts: Floats) -> float:
    """Return the penalised likelihood-ratio statistic for several contrasts all being 0, or else NaN."""
    objective, best = _objective_and_minimum(design, coefficients)
    contrasts = np.linalg.qr(np.linalg.solve(objective.to_theta.T, contrasts.T))[0].T
    starts = np.array([best, np.zeros_like(best)])
    found = minima(objective, starts, np.array([contrasts, contrasts]), np.full(2, np.nan), PROFILE_TOLERANCE)
    rise = found.value.min() - objective.at(best[None]).value[0]
    return float(rise) if rise < np.inf else np.nan


def _objective_and_minimum(design: Design, coefficients: Coefficients) -> tuple[FirthDeviance, Floats]:
    """Return Firth's objective for a fit's columns, and that fit as the objective's own θ."""
    objective = FirthDeviance.of(design, coefficients.columns)
    beta = Regression.of(design, coefficients.columns).theta_of(coefficients)
    return objective, objective.to_theta @ beta


@dataclass(frozen=True, eq=False)
class _Problems:
    """These are limits and tests of one contrast each. `which` lists some of them, and may repeat one."""

    objective: FirthDeviance
    contrasts: Floats
    heights: Floats  # the same for every limit, of which the first problem is one; NaN for a test

    @property
    def cells(self) -> int:
        """One problem works on about this many numbers."""
        return self.objective.z.size + len(self.objective.y)

    def solve(self, which: Ints, starts: Floats) -> Minima:
        """Return a local solution of each listed problem, from its row of `starts`."""

        def batch(part: Ints) -> Minima:
            own = which[part]
            return minima(
                self.objective, starts[part], self.contrasts[own, None], self.heights[own], PROFILE_TOLERANCE
            )

        count = min(len(which), 1 + len(which) * self.cells // PROFILE_BATCH_CELLS)
        parts = parallel_map(batch, np.array_split(np.arange(len(which)), count))
        return Minima(*map(np.concatenate, zip(*parts, strict=True)))

    def merits(self, which: Ints, found: Minima) -> Floats:
        """Return what each problem maximises: a limit's contrast, or minus a test's value. Failure is −∞."""
        heights = self.heights[which]
        contrast = np.vecdot(self.contrasts[which], found.theta)
        limit = np.where(found.value < heights + ABOVE_HEIGHT, contrast, -np.inf)
        return np.where(np.isnan(heights), -found.value, limit)


def _best_merits(problems: _Problems, best: Floats, root: Floats) -> Floats:
    """Return the best merit found for each problem. root root′ is the covariance of the fit, `best`."""
    every = np.arange(len(problems.heights))
    found = problems.solve(every, np.tile(best, (len(every), 1)))
    theta = found.theta
    merits = problems.merits(every, found)
    doubtful = np.flatnonzero((found.leverage > DOUBTFUL_LEVERAGE) | np.isinf(merits))
    random = np.random.default_rng(0)
    while len(doubtful):
        count = min(MOST_STARTS, RESTART_CELLS // (len(doubtful) * problems.cells))
        scattered = np.repeat(doubtful, count)
        random_starts = _random_starts(theta[scattered], best, root, random)
        # Far from the fit, some rows are on the wrong side and give no curvature. At 0 all give some.
        tests = doubtful[np.isnan(problems.heights[doubtful])]
        widened = _widen_limits(problems, theta, merits)
        which = np.concatenate([scattered, tests, widened])
        if not len(which):
            break
        starts = np.vstack([random_starts, np.zeros((len(tests), len(best))), theta[widened]])
        found = problems.solve(which, starts)
        before = merits.copy()
        for problem, merit, point in zip(which, problems.merits(which, found), found.theta, strict=True):
            if merit > merits[problem] + IMPROVEMENT:
                merits[problem] = merit
                theta[problem] = point
        doubtful = np.flatnonzero(merits > before)
    return merits


def _random_starts(answers: Floats, best: Floats, root: Floats, random: np.random.Generator) -> Floats:
    """Return a start for each answer: roughly in its direction from the fit, and scattered as widely."""
    away = answers - best
    noise = random.normal(size=away.shape) @ root.T
    scatter = np.linalg.norm(np.linalg.solve(root, away.T), axis=0) / np.sqrt(len(best))
    return best + away * random.choice(DISTANCES, (len(answers), 1)) + scatter[:, None] * noise


def _widen_limits(problems: _Problems, theta: Floats, merits: Floats) -> Ints:
    """Give a limit the point of another problem, where that is within the height and goes farther.

    This updates `theta` and `merits`, and returns the limits that it has changed.
    """
    is_test = np.isnan(problems.heights)
    within_height = np.flatnonzero(merits > np.where(is_test, -problems.heights[0], -np.inf))
    if not len(within_height):
        return within_height
    limits = np.flatnonzero(~is_test)
    attained = problems.contrasts[limits] @ theta[within_height].T
    beaten = attained.max(axis=1) > merits[limits] + IMPROVEMENT
    merits[limits[beaten]] = attained[beaten].max(axis=1)
    theta[limits[beaten]] = theta[within_height[attained[beaten].argmax(axis=1)]]
    return limits[beaten]
