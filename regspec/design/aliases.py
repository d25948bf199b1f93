"""This finds the columns that others determine, in the rows where none of them was imputed.

Imputation does not know that total = a + b. One filled cell breaks the identity, and an unpenalised fit
then estimates all three coefficients from that cell alone, which makes them huge.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.problem.rows import Rows
from regspec.problem.span import ALIASED
from regspec.solvers.linalg.r_factor import without_aliased

# The search factorises at most this many columns, so that it stays cheap beside the fit.
MOST_SEARCHED_COLUMNS = 2000
# It looks for candidates in this many complete rows more than it has columns, and then checks them in all.
SEARCHED_ROWS = 2000
# With no rows to spare, any columns would be dependent.
SPARE_ROWS = 2
# Columns are near 1 in size, so a smaller coefficient or residual than this is rounding error.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Alias:
    """An alias is a column that is a linear combination of other columns and of the intercept or strata."""

    column: int
    others: Ints
    missing_together: bool  # whether some row lacks two or more of its terms


def broken_aliases(rows: Rows, gaps: Mapping[int, Bools], precedence: Sequence[int]) -> list[Alias]:
    """Return the aliases that hold wherever their columns were observed, and that have a gap somewhere.

    `gaps` marks the imputed rows of each incomplete term. Of the columns of an alias, the one that gives
    way is that whose term comes last in `precedence`.
    """
    layout = rows.layout
    searched, complete = _searchable(rows, gaps)
    if not searched & gaps.keys():
        return []
    terms = [term for term in precedence if term in searched]
    columns = np.concatenate([np.arange(*layout.starts[term : term + 2]) for term in terms])
    first = np.flatnonzero(complete)[: SEARCHED_ROWS + 2 * len(columns)]
    aliases = []
    for column, others in _dependent(rows.take(first), columns):
        involved = np.append(others, column)
        lacking = [gaps[term] for term in np.unique(layout.term_of[involved]).tolist() if term in gaps]
        if not lacking:
            continue  # The alias is intact, so the fit will find it.
        gaps_in_row = np.sum(lacking, axis=0)
        x = _centred(rows.take(np.flatnonzero(gaps_in_row == 0)), involved)
        residual = x[:, -1] - x[:, :-1] @ np.linalg.lstsq(x[:, :-1], x[:, -1])[0]
        if np.abs(residual).max() < NEGLIGIBLE:
            aliases.append(Alias(column, others, missing_together=bool(gaps_in_row.max() > 1)))
    return aliases


def blank(x: Matrix, columns: Sequence[int]) -> None:
    """Set these columns to 0, so that every method leaves them out."""
    for column in columns:
        if isinstance(x, np.ndarray):
            x[:, column] = 0
        else:
            x.data[x.indptr[column] : x.indptr[column + 1]] = 0
    if columns and not isinstance(x, np.ndarray):
        x.eliminate_zeros()


def _searchable(rows: Rows, gaps: Mapping[int, Bools]) -> tuple[set[int], Bools]:
    """Return as many terms as leave enough complete rows, taking those with fewest gaps, and those rows."""
    widths = rows.layout.widths
    gap_counts = np.zeros(len(widths), int)
    gap_counts[list(gaps)] = [lacking.sum() for lacking in gaps.values()]
    terms: set[int] = set()
    complete = np.ones(len(rows.y), bool)
    width = 0
    for term in np.argsort(gap_counts, kind="stable")[:MOST_SEARCHED_COLUMNS].tolist():
        remaining = complete & ~gaps[term] if term in gaps else complete
        if width + widths[term] <= min(remaining.sum() - 1 - SPARE_ROWS, MOST_SEARCHED_COLUMNS):
            terms.add(term)
            complete = remaining
            width += widths[term]
    return terms, complete


def _dependent(rows: Rows, columns: Ints) -> list[tuple[int, Ints]]:
    """Return each column that earlier ones determine in these rows, with the ones that it needs."""
    # A column that is constant here, such as that of the level (missing), says nothing about an alias.
    original = rows.dense(columns)
    varies = np.ptp(original, axis=0) > NEGLIGIBLE
    if not rows.layout.intercept:
        varies |= np.abs(original[0]) > NEGLIGIBLE
    columns = columns[varies]
    if not len(columns):
        return []
    r = np.asarray(np.linalg.qr(_centred(rows, columns), mode="r"))
    independent, r = without_aliased(r, ALIASED * np.linalg.norm(original[:, varies], axis=0))
    if independent.all():
        return []
    rank = int(independent.sum())
    coefficients = np.linalg.solve(r[:rank, independent], r[:rank, ~independent])
    return [
        (int(column), columns[independent][np.abs(own) > NEGLIGIBLE])
        for column, own in zip(columns[~independent], coefficients.T, strict=True)
    ]


def _centred(rows: Rows, columns: Ints) -> Floats:
    """Return what is left of the columns after the model's constants: its intercept, or one a stratum."""
    x = rows.dense(columns)
    if rows.follow_up is not None:
        return x - pd.DataFrame(x).groupby(rows.follow_up.stratum).transform("mean").to_numpy()
    return x - x.mean(axis=0) if rows.layout.intercept else x
