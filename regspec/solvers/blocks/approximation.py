"""An approximation is a way to integrate the effects out of one model's likelihood."""

from abc import ABC, abstractmethod

import numpy as np

from regspec.arrays import Floats
from regspec.newton import Minimum, Point
from regspec.solvers.blocks.integrand import Integrand


class Approximation(ABC):
    """A point's value is the marginal deviance. Each search for the mode starts from the last one found."""

    refinement = 0  # under quadrature, the place in NODE_COUNTS that has been reached

    def __init__(self, integrand: Integrand, effects: Floats) -> None:
        self.integrand = integrand
        self.tangents: Floats | None = None  # the derivatives of the last mode, as parameters by effects
        self._effects = effects
        self._parameters: Floats = np.zeros(0)

    @abstractmethod
    def maximum(self, start: Floats) -> Minimum:
        """Maximise the likelihood over all the parameters."""

    @abstractmethod
    def at(self, parameters: Floats) -> Point:
        """Return the exact value and score. The information may be approximate."""

    @abstractmethod
    def observed(self, parameters: Floats) -> Point:
        """Return a point with the observed information."""

    @abstractmethod
    def residuals(self, parameters: Floats) -> Floats:
        """Return −½ the derivative of the deviance in each term's η."""

    def effects_at(self, parameters: Floats) -> Floats:
        """Return the mode at the parameters where `maximum` ended."""
        return self.guess(parameters)

    def remember(self, parameters: Floats, effects: Floats, tangents: Floats | None = None) -> None:
        self.tangents = tangents
        self._effects = effects
        self._parameters = parameters

    def guess(self, parameters: Floats) -> Floats:
        """Return the effects that the last mode suggests for these parameters."""
        if self.tangents is None:
            return self._effects
        return self._effects + (parameters - self._parameters) @ self.tangents

    @staticmethod
    def failure(parameters: Floats) -> Point:
        """Return a point that no step may go to."""
        return Point(parameters, np.inf, np.zeros(len(parameters)), np.eye(len(parameters)))
