"""This finds how far absorbed levels follow one row or one cluster, which robust errors must allow for.

The leading factor's part is always exact, and so is the others' if their indicators can be written out.
Otherwise each factor counts as if it were alone, which is close unless its levels have few rows.
"""

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.problem.units import strays
from regspec.solvers.absorbed.projection import REDUNDANT, Projection

# Where factors count as if alone, one is taken row by row if the average cluster could fill no more than
# this share of a level. That changes an error by less than this share.
SMALL_CLUSTERS = 0.02
# So many rows nearly always show that a factor cuts across the clusters.
ROWS_TO_SHOW_CROSSING = 10_000


def row_leverages(projection: Projection) -> Floats:
    """Return each row's leverage in the model of the levels alone."""
    structure = projection.structure
    if projection.can_write_out:
        others = projection.with_other_columns(np.zeros((0, structure.rows)))
        return _own_shares(projection, structure.leading) + np.einsum("ij,ij->j", others, others)
    return 1 - np.prod([1 - _own_shares(projection, at) for at in range(len(structure.blocks))], axis=0)


def with_shared_levels(
    projection: Projection, units: Ints, columns: Floats, residuals: Floats
) -> tuple[Floats, Floats]:
    """Return columns and residuals whose jackknife over the units is that of the model with the levels.

    Those given are demeaned, and weighted by the roots of the weights. They may be overwritten. Columns are
    rows, and any that are added come last: those are orthonormal, and stand for levels.
    """
    structure = projection.structure
    shared = [at for at, block in enumerate(structure.blocks) if _is_shared(block.codes, units)]
    # A level that lies within one unit leaves with it, and no other unit's rows notice.
    if not shared:
        return columns, residuals
    if projection.can_write_out:
        columns = projection.with_other_columns(columns)
        shared = [at for at in shared if at == structure.leading]
    for number in shared:
        _inflate(projection, number, units, [*columns, residuals])
    return columns, residuals


def _is_shared(codes: Ints, units: Ints) -> bool:
    """Say whether some level has rows in several units."""
    if codes is units:
        return False
    return any(strays(codes[:end], units[:end]).any() for end in (ROWS_TO_SHOW_CROSSING, len(codes)))


def _own_shares(projection: Projection, number: int) -> Floats:
    """Return each row's share of the weight of its level of one factor."""
    structure = projection.structure
    return (
        projection.weights * projection.reciprocals[structure.spans[number]][structure.blocks[number].codes]
    )


def _inflate(projection: Projection, number: int, units: Ints, values: list[Floats]) -> None:
    """Multiply the values by (I − P)^(−½), for each unit's block P of one factor's hat matrix.

    That inflates the mean of each cell, which is the rows that one unit has in one level.
    """
    block = projection.structure.blocks[number]
    weights = projection.weights
    shares = _own_shares(projection, number)
    is_leading = number == projection.structure.leading
    if not is_leading and np.bincount(units, shares) @ np.bincount(units) <= SMALL_CLUSTERS * len(units):
        inflations = _inflations(shares)
        for value in values:
            value *= inflations
        return
    cells = pd.factorize(units * block.levels + block.codes)[0]
    totals = np.bincount(cells, weights)
    gains = (_inflations(np.bincount(cells, shares).astype(float)) - 1) / np.where(totals > 0, totals, 1)
    roots = np.sqrt(weights)
    for value in values:
        value += roots * (gains * np.bincount(cells, roots * value))[cells]


def _inflations(shares: Floats) -> Floats:
    """Return 1/√(1 − share), or 1 for a whole level, whose mean is 0 already."""
    rest = 1 - shares
    rest[rest <= REDUNDANT] = 1
    return np.reciprocal(np.sqrt(rest, out=rest), out=rest)
