"""Firth's (1993) logistic fit, which minimises deviance − log det(information) and is always finite.

Its limits and tests are those of the profile penalised likelihood (Heinze and Schemper, 2002).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import DataError
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.families import BINOMIAL
from regspec.solvers.likelihood.newton import MOST_STEPS
from regspec.solvers.likelihood.unpenalised import estimable, fit_columns
from regspec.solvers.linalg.blocks import Block, coefficients_of, parameters_of, summed
from regspec.solvers.linalg.r_factor import factor, gram, inverse, reflector
from regspec.solvers.path import Solution

# The fit is done when a step, squared and in standard errors, is below this.
CONVERGED = 1e-16
# A profile needs the objective only, and the last step's promise makes up most of what is left.
PROFILED = 1e-8
# Rounding errors in the objective are below this share of the total weight.
ROUNDING = 1e-12
# Too small to matter near any minimum, and large enough that no power of its inverse overflows.
LEAST_VARIANCE = 1e-60
# No step is longer than this many standard errors, or than the root of the deviance if that is more.
LONGEST_STEP = 3.0
# The exact Hessian is used only while its third moments, a cube, have at most this many numbers.
MOST_CUBE = 64**3
# Once a limit's signed root statistic is this close, one more Newton step gives it to about 8 digits.
LIMIT_FOUND = 1e-5
# A profile whose root statistic is within this share of Wald's is taken to have a single minimum.
NEARLY_QUADRATIC = 0.2
# So is one where no row has more leverage than this, since the penalty then curves less than the deviance.
HIGH_LEVERAGE = 0.3
# Other minima are looked for both ways along this many directions. Each costs two fits.
SEARCHED_AXES = 2


@dataclass(frozen=True, eq=False)
class _Point:
    beta: Floats
    deviance: float
    objective: float
    root: Floats  # the inverse of the information is root root′


@dataclass(frozen=True, eq=False)
class _Minimum:
    """What a Newton step from the last point promises."""

    point: _Point
    beta: Floats
    objective: float
    score: Floats  # in the point's standard errors


def _variance(eta: Floats) -> Floats:
    """From the rarer outcome's side, since the penalty needs tiny variances to be accurate."""
    return np.maximum(BINOMIAL.variance(BINOMIAL.mean(-np.abs(eta))), LEAST_VARIANCE)


def _orthogonal_to(vector: Floats) -> Floats:
    v = reflector(vector, 0)
    return (np.eye(len(v)) - np.outer(v, v))[:, 1:]


@dataclass(frozen=True, eq=False)
class _Likelihood:
    design: Design
    columns: Ints

    def at(self, beta: Floats) -> _Point:
        def weighted(block: Block) -> Floats:
            return block.x * np.sqrt(block.weights * _variance(block.link(beta)))

        def sums(block: Block) -> tuple[float, Floats]:
            deviance = BINOMIAL.unit_deviance(block.y, block.link(beta)) @ block.weights
            return float(deviance), gram(weighted(block))

        deviance, information = summed(self.design, self.columns, sums)
        r = factor(self.design, self.columns, weighted, information)
        with np.errstate(divide="ignore"):
            return _Point(beta, deviance, deviance - 2 * float(np.log(abs(r.diagonal())).sum()), inverse(r))

    def derivatives(self, point: _Point, exact: bool) -> tuple[Floats, Floats]:
        """The penalised score and information, for coordinates in which the plain information is I."""

        def sums(block: Block) -> tuple[Floats, Floats, Floats]:
            eta, z = block.link(point.beta), point.root.T @ block.x
            mean, variance = BINOMIAL.mean(eta), _variance(eta)
            leverage = block.weights * variance * np.einsum("ij,ij->j", z, z)
            score = z @ (block.weights * (block.y - mean) + leverage * (0.5 - mean))
            if not exact:
                return score, gram(z * np.sqrt(leverage * variance)), np.zeros((len(z), 0))
            skewed = z * (block.weights * variance * (1 - 2 * mean))
            cube = np.hstack([(skewed * row) @ z.T for row in z])
            return score, (z * (leverage * (3 * variance - 0.5))) @ z.T, cube

        score, extra, cube = summed(self.design, self.columns, sums)
        return score, np.eye(len(score)) + extra + gram(cube) / 2

    def has_high_leverage(self, point: _Point) -> bool:
        def count(block: Block) -> int:
            squares = ((point.root.T @ block.x) ** 2).sum(axis=0)
            return int((block.weights * _variance(block.link(point.beta)) * squares > HIGH_LEVERAGE).sum())

        return summed(self.design, self.columns, count) > 0

    def minimum(
        self, beta: Floats, tolerance: Callable[[float], float], fixed: Floats | None = None
    ) -> _Minimum:
        """Descend from beta, keeping fixed · beta as it is, until a step promises less than the tolerance
        for the objective reached."""
        point, exact, before = self.at(beta), False, np.inf
        for _ in range(MOST_STEPS):
            score, information = self.derivatives(point, exact)
            free = np.eye(len(beta)) if fixed is None else _orthogonal_to(fixed @ point.root)
            # The objective is not convex everywhere; curvatures taken as positive still lead downhill.
            curvatures, axes = np.linalg.eigh(free.T @ information @ free)
            step = free @ (axes @ (score @ free @ axes / np.maximum(np.abs(curvatures), 1e-3)))
            promised = float(score @ step)
            if promised < tolerance(point.objective - promised) or before <= promised < PROFILED:
                # Where the information all but vanishes, a short step in standard errors is a long way.
                ahead = point.beta + (change if np.abs(change := point.root @ step).max() < 1 else 0)
                return _Minimum(point, ahead, point.objective - promised, score - information @ step)
            # Leaving out the costly part of the Hessian is harmless unless some rows have high leverage.
            exact = exact or (before / 10 < promised < 1 and len(beta) ** 3 <= MOST_CUBE)
            before = promised
            step *= min(1, max(LONGEST_STEP, point.deviance**0.5) / float(np.linalg.norm(step)))
            if (lower := self._downhill(point, point.root @ step)) is None:
                return _Minimum(point, point.beta, point.objective, score)
            point = lower
        raise DataError("Firth's fit did not converge. Use fewer terms, or penalty=ridge.")

    def _downhill(self, point: _Point, step: Floats) -> _Point | None:
        """None when rounding error is all that is left."""
        allowance = ROUNDING * self.design.weight
        while np.abs(step).max() > ROUNDING * np.abs(point.beta).max():
            if (trial := self.at(point.beta + step)).objective < point.objective + allowance:
                return trial
            step, allowance = step / 2, 0.0
        return None


@dataclass(frozen=True, eq=False)
class _Profile:
    """The least objective for each value of contrast · beta."""

    likelihood: _Likelihood
    best: _Point
    contrast: Floats

    @cached_property
    def estimate(self) -> float:
        return float(self.contrast @ self.best.beta)

    @cached_property
    def error(self) -> float:
        return float(np.linalg.norm(self.contrast @ self.best.root))

    def statistic(self, value: float) -> float:
        found = self._at(value, self.best.beta, self.best, lambda objective: PROFILED)
        return self._root(self._lower(value, found) or found) ** 2

    def limit(self, quantile: float) -> float:
        """Where the signed root of the statistic, which is nearly straight, reaches the quantile."""
        side, target = np.sign(quantile), abs(quantile)

        def tolerance(objective: float) -> float:
            """Far from the limit, it is enough to know on which side a value lies."""
            return max(PROFILED, min(0.01, abs(objective - self.best.objective - target**2) / 100))

        beta, near, distance, inside, outside = self.best.beta, self.best, target * self.error, 0.0, np.inf
        for _ in range(MOST_STEPS):
            value = self.estimate + side * distance
            found = self._at(value, beta, near, tolerance)
            root, across = self._root(found), self.contrast @ found.point.root
            inside, outside = (distance, outside) if root < target else (inside, distance)
            slope = -side * float(found.score @ across) / float(across @ across)
            newton = distance + (target - root) * root / slope if slope > 0 else np.inf
            if (close := abs(root - target) < LIMIT_FOUND) or outside - inside < LIMIT_FOUND * distance:
                if (lower := self._lower(value, found)) is None:
                    return float(self.estimate + side * (newton if close and slope > 0 else distance))
                found, inside, outside, distance = lower, distance, np.inf, 1.2 * distance
            else:
                farthest = min(outside, 3 * distance)
                distance = newton if inside < newton < farthest else (inside + farthest) / 2
            beta, near = found.beta, found.point
        raise DataError("A profile-likelihood limit of Firth's fit did not converge. Use fewer terms.")

    def _root(self, found: _Minimum) -> float:
        return math.sqrt(max(found.objective - self.best.objective, 0.0))

    def _at(self, value: float, beta: Floats, near: _Point, tolerance: Callable[[float], float]) -> _Minimum:
        across = self.contrast @ near.root
        start = beta + near.root @ across * ((value - self.contrast @ beta) / (across @ across))
        return self.likelihood.minimum(start, tolerance, self.contrast)

    def _lower(self, value: float, found: _Minimum) -> _Minimum | None:
        """Where a few rows hold up the information, a profile has a local minimum for each choice of them.
        Look for a lower one along the ray of the fit, and along the least certain directions."""
        wald = abs(value - self.estimate) / self.error
        quadratic = abs(self._root(found) - wald) <= NEARLY_QUADRATIC * wald + LIMIT_FOUND
        if quadratic or not self.likelihood.has_high_leverage(found.point):
            return None
        root = found.point.root
        axes, errors, _ = np.linalg.svd(root @ _orthogonal_to(self.contrast @ root), full_matrices=False)
        shifts = 2 * (axes * errors).T[:SEARCHED_AXES]
        starts = [0 * found.beta, 2 * self.best.beta, *(found.beta + shifts), *(found.beta - shifts)]
        others = [self._at(value, start, self.best, lambda objective: PROFILED) for start in starts]
        least = min(others, key=lambda other: other.objective)
        return least if least.objective < found.objective - 100 * LIMIT_FOUND else None


def fit_firth(design: Design, columns: Ints) -> Solution:
    """Firth's fit of the intercept and these columns. Its deviance is the ordinary one, with no penalty."""
    columns, _, beta, notes = estimable(design, columns)
    if not len(beta):
        return fit_columns(design, columns)
    point = _Likelihood(design, columns).minimum(beta, lambda objective: CONVERGED).point
    return Solution(coefficients_of(design, columns, point.beta), point.deviance, notes)


def profile_limits(
    design: Design, coefficients: Coefficients, contrasts: Floats, level: float = 0.95
) -> tuple[Floats, Floats, Floats]:
    """Lower and upper limits for each row of contrasts over [intercept, *columns] of Firth's fit, and the
    penalised likelihood-ratio statistic (χ² on 1 degree of freedom) for its being 0."""
    likelihood = _Likelihood(design, coefficients.columns)
    best = likelihood.at(parameters_of(design, coefficients))
    quantile = NormalDist().inv_cdf((1 + level) / 2)
    profiles = [_Profile(likelihood, best, contrast) for contrast in contrasts]
    rows = [(each.limit(-quantile), each.limit(quantile), each.statistic(0.0)) for each in profiles]
    lower, upper, statistics = np.reshape(rows, (-1, 3)).T
    return lower, upper, statistics
