"""Maximum likelihood by Newton's method, which for a canonical link is IRLS, in passes over the rows.

After a step that fails, the next are damped as by Levenberg (1944), in the size of their change to the
linear predictor. Halving instead can crawl, where a row is far on the wrong side and has no curvature.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Floats
from regspec.runtime.caching import cached_property
from regspec.solvers.likelihood.regression import Piece, Regression
from regspec.solvers.linalg.r_factor import gram, solved, with_ones

# The fit is done when a step promises a fall in deviance below this share of the null model's curvature.
CONVERGED = 1e-14
# Cross-products are uncertain by this share of their diagonal, so that much is added to it.
ROUNDING = 1e-14
# Where some direction has less than this share of the usual curvature, the maximum may not exist.
FLAT = 1e-7
# After a step this short, the next would be near rounding error.
SHORT_STEP = 1e-5
MOST_STEPS = 200
# Under separation each step gains only a factor of e. One this many times as long is then tried.
STRETCH = 10.0
# A damped step changes the linear predictor by no more than about this, in root mean square.
LONG_STEP = 5.0

# A step, from the R factor of the information, the score and θ. One that obeys constraints keeps to them.
Stepper = Callable[[Floats, Floats, Floats], Floats]


def newton_step(r: Floats, score: Floats, theta: Floats) -> Floats:
    return solved(r, score)


@dataclass(frozen=True, eq=False)
class Maximum:
    theta: Floats
    deviance: float
    converged: bool
    flat: bool  # true too if it has not converged


class _Sums(NamedTuple):
    deviance: float
    score: Floats
    information: Floats


def _sums(theta: Floats, curved: bool, piece: Piece) -> tuple[float, Floats, Floats]:
    with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is refused
        at = piece.at(theta)
        return at.deviance, piece.score(at), piece.information(at) if curved else np.zeros(0)


def _at_null(theta: Floats, levels: Floats, piece: Piece) -> tuple[float, float, Floats]:
    """The curvature is taken at the response's own level, which offsets or no intercept could miss by far."""
    eta, x, weights = piece.link(theta), piece.x, piece.rows.weights
    with np.errstate(over="ignore", invalid="ignore"):
        at = level = piece.loss.derivatives(eta, expected=True)
    if piece.rows.offset.any() or not piece.parameters.intercepts:
        level = piece.loss.derivatives(np.repeat(levels, len(weights)).reshape(eta.shape), expected=True)
    # Dense columns have been standardised.
    squares = (x * x) @ weights if piece.rows.sparse else np.full(len(x), weights.sum())
    return at.deviance, float(level.curvature.sum()), squares


@dataclass(frozen=True, eq=False)
class Newton:
    """For columns that are not aliased. Under separation it nears the limit."""

    regression: Regression

    @cached_property
    def _null(self) -> tuple[float, float, Floats]:
        """Its deviance, its total curvature, and the diagonal of an information with that curvature."""
        regression, design, null = self.regression, self.regression.design, self.regression.null
        sums = partial(_at_null, null, design.family.null_intercepts(design.tally))
        deviance, curvature, squares = regression.total(sums, null)
        return deviance, curvature, regression.parameters.by_column(squares / design.weight, 1.0) * curvature

    @cached_property
    def _metric(self) -> Floats:
        """step′ metric step is the mean square of its change to η."""
        parameters, weight = self.regression.parameters, self.regression.design.weight
        ones = min(parameters.intercepts, 1)
        products = self.regression.total(
            lambda piece: gram(with_ones(piece.x, ones, piece.rows.weights**0.5))
        )
        places = parameters.by_column(ones + np.arange(len(parameters.columns)), 0).astype(int)
        slopes = np.repeat(np.arange(parameters.predictors - parameters.baseline), len(parameters.columns))
        equation = np.append(np.arange(parameters.first_slope), slopes)
        return products[places[:, None], places] * (equation[:, None] == equation) / weight

    def maximum(self, guess: Floats | None, stepper: Stepper = newton_step) -> Maximum:
        """From the guess or the null model, whichever is better."""
        regression, (null_deviance, scale, usual) = self.regression, self._null

        def at(theta: Floats, known: Floats | None = None) -> _Sums:
            deviance, score, information = regression.total(partial(_sums, theta, known is None), theta)
            return _Sums(deviance, score, information if known is None else known)

        theta = regression.null if guess is None else guess
        if not (here := at(theta)).deviance <= null_deviance and guess is not None:
            theta, here = regression.null, at(regression.null)
        damping, before, may_stretch, stale = 0.0, np.inf, True, False
        for _ in range(MOST_STEPS if np.isfinite(here.deviance) else 0):
            r = self._factor(here.information, damping)
            step = stepper(r, here.score, theta)
            promised, length = float(here.score @ step), np.abs(step).max(initial=0)
            # A small group beside huge counts promises little long before it is done.
            closing = 0 < promised < before / 5 and length > SHORT_STEP
            if promised <= CONVERGED * scale and not closing:
                if damping > CONVERGED * scale:
                    r = self._factor(here.information, 0.0)
                    if here.score @ (step := stepper(r, here.score, theta)) > FLAT * scale:
                        break
                # One more step doubles the digits, unless it is mostly rounding error along a flat direction.
                theta = theta + step if np.abs(step).max(initial=0) < 0.01 else theta
                return Maximum(theta, here.deviance, True, _least_curvature(r, usual) < FLAT)
            crawling, before = not damping and 0.3 < promised / before < 0.45, promised
            if crawling and may_stretch:
                # Running all the way to the limit would gain twice what the step promises.
                there = at(theta + STRETCH * step)
                if may_stretch := there.deviance < here.deviance - 1.5 * promised:
                    theta, here = theta + STRETCH * step, there
                    continue
            # So short a step hardly changes the information, which is most of a pass's cost.
            stale = not stale and length < SHORT_STEP
            there = at(theta + step, here.information if stale else None)
            # The deviance is convex, so its slope shows a fall that is too small to see through rounding.
            unseen = there.deviance < here.deviance + FLAT * (scale + abs(here.deviance))
            if there.deviance < here.deviance or (unseen and there.score @ step > -promised / 100):
                theta, here, damping = theta + step, there, damping / 10
            else:
                change = float(np.sqrt(abs(step @ self._metric @ step)))
                damping = max(4 * damping, promised / change / min(change, LONG_STEP))
        return Maximum(theta, here.deviance, False, True)

    def _factor(self, information: Floats, damping: float) -> Floats:
        usual = self._null[2]
        shift = ROUNDING * (np.abs(information.diagonal()) + ROUNDING * usual) + 1e-300
        for _ in range(20):
            matrix = information + damping * self._metric if damping else information.copy()
            matrix.flat[:: len(matrix) + 1] += shift
            r, failed = lapack.dpotrf(matrix.T, overwrite_a=True) if len(matrix) else (matrix, 0)
            if not failed:
                return r
            shift = 100 * shift + ROUNDING * usual / 10
        return np.diag(np.sqrt(shift))


def _least_curvature(r: Floats, usual: Floats) -> float:
    """Roughly the least eigenvalue of R′R, as a share of the usual curvature. Overwrites R."""
    if not (len(r) and usual.all()):
        return float(not len(r))
    r /= np.sqrt(usual)
    return float(lapack.dpocon(r, 1.0)[0])
