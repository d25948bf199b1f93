"""The binomial family counts events among trials. The response is a proportion, and each trial is scored."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.families.averaging import mean_over_groups
from regspec.families.conditional_rows import SumOfTerms
from regspec.families.curvature import CLOGLOG, LOGIT, PROBIT, CurvatureDecay
from regspec.families.elementary import elementwise, x_log_x
from regspec.families.family import Dispersion
from regspec.families.glm import GLM, Formulas
from regspec.families.links import LINKS
from regspec.families.loss import Observed

# Scoring keeps probabilities this far from 0 and 1, as cv.glmnet does.
LEAST_SCORED = 1e-5


@cache
def _formulas(link: str) -> Formulas:
    log_losses = LINKS[link].log_losses
    slopes = LINKS[link].slopes

    @elementwise
    def loss(y: Any, eta: Any, _: float) -> Any:
        event, other = log_losses(eta)
        return y * event + (1 - y) * other

    @elementwise
    def derivatives(y: Any, eta: Any, _: float) -> tuple[Any, Any]:
        up, down, event, other = slopes(eta)
        return y * up - (1 - y) * down, y * event + (1 - y) * other

    return Formulas(link, loss, derivatives)


@dataclass(frozen=True)
class Binomial(GLM):
    name = "binomial"
    interpolates = True
    takes_exposure = True
    dispersion_needs_trials = True
    limits = 0.0, 1.0
    takes = "0 or 1, or with weights= for the trials, a proportion"

    dispersion: Dispersion = "auto"
    link_name: str = "logit"

    @property
    def title(self) -> str:
        return f"{LINKS[self.link_name].title} regression"

    @property
    def equation(self) -> str:
        return f"probability = {LINKS[self.link_name].equation}"

    @property
    def formulas(self) -> Formulas:
        return _formulas(self.link_name)

    @property
    def canonical(self) -> bool:
        return self.link_name == "logit"

    @property
    def curvature_decay(self) -> CurvatureDecay:
        return CurvatureDecay({"logit": LOGIT, "probit": PROBIT, "cloglog": CLOGLOG}[self.link_name])

    @property
    def ratio(self) -> str | None:
        return "odds_ratio" if self.canonical else None

    @property
    def allows_firth(self) -> bool:
        return self.canonical and self.dispersion != "pearson"

    def mean(self, eta: Floats) -> Floats:
        return LINKS[self.link_name].mean(eta)

    def link(self, mean: Floats) -> Floats:
        return LINKS[self.link_name].of_mean(mean)

    def given_effects(self, observed: Observed) -> SumOfTerms | None:
        return None if self.dispersion == "pearson" else SumOfTerms(observed, self)

    def averaged(self, eta: Floats, variance: Floats | float) -> Floats:
        if not np.any(variance):
            return eta
        if self.link_name == "probit":  # a sum of two normal variables is normal
            return eta / np.sqrt(1 + variance)
        mean = np.clip(mean_over_groups(self.mean, eta, variance), 1e-300, 1 - 1e-16)
        return np.where(variance == 0, eta, self.link(mean))

    def latent_variance(self, mean: float, estimates: Mapping[str, float]) -> float:
        """The outcome is whether a logistic, normal or extreme-value variable passes a threshold."""
        return {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}[self.link_name]

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def kurtosis(self, mean: Floats) -> Floats:
        return 1 / self.variance(mean) - 6

    def saturated(self, y: Floats) -> Floats:
        return -x_log_x(y) - x_log_x(1 - y)

    def accepts(self, y: Floats, exposed: bool) -> Bools:
        return (y >= 0) & (y <= 1) if exposed else (y == 0) | (y == 1)

    def edges(self, y: Floats) -> Floats:
        return np.select([y == 0, y == 1], [-1.0, 1.0], 0.0)

    def start(self, y: Floats) -> Floats:
        return self.link((y + 0.5) / 2)

    def bounded(self, eta: Floats, y: Floats | float = 1.0) -> Floats:
        return np.clip(eta, *self.link(np.array([LEAST_SCORED, 1 - LEAST_SCORED])))

    def fisher_weights(self, eta: Floats) -> Floats:
        up, down, _, _ = LINKS[self.link_name].slopes(eta)
        return up * down

    def tally(self, y: Floats, weights: Floats) -> Floats:
        return np.array([weights @ (1 - y), weights @ y])

    def null_intercepts(self, tally: Floats) -> Floats:
        return self.link(np.clip(tally[1:] / tally.sum(), 1e-9, 1 - 1e-9))

    def likelihood_constant(self, y: Floats, weights: Floats, trials: Floats) -> Floats:
        if (trials == 1).all():
            return np.zeros_like(y)
        from scipy.special import gammaln

        ways = gammaln(trials + 1) - gammaln(trials * y + 1) - gammaln(trials * (1 - y) + 1)
        return -2 * weights * (ways - trials * self.saturated(y))


FAMILY = Binomial
