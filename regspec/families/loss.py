"""A loss is half a family's deviance, bound to the response of some rows.

The linear predictor η includes the offset. It has a value for each row or, where the family has several
equations, it is equations × rows. The Hessian over η is always diag(curvature) − UU′.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints

if TYPE_CHECKING:
    from regspec.families.follow_up import FollowUp

# In place of an equation's number: a slope that all the equations share.
EVERY_EQUATION = -1
# Or a request to apply U itself, in place of U′.
BACK = -2


class Observed(NamedTuple):
    """This is what happened in some rows. A row of weight 0 takes no part."""

    y: Floats  # a number, a proportion, a class's number, or whether the event was seen
    weights: Floats  # counts and trials included
    counts: Floats  # how many observations each row stands for
    follow_up: "FollowUp | None" = None  # only for times to an event, and matched sets

    def take(self, rows: Ints | slice) -> "Observed":
        follow_up = None if self.follow_up is None else self.follow_up[rows]
        return Observed(self.y[rows], self.weights[rows], self.counts[rows], follow_up)

    def joined(self, other: "Observed") -> "Observed":
        """Return these rows, and then the other's."""
        follow_up = None
        if self.follow_up is not None and other.follow_up is not None:
            follow_up = self.follow_up.joined(other.follow_up)
        return Observed(
            np.concatenate([self.y, other.y]),
            np.concatenate([self.weights, other.weights]),
            np.concatenate([self.counts, other.counts]),
            follow_up,
        )


class Derivatives(NamedTuple):
    deviance: float
    residual: Floats  # the loss's negative gradient, shaped as η
    curvature: Floats  # shaped as η
    state: Floats  # flat: `curvature`, and then whatever determines U


class CompiledLoss(NamedTuple):
    """Kernels pass this to `evaluate` and `couple` of `compiled.py`. It is never written to."""

    address: int  # of the family's compiled function
    floats: Floats
    ints: Ints
    width: int  # the length of a state
    rank: int  # the columns of U; 0 where the Hessian is diagonal


@dataclass(frozen=True, eq=False)
class Loss(ABC):
    observed: Observed

    @property
    @abstractmethod
    def compiled(self) -> CompiledLoss: ...

    @abstractmethod
    def deviances(self, eta: Floats) -> Floats:
        """Return the deviance of each of several models, which are the first axis of `eta`."""

    @abstractmethod
    def derivatives(self, eta: Floats, expected: bool = False) -> Derivatives:
        """`expected` gives Fisher's curvature in place of the observed one, where R's errors use that."""

    @abstractmethod
    def margins(self) -> tuple[Ints, Ints]:
        """The test of separation needs these pairs of places in the flat η, where −1 stands for a fixed 0.

        The loss never rises along a change δ, however far, just when each δ[first] − δ[second] ≥ 0.
        """

    def coupled(self, at: Derivatives, x: Floats, equation: int = EVERY_EQUATION) -> Floats:
        """Return U′ times each row of `x`, taken as a change to one equation: len(x) by the rank of U."""
        return np.empty((len(x), 0))

    def times_hessian(self, at: Derivatives, change: Floats) -> Floats:
        """Return the Hessian over η times a change, which is equations by rows even if there is only one."""
        return at.curvature * change

    def pair_factors(self, at: Derivatives) -> Floats | None:
        """Return f, as equations by rows, if a row's Hessian is the sum over pairs of equations j and k of
        f[j] f[k] (eⱼ − eₖ)(eⱼ − eₖ)′. Otherwise return None."""
        return None

    def borrowed_scores(self, at: Derivatives, x: Floats) -> Floats | float:
        """Return what x × residual overstates of each row's own score, where rows are set
        against each other."""
        return 0.0

    def independent_scores(self, scores: Floats) -> Floats:
        """Given the rows' scores, return columns whose products add up to the variance of their sum."""
        return scores * self.observed.counts**-0.5

    @property
    def deviance_of_ties(self) -> float:
        """This part of every model's deviance comes from tied times alone."""
        return 0.0

    @property
    def least_deviance(self) -> float:
        """The deviance nears this as a fit becomes perfect."""
        return 0.0

    def near_overflow(self, eta: Floats) -> bool:
        """Say whether η is spread almost as far as the loss can be worked out."""
        return False

    def estimates(self, eta: Floats) -> dict[str, float]:
        """Return the parameters that were profiled out, and the deviance to report if it is not
        the loss's."""
        return {}

    def __getstate__(self) -> dict[str, object]:
        """A function's address means nothing in another process."""
        return {name: value for name, value in vars(self).items() if name != "compiled"}
