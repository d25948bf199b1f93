"""This is a family's loss given the random effects, in the form in which it is integrated over them.

The loss is a function of one η for each *term*, plus a part that depends on the intercepts alone. A term is
usually a row. The *shape* is any further parameter that is estimated with the variances, such as the negative
binomial's θ, on a scale with no bounds.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.families.loss import Derivatives, Observed


@dataclass(frozen=True, eq=False)
class ConditionalLoss(ABC):
    observed: Observed  # by term

    @property
    def rows(self) -> Ints | None:
        """This is each term's row, or None if the terms are the rows."""
        return None

    @property
    def intercept_columns(self) -> Floats:
        """This is the column of each equation's intercept, as equations by terms."""
        return np.ones((1, len(self.observed.y)))

    @abstractmethod
    def derivatives(self, eta: Floats) -> Derivatives: ...

    @abstractmethod
    def times_hessian(self, at: Derivatives, changes: Floats) -> Floats:
        """Return the Hessian over η times a change in η, or times each row of several."""

    @abstractmethod
    def curvature_rates(self, eta: Floats, at: Derivatives) -> tuple[Floats | float, Floats | float]:
        """Return the first two derivatives of each term's curvature in its η, each over that curvature."""

    def of_intercepts(self, intercepts: Floats) -> tuple[float, Floats, Floats]:
        """Return the deviance, score and information of the part that no term's η changes."""
        size = len(intercepts)
        return 0.0, np.zeros(size), np.zeros((size, size))

    def other_scores(self, intercepts: Floats, at: Derivatives, x: Floats) -> Floats | float:
        """Return what each term's own score has besides x × residual. `x` begins with the intercepts'."""
        return 0.0

    def starting_shape(self, eta: Floats) -> Floats:
        """Return a shape from which to start, given the η of a fit with no random effects."""
        return np.zeros(0)

    def with_shape(self, shape: Floats) -> Self:
        return self

    def estimates(self) -> Mapping[str, float]:
        """Return the shape as it is reported."""
        return {}

    @property
    def single_outcomes(self) -> Bools:
        """This says whether each term is one draw of an outcome that a large enough effect makes certain."""
        return np.zeros(len(self.observed.y), bool)
