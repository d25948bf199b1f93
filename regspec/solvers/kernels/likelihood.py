"""Each family's residuals, curvature and loss over the rows, in loops that vectorise.

The C library's exp and log are called one number at a time, so series stand in for them here. Both are
good to about 1e-14, and are summed as two halves that the processor can work on at once.
"""

import numpy as np

from regspec.arrays import Floats
from regspec.runtime.compiling import inlined, subroutine

# The values of Family.code.
GAUSSIAN_CODE, BINOMIAL_CODE = 0, 1
_LOG_2 = float(np.log(2.0))


@inlined
def exp(x: float) -> float:
    """2^k exp(r), with |r| ≤ log(2)/2 and Taylor's series for exp(r)."""
    x = min(max(x, -700.0), 700.0)
    k = np.floor(x / _LOG_2 + 0.5)
    r = x - k * _LOG_2
    s = r * r
    even = 1 + s * (1 / 2 + s * (1 / 24 + s * (1 / 720 + s * (1 / 40320 + s / 3628800))))
    odd = 1 + s * (1 / 6 + s * (1 / 120 + s * (1 / 5040 + s * (1 / 362880 + s / 39916800))))
    return (even + r * odd) * np.int64((np.int64(np.int32(k)) + 1023) << 52).view(np.float64)


@inlined
def log1p_unit(x: float) -> float:
    """log(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x))."""
    z = x / (2 + x)
    s = z * z
    q = s * s
    even = 1 + q * (1 / 5 + q * (1 / 9 + q * (1 / 13 + q * (1 / 17 + q * (1 / 21 + q / 25)))))
    odd = 1 / 3 + q * (1 / 7 + q * (1 / 11 + q * (1 / 15 + q * (1 / 19 + q * (1 / 23 + q / 27)))))
    return 2 * z * (even + s * odd)


@subroutine
def evaluate(family: int, y: Floats, w: Floats, eta: Floats, residual: Floats, curvature: Floats) -> float:
    """Fill in w (y − μ) and w Var(μ). Return half the deviance, less a constant that depends on y only."""
    loss = 0.0
    if family == GAUSSIAN_CODE:
        for i in range(len(eta)):
            gap = y[i] - eta[i]
            residual[i] = w[i] * gap
            curvature[i] = w[i]
            loss += 0.5 * w[i] * gap * gap
    elif family == BINOMIAL_CODE:
        # Two short loops overlap their iterations better than one long one.
        for i in range(len(eta)):
            curvature[i] = exp(-abs(eta[i]))
        for i in range(len(eta)):
            link, outcome, weight, odds = eta[i], y[i], w[i], curvature[i]
            likelier = 1 / (1 + odds)
            rarer = odds * likelier
            # Working from the rarer outcome's side keeps tiny residuals accurate.
            surprise = 1 - outcome if link > 0 else outcome
            residual[i] = weight * (rarer - surprise if link > 0 else surprise - rarer)
            curvature[i] = weight * likelier * rarer
            loss += weight * (log1p_unit(odds) + surprise * abs(link))
    else:
        for i in range(len(eta)):
            mean = exp(eta[i])
            residual[i] = w[i] * (y[i] - mean)
            curvature[i] = w[i] * mean
            loss += w[i] * (mean - y[i] * eta[i])
    return loss
