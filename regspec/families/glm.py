"""A generalised linear model is a family whose loss is one formula of each row's y and η."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.families.curvature import CONSTANT_RATES, CurvatureDecay
from regspec.families.elementary import exp
from regspec.families.family import Family
from regspec.families.loss import CompiledLoss, Derivatives, Loss, Observed
from regspec.runtime.caching import cached_property


class Formulas(NamedTuple):
    """These are elementwise functions of y, η and the family's parameter, for a row of weight 1."""

    name: str
    loss: Callable[[Any, Any, float], Any]  # half the deviance, plus `saturated`
    derivatives: Callable[[Any, Any, float], tuple[Any, Any]]  # its negative gradient, and its curvature


@dataclass(frozen=True)
class GLM(Family):
    takes: ClassVar[str] = "a number"  # completes "the response must be"
    limits: ClassVar[tuple[float, float]] = -np.inf, np.inf  # of the response
    takes_exposure: ClassVar[bool] = False  # with weights, y may be a count divided by them

    @property
    @abstractmethod
    def formulas(self) -> Formulas: ...

    @property
    def parameter(self) -> float:
        return 0.0

    @property
    def canonical(self) -> bool:
        """The link is canonical if the negative gradient is y − μ."""
        return False

    @abstractmethod
    def link(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def saturated(self, y: Floats) -> Floats:
        """Return the least that each row's loss can be."""

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """Return the variance of a response with this mean, at a dispersion of 1."""

    def kurtosis(self, mean: Floats) -> Floats:
        """Return the excess kurtosis of one trial, where `dispersion=auto` needs it."""
        return np.zeros_like(mean)

    def accepts(self, y: Floats, exposed: bool) -> Bools:
        return np.ones(len(y), bool)

    def edges(self, y: Floats) -> Floats:
        """Return −1 or 1 where a row's loss falls for ever as η goes that way, and otherwise 0."""
        return np.zeros_like(y)

    def start(self, y: Floats) -> Floats:
        """Return a finite η near each row's own best, from which IRLS can begin."""
        return self.link(y)

    def bounded(self, eta: Floats, y: Floats | float = 1.0) -> Floats:
        """Return η as it is scored, so that one row cannot make a deviance infinite."""
        return eta

    def loss(self, observed: Observed) -> Loss:
        return GLMLoss(observed, self)

    def at_best(self, observed: Observed, eta: Floats) -> "GLM":
        """Return the family with whatever its loss profiles out held at the best for these rows."""
        return self

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        """Return each row's deviance at weight 1."""
        return 2 * (self.formulas.loss(y, eta, self.parameter) - self.saturated(y))

    def fisher_weights(self, eta: Floats) -> Floats:
        """Return the expected curvature at weight 1. Curvature is linear in y, so it is that at y = μ."""
        return self.formulas.derivatives(self.mean(eta), eta, self.parameter)[1]

    def null_intercepts(self, tally: Floats) -> Floats:
        return self.link(tally[1:] / tally[0])


@dataclass(frozen=True)
class IdentityLink(GLM):
    """Such a family predicts η itself, and its loss depends on the residual alone."""

    def mean(self, eta: Floats) -> Floats:
        return eta

    def link(self, mean: Floats) -> Floats:
        return mean

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def saturated(self, y: Floats) -> Floats:
        return np.zeros_like(y)


@dataclass(frozen=True)
class LogLinear(GLM):
    """Such a family has a log link, and a response of 0 or more."""

    equation = "mean = exp(η)"
    takes = "0 or more"
    certain_outcome = "a response of 0"
    curvature_decay = CurvatureDecay(CONSTANT_RATES, rising=1.0, falling=1.0)
    limits = 0.0, np.inf

    @property
    def ratio(self) -> str:
        return "mean_ratio"

    def mean(self, eta: Floats) -> Floats:
        return exp(eta)

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def averaged(self, eta: Floats, variance: Floats | float) -> Floats:
        return eta + variance / 2

    def accepts(self, y: Floats, exposed: bool) -> Bools:
        return y >= 0

    def edges(self, y: Floats) -> Floats:
        return np.where(y == 0, -1.0, 0.0)

    def start(self, y: Floats) -> Floats:
        return np.log(np.where(y > 0, y, 0.5))

    def null_intercepts(self, tally: Floats) -> Floats:
        return np.log([tally[1] / tally[0] or 1e-9])

    def bounded(self, eta: Floats, y: Floats | float = 1.0) -> Floats:
        # A level with no events in training expects 0, so its score would depend on where a solver stopped.
        return np.maximum(eta, np.log(1e-5 * np.clip(y, 1e-290, 1)))


@dataclass(frozen=True, eq=False)
class GLMLoss(Loss):
    family: GLM

    @cached_property
    def _saturated(self) -> float:
        return float(self.family.saturated(self.observed.y) @ self.observed.weights)

    @cached_property
    def compiled(self) -> CompiledLoss:
        from regspec.families.compiled import address_of_rows

        family = self.family
        y = self.observed.y
        weights = self.observed.weights
        floats = np.concatenate([[family.parameter, self._saturated], y, weights])
        return CompiledLoss(address_of_rows(*family.formulas), floats, np.empty(0, np.int64), len(y), 0)

    def margins(self) -> tuple[Ints, Ints]:
        edges = self.family.edges(self.observed.y)
        present = self.observed.weights > 0
        rising = np.flatnonzero(present & (edges >= 0))
        falling = np.flatnonzero(present & (edges <= 0))
        return np.append(rising, np.full(len(falling), -1)), np.append(np.full(len(rising), -1), falling)

    def deviances(self, eta: Floats) -> Floats:
        family = self.family
        y = self.observed.y
        weights = self.observed.weights
        return 2 * (family.formulas.loss(y, eta, family.parameter) @ weights - self._saturated)

    def derivatives(self, eta: Floats, expected: bool = False) -> Derivatives:
        family = self.family
        y = self.observed.y
        weights = self.observed.weights
        residual, curvature = family.formulas.derivatives(y, eta, family.parameter)
        curvature = weights * (family.fisher_weights(eta) if expected and not family.canonical else curvature)
        return Derivatives(float(self.deviances(eta)), weights * residual, curvature, curvature)
