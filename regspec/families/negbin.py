"""The negative binomial is for overdispersed counts. It has a log link, and a variance of μ + μ²/θ.

θ is profiled out: each evaluation first finds the best one for its η. By the envelope theorem the gradient is
then that at a fixed θ, so solvers need not know of it, and every candidate gets its own.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.families import theta_in_parts
from regspec.families.compiled_only import CompiledOnly
from regspec.families.conditional_rows import SumOfTerms
from regspec.families.curvature import UNKNOWN, CurvatureDecay
from regspec.families.elementary import x_log_x
from regspec.families.family import Dispersion, Family
from regspec.families.glm import Formulas, GLMLoss
from regspec.families.loss import CompiledLoss, Derivatives, Loss, Observed
from regspec.families.negbin_rows import LEAST_ALPHA, TABLED, row_derivatives, row_loss
from regspec.families.poisson import Poisson
from regspec.runtime.caching import cached_property

# On up to this many rows a fit is tried from several starts, since a few rows can then dominate it.
MOST_ROWS_FOR_RESTARTS = 300
# A variance that exceeds the mean by less than this share is Poisson's.
NO_OVERDISPERSION = 1e-6


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    name = "negbin"
    title = "negative binomial regression"
    formulas = Formulas(name, row_loss, row_derivatives)
    canonical = takes_exposure = False
    takes = "a whole number of 0 or more"
    nuisance = 1
    curvature_decay = CurvatureDecay(UNKNOWN)  # with θ profiled out, the loss is not convex

    dispersion: Dispersion = 1.0
    theta: float | None = None  # where it is held fixed, the family is an ordinary GLM

    @property
    def over_rows(self) -> bool:
        return self.theta is not None

    @property
    def profiles(self) -> bool:
        return self.theta is None

    @property
    def parameter(self) -> float:
        return max(1 / self.theta, LEAST_ALPHA) if self.theta else LEAST_ALPHA

    def loss(self, observed: Observed) -> Loss:
        return super().loss(observed) if self.over_rows else ProfileLoss(observed, self)

    def given_effects(self, observed: Observed) -> SumOfTerms:
        return SumOfTerms(observed, self) if self.over_rows else _WithUnknownTheta(observed, self)

    def convex_versions(self, rows: float) -> tuple[Family, ...]:
        # A few large counts can be fitted closely with a large θ, or loosely with a small one.
        if self.theta is not None or rows > MOST_ROWS_FOR_RESTARTS:
            return ()
        return replace(self, theta=np.inf), replace(self, theta=1.0)

    def digest(self, observed: Observed, etas: Iterable[Floats]) -> Any:
        return theta_in_parts.digest(observed, etas)

    def settled(self, digest: Any) -> Sequence[Family]:
        rows = theta_in_parts.stand_ins(digest)
        return [self.at_best(observed, eta) for observed, eta in rows]

    def accepts(self, y: Floats, exposed: bool) -> Bools:
        return super().accepts(y, False)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 + self.parameter * mean)

    def saturated(self, y: Floats) -> Floats:
        return (y + 1 / self.parameter) * np.log1p(self.parameter * y) - x_log_x(y)

    def at_best(self, observed: Observed, eta: Floats) -> "NegativeBinomial":
        """The result measures its deviance from the saturated Poisson model, so that it compares any θ."""
        return _Settled(**vars(ProfileLoss(observed, self).given(eta).family))


@dataclass(frozen=True)
class _Settled(NegativeBinomial):
    """At a fixed θ, this measures its deviance from the saturated Poisson model, as the profile does."""

    def saturated(self, y: Floats) -> Floats:
        from regspec.families.theta import rising_logs

        return rising_logs(y, self.parameter) + Poisson().saturated(y)


@dataclass(frozen=True, eq=False)
class ProfileLoss(CompiledOnly):
    """The deviance is measured from the saturated Poisson model, which is the same for every θ."""

    family: NegativeBinomial

    @cached_property
    def compiled(self) -> CompiledLoss:
        from regspec.families.compiled import address_of
        from regspec.families.theta import profile

        y = self.observed.y.round()
        weights = self.observed.weights
        at_least = np.bincount(np.minimum(y, TABLED).astype(int), weights)[::-1].cumsum()[::-1]
        large, which = np.unique(y[y > TABLED], return_inverse=True)
        tail = [large, np.bincount(which, weights[y > TABLED])]
        floats = np.concatenate([[Poisson().saturated(y) @ weights], y, weights, at_least[1:], *tail])
        sizes = np.array([len(at_least) - 1, len(large)], np.int64)
        return CompiledLoss(address_of(profile), floats, sizes, len(y) + 1, 0)

    def given(self, eta: Floats) -> GLMLoss:
        """Return the loss with θ fixed at its best for this η."""
        alpha = float(super().derivatives(eta).state[-1])
        theta = 1 / alpha if alpha > LEAST_ALPHA else np.inf
        return GLMLoss(self.observed, replace(self.family, theta=theta))

    def derivatives(self, eta: Floats, expected: bool = False) -> Derivatives:
        found = super().derivatives(eta)
        return self.given(eta).derivatives(eta, True)._replace(deviance=found.deviance) if expected else found

    def margins(self) -> tuple[Ints, Ints]:
        return GLMLoss(self.observed, self.family).margins()

    def coupled(self, at: Derivatives, x: Floats, equation: int = 0) -> Floats:
        return Loss.coupled(self, at, x)

    def estimates(self, eta: Floats) -> dict[str, float]:
        fixed = self.given(eta)
        return {"theta": getattr(fixed.family, "theta"), "deviance": float(fixed.deviances(eta))}  # noqa: B009


@dataclass(frozen=True, eq=False)
class _WithUnknownTheta(SumOfTerms):
    """With random effects θ cannot be profiled out of each η, so it is the shape s: 1/θ = sinh(s)² / mean(y).

    Poisson's model is then an ordinary point, s = 0, and far from it s is a logarithm.
    """

    family: NegativeBinomial

    @property
    def _mean(self) -> float:
        return max(float(np.average(self.observed.y, weights=self.observed.weights)), 1.0)

    def starting_shape(self, eta: Floats) -> Floats:
        # Some of the overdispersion of a fit with no random effects is the groups'.
        alpha = self.family.at_best(self.observed, eta).parameter / 2
        return np.array([max(np.arcsinh(np.sqrt(alpha * self._mean)), 0.2)])

    def with_shape(self, shape: Floats) -> Self:
        alpha = float(np.sinh(min(abs(shape[0]), 30.0))) ** 2 / self._mean
        return replace(self, family=_Settled(theta=1 / max(alpha, LEAST_ALPHA)))

    def estimates(self) -> Mapping[str, float]:
        alpha = self.family.parameter
        theta = 1 / alpha if alpha * self._mean > NO_OVERDISPERSION else np.inf
        return {"theta": theta}


FAMILY = NegativeBinomial
