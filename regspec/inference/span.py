"""Which new rows an unpenalised model can say nothing about: those outside the span of its training rows."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.problem.design import Design
from regspec.solvers.linalg.r_factor import ALIASED, alias_limits, least_squares_factor


@dataclass(frozen=True, eq=False)
class Span:
    """For each aliased column, a relation that held in every training row, in original units:
    (x − centre) · relation = level, to within the tolerance."""

    columns: Ints  # those that take part in some relation
    centre: Floats
    relations: Floats  # relations by `columns`
    levels: Floats
    tolerances: Floats

    def outside(self, x: Matrix) -> Bools:
        """For each row of x, which has the values of `columns`."""
        centred = x - self.centre
        allowed = self.tolerances + ALIASED * (np.abs(centred) @ np.abs(self.relations).T)
        return (np.abs(centred @ self.relations.T - self.levels) > allowed).any(axis=1)


def span_of(design: Design, columns: Ints, estimated: Ints) -> Span | None:
    """For a model of `columns`, of which all but `estimated` gave way as aliased. None if none did."""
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
