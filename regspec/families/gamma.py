"""The gamma family is for positive, skewed amounts. It has a log link, and a variance of φ μ²."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.families.elementary import elementwise, exp
from regspec.families.family import Dispersion
from regspec.families.glm import Formulas, LogLinear


@elementwise
def _loss(y: Any, eta: Any, _: float) -> Any:
    return y * exp(-eta) + eta


@elementwise
def _derivatives(y: Any, eta: Any, _: float) -> tuple[Any, Any]:
    ratio = y * exp(-eta)
    return ratio - 1, ratio


@dataclass(frozen=True)
class Gamma(LogLinear):
    # R's default link is the reciprocal, so the title says which this is.
    name = "gamma"
    title = "gamma regression (log link)"
    formulas = Formulas(name, _loss, _derivatives)
    takes = "above 0"
    nuisance = 1

    dispersion: Dispersion = "profiled"

    def variance(self, mean: Floats) -> Floats:
        return mean**2

    def saturated(self, y: Floats) -> Floats:
        return 1 + np.log(y)

    def accepts(self, y: Floats, exposed: bool) -> Bools:
        return y > 0

    def likelihood_constant(self, y: Floats, weights: Floats, trials: Floats) -> Floats:
        return 2 * weights * np.log(y)

    def profiled(self, deviance: Floats, n: float) -> Floats:
        """The likelihood is taken at φ = deviance/n, as R's AIC has it."""
        from scipy.special import gammaln

        shape = n / np.maximum(deviance, 1e-290)
        # Stirling's series takes over where the exact terms would cancel.
        small = np.minimum(shape, 1e3)
        large = np.maximum(shape, 1e3)
        exact = gammaln(small) + small - small * np.log(small)
        return n * (1 + 2 * np.where(shape < 1e3, exact, np.log(2 * np.pi / large) / 2 + 1 / (12 * large)))


FAMILY = Gamma
