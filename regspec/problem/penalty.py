"""The forms of the penalised objective, reduced to the one that solvers minimise.

    deviance / (2 Σw)  +  λ Σ lasso[j] |b[j]|  +  λ/2 Σ ridge[j] b[j]²

Standardising is part of the weights, so the columns themselves are never rescaled.
"""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.problem.design import Design
from regspec.problem.families import GAUSSIAN


@dataclass(frozen=True, eq=False)
class PenaltyWeights:
    """By column, for λ = 1. Both weights are 0 for a kept column."""

    lasso: Floats
    ridge: Floats
    scale: Floats  # b × scale is the coefficient that the penalty applies to
    usable: Bools  # false for a constant column, whose coefficient is 0


@dataclass(frozen=True)
class Penalty:
    form: str  # mean, sum or glmnet
    alpha: float
    standardize: bool

    def per_row(self, design: Design) -> float:
        """What this form's penalty is multiplied by when its loss is brought to the solvers' scale."""
        if self.form == "sum":
            # The textbook's losses are RSS, which is the deviance, and −log L, which is half of it.
            return 1 / (2 * design.weight if design.family is GAUSSIAN else design.weight)
        if self.form == "glmnet":
            return design.p / max(design.p - int(design.layout.kept_columns.sum()), 1)
        return 1.0

    def factors(self, design: Design, response_spread: float) -> tuple[float, float]:
        """The lasso and ridge weights of a column whose scale is 1."""
        per_row, ridge = self.per_row(design), 1 - self.alpha
        if self.form == "sum":
            ridge *= 2
        elif self.form == "glmnet" and design.family is GAUSSIAN:
            ridge /= response_spread or 1
        return self.alpha * per_row, ridge * per_row

    def scales(self, design: Design, spread: Floats) -> Floats:
        return np.where(spread > 0, spread if self.standardize else 1 / design.model.unit, 1.0)

    def weights(self, design: Design) -> PenaltyWeights:
        spread, free = design.spread[:-1], ~design.layout.kept_columns
        lasso, ridge = self.factors(design, float(design.spread[-1]))
        scale = self.scales(design, spread)
        return PenaltyWeights(lasso * free * scale, ridge * free * scale**2, scale, spread > 0)


Objective = Penalty
