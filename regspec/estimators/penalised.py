"""An estimator implements this contract in order to have a penalised path of its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from regspec.arrays import Floats
from regspec.errors import SpecError
from regspec.solvers.path import Solution


class PenalisedFits(ABC):
    """These are one estimator's fits under one `Penalty` on one design, at any λ.

    `methods/estimator_path.py` builds the grid, the folds, relax= and max= on these. The fits must honour
    all of the penalty, which `Penalty.weights` spells out by column, or else raise an error.
    """

    @abstractmethod
    def largest_lambda(self) -> float:
        """Return where the automatic grid starts: for a lasso, the least λ that leaves only kept terms."""

    @abstractmethod
    def fit(self, lambda_: float, start: Solution | None) -> Solution:
        """Return the fit at a positive, finite λ. `start` is the fit at the λ before, if there is one."""

    def automatic_grid(self, wide: bool) -> Floats:
        """Return the falling λ to try, where the spec gives none."""
        from regspec.solvers.descent import grid

        return grid.automatic(self.largest_lambda(), wide)

    def path(self, lambdas: Floats, roughly: bool) -> Iterator[Solution]:
        """Yield the fits at falling, positive and finite λ. They may end early, once they fit every row.

        `roughly` says that they are a training set's, which are only scored.
        """
        solution = None
        for lambda_ in lambdas.tolist():
            solution = self.fit(lambda_, solution)
            yield solution

    def polished(self, lambda_: float, solution: Solution) -> Solution:
        """Return a solution of `path` at full accuracy."""
        return solution

    def size_of_penalty(self, solution: Solution) -> float:
        """Return α Σ|β| + (1 − α) Σβ², which bound= limits."""
        raise SpecError("This model cannot take bound=. Give lambda= instead.")

    def degrees_of_freedom(self, lambda_: float, solution: Solution) -> float:
        """Return what criteria count for a fit. The default, its columns, is right for a lasso alone."""
        return float(np.count_nonzero(solution.coefficients.used))
