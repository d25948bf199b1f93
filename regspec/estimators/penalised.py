"""What an estimator writes in order to have a penalised path of its own."""

from abc import ABC, abstractmethod

import numpy as np

from regspec.solvers.path import Solution


class PenalisedFits(ABC):
    """One estimator's fits under one `Penalty` on one design, at any λ.

    `methods/estimator_path.py` builds the grid, the folds, relax= and max= on these. The fits must honour
    all of the penalty, which `Penalty.weights` spells out by column, or else raise an error.
    """

    @abstractmethod
    def largest_lambda(self) -> float:
        """Return where the automatic grid starts: for a lasso, the least λ that leaves only kept terms."""

    @abstractmethod
    def fit(self, lambda_: float, start: Solution | None) -> Solution:
        """Return the fit at a positive, finite λ. `start` is the fit at the λ before, if there is one."""

    def degrees_of_freedom(self, lambda_: float, solution: Solution) -> float:
        """Return what criteria count for a fit. The default, its columns, is right for a lasso alone."""
        return float(np.count_nonzero(solution.coefficients.used))
