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
class Objective:
    form: str  # mean, sum or glmnet
    alpha: float
    standardize: bool

    def weights(self, design: Design) -> PenaltyWeights:
        spread, free = design.spread, ~design.layout.kept_columns
        gaussian = design.family is GAUSSIAN
        lasso, ridge = self.alpha, 1 - self.alpha
        if self.form == "sum":
            # The textbook's losses are RSS, which is the deviance, and −log L, which is half of it.
            per_row = 1 / (2 * design.weight if gaussian else design.weight)
            lasso, ridge = lasso * per_row, 2 * ridge * per_row
        elif self.form == "glmnet":
            share = design.p / max(int(free.sum()), 1)
            lasso, ridge = lasso * share, ridge * share / (float(spread[-1] or 1) if gaussian else 1)
        usable = spread[:-1] > 0
        scale = np.where(usable, spread[:-1] if self.standardize else 1 / design.model.unit, 1.0)
        return PenaltyWeights(lasso * free * scale, ridge * free * scale**2, scale, usable)
