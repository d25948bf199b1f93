"""Limits and tests from the profile of Firth's penalised likelihood (Heinze and Schemper, 2002).

A limit is the farthest that a contrast goes while the objective stays within χ² of its minimum, and is
solved for directly (Venzon and Moolgavkar, 1988). Where a few rows hold up the information, the objective
has a valley for each choice of them, so doubtful answers are sought again from other starts.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.runtime.jobs import parallel_map
from regspec.solvers.likelihood.firth import Ends, Likelihood
from regspec.solvers.likelihood.regression import Regression

# An answer's error is about the square of the last step, in standard errors, and that is below this.
PROFILED = 1e-8
# Up to this leverage the penalty curves less than the deviance, which leaves one valley.
HIGH_LEVERAGE = 0.3
# Points descend together in batches of about this many numbers, which stay in the processor's cache.
BATCH_CELLS = 2**17
# Each doubtful answer gets up to this many random starts, as far as this many numbers in all allow.
MOST_STARTS, SEARCH_CELLS = 24, 2**18
# Starts are scattered by this share of the answer's distance from the fit, in standard errors.
SCATTER = 1.0
# And they lie about these many times as far from the fit.
STRETCHES = (0.5, 0.8, 1.2, 1.5, 2.0, 3.0, 5.0, 12.0)


@dataclass(frozen=True, eq=False)
class _Questions:
    """For each contrast, its greatest value at the height (a limit) or the least objective where it is 0."""

    likelihood: Likelihood
    contrasts: Floats
    heights: Floats  # NaN for a test

    @property
    def cells(self) -> int:
        return self.likelihood.z.size + len(self.likelihood.y)

    def answered(self, asked: Ints, starts: Floats) -> Ends:
        def batch(part: Ints) -> Ends:
            which = asked[part]
            return self.likelihood.descend(
                starts[part], self.contrasts[which, None], self.heights[which], PROFILED
            )

        count = min(len(asked), 1 + len(asked) * self.cells // BATCH_CELLS)
        parts = parallel_map(batch, np.array_split(np.arange(len(asked)), count))
        return Ends(*map(np.concatenate, zip(*parts, strict=True)))

    def merits(self, asked: Ints, ends: Ends) -> Floats:
        """Higher is better; −∞ for a descent that failed, or ended above its height."""
        heights = self.heights[asked]
        reach = np.where(
            ends.objective < heights + 1e-6, np.vecdot(self.contrasts[asked], ends.theta), -np.inf
        )
        return np.where(np.isnan(heights), -ends.objective, reach)


def profile_limits(
    design: Design, coefficients: Coefficients, contrasts: Floats, level: float = 0.95
) -> tuple[Floats, Floats, Floats]:
    """Lower and upper limits for each row of contrasts over [intercept, *columns] of Firth's fit, and the
    penalised likelihood-ratio statistic (χ² on 1 degree of freedom) for its being 0."""
    if not len(contrasts):
        return np.zeros(0), np.zeros(0), np.zeros(0)
    likelihood = Likelihood.of(design, coefficients.columns)
    best = likelihood.at(
        (likelihood.change @ Regression.of(design, coefficients.columns).theta_of(coefficients))[None]
    )
    size = np.abs(contrasts).max(axis=1, keepdims=True)
    contrasts = np.linalg.solve(likelihood.change.T, (contrasts / size).T).T
    errors = np.sqrt(np.vecdot(contrasts, best.solve(contrasts[None])[0]))[:, None]
    contrasts /= errors
    height = best.objective[0] + NormalDist().inv_cdf((1 + level) / 2) ** 2
    heights = np.repeat([height, height, np.nan], len(contrasts))
    questions = _Questions(likelihood, np.vstack([-contrasts, contrasts, contrasts]), heights)
    merits = _searched(
        questions, best.theta[0], np.linalg.cholesky(best.solve(np.eye(len(contrasts[0]))[None])[0])
    )
    if np.isinf(merits).any():
        raise ConvergenceError("A profile-likelihood limit of Firth's fit did not converge. Use fewer terms.")
    below, above, tests = merits.reshape(3, -1)
    unit = (size * errors)[:, 0]
    return -below * unit, above * unit, np.maximum(-tests - best.objective[0], 0)


def penalised_ratio(design: Design, coefficients: Coefficients, contrasts: Floats) -> float:
    """The penalised likelihood-ratio statistic for several contrasts all being 0."""
    likelihood = Likelihood.of(design, coefficients.columns)
    best = likelihood.change @ Regression.of(design, coefficients.columns).theta_of(coefficients)
    contrasts = np.linalg.qr(np.linalg.solve(likelihood.change.T, contrasts.T))[0].T
    starts = np.outer([1, 0], best)
    ends = likelihood.descend(starts, np.array([contrasts] * 2), np.full(2, np.nan), PROFILED)
    least = ends.objective.min() - likelihood.at(starts[:1]).objective[0]
    return float(least) if least < np.inf else np.nan


def _searched(questions: _Questions, best: Floats, root: Floats) -> Floats:
    """Each question's best merit. root root′ is the covariance at the best point."""
    every = np.arange(len(questions.heights))
    ends = questions.answered(every, np.tile(best, (len(every), 1)))
    theta, merits = ends.theta, questions.merits(every, ends)
    doubtful = np.flatnonzero((ends.leverage > HIGH_LEVERAGE) | np.isinf(merits))
    random, limits = np.random.default_rng(0), np.flatnonzero(~np.isnan(questions.heights))
    while len(doubtful):
        count = min(MOST_STARTS, SEARCH_CELLS // (len(doubtful) * questions.cells))
        asked = np.repeat(doubtful, count)
        away = theta[asked] - best
        noise = random.normal(size=away.shape) @ root.T
        reach = SCATTER * np.linalg.norm(np.linalg.solve(root, away.T), axis=0) / np.sqrt(len(best))
        starts = best + away * random.choice(STRETCHES, (len(asked), 1)) + reach[:, None] * noise
        # Far from the fit, some rows are on the wrong side and give no curvature. At 0 all give some.
        tests = doubtful[np.isnan(questions.heights[doubtful])]
        asked, starts = np.append(asked, tests), np.vstack([starts, np.zeros((len(tests), len(best)))])
        # Another question's point may be within the height, and go farther than a limit's own.
        sound = np.flatnonzero(merits > np.where(np.isnan(questions.heights), -questions.heights[0], -np.inf))
        reaches = questions.contrasts[limits] @ theta[sound].T
        beaten = np.flatnonzero(reaches.max(axis=1, initial=-np.inf) > merits[limits] + 1e-5)
        if len(beaten):
            raised, winners = limits[beaten], reaches[beaten].argmax(axis=1)
            merits[raised], theta[raised] = reaches[beaten, winners], theta[sound[winners]]
            asked, starts = np.append(asked, raised), np.vstack([starts, theta[raised]])
        if not len(asked):
            break
        ends, before = questions.answered(asked, starts), merits.copy()
        for question, merit, point in zip(asked, questions.merits(asked, ends), ends.theta, strict=True):
            if merit > merits[question] + 1e-5:
                merits[question], theta[question] = merit, point
        doubtful = np.flatnonzero(merits > before)
    return merits
