"""The gaussian family is least squares: its deviance is the residual sum of squares."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from regspec.arrays import Floats
from regspec.families.elementary import elementwise
from regspec.families.family import Dispersion
from regspec.families.glm import Formulas, IdentityLink


@elementwise
def _loss(y: Any, eta: Any, _: float) -> Any:
    return 0.5 * (y - eta) ** 2


@elementwise
def _derivatives(y: Any, eta: Any, _: float) -> tuple[Any, Any]:
    return y - eta, 0 * eta + 1


@dataclass(frozen=True)
class Gaussian(IdentityLink):
    name = "gaussian"
    title = "linear regression"
    equation = "mean = η"
    formulas = Formulas(name, _loss, _derivatives)
    quadratic = canonical = True
    nuisance = 1
    deviance_name = "RSS"

    dispersion: Dispersion = "profiled"

    def likelihood_constant(self, y: Floats, weights: Floats, trials: Floats) -> Floats:
        return -np.log(weights)

    def profiled(self, deviance: Floats, n: float) -> Floats:
        return n * (np.log(2 * np.pi * deviance / n) + 1)


FAMILY = Gaussian
