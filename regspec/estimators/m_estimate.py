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

# Only the rows near the fit have a curvature, and a small group may have none of them. So each row's own is
# mixed with the average, which counts for so many such rows for each parameter.
AVERAGE_ROWS = 4


@dataclass(frozen=True)
class _StandIn(Gaussian):
    sandwich_reason = RobustFamily.sandwich_reason


def m_estimate(design: Rows, model: Coefficients, scores: Floats, curvatures: Floats) -> Fitted:
    """Return what inference needs, from each row's ψ and an estimate of its ψ′ with a positive mean."""
    size = design.intercepts + len(model.columns)
    df = design.n - size
    average = float(np.average(curvatures, weights=design.weights))
    relative = curvatures / average
    if design.sampling.se == "classical":
        relative = np.ones_like(relative)
    else:
        informative = design.n / np.average(relative**2, weights=design.weights)
        own_share = informative / (informative + AVERAGE_ROWS * max(size, 1))
        relative = own_share * relative + (1 - own_share)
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
    return replace(fitted, known_dispersion=variance, residual_df=max(df, 0))
