"""The pinball loss of a quantile τ is τ times a positive residual, and τ − 1 times a negative one.

Penalties need a loss with a curvature. They get this one convolved with a density, as in He, Pan, Tan and
Zhou (2023). The density is Student's with 2 degrees of freedom, which turns |r| into √(r² + h²) for a
bandwidth h. Its tails leave every row some curvature to steer by.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from regspec.arrays import Floats
from regspec.families.elementary import elementwise, maximum, where
from regspec.families.glm import Formulas
from regspec.families.robust import RobustFamily


@elementwise
def pinball(y: Any, eta: Any, tau: float) -> Any:
    return maximum(tau * (y - eta), (tau - 1) * (y - eta))


@elementwise
def _derivatives(y: Any, eta: Any, tau: float) -> tuple[Any, Any]:
    return where(y < eta, tau - 1, tau), 0 * eta


@elementwise
def _smoothed_loss(y: Any, eta: Any, parameter: float) -> Any:
    sharpness = parameter // 1
    residual = sharpness * (y - eta)
    return ((parameter - sharpness - 0.5) * residual + np.sqrt(1 + residual * residual) / 2) / sharpness


@elementwise
def _smoothed_derivatives(y: Any, eta: Any, parameter: float) -> tuple[Any, Any]:
    sharpness = parameter // 1
    residual = sharpness * (y - eta)
    shrinking = 1 / np.sqrt(1 + residual * residual)
    slope = parameter - sharpness - 0.5 + residual * shrinking / 2
    return slope, sharpness / 2 * shrinking * shrinking * shrinking


@dataclass(frozen=True)
class QuantileFamily(RobustFamily):
    name = "quantile"
    equation = "quantile = η"
    formulas = Formulas(name, pinball, _derivatives)
    loss_name = "pinball loss"

    tau: float = 0.5

    @property
    def title(self) -> str:
        return f"quantile regression (tau = {self.tau:g})"

    @property
    def parameter(self) -> float:
        return self.tau


@dataclass(frozen=True)
class SmoothedQuantile(QuantileFamily):
    formulas = Formulas("smoothed_quantile", _smoothed_loss, _smoothed_derivatives)

    sharpness: int = 1  # the reciprocal of the bandwidth
    density: float = 0.25  # of the residuals at 0, which is the expected curvature

    @property
    def parameter(self) -> float:
        """A formula takes one number, so its whole part is the sharpness and its fraction is τ."""
        return self.sharpness + self.tau

    def fisher_weights(self, eta: Floats) -> Floats:
        return np.full_like(eta, self.density)


FAMILY = QuantileFamily
