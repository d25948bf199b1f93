"""This finds the linear relations among the columns of an unpenalised model's training rows."""

import numpy as np
from scipy.linalg import solve_triangular

from regspec.arrays import Ints
from regspec.problem.design import Design
from regspec.problem.span import ALIASED, Span
from regspec.solvers.likelihood.aliasing import estimable
from regspec.solvers.linalg.r_factor import alias_limits, least_squares_factor


def span_of(design: Design, columns: Ints, estimated: Ints) -> Span | None:
    """Return the span of a model of `columns` that has coefficients for `estimated`, or None if no column
    is aliased."""
    # The model leaves the blanked columns out, so a new row may have any value in them.
    columns = columns[~np.isin(columns, design.layout.blanked)]
    if len(estimated) == len(columns):
        return None
    # A bound leaves a column out too, though the rows do vary along it.
    estimated = estimable(design, columns).columns
    aliased = np.setdiff1d(columns, estimated)
    if not len(aliased):
        return None

    # Regress each aliased column on the constant and the others.
    columns = np.append(estimated, aliased)
    ones = int(design.layout.intercept)
    rank = ones + len(estimated)
    r = least_squares_factor(design, columns)
    weights = solve_triangular(r[:rank, :rank], r[:rank, rank:-1]).T
    constants = weights[:, :ones].sum(axis=1)
    relations = np.hstack([-weights[:, ones:], np.eye(len(aliased))])
    relations[np.abs(relations) < ALIASED**2] = 0

    # All that an aliased column has of its own may lie in one row.
    tolerances = 2 * alias_limits(design, columns, r)[rank:] + ALIASED
    used = relations.any(axis=0)
    columns = columns[used]
    relations = relations[:, used] / design.model.unit[columns]
    return Span(columns, design.model.centre[columns], relations, constants, tolerances)
