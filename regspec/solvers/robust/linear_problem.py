"""This puts a response and some columns in the form that the solvers of robust losses take."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.newton import solve
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.aliasing import estimable
from regspec.solvers.likelihood.regression import Regression
from regspec.solvers.linalg.r_factor import MOST_INFLATION, inflation
from regspec.solvers.path import Solution

# A cold start is the least-squares fit of the response, pulled in to so many spreads from its centre.
START_FENCE = 6.0
# Two sums of weights that differ by less than this share are equal.
WEIGHT_ROUNDING = 1e-12


def weighted_quantiles(values: Floats, weights: Floats, share: float) -> Floats:
    """Return, for each row of values, the least that has at least this share of the weight at or below it."""
    share *= 1 - WEIGHT_ROUNDING
    if weights.min() == weights.max():
        rank = int(share * len(weights))
        return np.partition(values, rank)[:, rank]
    order = np.argsort(values)
    so_far = np.cumsum(weights[order], axis=1)
    ranks = np.argmax(so_far >= share * so_far[:, -1:], axis=1)
    each = np.arange(len(values))
    return values[each, order[each, ranks]]


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """Return the same for one vector of values."""
    return float(weighted_quantiles(values[None], weights, share)[0])


def typical_size(values: Floats, weights: Floats, negligible: float = 0.0) -> float:
    """Return the median size of the values that are not negligible, or 0 if all are."""
    sizes = np.abs(values)
    counted = sizes > negligible
    return weighted_quantile(sizes[counted], weights[counted], 0.5) if counted.any() else 0.0


class Centred(NamedTuple):
    """The response less the offset is centre + spread × y. No wild value moves the centre or the spread."""

    y: Floats
    centre: float
    spread: float


def centred(design: Rows) -> Centred:
    """Return the response about its median or, with no intercept, about 0."""
    y = design.y - design.offset
    centre = weighted_quantile(y, design.weights, 0.5) if design.intercepts else 0.0
    spread = typical_size(y - centre, design.weights) or abs(centre) or 1.0
    return Centred((y - centre) / spread, centre, spread)


class RobustFit(NamedTuple):
    """This is a robust solver's answer, in the design's own units."""

    solution: Solution
    scores: Floats  # by row: minus the loss's derivative in η, up to a positive factor


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """Its parameters θ are for the centred response, and for columns of which none is aliased."""

    regression: Regression
    response: Centred
    x: Matrix  # rows by parameters, with the intercept's column
    weights: Floats
    r: Floats  # the R factor of the weighted x
    notes: tuple[str, ...]  # on the columns that were left out

    @staticmethod
    def of(design: Rows, columns: Ints) -> "LinearProblem":
        columns, r, _, notes = estimable(design, columns)
        regression = Regression.of(design, columns)
        if not inflation(r) <= MOST_INFLATION:
            regression = regression.whitened_by(r)
            r = np.sqrt(design.weight) * np.eye(len(r))
        x = _matrix(design, regression)
        return LinearProblem(regression, design.once(centred), x, design.weights, r, notes)

    def start(self, near: Coefficients | None) -> Floats:
        """Return the θ of a nearby model or, if there is none, of a rough fit."""
        response = self.response
        if near is None:
            fenced = response.y.clip(-START_FENCE, START_FENCE)
            return solve(self.r, (self.weights * fenced) @ self.x)
        theta = self.regression.theta_of(replace(near, intercepts=near.intercepts - response.centre))
        return theta / response.spread

    def residuals(self, theta: Floats) -> Floats:
        return self.response.y - self.x @ theta

    def coefficients(self, theta: Floats) -> Coefficients:
        """Return the model of the response as the design has it."""
        model = self.regression.coefficients(theta * self.response.spread)
        return replace(model, intercepts=model.intercepts + self.response.centre)


def _matrix(design: Rows, regression: Regression) -> Matrix:
    columns = regression.parameters.columns
    whitening = regression.parameters.whitening
    ones = design.intercepts
    if design.sparse and whitening is None and len(columns):
        from scipy import sparse

        return sparse.hstack([sparse.csc_array(np.ones((len(design.y), ones))), design.x[:, columns]], "csr")
    x = np.empty((len(design.y), ones + len(columns)), order="F")
    x[:, :ones] = 1
    if whitening is not None:
        x[:, ones:] = (design.dense(columns) - whitening.mean) @ whitening.inverse
    elif len(columns):
        design.x.T.take(columns, axis=0, out=x.T[ones:], mode="clip")
    return x
