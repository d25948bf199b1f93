"""One pass over rows that are in parts gives the negative binomial's best θ for each of several models.

θ's likelihood has a term in y alone, and one that is linear in y and smooth in η. So a few rows stand in for
any number: the counts that occur, at a mean of 0; and counts of 0 and 1 at a few values in each unit interval
of η, weighted to have the same moments of η as the real rows there.
"""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np

from regspec.arrays import Floats
from regspec.families.loss import Observed

# Only a step that is about to be refused has an η beyond this.
LARGEST_ETA = 30
# Interpolating at these is good to about 1e-9.
NODES = np.polynomial.chebyshev.chebpts1(8) / 2
ETA_OF_NO_MEAN = -600.0

# Each part's distinct counts with their weights; and moments, by model, count, power and interval.
Digest: TypeAlias = tuple[list[Floats], Floats]


def digest(observed: Observed, etas: Iterable[Floats]) -> Digest:
    y = observed.y
    weights = observed.weights
    moments = []
    for eta in etas:
        within = np.nan_to_num(eta).clip(-LARGEST_ETA, LARGEST_ETA) + LARGEST_ETA
        interval = within.round().astype(np.intp)
        gap = within - interval
        for term in (weights * (1 - y), weights * y):
            for _ in NODES:
                moments.append(np.bincount(interval, term, 2 * LARGEST_ETA + 1))
                term *= gap
    counts, which = np.unique(y, return_inverse=True)
    frequencies = np.array([counts, np.bincount(which, weights)])
    return [frequencies], np.reshape(moments, (-1, 2, len(NODES), 2 * LARGEST_ETA + 1))


def stand_ins(found: Digest) -> Iterator[tuple[Observed, Floats]]:
    """Yield for each model a few rows and their η, which give the same θ as all the rows."""
    every, weights = np.hstack(found[0])
    counts, which = np.unique(every, return_inverse=True)
    frequencies = np.bincount(which, weights)
    for moments in found[1]:
        (intervals,) = moments.any(axis=(0, 1)).nonzero()
        shares = np.linalg.solve(np.vander(NODES, increasing=True).T, moments[..., intervals])
        nodes = (NODES[:, None] + intervals - LARGEST_ETA).ravel()
        y = np.append(counts, np.repeat([0.0, 1.0], len(nodes)))
        eta = np.concatenate([np.full(len(counts), ETA_OF_NO_MEAN), nodes, nodes])
        yield Observed(y, np.append(frequencies, shares), np.ones(len(y))), eta
