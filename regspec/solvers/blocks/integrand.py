"""This is what a non-gaussian marginal likelihood integrates over the effects, and it finds its mode.

The parameters are the intercepts, the slopes of the fixed columns, the loss's shape, and last θ.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.families.conditional import ConditionalLoss
from regspec.families.conditional_rows import SumOfTerms
from regspec.newton import Objective, Point, Step, minimise
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import checkpoint
from regspec.solvers.blocks.integrated_effects import IntegratedEffects, JointFactor, Prior
from regspec.solvers.linalg.conjugate_gradients import REDUCTION, shrunk_by_iteration

# The loss is differentiated in its shape by central differences, with this step.
SHAPE_STEP = 1e-3
# No step towards the mode moves an η further than this.
LONGEST_MODE_STEP = 8.0
# A step, like an approximate information, needs a solution of the system to only four digits.
ROUGH_REDUCTION = 1e-8


class ParameterParts(NamedTuple):
    """These are the parameters, by kind."""

    coefficients: Floats  # the intercepts, and then the slopes
    shape: Floats
    theta: Floats


@dataclass(frozen=True, eq=False)
class Integrand:
    """This is the integrand of one model of one design.

    Its vectors have an entry for each of the loss's terms.
    """

    loss: ConditionalLoss
    effects: IntegratedEffects
    x: Floats  # the columns of the intercepts and the slopes, by terms
    intercepts: int
    offset: Floats

    def split(self, parameters: Floats) -> ParameterParts:
        first_variance = len(parameters) - self.effects.variances.size
        return ParameterParts(
            parameters[: len(self.x)], parameters[len(self.x) : first_variance], parameters[first_variance:]
        )

    def either_side(self, shape: Floats) -> list[tuple[ConditionalLoss, ConditionalLoss]]:
        """Return the losses a `SHAPE_STEP` above and below a shape, for each of its parameters."""
        steps = SHAPE_STEP * np.eye(len(shape))
        return [(self.loss.with_shape(shape + step), self.loss.with_shape(shape - step)) for step in steps]

    def with_intercepts_part(self, point: Point) -> Point:
        """Add to a point the part of the deviance that depends on the intercepts alone. It is overwritten."""
        if self.intercepts < 2:
            return point
        own = slice(self.intercepts)
        value, score, information = self.loss.of_intercepts(point.theta[own])
        point.score[own] += score
        if point.information is not None:
            point.information[own, own] += information
        return point._replace(value=point.value + value)

    def mode(self, parameters: Floats, guess: Floats, tolerance: float) -> "Mode | None":
        """Return the most likely effects, from a guess at them, or None if they cannot be found."""
        checkpoint()
        coefficients, shape, theta = self.split(parameters)
        prior = self.effects.prior(theta)
        fixed = self.offset + coefficients @ self.x
        search = _ModeSearch(
            self, self.loss.with_shape(shape), prior, fixed, tolerance=tolerance, most_steps=100
        )
        for start in (prior.dual_of(guess), np.zeros_like(guess)):
            minimum = minimise(search, start)
            if minimum.converged:
                mode: Mode = minimum.point.information
                return mode
        return None


class Mode:
    """This is the integrand at effects so near its mode that one Newton step, not yet taken, reaches it."""

    def __init__(self, search: "_ModeSearch", dual: Floats) -> None:
        self.integrand = search.integrand
        self.loss = search.loss
        self.prior = search.prior
        self.fixed = search.fixed  # the part of η that the effects leave
        self._dual = dual
        effects = self.prior.times(dual)
        self.eta = self.fixed + self.integrand.effects.times(effects)
        self.at = self.loss.derivatives(self.eta)
        self.penalised_deviance = self.at.deviance + float(dual @ effects)
        self.excess = self.integrand.effects.transposed(self.at.residual) - dual  # 0 at the mode

    @cached_property
    def factor(self) -> JointFactor:
        return JointFactor(self.prior, self.at.curvature)

    @cached_property
    def step(self) -> Floats:
        """This is Newton's step in the dual."""
        if not np.isfinite(self.factor.log_determinant):
            return np.full(len(self.excess), np.nan)
        return self.shrunk(self.excess, ROUGH_REDUCTION)

    @cached_property
    def eta_step(self) -> Floats:
        """This is what that step does to η."""
        return self.in_eta(self.step)

    @property
    def dual(self) -> Floats:
        """This is the dual of the effects after that step."""
        return self._dual + self.step

    @property
    def effects(self) -> Floats:
        return self.prior.times(self.dual)

    @property
    def least(self) -> float:
        """This is the penalised deviance after that step."""
        return self.penalised_deviance - float(self.excess @ self.prior.times(self.step))

    def in_eta(self, duals: Floats) -> Floats:
        """Return A G times each vector."""
        return self.integrand.effects.times(self.prior.times(duals))

    def weighted(self, changes: Floats) -> Floats:
        """Return W times each change in η, where W is the loss's whole Hessian."""
        return self.loss.times_hessian(self.at, changes)

    def shrunk(self, sums: Floats, reduction: float = REDUCTION) -> Floats:
        """Return (I + A′WA G)⁻¹ times each vector. An iteration cuts its squared error by the `reduction`."""
        if isinstance(self.loss, SumOfTerms):  # W is diagonal
            return self.factor.shrunk(sums)
        effects = self.integrand.effects
        return shrunk_by_iteration(
            sums,
            lambda vectors: effects.transposed(self.weighted(effects.times(vectors))),
            self.prior.times,
            self.factor.shrunk,
            reduction,
        )


@dataclass(frozen=True, eq=False)
class _ModeSearch(Objective):
    """This is the penalised deviance as a function of the effects' dual.

    A point's information is its `Mode`.
    """

    integrand: Integrand
    loss: ConditionalLoss
    prior: Prior
    fixed: Floats

    def at(self, theta: Floats) -> Point:
        mode = Mode(self, theta)
        return Point(theta, mode.penalised_deviance, self.prior.times(mode.excess), mode)

    def step(self, here: Point, damping: float) -> Step:
        return Step(here.information.step / (1 + damping))

    def share_to_take(self, here: Point, change: Floats) -> float:
        longest = np.abs(self.prior.times(change)).max()
        return float(LONGEST_MODE_STEP / max(longest, LONGEST_MODE_STEP))
