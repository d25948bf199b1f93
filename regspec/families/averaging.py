"""This averages a probability over groups whose effects on η are normal."""

from collections.abc import Callable

import numpy as np

from regspec.arrays import Floats

# The trapezoid rule converges geometrically here. Its nodes are at most this far apart in standard
# deviations, and in η, which gives 9 digits for every link.
WIDEST_STANDARD_STEP = 0.8
WIDEST_ETA_STEP = 0.45
# The nodes reach this many standard deviations beyond the effects that matter most to a rare outcome.
SPAN_IN_SDS = 6.5


def mean_over_groups(
    probability: Callable[[Floats], Floats], eta: Floats, variance: Floats | float
) -> Floats:
    """Return the mean of probability(η + b), for b normal with mean 0 and this variance."""
    sd = np.sqrt(variance)
    largest = float(np.max(sd, initial=0.0, where=np.isfinite(sd)))
    step = WIDEST_STANDARD_STEP / max(1.0, largest * WIDEST_STANDARD_STEP / WIDEST_ETA_STEP)
    # A rare outcome comes mostly from the groups that lie sd standard deviations out.
    count = int((SPAN_IN_SDS + min(largest, SPAN_IN_SDS)) / step)
    nodes = step * np.arange(-count, count + 1)
    weights = np.exp(-(nodes**2) / 2)
    total = sum(weight * probability(eta + node * sd) for node, weight in zip(nodes, weights, strict=True))
    return total / weights.sum()
