"""R's default quantiles (type 7 of Hyndman and Fan, 1996) are worked out here for values that have counts."""

import numpy as np

from regspec.arrays import Floats


def order_statistics(x: Floats, counts: Floats, ranks: Floats) -> Floats:
    """Return the values at these whole ranks, from 0, when each value is repeated by its count."""
    order = np.argsort(x)
    return x[order[np.searchsorted(np.cumsum(counts[order]), ranks, side="right")]]


def quantiles(x: Floats, counts: Floats, shares: Floats) -> Floats:
    """Return the quantiles at these shares, when each value is repeated by its count."""
    ranks = (counts.sum() - 1) * shares
    below, above = order_statistics(x, counts, np.array([np.floor(ranks), np.ceil(ranks)]))
    return below + (ranks - np.floor(ranks)) * (above - below)
