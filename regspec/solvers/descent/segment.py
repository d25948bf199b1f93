"""A segment holds a run of solutions along a penalised path, in two forms.

`Coefficients` are for the design's own columns, and are what methods use. `Points` are the same solutions as
the path kernel sees them (see `problem.py`), and let it carry on from any of them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.runtime.caching import cached_property
from regspec.solvers.descent.problem import Points, points_of


class WarmStart(NamedTuple):
    """This is a solution as the path kernel holds it, from which the kernel can carry on."""

    lambda_: float
    coefficients: Ints  # positions in the kernel's point; empty if the solution came from elsewhere
    values: Floats


@dataclass(frozen=True, eq=False)
class Segment:
    """These are the solutions of one penalty at falling λ."""

    lambdas: Floats
    coefficients: Coefficients
    deviances: Floats  # NaN where the fit was given up, as running off to infinity
    points: Points  # the same solutions as the path kernel holds them

    @staticmethod
    def without_points(lambdas: Floats, coefficients: Coefficients, deviances: Floats) -> "Segment":
        """Return a segment of solutions that did not come from the path kernel."""
        points = points_of(np.empty(0, np.int64), np.empty((len(lambdas), 0)))
        return Segment(lambdas, coefficients, deviances, points)

    @staticmethod
    def stacked(parts: "list[Segment]") -> "Segment":
        """Return these segments, one after another."""
        if len(parts) == 1:
            return parts[0]
        return Segment(
            np.concatenate([part.lambdas for part in parts]),
            Coefficients.stacked([part.coefficients for part in parts]),
            np.concatenate([part.deviances for part in parts]),
            Coefficients.stacked([part.points for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.lambdas)

    @cached_property
    def sizes(self) -> Ints:
        """This is the number of columns in each model."""
        return self.coefficients.used.sum(axis=1)

    def take(self, models: Ints) -> "Segment":
        """Return the solutions at these positions."""
        coefficients = self.coefficients.take(models)
        return Segment(self.lambdas[models], coefficients, self.deviances[models], self.points.take(models))

    def warm_start(self, index: int) -> WarmStart:
        """Return the solution at this position, as a start for a nearby λ."""
        return WarmStart(float(self.lambdas[index]), self.points.columns, self.points.slopes[index])
