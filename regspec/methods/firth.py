"""Firth's (1993) logistic fit, which minimises deviance − log det(information) and is always finite.

Its limits and tests are those of the profile penalised likelihood (Heinze and Schemper, 2002).
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import DataError
from regspec.methods.blocks import Block, coefficients_of, parameters_of, summed
from regspec.methods.newton import MOST_STEPS, ROUNDING, information_columns
from regspec.methods.path import Solution
from regspec.methods.triangle import factor, gram, inverse
from regspec.methods.unpenalised import estimable
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.families import BINOMIAL

# The fit is done when a step, squared and in standard errors, is below this.
CONVERGED = 1e-16
# No step is longer than this many standard errors or, far from the fit, than halves the objective.
LONGEST_STEP = 3.0
# The exact Hessian takes a cube of this many numbers at most.
MOST_CUBE = 64**3
# A limit is found when its signed root statistic is this close to the normal quantile.
LIMIT_FOUND = 1e-7


@dataclass(frozen=True, eq=False)
class _Point:
    beta: Floats
    deviance: float
    objective: float
    root: Floats  # the inverse of the information is root root′


@dataclass(frozen=True, eq=False)
class _Likelihood:
    design: Design
    columns: Ints

    def at(self, beta: Floats) -> _Point:
        weighted = information_columns(BINOMIAL, beta)

        def sums(block: Block) -> tuple[float, Floats]:
            deviance = BINOMIAL.unit_deviance(block.y, block.link(beta)) @ block.weights
            return float(deviance), gram(weighted(block))

        deviance, information = summed(self.design, self.columns, sums)
        r = factor(self.design, self.columns, weighted, information)
        return _Point(beta, deviance, deviance - 2 * float(np.log(np.abs(r.diagonal())).sum()), inverse(r))

    def derivatives(self, point: _Point, exact: bool) -> tuple[Floats, Floats]:
        """The penalised score and information, for coordinates in which the plain information is I."""

        def sums(block: Block) -> tuple[Floats, Floats, Floats]:
            mean, z = BINOMIAL.mean(block.link(point.beta)), point.root.T @ block.x
            variance = BINOMIAL.variance(mean)
            leverage = block.weights * variance * np.einsum("ij,ij->j", z, z)
            score = z @ (block.weights * (block.y - mean) + leverage * (0.5 - mean))
            if not exact:
                return score, (z * (leverage * variance)) @ z.T, np.zeros((len(z), 0))
            skewed = z * (block.weights * variance * (1 - 2 * mean))
            cube = np.hstack([(skewed * row) @ z.T for row in z])
            return score, (z * (leverage * (3 * variance - 0.5))) @ z.T, cube

        score, extra, cube = summed(self.design, self.columns, sums)
        return score, np.eye(len(score)) + extra + gram(cube) / 2

    def minimum(self, beta: Floats, fixed: Floats | None = None) -> tuple[_Point, Floats]:
        """Descend from beta, keeping fixed · beta as it is. Also returns the whitened score there."""
        point, exact, before = self.at(beta), False, np.inf
        for _ in range(MOST_STEPS):
            score, information = self.derivatives(point, exact)
            free = np.eye(len(beta))
            if fixed is not None:
                free = np.linalg.qr((fixed @ point.root)[:, None], mode="complete")[0][:, 1:]
            # The objective is not convex everywhere; curvatures taken as positive still lead downhill.
            curvatures, axes = np.linalg.eigh(free.T @ information @ free)
            step = free @ axes @ (score @ free @ axes / np.maximum(np.abs(curvatures), 1e-3))
            promised = float(score @ step)
            if promised < CONVERGED or before <= promised < ROUNDING:
                return point, score
            # Leaving out the costly part of the Hessian is harmless unless some rows have high leverage.
            exact = exact or (before / 10 < promised < 1 and len(beta) ** 3 <= MOST_CUBE)
            before = promised
            step *= min(1, max(LONGEST_STEP, point.deviance**0.5) / float(np.linalg.norm(step)))
            point = self._downhill(point, point.root @ step)
        raise DataError("Firth's fit did not converge. Use fewer terms, or penalty=ridge.")

    def _downhill(self, point: _Point, step: Floats) -> _Point:
        highest = point.objective + ROUNDING * self.design.weight
        for _ in range(MOST_STEPS):
            if (trial := self.at(point.beta + step)).objective <= highest:
                return trial
            step = step / 2
        return point

    def profile(
        self, best: _Point, near: _Point, contrast: Floats, value: float
    ) -> tuple[_Point, float, float]:
        """The fit with contrast · beta = value, its statistic, and that statistic's slope in the value."""
        across = contrast @ near.root
        start = near.beta + near.root @ across * ((value - contrast @ near.beta) / (across @ across))
        point, score = self.minimum(start, contrast)
        across = contrast @ point.root
        return (
            point,
            max(point.objective - best.objective, 0.0),
            float(-2 * (score @ across) / (across @ across)),
        )

    def limit(self, best: _Point, contrast: Floats, quantile: float) -> float:
        """Where the signed root of the statistic, which is nearly straight, reaches the quantile."""
        estimate, side, target = float(contrast @ best.beta), np.sign(quantile), abs(quantile)
        point, inside, outside = best, 0.0, np.inf
        distance = target * float(np.linalg.norm(contrast @ best.root))
        for _ in range(MOST_STEPS):
            point, statistic, slope = self.profile(best, point, contrast, estimate + side * distance)
            root = statistic**0.5
            inside, outside = (distance, outside) if root < target else (inside, distance)
            if abs(root - target) < LIMIT_FOUND or outside - inside < LIMIT_FOUND * distance:
                return float(estimate + side * distance)
            newton = distance + (target - root) * 2 * root / (side * slope) if side * slope > 0 else np.inf
            farthest = min(outside, 3 * distance)
            distance = newton if inside < newton < farthest else (inside + farthest) / 2
        raise DataError("A profile-likelihood limit of Firth's fit did not converge. Use fewer terms.")


def fit_firth(design: Design, columns: Ints) -> Solution:
    """Firth's fit of the intercept and these columns. Its deviance is the ordinary one, with no penalty."""
    columns, _, beta, notes = estimable(design, columns)
    point, _ = _Likelihood(design, columns).minimum(beta)
    return Solution(coefficients_of(design, columns, point.beta), point.deviance, notes)


def profile_limits(
    design: Design, coefficients: Coefficients, contrasts: Floats, level: float = 0.95
) -> tuple[Floats, Floats, Floats]:
    """Lower and upper limits for each row of contrasts over [intercept, *columns] of Firth's fit, and the
    penalised likelihood-ratio statistic (χ² on 1 degree of freedom) for its being 0."""
    likelihood = _Likelihood(design, coefficients.columns)
    best = likelihood.at(parameters_of(design, coefficients))
    quantile = NormalDist().inv_cdf((1 + level) / 2)
    lower = [likelihood.limit(best, contrast, -quantile) for contrast in contrasts]
    upper = [likelihood.limit(best, contrast, quantile) for contrast in contrasts]
    statistics = [likelihood.profile(best, best, contrast, 0.0)[1] for contrast in contrasts]
    return np.array(lower), np.array(upper), np.array(statistics)
