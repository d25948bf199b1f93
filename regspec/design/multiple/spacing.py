"""This works out how many sweeps of the chain are to lie between two imputations.

A sweep remembers the last through the parameters, by about the share of their information that is missing.
It also does so through columns that are correlated and missing together.
"""

from math import ceil, log

import numpy as np

from regspec.arrays import Floats, Ints

# Imputations are far enough apart to leave about this correlation between them, within these many sweeps.
CORRELATION = 0.03
LEAST_SPACING = 2
MOST_SPACING = 50
# Groups' intercepts carry about this much of one sweep over to the next.
CARRIED_BY_GROUPS = 0.3


def forgotten_among_rows(gaps: Floats, counts: Floats, z: Floats, precision: Floats, places: Ints) -> Floats:
    """Return the share of each incomplete column's draws that a sweep forgets.

    `gaps` is those columns by rows, and is 1 at a gap. `places` are theirs in `z`, the covariate model's
    matrix, whose cross-products have the inverse `precision`.
    """
    counted = gaps * counts
    totals = counted.sum(axis=1)

    # Gaps among rows that are alike have more leverage on their own regression than their share.
    sums = counted @ z
    solved = sums @ precision
    of_itself = solved[np.arange(len(places)), places] ** 2 / precision[places, places]
    by_chance = z.shape[1] / counts.sum()
    leverage = (np.vecdot(sums, solved) - of_itself) / totals - by_chance
    lost = leverage.clip(totals / counts.sum(), 1)

    own = precision[np.ix_(places, places)]
    squared_correlations = own**2 / np.outer(own.diagonal(), own.diagonal())
    np.fill_diagonal(squared_correlations, 0)
    kept_by_others = (squared_correlations * (counted @ gaps.T)).sum(axis=1) / totals
    return forgotten_at(lost) * (1 - kept_by_others)


def forgotten_at(lost: Floats) -> Floats:
    """Return the same from the share of information that is lost, counted twice since that is an average."""
    return (1 - lost) ** 2


def spacing(forgotten: float, has_groups: bool) -> int:
    """Return the sweeps between imputations, if each forgets this share of the last."""
    if has_groups:
        forgotten *= 1 - CARRIED_BY_GROUPS
    sweeps = log(CORRELATION) / log(1 - np.clip(forgotten, 0.01, 0.99))
    return min(max(ceil(sweeps), LEAST_SPACING), MOST_SPACING)
