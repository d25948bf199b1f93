"""This finds which columns can be estimated, and which are aliased: linear combinations of the others.

As in R, a later column gives way to earlier ones. The exception is a term that factors determine, such as
a person's schooling beside a level for each person. It gives way wherever it stands, because its coefficient
would only reflect which of the factor's levels had been dropped for it.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import listing
from regspec.problem.design import Design
from regspec.solvers.linalg.r_factor import alias_limits, least_squares_factor, upper, without_aliased


class Estimable(NamedTuple):
    """This holds the columns of a model that are not aliased, and their least-squares fit."""

    columns: Ints  # in the order given
    r: Floats  # the R factor of the intercept, if there is one, and those columns
    beta: Floats  # the least-squares coefficients of the same, on the scale of the link
    notes: tuple[str, ...]  # on the columns that were left out


def estimable(design: Design, columns: Ints, r: Floats | None = None) -> Estimable:
    """Return a largest independent set of these columns. `r` is their `least_squares_factor`, if at hand."""
    if r is None:
        r = least_squares_factor(design, columns)
    ones = int(design.layout.intercept)
    limits = alias_limits(design, columns, r)
    # A column is aliased if its residual on the earlier ones is no longer than its limit.
    independent, rotated = without_aliased(r, limits)
    notes: tuple[str, ...] = ()
    if not independent.all():
        constant = np.linalg.norm(r[ones:, ones:-1], axis=0) <= limits[ones:]
        aliased = ~independent[ones:] & ~constant
        determined = _determined_by_factors(design, columns, aliased, r, limits)
        if determined.any():
            # Those go first, and the rest are judged afresh without them.
            staying = np.concatenate([np.ones(ones, bool), ~determined, [True]])
            rest = estimable(design, columns[~determined], upper(r[:, staying]))
            factors = listing(design.layout.terms_of(np.intersect1d(columns[aliased], rest.columns)))
            why = f"aliased (determined by the levels of {factors})" if factors else "aliased"
            return rest._replace(notes=left_out_notes(design, columns[determined], why) + rest.notes)
        blanked = np.isin(columns, design.layout.blanked)  # the imputation has its own note on these
        why = "constant" if design.original is design else "aliased (determined by the absorbed factors)"
        notes = left_out_notes(design, columns[constant & ~blanked], why)
        notes += left_out_notes(design, columns[aliased], "aliased (a linear combination of earlier columns)")
    # What is left of R is a triangle, with the response's column beside it.
    top = rotated[: np.count_nonzero(independent)]
    square = top[:, :-1].compress(independent, axis=1)
    beta = blas.dtrsv(square.T, top[:, -1], lower=True, trans=True) if len(top) else np.zeros(0)
    return Estimable(columns[independent[ones:]], square, beta, notes)


def _determined_by_factors(design: Design, columns: Ints, aliased: Bools, r: Floats, limits: Floats) -> Bools:
    """Return the columns that are to give way to later factors, given those `aliased` in the usual order.

    They are the columns of each term that has nothing left to estimate once the factors have gone first.
    """
    layout = design.layout
    terms = layout.term_of[columns]
    crossed = None if layout.factors_crossed is None else layout.factors_crossed[terms]
    if crossed is None or not crossed[aliased].any():
        return np.zeros(len(columns), bool)
    # Lone factors come first, the finest leading, since a person determines a region and not the reverse.
    # Then come their interactions, and last the terms that have numbers in them.
    stage = np.where(crossed > 0, crossed, crossed.max() + 1)
    fineness = np.where(crossed == 1, layout.widths[terms], 0)
    order = np.lexsort((-fineness, stage))
    ones = int(layout.intercept)
    places = np.append(np.arange(ones), ones + order)
    independent = without_aliased(upper(r[:, places]), limits[places])[0][ones:]
    has_nothing_left = ~np.isin(terms, terms[order[independent]])
    gave_way_already = ~np.isin(terms, terms[~aliased])
    varies = np.linalg.norm(r[ones:, ones:-1], axis=0) > limits[ones:]
    return has_nothing_left & ~gave_way_already & varies


def left_out_notes(design: Design, columns: Ints, why: str) -> tuple[str, ...]:
    """Return a note that these columns have no coefficient, or no note if there are none."""
    if not len(columns):
        return ()
    names = listing(design.layout.columns[column] for column in columns)
    if len(columns) == 1:
        return (f"{names} is {why}, so its coefficient is 0.",)
    return (f"{names} are each {why}, so their coefficients are 0.",)
