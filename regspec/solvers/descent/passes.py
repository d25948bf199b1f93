"""Penalised logistic and Poisson fits for a design that can only be passed over.

Proximal Newton (Lee, Sun and Saunders, 2014) for many λ at once: one pass gives every fit's deviance and
gradient, and the curvature at a few of them, which their neighbours borrow.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import DataError
from regspec.problem.coefficients import Coefficients
from regspec.problem.families import Family
from regspec.problem.penalty import PenaltyWeights
from regspec.runtime.caching import cached_property
from regspec.solvers.descent.fits import Fits, Fitter, Warm
from regspec.solvers.descent.solver import Goal, minimise_quadratic
from regspec.solvers.linalg.blocks import Block, parameters_of, summed
from regspec.solvers.linalg.r_factor import gram

MOST_PASSES = 200
# Every fit gets its own curvature while that takes no more multiplications than this in a pass.
CHEAP_CURVATURE = 1e9
FEWEST_CURVATURES = 3
# A long grid is first solved at every so many λ, which gives the others close starts.
STRIDE = 9
# A gradient is a sum whose rounding error is about this share of its terms' size.
ROUNDING = 1e-13


@dataclass(eq=False)
class PassFitter(Fitter):
    """Its points are the intercept, if any, and then the columns that vary."""

    @cached_property
    def _weights(self) -> PenaltyWeights:
        return self.objective.weights(self.design)

    @cached_property
    def _columns(self) -> Ints:
        return np.flatnonzero(self._weights.usable)

    def _by_parameter(self, by_column: Floats, intercept: float) -> Floats:
        return np.append([intercept] * self.design.layout.intercept, by_column[self._columns])

    @cached_property
    def _null(self) -> tuple[Floats, float, Floats]:
        """The point, deviance and gradient with only the unpenalised columns in."""
        model = self.unpenalised(np.inf).coefficients
        point = parameters_of(
            self.design,
            Coefficients(model.intercepts, self._columns, model.dense(self.design.p)[:, self._columns]),
        )
        deviances, gradients, _ = self._pass(point[None], np.empty(0, int))
        return point, float(deviances[0]), gradients[0]

    @cached_property
    def top(self) -> float:
        lasso = self._by_parameter(self._weights.lasso, 0)
        if not self.objective.alpha or self.known_top is not None:
            return self.known_top or np.inf
        return float(np.max(np.abs(self._null[2][lasso > 0]) / lasso[lasso > 0], initial=0)) * (1 + 1e-10)

    @property
    def empty_deviance(self) -> float:
        return self._null[1]

    @cached_property
    def least_deviance(self) -> float:
        return 0.0

    def penalty_of(self, fits: Fits) -> float:
        slopes, weights = fits.coefficients.dense(self.design.p)[0], self._weights
        return float(weights.lasso @ np.abs(slopes) + weights.ridge @ slopes**2 / 2) / self.objective.per_row(
            self.design
        )

    def _between(self, lambdas: Floats, goal: Goal, warm: Warm | None) -> Fits:
        points = np.tile(
            warm[2] if warm and len(warm[2]) == len(self._null[0]) else self._null[0], (len(lambdas), 1)
        )
        if len(lambdas) > 2 * STRIDE:
            coarse = np.unique([*range(0, len(lambdas), STRIDE), len(lambdas) - 1])
            solved, _ = self._newton(lambdas[coarse], points[coarse], tolerance=0.01)
            points = np.array([np.interp(-lambdas, -lambdas[coarse], path) for path in solved.T]).T
        points, deviances = self._newton(lambdas, points, goal.tolerance)
        ones = int(self.design.layout.intercept)
        ended = (deviances / 2 < goal.least_value) | (
            np.count_nonzero(points[:, ones:], axis=1) > goal.most_size
        )
        count = int(ended.argmax()) + 1 if ended.any() else len(lambdas)
        points, intercepts = points[:count], points[:count, :ones].sum(axis=1)
        models = Coefficients(intercepts, self._columns, points[:, ones:])
        return Fits(
            lambdas[:count],
            models,
            deviances[:count],
            Coefficients(intercepts, np.arange(points.shape[1]), points),
        )

    def _newton(self, lambdas: Floats, trials: Floats, tolerance: float) -> tuple[Floats, Floats]:
        """A step that does not lower the objective is taken again, shorter."""
        design, weights = self.design, self._weights
        lasso, ridge = (lambdas[:, None] * self._by_parameter(w, 0) for w in (weights.lasso, weights.ridge))
        strength = sum(self.objective.factors(design, 1.0)[: 1 if self.objective.alpha else 2])
        spread = self._by_parameter(design.spread[:-1], 1)
        gauge = lambdas[:, None] * strength * np.minimum(self._by_parameter(weights.scale, 1), spread)
        allowed = np.maximum(tolerance * gauge, ROUNDING * spread * (design.spread[-1] + 1))
        points, gradients = trials.copy(), np.zeros_like(trials)
        deviances, values, caution = (
            np.zeros(len(lambdas)),
            np.full(len(lambdas), np.inf),
            np.ones(len(lambdas)),
        )
        live = np.arange(len(lambdas))
        for _ in range(MOST_PASSES):
            count = min(
                len(live), max(FEWEST_CURVATURES, int(CHEAP_CURVATURE / design.n / (design.p + 1) ** 2))
            )
            lenders = ((np.arange(count) + 0.5) * len(live) / count).astype(int)
            deviance, gradient, curvatures = self._pass(trials[live], lenders)
            value = deviance / (2 * design.weight) + (lasso * np.abs(trials) + ridge * trials**2 / 2)[
                live
            ].sum(axis=1)
            better = value <= values[live] * (1 + ROUNDING)
            moved = live[better]
            points[moved], gradients[moved] = trials[moved], gradient[better]
            deviances[moved], values[moved] = deviance[better], value[better]
            caution[live] = np.where(better, np.maximum(caution[live] / 2, 1), caution[live] * 4)
            unsolved = (_violations(points, gradients, lasso, ridge) > allowed).any(axis=1)
            for position, at in enumerate(live):
                if unsolved[at]:
                    curvature = _damped(curvatures[position * count // len(live)], caution[at], spread)
                    linear = curvature @ points[at] - gradients[at]
                    trials[at] = minimise_quadratic(
                        curvature, linear, lasso[at], ridge[at], points[at], tolerance / 10
                    )
            if not len(live := live[unsolved[live]]):
                return points, deviances
        raise DataError(
            f"The penalised fit did not converge at lambda = {lambdas[live[0]]:.6g}. Try a larger lambda."
        )

    def _pass(self, points: Floats, lenders: Ints) -> tuple[Floats, Floats, Floats]:
        """Deviances; and gradients and curvatures of deviance / 2Σw."""
        design = self.design
        deviances, gradients, curvatures = summed(
            design, self._columns, partial(_sums, design.family, points, lenders)
        )
        return deviances, gradients / design.weight, curvatures / design.weight


def _sums(family: Family, points: Floats, lenders: Ints, block: Block) -> tuple[Floats, Floats, Floats]:
    with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is refused
        eta = block.link(points)
        mean = family.mean(eta)
        curvatures = [gram(block.x * np.sqrt(block.weights * family.variance(mean[at]))) for at in lenders]
        gradients = ((mean - block.y) * block.weights) @ block.x.T
        return family.unit_deviance(block.y, eta) @ block.weights, gradients, np.array(curvatures)


def _violations(points: Floats, gradients: Floats, lasso: Floats, ridge: Floats) -> Floats:
    pull = gradients + ridge * points
    return np.where(points == 0, np.abs(pull) - lasso, np.abs(pull + lasso * np.sign(points)))


def _damped(curvature: Floats, caution: float, spread: Floats) -> Floats:
    """After a failed step the curvature is that of a bad point, so caution also adds to its diagonal."""
    usable = (
        np.nan_to_num(curvature, nan=0, posinf=0, neginf=0) if caution < 16 else 0 * np.outer(spread, spread)
    )
    return caution * usable + np.diag(spread**2 * (1e-12 + (caution - 1) * 1e-3))
