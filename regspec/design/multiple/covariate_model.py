"""The covariate model predicts a missing value from its row's other predictors, without the response.

Each incomplete column has a linear regression on all the others. One inverse of the cross-products gives all
of those regressions, so a sweep costs n p² however many columns have gaps. They are drawn by the Bayesian
bootstrap (Rubin, 1981), so that the imputations differ by as much as the data leaves open.
"""

from collections.abc import Sequence
from math import isqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from regspec.arrays import Bools, Floats, Ints
from regspec.design.multiple.groups import RowGroups
from regspec.newton import SmoothFunction, minimise
from regspec.solvers.robust.spread import refitted_spread, spread_model

# A gap's donors are the rows with the nearest means: so many times √n. A residual needs no close match.
VALUE_DONORS = 1
RESIDUAL_DONORS = 3
# Counted rows offer themselves once for each observation, up to about this many in all.
MOST_DONORS = 100_000
# Precisions of weak normal priors on standardised coefficients, for collinear or separating columns.
LINEAR_PRIOR = 0.1
LOGISTIC_PRIOR = 0.25
# A logistic fit takes its last step once it is this near its mode, where a decrement of 1 is usual.
NEWTON_TOLERANCE = 10.0
# The logistic loss is near its quadratic model only while no row's linear predictor moves further than this.
LONGEST_LOGISTIC_STEP = 4.0
# A column's spread is taken to follow another if a test's χ² passes this, beside the price of the search.
PRICE_OF_SPREAD = 6.0


class Regressand(NamedTuple):
    """This locates an incomplete column in the matrix."""

    columns: Ints  # one for numbers, and an indicator for each later level of a factor
    made_from_it: Ints  # further columns that must not predict it, which are its groups' means


class CovariateModel:
    """This is one draw of the regressions of some columns of `z`, whose first column is a constant.

    The other columns of `z` are standardised.

    Its units, the rows of `z`, are the sample's rows or else groups of them. `z` is not copied, so the means
    of gaps follow what has been drawn since.
    """

    def __init__(
        self,
        z: Floats,
        counts: Floats,
        regressands: Sequence[Regressand],
        groupings: Sequence[RowGroups],
        random: np.random.Generator,
    ) -> None:
        self._z = z
        self._random = random
        self.precision = _precision(z * np.sqrt(random.gamma(counts))[:, None])
        self._coefficients = np.vstack([self._regression(regressand) for regressand in regressands])
        ends = np.cumsum([len(regressand.columns) for regressand in regressands]).tolist()
        self._spans = list(map(slice, [0, *ends], ends))
        self._columns = np.concatenate([regressand.columns for regressand in regressands])

        # These have a row for each column that is predicted, and a column for each unit.
        self._means = self._coefficients @ z.T
        self._intercepts = self._drawn_intercepts(groupings) if groupings else None
        if self._intercepts is not None:
            self._means += self._intercepts

        # Under the regressions' own weights the residuals would be too small, so donors get new ones.
        self._weights = random.gamma(counts)
        self._pool = _resampled(self._weights, int(min(counts.sum(), max(MOST_DONORS, len(z)))), random)
        self._tie_breaks = 1e-9 * random.random(len(self._pool))

    def _regression(self, regressand: Regressand) -> Floats:
        """Return a row of coefficients for each of its columns."""
        block = np.concatenate(regressand)
        rows = self.precision[block]
        if len(block) == 1:
            coefficients = rows / -rows[0, block[0]]
        else:
            coefficients = -np.linalg.solve(rows[:, block], rows)[: len(regressand.columns)]
        coefficients[:, block] = 0
        return coefficients

    def _drawn_intercepts(self, groupings: Sequence[RowGroups]) -> Floats:
        """Return the sum of the groups' random intercepts. Larger groups take their part first."""
        residuals = self._z[:, self._columns] - self._means.T
        intercepts = np.zeros_like(residuals)
        for groups in sorted(groupings, key=len):
            intercepts += groups.drawn_intercepts(residuals - intercepts, self._random)
        return intercepts.T

    def means(self, number: int, units: Ints) -> Floats:
        """Return a regressand's means in some units as they now stand, as its columns by those units."""
        span = self._spans[number]
        means = self._coefficients[span] @ self._z.take(units, axis=0).T
        return means if self._intercepts is None else means + self._intercepts[span, units]

    def residuals(self, number: int) -> Floats:
        """Return those of a column of numbers in every unit."""
        at = self._spans[number].start
        return self._z[:, self._columns[at]] - self._means[at]

    def columns_of_spread(self, number: int, counts: Floats) -> Ints:
        """Return the columns that the size of those residuals follows, in the units that have a count."""
        candidates = self._coefficients[self._spans[number].start] != 0
        return spread_model(self.residuals(number), self._z, counts, PRICE_OF_SPREAD, candidates).columns

    def spreads(self, number: int, columns: Ints) -> Floats:
        """Return each unit's standard deviation in a column of numbers, whose spread follows `columns`."""
        residuals = self.residuals(number)
        if not len(columns):
            return np.full(len(residuals), np.std(residuals.take(self._pool)) or 1e-12)
        relative = np.exp(refitted_spread(columns, residuals, self._z, self._weights).logs(self._z))
        return relative * (np.std((residuals / relative)[self._pool]) or 1e-12)

    def donors(self, number: int, means: Floats, count: int, of_values: bool) -> tuple[Ints, Floats]:
        """Return `count` random donors for each of some means of a column of numbers, and how far each
        mean is above its donor's. Both are `count` by the means."""
        offered = self._means[self._spans[number].start].take(self._pool) + self._tie_breaks
        order = offered.argsort()
        offered = offered.take(order)
        size = len(order)
        width = min(isqrt(size) * (VALUE_DONORS if of_values else RESIDUAL_DONORS), size)
        places = offered.searchsorted(means + 1e-9 * self._random.random(len(means)))
        first = np.minimum(np.maximum(places - width // 2, 0), size - width)
        chosen = first + (width * self._random.random((count, len(means)))).astype(int)
        return self._pool.take(order).take(chosen), means - offered.take(chosen)

    def log_probabilities(self, number: int, levels: Ints, units: Ints, betas: Floats) -> Floats:
        """Return the log probability of each level of a factor, as levels by some units.

        Each level has a logistic regression against the later ones, on the means of the factor's indicators.
        `levels` numbers every unit's level from 0. `betas` are those of the last sweep, and are overwritten.
        """
        means = self._means[self._spans[number]]
        centre = means.mean(axis=1, keepdims=True)
        # Means that hardly vary are not scaled up, since they are mostly noise.
        unit = np.maximum(means.std(axis=1, keepdims=True), 0.1)
        every = np.vstack([np.ones(len(levels)), (means - centre) / unit])
        wanted = np.vstack([np.ones(len(units)), (self.means(number, units) - centre) / unit])
        logs = np.zeros((len(betas) + 1, len(units)))
        for level, beta in enumerate(betas):
            rest = np.flatnonzero(levels >= level) if level else slice(None)
            beta[:] = _logistic_mode(every[:, rest], levels[rest] == level, self._weights[rest], beta)
            eta = beta @ wanted
            log_of_later = -np.logaddexp(0, eta)
            logs[level] += eta + log_of_later
            logs[level + 1 :] += log_of_later
        return logs


def _precision(weighted: Floats) -> Floats:
    """Return the inverse of the cross-products."""
    gram = weighted.T @ weighted
    gram[np.diag_indices_from(gram)] += LINEAR_PRIOR + 1e-12 * gram.diagonal()
    inverse, _ = dpotri(dpotrf(gram)[0])
    return inverse + np.triu(inverse, 1).T


def _resampled(weights: Floats, size: int, random: np.random.Generator) -> Ints:
    """Return `size` units, each as nearly as possible in proportion to its weight."""
    ends = np.cumsum(weights)
    return ends[:-1].searchsorted((np.arange(size) + random.random()) * (ends[-1] / size))


def _logistic_mode(x: Floats, y: Bools, weights: Floats, start: Floats) -> Floats:
    """Return the posterior mode of a logistic regression's coefficients. `x` is columns by rows."""
    prior = LOGISTIC_PRIOR * np.eye(len(x))

    def deviance(beta: Floats) -> tuple[float, Floats, Floats]:
        eta = beta @ x
        mean = (1 + np.tanh(eta / 2)) / 2
        # This is log(1 + exp(η)), written with the mean that is known already.
        normaliser = np.maximum(eta, 0) - np.log(np.maximum(mean, 1 - mean))
        value = 2 * weights @ (normaliser - y * eta) + beta @ prior @ beta
        score = x @ (weights * (y - mean)) - prior @ beta
        return value, score, (x * (weights * mean * (1 - mean))) @ x.T + prior

    def relative_length(change: Floats) -> float:
        return float(np.abs(change @ x).max()) / LONGEST_LOGISTIC_STEP

    return minimise(SmoothFunction(deviance, relative_length, tolerance=NEWTON_TOLERANCE), start).theta
