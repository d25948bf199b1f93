"""Tweedie's family is for amounts with exact zeros. Its variance is φ μ^power, with 1 < power < 2."""

from dataclasses import dataclass
from typing import Any

from regspec.arrays import Floats
from regspec.families.elementary import elementwise, exp
from regspec.families.family import Dispersion
from regspec.families.glm import Formulas, LogLinear


@elementwise
def _loss(y: Any, eta: Any, power: float) -> Any:
    return exp((2 - power) * eta) / (2 - power) + y * exp((1 - power) * eta) / (power - 1)


@elementwise
def _derivatives(y: Any, eta: Any, power: float) -> tuple[Any, Any]:
    fitted = exp((2 - power) * eta)
    seen = y * exp((1 - power) * eta)
    return seen - fitted, (2 - power) * fitted + (power - 1) * seen


@dataclass(frozen=True)
class Tweedie(LogLinear):
    name = "tweedie"
    formulas = Formulas(name, _loss, _derivatives)
    nuisance = 1

    dispersion: Dispersion = "pearson"
    power: float = 1.5

    @property
    def title(self) -> str:
        return f"Tweedie regression (power {self.power:g}, log link)"

    @property
    def parameter(self) -> float:
        return self.power

    def variance(self, mean: Floats) -> Floats:
        return mean**self.power

    def saturated(self, y: Floats) -> Floats:
        return y ** (2 - self.power) / ((2 - self.power) * (self.power - 1))


FAMILY = Tweedie
