"""This family has the binomial's estimates, with a variance that is any multiple of its own."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.families.binomial import Binomial
from regspec.families.family import Dispersion


@dataclass(frozen=True)
class QuasiBinomial(Binomial):
    name = "quasibinomial"
    takes = "from 0 to 1"
    nuisance = 1

    dispersion: Dispersion = "pearson"

    @property
    def title(self) -> str:
        return f"quasi-binomial {super().title}"

    def accepts(self, y: Floats, exposed: bool) -> Bools:
        return super().accepts(y, True)

    def likelihood_constant(self, y: Floats, weights: Floats, trials: Floats) -> Floats:
        return np.zeros_like(y)


FAMILY = QuasiBinomial
