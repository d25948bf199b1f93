"""Each metric gets its 95% limits on a scale that keeps them within its range."""

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.responses.response import Response

UPPER_QUANTILE = 0.975
_SHARES = ("auc", "concordance", "accuracy", "below")
_POSITIVE = ("rmse", "mae", "pinball", "brier", "deviance", "observed_to_expected")


def with_limits(response: Response, values: Floats, errors: Floats, units: Floats | float) -> pd.DataFrame:
    """Return the metrics' `estimate`, `se`, `lower` and `upper`, and their `horizon` if any has one.

    `units` is the number of independent units, such as clusters, that the errors were estimated from.
    """
    from scipy.special import stdtrit

    names = response.metrics
    half_widths = stdtrit(units - 1, UPPER_QUANTILE) * errors
    with np.errstate(all="ignore"):
        lower, upper = np.array([_limits(*each) for each in zip(names, values, half_widths, strict=True)]).T
    columns = {"estimate": values, "se": errors, "lower": lower, "upper": upper}
    if horizons := response.metric_horizons():
        columns["horizon"] = np.array([horizons.get(name, np.nan) for name in names])
    return pd.DataFrame(columns, list(names))


def _limits(name: str, value: np.float64, half_width: np.float64) -> Floats:
    """Return value ± half_width, carried by the delta method to the metric's logit or logarithm and back."""
    sides = np.array([-half_width, half_width])
    if name in _SHARES and 0 < value < 1:
        odds = value / (1 - value) * np.exp(sides / (value * (1 - value)))
        return 1 - 1 / (1 + odds)
    if name in _POSITIVE and value > 0:
        return value * np.exp(sides / value)
    if name == "r2" and value < 1:
        unexplained = 1 - value
        return 1 - unexplained * np.exp(-sides / unexplained)
    if name in (*_SHARES, *_POSITIVE, "r2"):
        # At the end of its range a score has no spread to show how far off it may be.
        return np.full(2, np.nan)
    return value + sides
