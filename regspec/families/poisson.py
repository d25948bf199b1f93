"""Poisson's family is for counts. It has a log link, and a variance that equals the mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.families.conditional_rows import SumOfTerms
from regspec.families.curvature import CONSTANT_RATES, CurvatureDecay
from regspec.families.elementary import elementwise, exp, x_log_x
from regspec.families.family import Dispersion
from regspec.families.glm import Formulas, LogLinear
from regspec.families.loss import Observed


@elementwise
def _loss(y: Any, eta: Any, _: float) -> Any:
    return exp(eta) - y * eta


@elementwise
def _derivatives(y: Any, eta: Any, _: float) -> tuple[Any, Any]:
    mean = exp(eta)
    return y - mean, mean


@dataclass(frozen=True)
class Poisson(LogLinear):
    name = "poisson"
    title = "Poisson regression"
    ratio = "rate_ratio"
    formulas = Formulas(name, _loss, _derivatives)
    canonical = takes_exposure = True
    curvature_decay = CurvatureDecay(CONSTANT_RATES, rising=0.0, falling=1.0)  # the curvature is exp(η)
    takes = "a whole number of 0 or more, or with weights= for the exposure, a rate"
    certain_outcome = "a count of 0"

    dispersion: Dispersion = "auto"

    def given_effects(self, observed: Observed) -> SumOfTerms | None:
        return None if self.dispersion == "pearson" else SumOfTerms(observed, self)

    def latent_variance(self, mean: float, estimates: Mapping[str, float]) -> float:
        """It is that of the log of a log-normal with a count's mean and variance (Nakagawa et al., 2017)."""
        return float(np.log1p(1 / mean + 1 / estimates.get("theta", np.inf)))

    def variance(self, mean: Floats) -> Floats:
        return mean

    def kurtosis(self, mean: Floats) -> Floats:
        return 1 / mean

    def saturated(self, y: Floats) -> Floats:
        return y - x_log_x(y)

    def accepts(self, y: Floats, exposed: bool) -> Bools:
        return (y >= 0) & (exposed | (np.abs(y - np.round(y)) <= 1e-7))

    def likelihood_constant(self, y: Floats, weights: Floats, trials: Floats) -> Floats:
        from scipy.special import gammaln

        count = y * trials
        return -2 * weights * (x_log_x(count) - count - gammaln(count + 1))


FAMILY = Poisson
