"""An M-estimate sets a sum of scores, ψ(residual) × x, to 0. This works out its errors.

Its covariance is the sandwich J⁻¹ Var(Σ ψx) J⁻¹, where J = Σ ψ′xx′ (Huber, 1967). Least squares with weights
ψ′ and residuals ψ/ψ′ has the same J and the same scores. So that regression stands in for the fit, and every
kind of errors, for weights, clusters or times, follows from it.
"""

from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats
from regspec.estimators.fitted import Fitted
from regspec.families.gaussian import Gaussian
from regspec.families.robust import RobustFamily
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.solvers.robust.spread import spread_model

# Only the rows near the fit have a curvature, and a small group may have none of them. So each row's own is
# mixed with what its spread leads one to expect, which counts for so many such rows for each parameter.
AVERAGE_ROWS = 16
# The spread is taken to follow a column if a test's χ² passes this, beside the price of the search.
PRICE_OF_ROBUST_SPREAD = 2.0


@dataclass(frozen=True)
class _StandIn(Gaussian):
    sandwich_reason = RobustFamily.sandwich_reason


def relative_spreads(design: Rows, model: Coefficients, residuals: Floats, counts: Floats) -> Floats:
    """Return how widely each row's response is spread, by a model of the residuals that have a count."""
    if design.sampling.se == "classical":
        return np.ones_like(residuals)
    x = design.dense(model.columns)
    return np.exp(spread_model(residuals, x, counts, PRICE_OF_ROBUST_SPREAD).logs(x))


def m_estimate(
    design: Rows, model: Coefficients, scores: Floats, curvatures: Floats, expected: Floats
) -> Fitted:
    """Return what inference needs, from each row's ψ and an estimate of its ψ′ with a positive mean.

    `expected` is positive, and in proportion to the ψ′ that rows with its spread have on average.
    """
    size = design.intercepts + len(model.columns)
    df = design.n - size
    average = float(np.average(curvatures, weights=design.weights))
    relative = curvatures / average
    if design.sampling.se == "classical":
        relative = np.ones_like(relative)
    else:
        expected = expected / np.average(expected, weights=design.weights)
        informative = design.n / np.average((relative / expected) ** 2, weights=design.weights)
        own_share = informative / (informative + AVERAGE_ROWS * max(size, 1))
        relative = own_share * relative + (1 - own_share) * expected
    residuals = scores / average
    variance = float(design.weights @ residuals**2) / df if df > 0 else np.nan
    stand_in = replace(
        design,
        model=replace(design.model, family=_StandIn()),
        y=design.link(model)[0] + residuals / relative,
        trials=relative,
        shortcut=None,
        folds=None,
    )
    fitted = Fitted.of(stand_in, model)
    # Where a few widely spread rows make most of the variance, it is known only as well as they show it.
    shares = expected**-2.0
    informative_share = float(design.counts @ shares) ** 2 / float(design.counts @ shares**2) / design.n
    return replace(fitted, known_dispersion=variance, residual_df=max(df * informative_share, min(df, 1), 0))
