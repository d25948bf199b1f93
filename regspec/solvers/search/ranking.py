"""A ranking is an information criterion in the form that searches use.

A search needs to score a model from its deviance and its size, which is its number of columns. An exact
search also needs the reverse: the deviance that a model of each size must reach to get a given score.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.design import Design

# A deviance is sought between e to the minus and plus this, about 1e±300, where exp cannot overflow.
LOG_RANGE = 690.0
# Bisection of that range leaves a relative error of 1e-10 after this many halvings.
HALVINGS = 44


@dataclass(frozen=True)
class Scale:
    """The deviance enters a criterion by this increasing function, which comes with its inverse."""

    of: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]

    @staticmethod
    def linear(weight: float) -> "Scale":
        """Return weight × deviance, as for a likelihood with a known dispersion."""
        return Scale(lambda deviance: weight * deviance, lambda value: value / weight)

    @staticmethod
    def logarithmic(weight: float) -> "Scale":
        """Return weight × log(deviance), as for a gaussian likelihood."""
        return Scale(
            lambda deviance: weight * np.log(deviance),
            lambda value: np.exp(np.minimum(value / weight, LOG_RANGE)),
        )

    @staticmethod
    def increasing(function: Callable[[Floats], Floats]) -> "Scale":
        """Return any increasing function. Its inverse errs on the high side, so it hides no model."""

        def inverse(value: Floats) -> Floats:
            high = np.full(np.shape(value), LOG_RANGE)  # the log of a deviance that is at least the answer
            width = LOG_RANGE
            with np.errstate(all="ignore"):
                for _ in range(HALVINGS):
                    middle = high - width
                    high = np.where(function(np.exp(middle)) > value, middle, high)
                    width /= 2
            return np.exp(high)

        return Scale(function, inverse)


@dataclass(frozen=True, eq=False)
class Ranking:
    """The score of a model with d columns is scale(max(deviance, floor)) + penalty[d]. Lower is better.

    `penalty` has an entry for each d from 0 to p, never falls, and is infinite where d is not allowed.
    `floor` is the deviance of a perfect fit, so that rounding error does not tell such fits apart.
    """

    scale: Scale
    penalty: Floats
    floor: float

    def __call__(self, deviance: Floats | float, size: Ints | int) -> Floats:
        """Return the score of each model."""
        return self.scale.of(np.maximum(deviance, self.floor)) + self.penalty[size]

    def deviances_at(self, score: float, largest: int) -> Floats:
        """Return, for each size up to the largest, the deviance at which a model has this score."""
        return self.scale.inverse(score - self.penalty[: largest + 1])


# A training set has its own n and dispersion, so methods are given the means to make a ranking.
Ranker = Callable[[Design], Ranking]
