"""There are two natural cubic splines: the penalised one of s(), and Harrell's restricted one of rcs().

A natural cubic spline is a cubic between each two knots, and a straight line beyond the outer ones.
"""

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Floats
from regspec.design.quantiles import order_statistics, quantiles
from regspec.errors import DataError
from regspec.runtime.jobs import parallel_map

LEAST_KNOTS = 3
# A curve's slope is measured at up to this many evenly spaced quantiles.
SLOPE_POINTS = 500
# Splines are worked out for so many rows at a time, which stay in the processor's cache.
BATCH_ROWS = 2**14
# rcs() treats a value as heavily tied if this share of the rows have it.
TIED_SHARE = 0.05
# With fewer rows than this, rcs() puts its outer knots at the fifth value from each end.
FEWEST_ROWS_FOR_QUANTILES = 100
OUTER_RANK = 5


def smooth_basis(x: Floats, most_knots: int) -> tuple[Floats, Floats, Floats]:
    """Return the knots of a smooth, and the values and second derivatives there of its curve's columns.

    The knots are evenly spaced quantiles of the distinct values. Over those values the columns have all but
    no slope, so that a curve cannot stand in for a straight line that a penalty has shrunk.
    """
    distinct = np.unique(x)
    count = len(distinct)
    if count < LEAST_KNOTS:
        raise DataError(f"a curve needs {LEAST_KNOTS} or more distinct values. Write the column without s()")
    ranks = np.linspace(0, count - 1, min(most_knots, count))
    below = distinct[np.floor(ranks).astype(int)]
    above = distinct[np.ceil(ranks).astype(int)]
    knots = below + ranks % 1 * (above - below)
    values, second_derivatives = _curve_basis(knots)
    points = min(count, SLOPE_POINTS)
    typical = distinct[(2 * np.arange(points) + 1) * count // (2 * points)]
    places = _from_0_to_1(typical, knots)
    centre = places.mean()
    columns = natural_splines(typical, knots, values, second_derivatives)
    slopes = (places - centre) @ columns / np.square(places - centre).sum()
    values -= columns.mean(axis=0) + np.outer(_from_0_to_1(knots, knots) - centre, slopes)
    return knots, values, second_derivatives


def _curve_basis(knots: Floats) -> tuple[Floats, Floats]:
    """Return the values and second derivatives at the knots of a basis for the curves, as knots by columns.

    The knots are mapped to run from 0 to 1. There the roughness ∫f″² of a combination of the columns is its
    sum of squared coefficients, so the penalty is a ridge. Over the knots, the columns are orthogonal to
    each other and to straight lines (Demmler and Reinsch, 1975), and the smoothest comes first.
    """
    places = _from_0_to_1(knots, knots)
    gaps = np.diff(places)
    # For second derivatives γ at the inner knots, the roughness is γ′Bγ (Green and Silverman, 1994, §2.1).
    band = np.diag((gaps[:-1] + gaps[1:]) / 3) + np.diag(gaps[1:-1] / 6, 1) + np.diag(gaps[1:-1] / 6, -1)
    root = np.linalg.cholesky(band)
    second_derivatives = np.zeros((len(knots), len(band)))
    second_derivatives[1:-1] = lapack.dtrtri(root, lower=True)[0].T
    # At each inner knot, the slope from knot to knot rises by Bγ, which here is a row of the root.
    slopes = np.vstack([np.zeros(len(band)), root.cumsum(axis=0)])
    values = np.vstack([np.zeros(len(band)), (gaps[:, None] * slopes).cumsum(axis=0)])
    line = places - places.mean()
    values -= values.mean(axis=0) + np.outer(line, line @ values / (line @ line))
    rotation = np.linalg.svd(values, full_matrices=False).Vh.T
    rotation *= np.where(values[0] @ rotation < 0, -1, 1)
    return values @ rotation, second_derivatives @ rotation


def natural_splines(x: Floats, knots: Floats, values: Floats, second_derivatives: Floats) -> Floats:
    """Return the splines that `smooth_basis` describes, as rows by columns."""
    at_knots = np.vstack([values, second_derivatives]).T
    splines = np.empty((len(at_knots), len(x)))

    def fill(start: int) -> None:
        rows = slice(start, start + BATCH_ROWS)
        np.matmul(at_knots, _shares_of_knots(x[rows], knots), out=splines[:, rows])

    parallel_map(fill, range(0, len(x), BATCH_ROWS))
    return splines.T


def _shares_of_knots(x: Floats, knots: Floats) -> Floats:
    """Return how much of each knot's value, and then of its second derivative, a spline has at each x."""
    places = _from_0_to_1(knots, knots)
    x = _from_0_to_1(x, knots)
    # Counting the knots below each value is several times quicker than a binary search, whose branches miss.
    interval = (x > places[1:-1, None]).sum(axis=0, dtype=np.int16).astype(np.intp)
    gap = np.diff(places).take(interval)
    right = (x - places.take(interval)) / gap
    left = 1 - right
    # Each row is a combination of the values and second derivatives at the knots on either side of it.
    weights = np.zeros((2, len(knots) * len(x)))
    cells = interval * len(x) + np.arange(len(x))
    sixth = gap * gap / 6
    for share, own_cells in ((left, cells), (right, cells + len(x))):
        weights[0][own_cells] = share
        # Beyond the outer knots this continues the cubic along its tangent.
        inside = share.clip(0, 1)
        weights[1][own_cells] = (inside * inside * (3 * share - 2 * inside) - share) * sixth
    return weights.reshape(2 * len(knots), len(x))


def _from_0_to_1(x: Floats, knots: Floats) -> Floats:
    return (x - knots[0]) / (knots[-1] - knots[0])


def restricted_splines(x: Floats, knots: Floats) -> Floats:
    """Return x, then a column for each knot but the last two, in the units of x (Harrell, 2015)."""
    span = knots[-1] - knots[0]
    cubes = (np.maximum(x[:, None] - knots, 0) / span) ** 3 * span
    last_gap = knots[-1] - knots[-2]
    from_second_last = cubes[:, -2:-1] * (knots[-1] - knots[:-2]) / last_gap
    from_last = cubes[:, -1:] * (knots[-2] - knots[:-2]) / last_gap
    return np.column_stack([x, cubes[:, :-2] - from_second_last + from_last])


def restricted_knots(x: Floats, counts: Floats, wanted: int) -> Floats:
    """Return the knots that rms gives: quantiles, with allowances for few rows and for ties at either end."""
    distinct, which = np.unique(x, return_inverse=True)
    tallies = np.bincount(which, counts).astype(float)
    if LEAST_KNOTS <= len(distinct) - 2 <= wanted:
        return distinct[1:-1]
    tied = tallies >= TIED_SHARE * tallies.sum()
    may_set_ends_aside = len(distinct) - 2 > wanted and not tied[1:-1].any()
    tied_low = may_set_ends_aside and tied[0]
    tied_high = may_set_ends_aside and tied[-1]
    # The value next to a tied end is a knot, and the other knots are quantiles of what lies beyond it.
    ends = distinct[[1, -2]][[tied_low, tied_high]]
    rest = slice(2 if tied_low else 0, -2 if tied_high else None)
    knots = quantiles(distinct[rest], tallies[rest], _knot_shares(wanted, wanted - len(ends)))
    rows = tallies[rest].sum()
    if OUTER_RANK < rows < FEWEST_ROWS_FOR_QUANTILES and len(knots) > 1:
        fifths = order_statistics(
            distinct[rest], tallies[rest], np.array([OUTER_RANK - 1, rows - OUTER_RANK])
        )
        knots[[0, -1]] = np.where([tied_low, tied_high], knots[[0, -1]], fifths)
    return np.unique([*knots, *ends])


def _knot_shares(wanted: int, count: int) -> Floats:
    """Return the quantiles for `count` of the `wanted` knots."""
    if wanted == 3:
        outer = 0.1
    elif wanted <= 6:
        outer = 0.05
    else:
        outer = 0.025
    if count < 3:
        return np.array([0.5, 1 - outer])[:count]
    return np.linspace(outer, 1 - outer, count)
