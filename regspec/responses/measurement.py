"""A response of numbers is read and scored alike, whether its model is of a mean, a quantile or another
centre."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.families.loss import Observed
from regspec.language.syntax import Expr
from regspec.language.values import Choice
from regspec.problem.design import Design
from regspec.responses.learnt import Auxiliary
from regspec.responses.metrics import Measure, mean_of
from regspec.responses.reading import Cells, TrainingData, Values, some_outcomes
from regspec.responses.response import Counts, ResidualPlot, Response


@dataclass(frozen=True)
class Measurement(Response):
    """A subclass lists its `metrics`, and adds to `losses` any of its own."""

    task = "regression"
    stratifies_folds = False
    plots = {"calibration": "calibration_of_means", "residuals": "residual_scatter"}  # noqa: RUF012

    @classmethod
    def learn(cls, expr: Expr, word: Choice, data: TrainingData) -> tuple[Self, list[str]]:
        some_outcomes(expr, data.used)
        return cls(expr, word), []

    def values(self, cells: Cells, counts: Floats, relative: Floats) -> Values:
        return Values(cells.finite_numbers(self.expr), counts, relative, np.ones(cells.size))

    def outcome_counts(self, design: Design) -> Counts | None:
        return None

    def fold_strata(self, y: Floats, units: Ints) -> Ints:
        return np.zeros(int(units.max()) + 1, int)

    def lacks_outcome(self, tally: Floats) -> bool:
        return False

    @property
    def leading_metric(self) -> str:
        return self.metrics[0]

    def losses(self, metric: str, y: Floats, eta: Floats) -> Floats:
        if metric == "mae":
            return np.abs(y - self.family.mean(eta))
        if metric == "mse":
            return (y - self.family.mean(eta)) ** 2
        return super().losses(metric, y, eta)

    def measure(self, metric: str, observed: Observed, forecast: Floats) -> Measure:
        if metric not in ("rmse", "r2"):
            return super().measure(metric, observed, forecast)
        mse, influence = super().measure("mse", observed, forecast)
        if metric == "rmse":
            rmse = mse**0.5
            return Measure(rmse, influence / (2 * rmse) if rmse else influence)
        y = observed.y
        weights = observed.weights
        variance, on_variance = mean_of((y - np.average(y, weights=weights)) ** 2, weights)
        unexplained = np.float64(mse) / variance
        return Measure(float(1 - unexplained), (unexplained * on_variance - influence) / variance)

    def residual_plot(
        self, rows: pd.DataFrame, residuals: Floats, precision: Floats, learnt: Auxiliary
    ) -> ResidualPlot:
        return ResidualPlot(rows["predicted"].to_numpy(float), "Fitted value", residuals, "Residual")
