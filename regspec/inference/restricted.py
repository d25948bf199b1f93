"""A likelihood-ratio test needs the maximum of the likelihood under its hypothesis, which is found here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from regspec.arrays import Floats
from regspec.estimators.fitted import Fitted
from regspec.inference.hypotheses import Hypothesis
from regspec.newton import Objective, Point, Step, minimise_together
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.caching import cached_property
from regspec.solvers.likelihood.newton import Newton
from regspec.solvers.likelihood.regression import Piece, Regression

# A restricted fit is done when a step promises less than this fall in deviance, which is then taken off.
RESTRICTED_TOLERANCE = 1e-9
# A fit that is not done after this many steps with the full model's information gets its own.
MOST_SHARED_STEPS = 8


def deviance_rises(fitted: Fitted, asked: list[Hypothesis]) -> Floats:
    """Return how far the deviance rises under each hypothesis about θ, or NaN where the fit fails.

    Most restricted fits are close to the full one. So its information serves for their steps, and they share
    each pass over the rows.
    """
    regression = fitted.regression
    design = regression.design
    full = regression.total(partial(_deviances_and_scores, fitted.theta[None]), fitted.theta)[0][0]
    fits = [
        _NearFullModel(fitted, each, tolerance=RESTRICTED_TOLERANCE, most_steps=MOST_SHARED_STEPS)
        for each in asked
    ]
    thetas = np.array([fit.restricted(fitted.theta) for fit in fits])
    deviances = np.full(len(asked), np.nan)
    # Parts of the data share the loss's own parameters only through a pass for each model.
    if design.family.over_rows or isinstance(design, Rows):
        minima = minimise_together(fits, thetas, lambda _, rows: _points(regression, rows))
        for index, (point, last_change, converged) in enumerate(minima):
            thetas[index] = point.theta
            if converged:
                deviances[index] = point.value - point.score @ last_change
    newton = Newton(regression)
    for index in np.flatnonzero(np.isnan(deviances)).tolist():
        maximum = newton.maximum(thetas[index], partial(_restricted_step, asked[index]))
        if maximum.converged:
            deviances[index] = maximum.deviance
    return deviances - full


@dataclass(frozen=True, eq=False)
class _NearFullModel(Objective):
    """This is the deviance under a hypothesis. Its steps use the full model's information."""

    fitted: Fitted
    hypothesis: Hypothesis

    @cached_property
    def _regression_on_contrasts(self) -> Floats:
        """This says how far each parameter's estimate moves with each contrast's."""
        inverse = self.fitted.inverse
        return cho_solve(cho_factor(self.hypothesis.variance(inverse)), self.hypothesis.of(inverse).T)

    def restricted(self, vector: Floats) -> Floats:
        """Return the nearest vector that meets the hypothesis, in the metric of the information."""
        return vector - self.hypothesis.of(vector) @ self._regression_on_contrasts

    def at(self, theta: Floats) -> Point:
        return _points(self.fitted.regression, theta[None])[0]

    def step(self, here: Point, damping: float) -> Step:
        return Step(self.restricted(here.score @ self.fitted.inverse) / (1 + damping))


def _points(regression: Regression, thetas: Floats) -> Sequence[Point]:
    deviances, scores = regression.total(partial(_deviances_and_scores, thetas))
    return [Point(theta, deviances[at], scores[at], None) for at, theta in enumerate(thetas)]


def _deviances_and_scores(thetas: Floats, piece: Piece) -> tuple[Floats, Floats]:
    deviances = []
    scores = []
    step = max(1, BLOCK_CELLS // (len(piece.rows.y) * piece.parameters.equations))
    with np.errstate(over="ignore", invalid="ignore"):
        for first in range(0, len(thetas), step):
            for eta in piece.link(thetas[first : first + step]):
                at = piece.loss.derivatives(eta)
                deviances.append(at.deviance)
                scores.append(piece.score(at))
    return np.array(deviances), np.array(scores)


def _restricted_step(hypothesis: Hypothesis, r: Floats, score: Floats, theta: Floats) -> Floats:
    """Return Newton's step under the hypothesis. In coordinates where the information is the identity, it is
    the score less its part across the restriction."""
    across = np.linalg.qr(solve_triangular(r, hypothesis.of(np.eye(len(r))), trans="T"))[0]
    whitened = solve_triangular(r, score, trans="T")
    return solve_triangular(r, whitened - across @ (whitened @ across))
