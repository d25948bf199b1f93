"""This finds the error that ties in the response add to a quantile's coefficients.

The median of counts jumps from one whole number to the next, so two groups that hardly differ may be a whole
step apart. No density shows that. If each response is spread evenly over its step, as Machado and Santos
Silva (2005) jitter counts, the fit moves smoothly. Its distance from the exact fit counts as an error.
"""

from dataclasses import replace

import numpy as np

from regspec.arrays import Floats
from regspec.estimators.fitted import Fitted
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows

# Where more than this share of the responses are different, their ties are too few to matter.
MOST_DISTINCT = 0.5


def error_of_rounding(
    design: Rows, fitted: Fitted, model: Coefficients, tau: float, scores: Floats, densities: Floats
) -> Floats | None:
    """Return Newton's step from the exact fit to the smooth one, in θ, or None if few responses are tied."""
    steps = _steps(design)
    if steps is None or not len(fitted.theta):
        return None
    residuals = design.y - design.link(model)[0]
    tied = steps > 0
    places = residuals[tied] / steps[tied]
    changes = np.zeros_like(scores)
    changes[tied] = tau - (0.5 - places).clip(0, 1) - scores[tied]
    # Few rows may lie within their step of the fit, so the kernel's densities steady their own.
    curvatures = densities + 0.01 * densities.mean()
    curvatures[tied] = (curvatures[tied] + (np.abs(places) < 0.5) / steps[tied]) / 2

    x = np.column_stack([np.ones((len(scores), design.intercepts)), design.dense(model.columns)])
    weighted = x.T * design.weights
    step = np.linalg.lstsq((weighted * curvatures) @ x, weighted @ changes)[0]
    intercept = step[: design.intercepts].sum()
    smooth = replace(
        model, intercepts=model.intercepts + intercept, slopes=model.slopes + step[design.intercepts :]
    )
    return fitted.regression.theta_of(smooth) - fitted.theta


def _steps(design: Rows) -> Floats | None:
    """Return each response's distance from the nearest other value, or 0 if no observation shares it."""
    ordered = np.sort(design.y)
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    if not 1 < len(distinct) <= MOST_DISTINCT * design.n:
        return None
    which = distinct.searchsorted(design.y)
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    nearest = np.minimum(gaps[:-1], gaps[1:])
    return np.where(np.bincount(which, design.counts) > 1, nearest, 0.0)[which]
