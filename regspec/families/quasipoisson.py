"""This family has Poisson's estimates, with a variance that is any multiple of the mean."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.families.family import Dispersion
from regspec.families.poisson import Poisson


@dataclass(frozen=True)
class QuasiPoisson(Poisson):
    name = "quasipoisson"
    title = "quasi-Poisson regression"
    takes = "0 or more"
    nuisance = 1

    dispersion: Dispersion = "pearson"

    def accepts(self, y: Floats, exposed: bool) -> Bools:
        return super().accepts(y, True)

    def likelihood_constant(self, y: Floats, weights: Floats, trials: Floats) -> Floats:
        return np.zeros_like(y)


FAMILY = QuasiPoisson
