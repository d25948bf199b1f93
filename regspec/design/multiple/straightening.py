"""A skewed column enters the predictors' regressions on each other on a scale that is found here.

A dose or a concentration is related to other columns by factors, and a linear regression would miss its long
tail. The logarithm of its distance from a point just beyond its short side is about symmetric.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats

# Donors carry a smaller skewness over by themselves.
LEAST_SKEWNESS = 0.75
# The origin is one of these distances beyond the short side, in units of the median distance from that side.
MARGINS = np.geomspace(0.003, 3, 13)
# No draw lies further beyond the observed values, on the logarithmic scale, than so many standard deviations.
FURTHEST = 3.0
# A column that must stay positive is drawn down to this share of its least value.
LOWEST_DRAW_SHARE = 0.05


class LogScale(NamedTuple):
    origin: float
    sign: float  # 1 for a long upper tail, and −1 for a long lower one
    least: float  # of the logarithms that can be drawn
    most: float

    def of(self, values: Floats) -> Floats:
        return np.log(np.maximum(self.sign * (values - self.origin), np.exp(self.least)))

    def above(self, smallest: float) -> "LogScale":
        """Return a rising scale whose draws are positive if this smallest value is, and else not below it."""
        floor = min(smallest, LOWEST_DRAW_SHARE * smallest)
        if floor <= self.origin:
            return self
        return self._replace(least=max(self.least, np.log(floor - self.origin) + 1e-9))

    def undone(self, logs: Floats) -> Floats:
        return self.origin + self.sign * np.exp(logs.clip(self.least, self.most))


def log_scale(values: Floats, response: Floats, counts: Floats) -> LogScale | None:
    """Return the scale on which the observed values are least skewed, or None if their own will do."""
    skewness = _skewness(values, counts)
    if not abs(skewness) > LEAST_SKEWNESS:
        return None
    sign = float(np.sign(skewness))
    # Gaps that follow the response may have cut a tail off, and the column is then not skewed at a given one.
    if not sign * _skewness(_residuals(values, response), counts) > LEAST_SKEWNESS / 2:
        return None
    edge = (sign * values).min()
    distances = sign * values - edge
    margins = MARGINS * np.median(distances[distances > 0])
    margin = min(margins, key=lambda margin: abs(_skewness(np.log(distances + margin), counts)))
    logs = np.log(distances + margin)
    # A margin may be lost to rounding beside a large edge.
    if edge - margin == edge:
        return None
    reach = FURTHEST * logs.std()
    return LogScale(sign * (edge - margin), sign, logs.min() - reach, logs.max() + reach)


def _residuals(values: Floats, response: Floats) -> Floats:
    line = np.column_stack([np.ones(len(values)), response / (np.abs(response).max() or 1)])
    return values - line @ np.linalg.lstsq(line, values)[0]


def _skewness(values: Floats, counts: Floats) -> float:
    shares = counts / counts.sum()
    # The cubes of a column on a wild scale would overflow.
    scaled = values / (np.abs(values).max() or 1)
    deviations = scaled - shares @ scaled
    squares = deviations * deviations
    return float(shares @ (squares * deviations) / (shares @ squares or 1) ** 1.5)
