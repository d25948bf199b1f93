"""This finds the negative binomial's best θ, by a bracketed Newton search in log α, where α = 1/θ.

The likelihood is in the form of Lawless (1987), which stays accurate as α nears 0:
Σ log(1 + αj) over j < y, + y log μ − (y + 1/α) log(1 + αμ).
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.negbin_rows import LEAST_ALPHA, TABLED, row_derivatives, row_loss
from regspec.families.series import exp, log1p
from regspec.runtime.compiling import inlined, kernel, subroutine

# Outside these bounds on log α the data cannot tell one α from another.
LEAST_LOG_ALPHA = -30.0
MOST_LOG_ALPHA = 25.0
# No step in log α is longer, since the likelihood is far from quadratic.
LONGEST_LOG_STEP = 2.0


@inlined
def _beyond_table(y: float, alpha: float) -> tuple[float, float, float]:
    """Return Σ log(1 + αj) for TABLED ≤ j < y, and its two derivatives in log α."""
    theta = 1 / alpha
    count = y - TABLED
    a = 1 / (theta + TABLED)
    b = 1 / (theta + y)
    value = (theta + y - 0.5) * log1p(alpha * y) - (theta + TABLED - 0.5) * log1p(alpha * TABLED)
    digamma = log1p(count * a) + count * a * b * (0.5 + (a + b) / 12)
    trigamma = count * a * b * (1 + (a + b) / 2 + (a * a + a * b + b * b) / 6)
    return value - count - count * a * b / 12, count - theta * digamma, theta * (digamma - theta * trigamma)


@subroutine
def _rising(floats: Floats, ints: Ints, alpha: float) -> tuple[float, float, float]:
    """Return the weighted sum over rows of Σ log(1 + αj), and its two derivatives in log α."""
    tabled = ints[0]
    large = ints[1]
    table = floats[len(floats) - tabled - 2 * large :]
    value = first = second = 0.0
    for j in range(tabled):
        share = alpha * j / (1 + alpha * j)
        value += table[j] * log1p(alpha * j)
        first += table[j] * share
        second += table[j] * share * (1 - share)
    counts = table[tabled:]
    weights = table[tabled + large :]
    for j in range(large):
        a, b, c = _beyond_table(counts[j], alpha)
        value += weights[j] * a
        first += weights[j] * b
        second += weights[j] * c
    return value, first, second


@subroutine
def _nearest_maximum(floats: Floats, ints: Ints, means: Floats, alpha: float) -> float:
    y = floats[1:]
    weights = floats[1 + len(means) :]
    low = LEAST_LOG_ALPHA
    high = MOST_LOG_ALPHA
    at = min(max(np.log(alpha), low), high)
    for _ in range(100):
        alpha = np.exp(at)
        _value, first, second = _rising(floats, ints, alpha)
        for i in range(len(means)):
            scaled = alpha * means[i]
            share = scaled / (1 + scaled)
            surplus = (log1p(scaled) - share) / alpha
            first += weights[i] * (surplus - y[i] * share)
            second += weights[i] * (share * share / alpha - surplus - y[i] * share * (1 - share))
        if first > 0:
            low = at
        else:
            high = at
        if second < 0:
            step = min(max(-first / second, -LONGEST_LOG_STEP), LONGEST_LOG_STEP)
        else:
            step = LONGEST_LOG_STEP if first > 0 else -LONGEST_LOG_STEP
        if not low <= at + step <= high:
            step = (low + high) / 2 - at
        at += step
        if abs(step) < 1e-7:
            break
    return np.exp(at)


@subroutine
def _loss(floats: Floats, ints: Ints, eta: Floats, alpha: float) -> float:
    y = floats[1:]
    weights = floats[1 + len(eta) :]
    total = 0.0
    for i in range(len(eta)):
        total += weights[i] * row_loss(y[i], eta[i], alpha)
    return total - _rising(floats, ints, alpha)[0] - floats[0]


@subroutine
def profile(floats: Floats, ints: Ints, eta: Floats, residual: Floats, state: Floats) -> float:
    """Return the loss at the best α, which is left at the end of the state."""
    size = len(eta)
    y = floats[1:]
    weights = floats[1 + size :]
    means = state[:size]
    # Two moment estimates of α give starts. The second evens out the influence of large means.
    excess = squares = even_excess = even_squares = 0.0
    for i in range(size):
        means[i] = mean = exp(min(eta[i], 300.0))
        over = weights[i] * ((y[i] - mean) ** 2 - y[i])
        square = weights[i] * mean * mean
        evening = 1 / (1 + mean) ** 2
        excess += over
        squares += square
        even_excess += over * evening
        even_squares += square * evening
    alpha = _nearest_maximum(floats, ints, means, excess / squares) if excess > 0 else LEAST_ALPHA
    least = _loss(floats, ints, eta, alpha)
    # A few large counts that are fitted closely make a maximum near α = 0, which may not be the highest.
    if even_excess > 10 * alpha * even_squares:
        other = _nearest_maximum(floats, ints, means, even_excess / even_squares)
        value = _loss(floats, ints, eta, other)
        if value < least and np.log(other) > LEAST_LOG_ALPHA + 10:
            alpha = other
            least = value
    for i in range(len(residual)):
        slope, curvature = row_derivatives(y[i], eta[i], alpha)
        residual[i] = weights[i] * slope
        state[i] = weights[i] * curvature
    state[size] = alpha
    return least


@kernel
def _tails(y: Floats, alpha: float, out: Floats) -> None:
    for i in range(len(y)):
        out[i] += _beyond_table(y[i], alpha)[0] if y[i] > TABLED else 0.0


def rising_logs(y: Floats, alpha: float) -> Floats:
    """Return each row's Σ log(1 + αj) over j < y."""
    table = np.append(0, np.log1p(alpha * np.arange(TABLED)).cumsum())
    values = table[np.minimum(y.round(), TABLED).astype(int)]
    _tails(y.round(), alpha, values)
    return values
