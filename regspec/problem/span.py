"""An unpenalised model can say nothing about new rows that lie outside the span of its training rows."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats, Ints, Matrix

# A column is aliased when earlier ones leave less than this share of its length, as in R's lm.
ALIASED = 1e-7


@dataclass(frozen=True, eq=False)
class Span:
    """These linear relations held in every training row. There is one for each aliased column.

    In original units, (x − centre) · relation = level, to within the tolerance.
    """

    columns: Ints  # those that take part in some relation
    centre: Floats
    relations: Floats  # relations by `columns`
    levels: Floats
    tolerances: Floats

    def outside(self, x: Matrix) -> Bools:
        """Say for each row of x, which has the values of `columns`, whether it breaks a relation."""
        centred = x - self.centre
        allowed = self.tolerances + ALIASED * (np.abs(centred) @ np.abs(self.relations).T)
        return (np.abs(centred @ self.relations.T - self.levels) > allowed).any(axis=1)
