"""These are the functions of `elementary.py` for single numbers, in forms that let a loop vectorise.

The C library's are called one number at a time. These series are good to about 1e-14, and most are summed
as two halves that the processor can work on at once.
"""

from typing import Any

import numpy as np

from regspec.arrays import Floats
from regspec.runtime.compiling import inlined

_LOG_2 = float(np.log(2.0))
_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))
# (x + c) erfcx(x) is smooth in (x − c)/(x + c), as Shepherd and Laframboise (1981) found.
_CENTRE = 3.75
_DEGREE = 22


@inlined
def _taylor(r: float) -> float:
    """Return exp(r) − 1, for |r| ≤ log(2)/2."""
    s = r * r
    even = s * (1 / 2 + s * (1 / 24 + s * (1 / 720 + s * (1 / 40320 + s / 3628800))))
    return even + r * (1 + s * (1 / 6 + s * (1 / 120 + s * (1 / 5040 + s * (1 / 362880 + s / 39916800)))))


@inlined
def exp(x: float) -> float:
    x = min(max(x, -700.0), 700.0)
    k = np.floor(x / _LOG_2 + 0.5)
    return (1 + _taylor(x - k * _LOG_2)) * np.int64((np.int64(np.int32(k)) + 1023) << 52).view(np.float64)


@inlined
def expm1(x: float) -> float:
    return _taylor(x) if abs(x) < _LOG_2 / 2 else exp(x) - 1


@inlined
def _atanh_log1p(x: float) -> float:
    """Return log(1 + x) for x from −½ to 1, as 2 atanh(x / (2 + x))."""
    z = x / (2 + x)
    s = z * z
    q = s * s
    even = 1 + q * (1 / 5 + q * (1 / 9 + q * (1 / 13 + q * (1 / 17 + q * (1 / 21 + q / 25)))))
    odd = 1 / 3 + q * (1 / 7 + q * (1 / 11 + q * (1 / 15 + q * (1 / 19 + q * (1 / 23 + q / 27)))))
    return 2 * z * (even + s * odd)


@inlined
def _log(x: float, less_one: float) -> float:
    bits = np.float64(x).view(np.int64)
    k = (bits - _ROOT_HALF) >> 52
    rest = np.int64(bits - (k << 52)).view(np.float64) - 1
    return np.float64(np.int32(k)) * _LOG_2 + _atanh_log1p(rest if k else less_one)


@inlined
def log(x: float) -> float:
    """Return the logarithm of an x above 0."""
    return _log(x, x - 1)


@inlined
def log1p(x: float) -> float:
    return _log(1 + x, x)


@inlined
def log1p_exp(x: float) -> float:
    return _atanh_log1p(exp(x))


@inlined
def maximum(x: float, y: float) -> float:
    return max(x, y)


@inlined
def where(test: bool, yes: float, no: float) -> float:
    return yes if test else no


def erfcx_series() -> Floats:
    from scipy.special import erfcx

    def smooth(t: Any) -> Any:
        x = _CENTRE * (1 + t) / (1 - t)
        return (x + _CENTRE) * erfcx(x)

    chebyshev = np.polynomial.chebyshev
    return np.array(chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth, _DEGREE)), float)


@inlined
def erfcx_by(series: Floats, x: float) -> float:
    t = (x - _CENTRE) / (x + _CENTRE)
    total = 0.0
    for power in range(_DEGREE, -1, -1):
        total = total * t + series[power]
    return total / (x + _CENTRE)
