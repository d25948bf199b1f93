"""The span of an unpenalised model's training rows."""

import numpy as np
from scipy.linalg import solve_triangular

from regspec.arrays import Ints
from regspec.problem.design import Design
from regspec.problem.span import ALIASED, Span
from regspec.solvers.likelihood.unpenalised import estimable
from regspec.solvers.linalg.r_factor import alias_limits, least_squares_factor


def span_of(design: Design, columns: Ints, estimated: Ints) -> Span | None:
    """For a model of `columns` that has coefficients for `estimated`. None if no column is aliased."""
    if len(estimated) == len(columns):
        return None
    # A bound leaves a column out too, though the rows do vary along it.
    estimated = estimable(design, columns).columns
    if not len(aliased := np.setdiff1d(columns, estimated)):
        return None
    columns, ones = np.append(estimated, aliased), int(design.layout.intercept)
    r, rank = least_squares_factor(design, columns), ones + len(estimated)
    weights = solve_triangular(r[:rank, :rank], r[:rank, rank:-1]).T
    relations = np.hstack([-weights[:, ones:], np.eye(len(aliased))])
    relations[np.abs(relations) < ALIASED**2] = 0
    # All that an aliased column has of its own may lie in one row.
    tolerances = 2 * alias_limits(design, columns, r)[rank:] + ALIASED
    used = relations.any(axis=0)
    columns, relations = columns[used], relations[:, used] / design.model.unit[columns[used]]
    return Span(columns, design.model.centre[columns], relations, weights[:, :ones].sum(axis=1), tolerances)
