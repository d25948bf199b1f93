"""An information criterion in the form that searches use."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.design import Design

# Bisection covers the logarithms of all floats, and this many halvings leave a relative error of 1e-10.
LOG_RANGE, HALVINGS = 690.0, 44


@dataclass(frozen=True)
class Scale:
    """How the deviance enters a criterion: by any increasing function."""

    of: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]

    @staticmethod
    def linear(weight: float) -> "Scale":
        return Scale(lambda deviance: weight * deviance, lambda value: value / weight)

    @staticmethod
    def logarithmic(weight: float) -> "Scale":
        return Scale(
            lambda deviance: weight * np.log(deviance),
            lambda value: np.exp(np.minimum(value / weight, LOG_RANGE)),
        )

    @staticmethod
    def increasing(function: Callable[[Floats], Floats]) -> "Scale":
        def inverse(value: Floats) -> Floats:
            high, width = np.full(np.shape(value), LOG_RANGE), LOG_RANGE
            with np.errstate(all="ignore"):
                for _ in range(HALVINGS):
                    high -= width * (function(np.exp(high - width)) > value)
                    width /= 2
            return np.exp(high)

        return Scale(function, inverse)


@dataclass(frozen=True, eq=False)
class Ranking:
    """The score of a model with d columns is scale(max(deviance, floor)) + penalty[d]. Lower is better.

    `penalty` has an entry for each d from 0 to p, never falls, and is infinite where d is not allowed.
    `floor` makes all perfect fits equal.
    """

    scale: Scale
    penalty: Floats
    floor: float

    def __call__(self, deviance: Floats | float, size: Ints | int) -> Floats:
        return self.scale.of(np.maximum(deviance, self.floor)) + self.penalty[size]

    def deviances_at(self, score: float, largest: int) -> Floats:
        """For each size up to the largest, the deviance at which a model has this score."""
        return self.scale.inverse(score - self.penalty[: largest + 1])


# A training set has its own n and dispersion, so methods are given the means to make a ranking.
Ranker = Callable[[Design], Ranking]
