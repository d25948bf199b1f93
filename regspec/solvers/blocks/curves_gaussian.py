"""With a gaussian response and no random effects, the deviance of curves is quadratic as it stands."""

from dataclasses import replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.newton import Point
from regspec.problem.moments import Moments
from regspec.runtime.caching import cached_property
from regspec.solvers.blocks.curve_steps import CURVE_TOLERANCE, Unknowns
from regspec.solvers.blocks.curves import CurveEstimate, CurveLikelihood
from regspec.solvers.blocks.likelihood import BlockSolution
from regspec.solvers.blocks.smoothness import smoothest
from regspec.solvers.likelihood.regression import Regression
from regspec.solvers.path import Solution

# The variances of a model that is reported are found to within this much of −2 log L.
REPORTED_TOLERANCE = 1e-10
# This share of the response's sum of squares is added to it, so that an exact fit still has a likelihood.
ADDED_SHARE = 1e-13


class GaussianCurves(CurveLikelihood):
    """All its models are solved from one matrix of cross-products."""

    def _fit(self, columns: Ints, start: Solution | None, restricted: bool) -> BlockSolution:
        columns, notes = self._estimable(columns)
        regression = Regression.of(self.design, columns)
        unknowns = self._unknowns(regression.parameters)
        near = self._near(start, unknowns)
        estimate = self._estimate(regression, regression.null, unknowns, near, restricted)
        return self._solution(regression, unknowns, estimate, notes)

    def _estimate(
        self, regression: Regression, theta: Floats, unknowns: Unknowns, near: Floats, restricted: bool
    ) -> CurveEstimate:
        n = self.design.n
        residual_df = max(n - unknowns.fixed_count, 1) if restricted else n
        point = self._derivatives(regression, theta)
        quadratic = unknowns.expansion(point, restricted, residual_df)
        smoothed = smoothest(quadratic, near, REPORTED_TOLERANCE if restricted else CURVE_TOLERANCE)
        likeliest = smoothed
        if restricted:
            unrestricted = replace(quadratic, restricted=False, residual_df=n)
            likeliest = smoothest(unrestricted, smoothed.tau, CURVE_TOLERANCE)
        return CurveEstimate(unknowns.solved(theta, smoothed), smoothed, self._folded(likeliest))

    def _held(self, whole: Regression, theta: Floats, unknowns: Unknowns, near: Floats) -> CurveEstimate:
        return self._estimate(whole, theta, unknowns, near, restricted=False)

    def _derivatives(self, regression: Regression, theta: Floats, expected: bool = True) -> Point:
        design = self.design
        columns = regression.parameters.columns
        if design.tall:
            ones = design.intercepts
            places = np.concatenate([np.arange(ones), ones + columns, [-1]])
            products = self._shared_products.take(places, 0).take(places, 1)
        else:
            block = np.column_stack([design.dense(columns), design.y - design.offset])
            products = self._products(Moments.of(block, design.weights))
        excess = np.append(theta, -1.0)
        excess[: design.intercepts] -= self._mean
        gradient = products @ excess
        return Point(theta, float(gradient @ excess), -gradient[:-1], products[:-1, :-1])

    def _determinant_part(
        self, regression: Regression, point: Point, unknowns: Unknowns, root: Floats, dispersion: float
    ) -> Floats:
        return np.zeros(len(point.theta))

    @cached_property
    def _curvature(self) -> float:
        return self.design.weight

    @cached_property
    def _mean(self) -> float:
        """This is taken from the response, so that its level costs the cross-products no digits."""
        return float(self.design.null_intercepts.sum())

    @cached_property
    def _shared_products(self) -> Floats:
        return self._products(self.design.moments)

    def _products(self, moments: Moments) -> Floats:
        """Return the cross-products of the intercept, the columns and the response."""
        products = moments.products_with_ones(self.design.intercepts, self._mean)
        products[-1, -1] += ADDED_SHARE * products[-1, -1] + 1e-250
        return products
