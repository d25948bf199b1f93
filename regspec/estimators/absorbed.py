"""These estimators maximise the likelihood with absorbed factors, for least squares and for counts."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import null_space

from regspec.arrays import Bools, Floats, Ints
from regspec.estimators.estimator import Estimator
from regspec.estimators.fitted import Fitted
from regspec.estimators.maximum_likelihood import MaximumLikelihood
from regspec.estimators.penalised import PenalisedFits
from regspec.problem.design import Design
from regspec.problem.penalty import Penalty
from regspec.solvers.absorbed.rows import AbsorbedCounts, AbsorbedRows
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Solution

if TYPE_CHECKING:
    from regspec.solvers.search.moves import Moves


@dataclass(frozen=True)
class WithinLeastSquares(MaximumLikelihood):
    """It is ordinary least squares on demeaned rows, which `methods/demeaned.py` hands to every method."""

    def fitted(self, design: Design, solution: Solution) -> Fitted:
        if isinstance(design, AbsorbedRows):
            design = design.within_at(solution.coefficients)
        return super().fitted(design, solution)


@dataclass(frozen=True)
class WithinPoisson(Estimator):
    """It estimates the levels' effects afresh for each model."""

    def fit(self, design: Design, columns: Ints, start: Solution | None = None) -> Solution:
        return fit_columns(design, columns, None if start is None else start.coefficients)

    def fitted(self, design: Design, solution: Solution) -> Fitted:
        assert isinstance(design, AbsorbedCounts)
        model = solution.coefficients
        rise = partial(_deviance_rise, design, solution)
        return Fitted.of(design.within_at(model), model, deviance_rise=rise)

    def moves(self, design: Design, terms: Bools) -> "Moves":
        from regspec.solvers.search.bounded_refits import BoundedRefits

        assert isinstance(design, AbsorbedCounts)
        return BoundedRefits(design, terms, partial(self.fit, design))

    def penalised(self, design: Design, penalty: Penalty) -> PenalisedFits:
        from regspec.estimators.absorbed_penalty import PenalisedCounts

        assert isinstance(design, AbsorbedCounts)
        return PenalisedCounts(design, penalty)


def _deviance_rise(design: AbsorbedCounts, solution: Solution, contrasts: Floats) -> float:
    """Return how far the deviance rises if these contrasts of a solution's slopes are 0."""
    model = solution.coefficients
    allowed = null_space(contrasts).T
    x = allowed @ design.dense(model.columns).T
    return design.deviance_of(x, np.zeros(len(x))) - solution.deviance
