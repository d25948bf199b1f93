"""This summarises many rows for a plot, so that a million draw as quickly as a hundred."""

import numpy as np

from regspec.arrays import Floats, Ints

# A smooth curve is fitted to this many groups of rows, at this many places, each from this share of the rows.
SMOOTHED_GROUPS = 200
PLACES = 60
SPAN = 2 / 3
# Fewer distinct values than this are shown as they are.
FEWEST_SMOOTHED = 10


def groups_of(x: Floats, weights: Floats, count: int) -> Ints:
    """Return each row's number among about `count` groups of equal weight, by rising x.

    Equal values stay together, or the order of the rows would show as a pattern.
    """
    which = np.unique(x, return_inverse=True)[1]
    totals = np.bincount(which, weights)
    middles = (np.cumsum(totals) - totals / 2) / totals.sum()
    return np.unique(np.minimum(count * middles, count - 1).astype(int), return_inverse=True)[1][which]


def group_means(groups: Ints, weights: Floats, *values: Floats) -> list[Floats]:
    """Return the weight of each group, then its mean of each value."""
    totals = np.bincount(groups, weights).astype(float)
    return [totals, *(np.bincount(groups, weights * each) / totals for each in values)]


def smoothed(x: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Fit local lines with tricube weights (Cleveland, 1979). The curve is empty if x has few values."""
    totals, x, y = group_means(groups_of(x, weights, SMOOTHED_GROUPS), weights, x, y)
    if len(x) < FEWEST_SMOOTHED:
        return x[:0], y[:0]
    # Beyond the last few rows a curve would follow them alone.
    places = np.linspace(np.quantile(x, 0.02), np.quantile(x, 0.98), PLACES)
    gaps = x - places[:, None]
    bandwidth = np.sort(np.abs(gaps))[:, [int(SPAN * len(x)) - 1]]
    near = totals * (1 - np.minimum(np.abs(gaps) / bandwidth, 1) ** 3) ** 3
    near /= near.sum(axis=1, keepdims=True)
    centre = np.vecdot(near, gaps)
    gaps -= centre[:, None]
    return places, near @ y - centre * ((near * gaps) @ y) / np.vecdot(near, gaps**2)
