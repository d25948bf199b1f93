"""This estimates the variance of a sum whose terms drift together over time.

This is the equal-weighted cosine estimator of Lazarus, Lewis, Stock and Watson (2018). The series is
projected on its ν slowest cosine waves. Those projections are nearly independent, and each has the variance
of the sum, so the mean of their squares estimates it with ν degrees of freedom.
"""

import numpy as np

from regspec.arrays import Floats


def wave_count(periods: int) -> int:
    """Return the paper's ν = 0.4 T^(2/3) for T periods, rounded down, and at least 1."""
    return max(1, int(0.4 * periods ** (2 / 3) + 1e-9))


def slow_waves(series: Floats) -> Floats:
    """Return a matrix W for which W′W estimates the covariance of the sums of the columns of `series`, whose
    rows are successive periods."""
    from scipy.fft import dct

    periods = len(series)
    count = wave_count(periods)
    return dct(series, axis=0, norm="ortho")[1 : count + 1] * np.sqrt(periods / count)
